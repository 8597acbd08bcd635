"""A Dataset from a name, a file or a DataFrame."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from unstick.codebook import Codebook
from unstick.data.build import build_dataset, text_id
from unstick.data.catalog import NAMES, find_benchmark
from unstick.data.cells import normalised, number
from unstick.data.columns import LABEL_NAMES
from unstick.data.corpus import Corpus
from unstick.data.dataset import Dataset
from unstick.data.files import FileOrFrame, open_table, read_table
from unstick.data.formats.streams import uncompressed
from unstick.data.labelled import LabelledTable
from unstick.errors import UnstickError
from unstick.settings import FileOptions, Settings, several
from unstick.task import Columns, Task, as_yes_or_no

SAMPLE = "sample"
SAMPLE_FILE = Path(__file__).with_name("sample.csv")
SAMPLE_NOTE = "The bundled sample is model-written and model-labelled. It is no benchmark."
NO_LABELS_NOTE = "There are no gold labels, so no figure needs them."
# Words of a column's name that say nothing of what it holds.
FILLER = LABEL_NAMES | set(
    "is has code coded coder rater annotator human ground truth true standard final answer flag "  # noqa: SIM905
    "cats value outcome result".split()
)


def load_dataset(
    source: FileOrFrame | None,
    task: Task | None = None,
    settings: Settings | None = None,
    inputs: Sequence[list[str]] = (),
) -> Dataset:
    """A labelled Dataset from a benchmark's name, a file or a DataFrame.

    Args:
        source: None is the bundled sample.
        task: It wins over a benchmark's own. With neither, one is inferred from the labels.
        settings: The file options, columns, test file and definition. They win over the Task.
            Their own `task` is not read here.
        inputs: The input names of each of the user's modules, whose columns are shown too.

    Example:
        load_dataset("posts.csv", settings=Settings(label_column=["ann", "bo"]))
    """
    settings = settings or Settings()
    source = SAMPLE if source is None else source
    own, notes, seen = None, [], False
    rows: Path | pd.DataFrame
    if isinstance(source, pd.DataFrame):
        name, rows = "dataframe", source
    elif source == SAMPLE:
        name, rows = SAMPLE, read_table(SAMPLE_FILE)
        own, notes = Task.read(SAMPLE_FILE.with_suffix(".toml")), [SAMPLE_NOTE]
    elif isinstance(source, str) and source in NAMES:
        benchmark = find_benchmark(source)
        name, rows, notes = benchmark.read()
        own, seen = _variable_for(task, benchmark.codebook), benchmark.in_flan_training
    else:
        rows = _existing(source)
        name = dataset_name(rows)

    task = _override(own, task) if own else task
    asked = Columns(
        text=settings.text_column,
        label=several(settings.label_column),
        split=settings.split_column,
        group=settings.group_column,
        adjudicated=settings.adjudicated_column,
        coder=settings.coder_column,
    )
    named = _overlay(task.columns, asked) if task else asked
    table = open_table(rows, replace(settings, text_column=named.text))
    table = replace(table, origin=name) if own else table
    labelled = LabelledTable.read(table, named, task, inputs)
    if settings.test_file is not None:
        options = replace(settings, text_column=labelled.columns.text)
        labelled = labelled.with_test_rows(open_table(settings.test_file, options), task)
    dataset = build_dataset(name, labelled, task)
    task = dataset.task
    if settings.definition is not None:
        task = task.with_definition(settings.definition)
    task, on_codes = _explain_codes(task)
    return replace(
        dataset, task=task, notes=(*notes, *dataset.notes, *on_codes), in_flan_training=seen
    )


def codebook_for(source: FileOrFrame | None, task: Task | str | Path | None) -> Codebook | None:
    """The user's task file, or else a benchmark's own if that has several variables."""
    if task is not None:
        return Codebook.read(task)
    own = find_benchmark(source).codebook if isinstance(source, str) and source in NAMES else None
    return own if own and own.has_variables else None


def dataset_name(path: Path) -> str:
    """The name that a file's results go under, which is never a benchmark's."""
    path = path.resolve() if path.name in ("", "..") else path
    if (stem := uncompressed(path).stem) not in (SAMPLE, *NAMES):
        return stem
    return f"{path.name}-folder" if path.is_dir() else path.name


def _explain_codes(task: Task) -> tuple[Task, list[str]]:
    """The Task with a concept taken from its label column's name, and a note.

    Labels such as 1 and 0 tell a Model nothing. A column called `is_spam` does.
    """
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


def _variable_for(task: Task | None, codebook: Codebook) -> Task:
    """The benchmark's variable that has the name or the labels of a user's Task, or its first."""
    if task and task.variable in codebook.tasks:
        return codebook.tasks[task.variable]
    alike = (own for own in codebook.tasks.values() if task and {*own.names} == {*task.names})
    return next(alike, codebook.first)


def _override(own: Task, task: Task | None) -> Task:
    """A user's Task for a benchmark, completed from the benchmark's own.

    A user's Task for a named set need not repeat where its labels are, or how they are coded.
    """
    if task is None:
        return own
    columns = own.columns
    if task.multilabel and not own.multilabel:
        columns = columns.model_copy(update={"label": []})
    elif own.variable and not columns.label:
        columns = columns.model_copy(update={"label": [own.variable]})
    inherited: dict[str, object] = {"columns": _overlay(columns, task.columns)}
    if set(task.names) == set(own.names) and not task.merge:
        inherited |= {"merge": own.merge, "ignore": task.ignore or own.ignore}
        if task.names == own.names:
            inherited["threshold"] = task.threshold or own.threshold
    return task.model_copy(update=inherited)


def _overlay(under: Columns, over: Columns) -> Columns:
    return under.model_copy(update=over.model_dump(exclude_defaults=True))


def load_unlabelled(source: FileOrFrame, task: Task, options: FileOptions) -> Dataset:
    """A Dataset with no gold labels, for the Studies that can do without.

    Its distinct texts are in the order of their hashes, so any first few are a fixed sample.
    """
    options = replace(options, text_column=options.text_column or task.columns.text)
    corpus = Corpus(source, options, task.columns)
    rows = pd.concat(corpus.items(chunk, task) for chunk in corpus.chunks())
    notes = (*corpus.notes, corpus.describe(len(rows)), NO_LABELS_NOTE)
    rows.insert(0, "id", normalised(rows["text"]).map(text_id))
    rows = rows[rows["text"].str.strip() != ""].drop_duplicates("id")
    rows = rows.sort_values("id", ignore_index=True)
    checksum = hashlib.sha256("".join(rows["id"]).encode()).hexdigest()
    name = dataset_name(corpus.path) if corpus.path else "dataframe"
    return Dataset(name, task, rows, checksum, notes)
