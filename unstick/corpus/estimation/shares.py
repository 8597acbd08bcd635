"""A label's share of a corpus and of its groups, and the differences between the groups."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unstick.corpus.estimation.annotated import Annotations
from unstick.corpus.estimation.coded_sample import LEAST_LABELS, CodedSample
from unstick.corpus.estimation.correction import Correction, difference
from unstick.corpus.estimation.outcomes import LabelOutcome
from unstick.evaluation.uncertainty import Estimate

OVERALL = "(all)"
FIGURES = ["share", "share_low", "share_high", "naive", "human", "human_low", "human_high", "note"]


def shares(
    answers: Annotations, sample: CodedSample, groups: Mapping[str, NDArray[np.intp]]
) -> pd.DataFrame:
    """A row for each group and label. The first group that has an estimate is the others' rival."""
    table, everything = [], {OVERALL: np.arange(len(answers.answered))}
    for label, name in enumerate(answers.task.names):
        outcome = LabelOutcome(answers.task, label)
        evidence, coded = outcome.evidence(answers), sample.of(outcome.shares)
        chosen, rival = answers.chosen(label), None
        for place, (group, rows) in enumerate([*everything.items(), *groups.items()]):
            own, naive = coded.among(rows), chosen[rows].mean()
            row = {"group": group, "label": name, "rows": len(rows), "coded": len(own.at)}
            table.append((place, row := row | dict.fromkeys(FIGURES, np.nan) | {"naive": naive}))
            if len(own.at) < LEAST_LABELS:
                row["note"] = f"refused: fewer than {LEAST_LABELS} coded rows"
                continue
            share = Correction.fit(evidence[rows], own).mean()
            seen = (~answers.trusted[rows[own.at]]).sum()
            note = f"{seen} coded rows have no out-of-sample prediction" if seen else ""
            row |= share.columns("share") | own.alone().columns("human") | {"note": note}
            if rival:
                row |= _against(*rival, share, naive)
            elif place:
                rival = group, share, naive
    return pd.DataFrame(row for _, row in sorted(table, key=lambda entry: entry[0]))


def _against(
    rival: str, theirs: Estimate, their_naive: float, share: Estimate, naive: float
) -> dict[str, object]:
    gap = difference(share, theirs).columns("difference")
    return {"against": rival, **gap, "naive_difference": naive - their_naive}
