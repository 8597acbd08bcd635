"""The winner's gain over zero-shot, split among the parts that the winner has."""

from collections import defaultdict

import numpy as np
import pandas as pd

from unstick.evaluation.bootstrap import Bootstrap
from unstick.evaluation.choice import PROMPTS, Choice, Row, uses_no_model
from unstick.evaluation.keys import REFERENCE, Key
from unstick.objectives import Floats, Objective

COLUMNS = ["source", "step", "gain", "gain_low", "gain_high"]
MODEL, RULE, BIAS = "choice of model", "threshold", "shift of bias"
PROMPT, TRAINED = "prompt", "trained parts"
# The stages from zero-shot to a winner. A fold passes over those that its choice does not have.
STAGES = (MODEL, RULE, BIAS, PROMPT, TRAINED, BIAS)


def split_gain(
    winner: Choice, zero_shot: Choice, predictions: pd.DataFrame, objective: Objective
) -> pd.DataFrame:
    """A row for each source of the gain. One with an empty `step` is no part of the winner."""
    bootstrap = Bootstrap(winner.outcome)
    nothing = np.zeros((2, len(bootstrap.weights)))
    gains: dict[str, Floats] = dict.fromkeys((RULE, PROMPT), nothing)
    steps, before = defaultdict[str, list[str]](list), zero_shot
    paths = map(_path, winner.rows)
    for source, *reached in zip(STAGES, *paths, strict=True):
        moves = [(old, new or old) for old, new in zip(before.rows, reached, strict=True)]
        if made := [_step(old, new) for old, new in moves if _step(old, new)]:
            after = Choice.of([new for _, new in moves], predictions)
            gain = bootstrap.gain(after.outcome, before.outcome, objective)
            gains[source], before = gains.get(source, nothing) + gain, after
            steps[source] += made
    return pd.DataFrame(
        {"source": source, "step": ", and ".join(dict.fromkeys(steps[source]))}
        | bootstrap.estimate(gain, least=-1).columns("gain")
        for source, gain in gains.items()
    )


def _path(chosen: Row) -> list[Row | None]:
    """The row that one fold reaches at each of the STAGES.

    A prompt or trained parts get what they add once both they and zero-shot have a threshold. The
    rest only moves the Model's bias, by a threshold if the choice has one.
    """
    if uses_no_model(chosen):
        return [chosen if source == TRAINED else None for source in STAGES]
    key = Key.of(chosen)

    def row(condition: str, threshold: bool) -> Row:
        return {**chosen, **key.sibling(condition, threshold).columns}

    zero, level = row(REFERENCE, False), row(REFERENCE, True)
    if key == key.sibling(REFERENCE):
        return [zero if source == MODEL else None for source in STAGES]
    fitted = chosen if chosen["fitted"] else row(key.condition, True)
    shift = (level, None) if chosen["fitted"] else (None, level)
    own = (fitted, None) if chosen["kind"] in PROMPTS else (None, fitted)
    return [zero, *shift, *own, chosen]


def _step(old: Row, new: Row) -> str:
    name = "condition" if old["condition"] != new["condition"] else "model"
    return "" if old[name] == new[name] else f"{old[name]} to {new[name]}"
