"""The training rows that are worth a second look: a prompt's errors, and doubtful gold labels."""

import numpy as np
import pandas as pd

from unstick.data.formats.spreadsheet import flattened
from unstick.experiments.runner import ConditionResult
from unstick.optimizers.panel.stacking import calibrate
from unstick.programs.predictions import Scores

# A gold label is suspect where a Program that never saw its row gives it less than this.
SUSPECT_BELOW = 0.15


def training_errors(entry: ConditionResult, train: pd.DataFrame) -> pd.DataFrame:
    """The commonest confusion pair comes first, and within a pair the surest errors."""
    rows, scores = _scored(entry, train)
    decided = entry.program.decide(scores)[["prediction", "confidence"]]
    rows = rows.join(decided.assign(prediction=decided["prediction"].map(flattened)))
    errors = rows[rows["gold"] != rows["prediction"]]
    sizes = errors.groupby(["gold", "prediction"])["id"].transform("size")
    order = ["in_pair", "gold", "prediction", "confidence"]
    return errors.assign(in_pair=sizes).sort_values(order, ascending=[False, True, True, False])


def suspect_labels(entry: ConditionResult, train: pd.DataFrame) -> pd.DataFrame:
    """The rows whose gold label is least likely, by calibrated out-of-sample probabilities."""
    (rows, scores), task = _scored(entry, train), entry.setup.task
    gold, beliefs = task.encode(train["gold"][entry.final.training.valid]), scores.probabilities
    if len(rows) and not entry.program.calibrated:
        beliefs = calibrate(scores, gold, task.multilabel).probabilities
    if task.multilabel:
        chance, likeliest = np.where(gold, beliefs, 1 - beliefs).min(axis=1), beliefs > 0.5
    else:
        chance, likeliest = (beliefs * gold).sum(axis=1), beliefs == beliefs.max(axis=1)[:, None]
    rows = rows.assign(
        likelier=list(map(flattened, task.decode(likeliest))), gold_probability=chance
    )
    # Among many labels, a right one is often unlikely too, so another must be likely.
    is_suspect = (chance < SUSPECT_BELOW) & (task.multilabel | (beliefs.max(axis=1) > 0.5))
    return rows[is_suspect].sort_values("gold_probability")


def _scored(entry: ConditionResult, train: pd.DataFrame) -> tuple[pd.DataFrame, Scores]:
    scores = entry.final.training
    rows = train.loc[scores.valid, ["id", "text", "beside", "gold"]].reset_index(drop=True)
    return rows.assign(gold=rows["gold"].map(flattened)), scores[scores.valid]
