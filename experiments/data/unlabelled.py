"""A Dataset with no gold labels, for the Studies that can do without."""

import hashlib
from pathlib import Path

import pandas as pd

from unstick.experiments.data.cells import as_text, folded
from unstick.experiments.data.columns import beside, find_text_column
from unstick.experiments.data.dataset import Dataset
from unstick.experiments.data.files import read_table
from unstick.experiments.data.splits import Plan, Split
from unstick.programs.task import Task


def load_unlabelled(
    source: str | Path | pd.DataFrame, task: Task, text_column: str | None
) -> Dataset:
    """Its distinct texts in the order of their hashes, so any first few are a fixed sample."""
    table = source if isinstance(source, pd.DataFrame) else read_table(Path(source).expanduser())
    texts = as_text(table[find_text_column(table, text_column or task.columns.text)])
    ids = folded(texts).map(lambda text: hashlib.sha256(text.encode()).hexdigest()[:16])
    rows = pd.DataFrame({"id": ids, "text": texts, "beside": beside(table, task.columns.show)})
    rows = rows[texts.str.strip() != ""].drop_duplicates("id").sort_values("id", ignore_index=True)
    name = "dataframe" if isinstance(source, pd.DataFrame) else Path(source).stem
    checksum = hashlib.sha256("".join(rows["id"]).encode()).hexdigest()
    return Dataset(
        name, task, rows, checksum, ("There are no gold labels, so no figure needs them.",)
    )


def unlabelled_plan(dataset: Dataset, size: int) -> Plan:
    nothing = dataset.rows[:0].assign(validation=False)
    return Plan([Split(nothing, dataset.rows[:size])], nothing)
