"""The export of a codebook with several variables: a folder with an export for each."""

import shutil
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from unstick.codebook import NAME, Codebook
from unstick.errors import invalid
from unstick.tracking.exports.export import read_export, read_stored

VARIABLES_FILE = "variables.json"
README = """# Several variables

Each folder here is the export of one variable, with its own card. To label a corpus with them all:

```
unstick annotate corpus.csv --program THIS_FOLDER --output labelled.csv
```
"""


class Variables(BaseModel):
    """The contents of `variables.json`."""

    format: Literal[2]
    variables: list[Annotated[str, Field(pattern=f"^{NAME.pattern}$")]] = Field(min_length=1)


def join_exports(exports: dict[str, Path], folder: Path) -> None:
    for name, export in exports.items():
        shutil.copytree(export, folder / name)
    record = Variables(format=2, variables=list(exports)).model_dump_json(indent=2)
    (folder / VARIABLES_FILE).write_text(record, encoding="utf-8")
    (folder / "README.md").write_text(README, encoding="utf-8")


def exports_in(folder: Path) -> dict[str, Path]:
    """The export of each variable, by name. An export of one Program is itself, called ""."""
    if not (path := folder / VARIABLES_FILE).is_file():
        return {"": folder}
    try:
        names = Variables.model_validate_json(path.read_bytes()).variables
    except ValidationError as error:
        raise invalid(path, error) from None
    return {name: folder / name for name in names}


def read_codebook(folder: Path) -> Codebook:
    """An export's Tasks, once it has been checked."""
    return Codebook({name: read_export(own)[1] for name, own in exports_in(folder).items()})


def training_texts(folder: Path) -> dict[str, list[str]]:
    """The fingerprints of each variable's training texts."""
    return {name: read_stored(own).training for name, own in exports_in(folder).items()}
