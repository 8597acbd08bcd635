"""A Dataset with no gold labels, for the Studies that can do without."""

import hashlib
from dataclasses import replace
from pathlib import Path

import pandas as pd

from unstick.experiments.corpus.source import Corpus
from unstick.experiments.data.cells import folded
from unstick.experiments.data.dataset import Dataset
from unstick.experiments.data.load import dataset_name
from unstick.experiments.data.splits import Plan, Split
from unstick.experiments.settings import FileOptions
from unstick.programs.task import Task


def load_unlabelled(source: str | Path | pd.DataFrame, task: Task, options: FileOptions) -> Dataset:
    """Its distinct texts in the order of their hashes, so any first few are a fixed sample."""
    corpus = Corpus(
        source, replace(options, text_column=options.text_column or task.columns.text), task
    )
    rows = pd.concat(map(corpus.items, corpus.chunks()))
    notes = (
        *corpus.notes,
        corpus.describe(len(rows)),
        "There are no gold labels, so no figure needs them.",
    )
    ids = folded(rows["text"]).map(lambda text: hashlib.sha256(text.encode()).hexdigest()[:16])
    rows.insert(0, "id", ids)
    rows = rows[rows["text"].str.strip() != ""].drop_duplicates("id")
    rows = rows.sort_values("id", ignore_index=True)
    checksum = hashlib.sha256("".join(rows["id"]).encode()).hexdigest()
    name = dataset_name(corpus.path) if corpus.path else "dataframe"
    return Dataset(name, task, rows, checksum, notes)


def unlabelled_plan(dataset: Dataset, size: int) -> Plan:
    nothing = dataset.rows[:0].assign(validation=False)
    return Plan([Split(nothing, dataset.rows[:size])], nothing)
