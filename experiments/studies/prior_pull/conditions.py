"""The second paper's settings, as Conditions. A run's examples are the same for every Model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from unstick.evaluation.keys import REFERENCE
from unstick.experiments.conditions import Condition
from unstick.models.encoders.embeddings import Encoder
from unstick.optimizers.setup import Setup
from unstick.programs.examples import as_examples
from unstick.programs.prompted import PromptProgram
from unstick.programs.trained.retrieval import RetrievalProgram
from unstick.task import Task

RETRIEVAL_ENCODER = "sentence-transformers/all-mpnet-base-v2"
ICL, PRIOR, UNIFORM, PRIOR_LABELS = "icl", "prior", "uniform-prior", "prior-labels"
RETRIEVAL = "retrieval"
#: Settings whose examples are labelled by another setting, and that setting.
PROMPTED = {
    "prior-prompt": PRIOR,
    "prior-labels-prompt": PRIOR_LABELS,
    "zero-shot-prompt": REFERENCE,
}
ONE_RUN = (RETRIEVAL, "zero-shot-prompt")
SETTINGS = (ICL, RETRIEVAL, PRIOR, UNIFORM, PRIOR_LABELS, *PROMPTED)


@dataclass(frozen=True)
class Variant:
    """One run of one of the paper's settings, with k examples."""

    setting: str
    k: int = 0
    run: int = 1

    @property
    def name(self) -> str:
        return f"{self.setting} k={self.k} run {self.run}" if self.k else self.setting

    @property
    def source(self) -> Variant:
        """The variant whose predictions label this one's examples."""
        setting = PROMPTED[self.setting]
        return Variant(REFERENCE) if setting == REFERENCE else Variant(setting, self.k, self.run)


def variants(shots: Sequence[int], runs: int) -> list[Variant]:
    """Every run of every setting, at each number of examples."""
    return [
        Variant(setting, k, run + 1)
        for k in shots
        for setting in SETTINGS
        for run in range(1 if setting in ONE_RUN else runs)
    ]


def example_rows(variant: Variant, train: pd.DataFrame, task: Task, seed: int) -> pd.DataFrame:
    """The texts that a variant shows, with their labels unless a Model is to supply those.

    Prompted settings show validation rows, and the rest other rows, so that the examples with
    which a Model labels the former come from another split.
    """
    setting, k, run = variant.setting, variant.k, variant.run
    fixed = setting == PRIOR_LABELS or setting in PROMPTED
    pool = train[train["validation"] == (setting in PROMPTED)]
    rows = pool.sample(k, random_state=np.random.default_rng([seed, k, 0 if fixed else run]))
    rng = np.random.default_rng([seed, k, run, 1])
    if setting in (PRIOR, PRIOR_LABELS):
        return rows.assign(gold=list(train["gold"].sample(k, replace=True, random_state=rng)))
    if setting == UNIFORM:
        size = len(task.labels)
        if task.multilabel:
            return rows.assign(gold=task.decode(rng.random((k, size)) < 0.5))
        return rows.assign(gold=task.decode(np.eye(size, dtype=bool)[rng.integers(size, size=k)]))
    return rows


def build(variant: Variant, write: bool, setup: Setup) -> PromptProgram:
    """The variant's prompt. With `write`, the Model writes its labels."""
    start = setup.prompt(definition=False)
    start = start.varied(style=replace(start.style, written=write))
    if variant.setting == REFERENCE:
        return start
    if variant.setting == RETRIEVAL:
        pooled = start.varied(examples=as_examples(setup.train))
        return RetrievalProgram(pooled, variant.k, Encoder(RETRIEVAL_ENCODER))
    rows = example_rows(variant, setup.train, setup.task, setup.seed)
    if variant.setting in PROMPTED:
        labels = build(variant.source, write, setup).annotate(rows)["prediction"]
        # An example whose label could not be read is left out.
        rows = rows.assign(gold=labels).dropna(subset="gold")
    return start.varied(examples=as_examples(rows))


def condition(variant: Variant, write: bool) -> Condition:
    """The variant as a Condition. A preview sizes it by plain ICL, which asks no Model."""
    own = partial(build, variant, write)
    typical = partial(build, Variant(ICL, variant.k), write) if variant.k else own
    return Condition(variant.name, "hand-written", own, typical=typical, fits_rule=False)
