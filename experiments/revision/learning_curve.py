"""A learning curve: what `supervised` scores with fewer labels, which shows what more would add."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from unstick.data.splits.plan import Plan
from unstick.data.splits.sampling import fold_numbers
from unstick.evaluation.bootstrap import Bootstrap
from unstick.experiments.runner import ConditionResult, beside_items
from unstick.optimizers.supervised import Supervised
from unstick.programs.predictions import Outcome

#: Each point has one over so many of the training rows.
PARTS = (8, 4, 2)
# Two disjoint samples steady a point.
SAMPLES, LEAST_ROWS = 2, 20


def learning_curve(entry: ConditionResult, plan: Plan) -> pd.DataFrame:
    """The objective on the test items at each size, and its gain over half as many labels."""
    groups = min(split.train["group"].nunique() for split in plan.splits)
    points = {n: list(_outcomes(entry, plan, n)) for n in PARTS if groups >= n * LEAST_ROWS}
    points[1] = [Outcome(entry.predictions)] * SAMPLES
    objective, bootstrap, rows = entry.setup.objective, Bootstrap(points[1][0]), []
    for parts, outcomes in points.items():
        values = np.mean([objective(bootstrap.tallies(own)) for own in outcomes], axis=0)
        row: dict[str, float] = {
            "labels": round(np.mean([len(split.train) for split in plan.splits]) / parts)
        }
        row |= bootstrap.estimate(values, least=-1).columns("objective")
        if fewer := points.get(2 * parts):
            gains = [bootstrap.gain(*two, objective) for two in zip(outcomes, fewer, strict=True)]
            row |= bootstrap.estimate(np.mean(gains, axis=0), least=-1).columns("gain")
        rows.append(row)
    return pd.DataFrame(rows)


def on_more_labels(curve: pd.DataFrame, measure: str) -> str:
    half, last = curve.iloc[-2], curve.iloc[-1]
    if last["gain_low"] > 0:
        advice = "More labels would probably help"
    elif last["gain_high"] < 0.01:
        advice = "More labels would probably add little"
    else:
        advice = "The data cannot tell whether more labels would help"
    return (
        f"{advice}: from {half['labels']:,.0f} to {last['labels']:,.0f} of them, supervised gains "
        f"{last['gain']:+.3f} in {measure} (95% interval {last['gain_low']:+.3f} "
        f"to {last['gain_high']:+.3f})."
    )


def _outcomes(entry: ConditionResult, plan: Plan, parts: int) -> Iterator[Outcome]:
    setup = entry.setup
    for sample in range(SAMPLES):
        predictions = []
        for split in plan.splits:
            some = split.train[fold_numbers(split.train, setup.task, parts, setup.seed) == sample]
            program = Supervised(seed=setup.seed).fit(setup.prompt(), some, setup.objective)
            predictions.append(beside_items(split.test, program.decide(program.score(split.test))))
        yield Outcome(pd.concat(predictions, ignore_index=True))
