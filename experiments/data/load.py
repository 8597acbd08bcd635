"""A Dataset from a name, a file or a DataFrame."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from unstick.experiments.data.build import build_dataset
from unstick.experiments.data.catalog import NAMES, entry
from unstick.experiments.data.cells import number
from unstick.experiments.data.columns import LABEL_NAMES
from unstick.experiments.data.dataset import Dataset
from unstick.experiments.data.files import open_table, read_table
from unstick.experiments.data.formats.streams import uncompressed
from unstick.experiments.data.labelled import LabelledTable
from unstick.experiments.settings import FileOptions
from unstick.programs.errors import UnstickError
from unstick.programs.handwritten import as_yes_or_no
from unstick.programs.task import Columns, Task

SAMPLE = "sample"
SAMPLE_FILE = Path(__file__).with_name("sample.csv")
SAMPLE_NOTE = "The bundled sample is model-written and model-labelled. It is no benchmark."
# Words of a column's name that say nothing of what it holds.
FILLER = LABEL_NAMES | set(
    "is has code coded coder rater annotator human ground truth true standard final answer flag "  # noqa: SIM905
    "cats value outcome result".split()
)


def load_dataset(
    source: str | Path | pd.DataFrame | None,
    task: Task | None = None,
    definition: str | None = None,
    text_column: str | None = None,
    label_columns: Sequence[str] = (),
    split_column: str | None = None,
    group_column: str | None = None,
    adjudicated_column: str | None = None,
    coder_column: str | None = None,
    test_file: str | Path | pd.DataFrame | None = None,
    options: FileOptions | None = None,
) -> Dataset:
    """None is the bundled sample. Arguments win over the Task, and that over a named set's own."""
    source = SAMPLE if source is None else source
    own, notes, seen = None, [], False
    rows: Path | pd.DataFrame
    if isinstance(source, pd.DataFrame):
        name, rows = "dataframe", source
    elif source == SAMPLE:
        name, rows = SAMPLE, read_table(SAMPLE_FILE)
        own, notes = Task.read(SAMPLE_FILE.with_suffix(".toml")), [SAMPLE_NOTE]
    elif isinstance(source, str) and source in NAMES:
        listing = entry(source)
        name, rows, notes = listing.read()
        own, seen = listing.task, listing.in_flan_training
    else:
        rows = _existing(source)
        name = dataset_name(rows)

    task = _override(own, task) if own else task
    asked = Columns.model_validate(
        {
            "text": text_column,
            "label": [label_columns] if isinstance(label_columns, str) else list(label_columns),
            "split": split_column,
            "group": group_column,
            "adjudicated": adjudicated_column,
            "coder": coder_column,
        }
    )
    named = _overlay(task.columns, asked) if task else asked
    options = replace(options or FileOptions(), text_column=named.text)
    table = open_table(rows, options)
    labelled = LabelledTable.read(replace(table, origin=name) if own else table, named, task)
    if test_file is not None:
        options = replace(options, text_column=labelled.columns.text)
        labelled = labelled.with_test_rows(open_table(test_file, options), task)
    dataset = build_dataset(name, labelled, task)
    task = dataset.task if definition is None else dataset.task.with_definition(definition)
    task, on_codes = _explain_codes(task)
    return replace(
        dataset, task=task, notes=(*notes, *dataset.notes, *on_codes), in_flan_training=seen
    )


def dataset_name(path: Path) -> str:
    """A user's file never runs under a benchmark's name."""
    path = path.resolve() if path.name in ("", "..") else path
    if (stem := uncompressed(path).stem) not in (SAMPLE, *NAMES):
        return stem
    return f"{path.name}-folder" if path.is_dir() else path.name


def _explain_codes(task: Task) -> tuple[Task, list[str]]:
    """Labels such as 1 and 0 tell a Model nothing. A column called `is_spam` does."""
    yes_or_no = as_yes_or_no(task)
    coded = yes_or_no or all(number(name) is not None for name in task.names)
    if not coded or task.concept or any(task.labels.values()):
        return task, []
    advice = "Name the labels, or the `concept`, in a task file."
    [column, *coders] = task.columns.label
    words = [word for word in re.findall(r"[^\W\d_]{2,}", column.lower()) if word not in FILLER]
    if yes_or_no and words and not coders and not task.definition:
        concept = " ".join(words)
        note = f"The labels are codes, so the concept is taken to be {concept!r}. {advice}"
        return task.model_copy(update={"concept": concept}), [note]
    if yes_or_no and task.definition:
        return task, [
            f"The labels are codes, so zero-shot is given the definition's first sentence. {advice}"
        ]
    return task, [
        "The labels are codes, so zero-shot cannot know what is asked, and any gain over it "
        f"says little. {advice}"
    ]


def _existing(source: str | Path) -> Path:
    path = Path(source).expanduser()
    if isinstance(source, str) and not (path.exists() or path.suffix or len(path.parts) > 1):
        raise UnstickError(
            f"Unknown data set {source!r}. Give a file, or one of: {', '.join((SAMPLE, *NAMES))}."
        )
    return path


def _override(own: Task, task: Task | None) -> Task:
    """A user's Task for a named set need not repeat where its labels are, or how they are coded."""
    if task is None:
        return own
    columns = own.columns
    if task.multilabel and not own.multilabel:
        columns = columns.model_copy(update={"label": []})
    inherited: dict[str, object] = {"columns": _overlay(columns, task.columns)}
    if set(task.names) == set(own.names) and not task.merge:
        inherited |= {"merge": own.merge, "ignore": task.ignore or own.ignore}
        if task.names == own.names:
            inherited["threshold"] = task.threshold or own.threshold
    return task.model_copy(update=inherited)


def _overlay(under: Columns, over: Columns) -> Columns:
    return under.model_copy(update=over.model_dump(exclude_defaults=True))
