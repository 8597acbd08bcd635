"""A folder of text files, each one text: `CLASS/NAME.txt`, or `train/CLASS/NAME.txt`."""

import re
from pathlib import Path

import pandas as pd

from unstick.data.formats.streams import TextFile
from unstick.data.formats.table import Table, sliced
from unstick.data.wording import counted, listed
from unstick.settings import FileOptions

TEXT_SUFFIX = re.compile(r"(\.(txt|text|md|\d+))?", re.IGNORECASE)
# What the folders above a file stand for, by their number.
LEVELS = [[], ["label"], ["split", "label"]]


def read(folder: Path, options: FileOptions, size: int) -> Table:
    """Read a folder with a row for each text file, and its parent folders as label and split."""
    paths = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    paths = [path for path in paths if not any(part.startswith(".") for part in path.parts)]
    texts = [path for path in paths if TEXT_SUFFIX.fullmatch(path.suffix)]
    if not texts:
        raise ValueError("it holds no .txt files. If a table in it is meant, name that file.")
    # A file beside the classes' folders, such as a README, belongs to no class.
    texts = [path for path in texts if len(path.parts) > 1] or texts
    depths = {len(path.parts) - 1 for path in texts}
    if len(depths) > 1 or (depth := depths.pop()) >= len(LEVELS):
        raise ValueError("its files should all lie at CLASS/NAME.txt, or at SPLIT/CLASS/NAME.txt.")
    files = [TextFile(folder / path, options.encoding) for path in texts]
    rows = [
        [path.as_posix(), "".join(file.lines()).strip(), *path.parent.parts]
        for path, file in zip(texts, files, strict=True)
    ]
    notes = [note for file in files for note in file.notes][:3]
    if others := sorted(set(paths) - set(texts)):
        notes.append(f"Passed over {counted(len(others), 'file')}: {listed(others, 3)}.")
    table = pd.DataFrame(rows, columns=["id", "text", *LEVELS[depth]], dtype="str")
    return Table(sliced(table, size), f"the folder {folder.resolve().name}", notes=notes)
