"""Every figure about one Condition, as a pure function of its Predictions and zero-shot's."""

import numpy as np
import pandas as pd

from unstick import objectives as counts
from unstick.errors import UnstickError
from unstick.evaluation.bootstrap import Bootstrap
from unstick.evaluation.uncertainty import Estimate, share
from unstick.objectives import Counts, Floats, Objective, mean_of_known, ratio
from unstick.programs.predictions import Outcome

CALIBRATION_BINS = 10


def measure(
    predictions: pd.DataFrame, reference: pd.DataFrame, ordered: bool = False
) -> dict[str, float]:
    """A Condition's measures by name. An interval comes as `name_low` and `name_high`."""
    if list(predictions["id"]) != list(reference["id"]):
        raise UnstickError("Predictions can be compared only on the same items, in the same order.")
    now, before = Outcome(predictions), Outcome(reference)
    bootstrap = Bootstrap(now)
    resampled = Counts.of(bootstrap.tallies(now), now.multilabel)
    accuracy = Objective("accuracy", counts.accuracy, now.multilabel)

    decisions = now.total(np.ones_like(now.right))
    rescued, corrupted, stuck, kept = map(now.total, now.changes_from(before))
    errors, were_right = rescued + stuck, corrupted + kept
    estimates = {
        "accuracy": share(now.total(now.right), decisions),
        "macro_f1": bootstrap.estimate(counts.macro_f1(resampled)),
        "kappa": bootstrap.estimate(counts.kappa(resampled), least=-1),
        "auroc": bootstrap.estimate(auroc(now, bootstrap)),
        "rescue": share(rescued, errors),
        "corruption": share(corrupted, were_right),
        "net_gain": bootstrap.estimate(bootstrap.gain(now, before, accuracy), least=-1),
    }
    if ordered:
        estimates["weighted_kappa"] = bootstrap.estimate(counts.weighted_kappa(resampled), least=-1)
        estimates["mean_absolute_error"] = _mean_absolute_error(now, bootstrap)
    if now.multilabel:
        estimates["jaccard"] = bootstrap.estimate(_mean_jaccard(now, bootstrap))
        estimates["micro_f1"] = bootstrap.estimate(counts.micro_f1(resampled))

    figures: dict[str, float] = {"n": len(predictions)}
    for name, estimate in estimates.items():
        figures |= estimate.columns(name)
    return figures | {
        "rescued": int(rescued.sum()),
        "reference_errors": int(errors.sum()),
        "corrupted": int(corrupted.sum()),
        "reference_right": int(were_right.sum()),
        "invalid": float((~now.valid).mean()),
        "shortened": float(predictions["shortened"].mean()),
        "changed": float((now.chosen != before.chosen).any(axis=1).mean()),
        "calibration_error": calibration_error(now),
    }


def _mean_absolute_error(outcome: Outcome, bootstrap: Bootstrap) -> Estimate:
    """In steps of the scale. An invalid answer is as far off as it could be."""
    gold, last = outcome.gold.argmax(axis=1), len(outcome.labels) - 1
    steps = np.abs(outcome.chosen.argmax(axis=1) - gold)
    errors = outcome.by_group(np.where(outcome.valid, steps, np.maximum(gold, last - gold)))
    return bootstrap.estimate(bootstrap.mean(errors), most=last)


def jaccard(first: counts.Flags, second: counts.Flags) -> Floats:
    """The Jaccard score of each item. Two empty label sets are the same set, and score 1."""
    overlap = ratio((first & second).sum(axis=1), (first | second).sum(axis=1))
    return np.nan_to_num(overlap, nan=1.0)


def _mean_jaccard(outcome: Outcome, bootstrap: Bootstrap) -> Floats:
    overlap = outcome.by_group(jaccard(outcome.gold, outcome.chosen) * outcome.valid)
    return bootstrap.mean(overlap)


def auroc(outcome: Outcome, bootstrap: Bootstrap) -> Floats:
    """The area under the ROC curve of each label against the rest, averaged, on valid answers."""
    gold, scores = outcome.gold[outcome.valid], outcome.probabilities[outcome.valid]
    weights = bootstrap.weights
    by_item = weights.T[outcome.groups[outcome.valid]]
    binary = gold.shape[1] == 2 and not outcome.multilabel
    sums = []
    for label in range(1 if binary else gold.shape[1]):
        positives, negatives = np.flatnonzero(gold[:, label]), np.flatnonzero(~gold[:, label])
        negatives = negatives[np.argsort(scores[negatives, label])]
        below = np.vstack([np.zeros(len(weights)), by_item[negatives].cumsum(axis=0)])
        ranked, own = scores[negatives, label], scores[positives, label]
        # A tie counts as half a win.
        beaten = (
            below[ranked.searchsorted(own, "left")] + below[ranked.searchsorted(own, "right")]
        ) / 2
        won = (by_item[positives] * beaten).sum(axis=0)
        sums.append([won, by_item[positives].sum(axis=0), below[-1]])
    wins, positive, negative = np.transpose(sums, (1, 2, 0))
    # Of a label's pseudo-items, two of four are ranked at random: a positive and a negative.
    more_positive, more_negative, *_ = np.split(bootstrap.prior(4 * len(sums)), 4, axis=-1)
    pairs = (positive + more_positive) * (negative + more_negative)
    wins = wins + (pairs - positive * negative) / 2
    return mean_of_known(ratio(wins, np.where(positive * negative > 0, pairs, 0)))


def reliability(outcome: Outcome) -> pd.DataFrame:
    """Mean confidence and accuracy in ten bins of confidence, over the valid answers."""
    confidence = outcome.table["confidence"].to_numpy()[outcome.valid]
    table = pd.DataFrame(
        {"confidence": confidence, "accuracy": outcome.right[outcome.valid].mean(axis=1)}
    )
    bins = table.groupby(np.minimum(confidence * CALIBRATION_BINS // 1, CALIBRATION_BINS - 1))
    return bins.mean().assign(n=bins.size()).reset_index(drop=True)


def calibration_error(outcome: Outcome) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy."""
    bins = reliability(outcome)
    gaps = (bins["confidence"] - bins["accuracy"]).abs()
    return float(np.average(gaps, weights=bins["n"])) if len(bins) else np.nan
