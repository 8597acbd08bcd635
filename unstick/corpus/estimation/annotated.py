"""A corpus that `annotate` has labelled, as the arrays that an estimate needs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit

from unstick.data.cells import as_text, key, numbers, per_value
from unstick.data.corpus import Corpus
from unstick.data.formats.spreadsheet import restored
from unstick.data.headings import find_column, respelled
from unstick.data.labels.mapping import LabelMap, as_list
from unstick.data.sheet_columns import prefix_of
from unstick.objectives import Flags, Floats
from unstick.programs.predictions import PROBABILITY
from unstick.task import Task
from unstick.tracking.exports.export import fingerprint

SUREST = 1e-6
# Stands in where a file has lost its `confidence`. The coded rows recalibrate any value.
USUAL_CONFIDENCE = 0.9


@dataclass(frozen=True)
class Annotations:
    """What the annotator said of each row, about one variable."""

    task: Task
    #: Sparse, with a row for each text and a column for each label.
    predicted: Any
    answered: Flags
    #: Answered, and no training text, whose prediction would be too good.
    trusted: Flags
    #: `confidence` and, if the corpus has them, each label's probability.
    certainty: pd.DataFrame

    def chosen(self, label: int) -> Floats:
        return np.asarray(self.predicted[:, [label]].toarray()[:, 0], dtype=float)

    def probability(self, label: int) -> Floats:
        if (name := PROBABILITY + self.task.names[label]) in self.certainty:
            return np.asarray(self.certainty[name], dtype=float)
        sure = self.certainty["confidence"].to_numpy(float)
        others = 1 if self.task.multilabel else len(self.task.labels) - 1
        return np.asarray(np.where(self.chosen(label), sure, (1 - sure) / others))

    def evidence(self, probability: Floats) -> Floats:
        """The columns from which an outcome is expected: the log-odds, and whether they count."""
        known = self.trusted & np.isfinite(probability)
        log_odds = logit(probability.clip(SUREST, 1 - SUREST))
        return np.column_stack([np.where(known, log_odds, 0), known])


@dataclass(frozen=True)
class AnnotatedCorpus:
    """The rows that have a text, under their positions in the file."""

    #: The columns that were asked for.
    columns: pd.DataFrame
    #: Each row's `fingerprint`.
    texts: pd.Series
    answers: dict[str, Annotations]

    @classmethod
    def read(
        cls,
        corpus: Corpus,
        tasks: Mapping[str, Task],
        trained_on: Mapping[str, Collection[str]],
        prefix: str,
        columns: Sequence[str],
    ) -> Self:
        kept, prints = [], []
        parts: dict[str, list[tuple[Any, Flags, pd.DataFrame]]] = {name: [] for name in tasks}
        for chunk in corpus.chunks():
            texts = corpus.texts(chunk)
            chunk, texts = (own[texts.str.strip() != ""] for own in (chunk, texts))
            kept.append(
                pd.DataFrame({n: chunk[find_column(chunk, n)] for n in columns}, chunk.index)
            )
            prints.append(fingerprints(texts))
            for name, task in tasks.items():
                parts[name].append(_said(chunk, task, prefix_of(task, prefix)))
        texts, answers = pd.concat(prints), {}
        for name, task in tasks.items():
            predicted, flags, certainty = zip(*parts[name], strict=True)
            answered = np.concatenate(flags)
            trusted = answered & ~texts.isin(trained_on.get(name, ())).to_numpy()
            stacked = sparse.vstack(predicted, "csc")
            answers[name] = Annotations(task, stacked, answered, trusted, pd.concat(certainty))
        return cls(pd.concat(kept), texts, answers)


def fingerprints(texts: pd.Series) -> pd.Series:
    return pd.Series([fingerprint(restored(text)) for text in texts.tolist()], texts.index, "str")


def _said(chunk: pd.DataFrame, task: Task, prefix: str) -> tuple[Any, Flags, pd.DataFrame]:
    """The predictions, which rows were answered, and how surely."""
    codes, cells = pd.factorize(as_text(chunk[find_column(chunk, f"{prefix}prediction")]))
    cells = pd.Series(map(restored, cells), dtype="str", name=f"{prefix}prediction")
    if task.multilabel:
        cells = cells.map(
            lambda cell: cell if as_list(cell) is not None else repr(cell.split("; "))
        )
    # Predictions are the labels' own names, whatever raw values the Task maps onto them.
    label_map = LabelMap(Task(labels=task.labels, multilabel=task.multilabel))
    predicted = sparse.csr_array(task.encode(label_map.read(cells.to_frame())))[codes]
    answered = per_value(as_text(chunk[find_column(chunk, f"{prefix}status")]), key) == "ok"
    names = ["confidence", *(PROBABILITY + label for label in task.labels)]
    chunk = respelled(chunk, (prefix + name for name in names))
    certainty = {name: numbers(chunk[prefix + name]) for name in names if prefix + name in chunk}
    table = pd.DataFrame({"confidence": USUAL_CONFIDENCE} | certainty, chunk.index)
    return predicted, answered.to_numpy(bool), table
