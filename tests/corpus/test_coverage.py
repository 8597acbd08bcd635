"""Seeded simulations: 95% intervals must hold the truth 93% to 98% of the time."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from unstick.corpus.estimation.correction import Coded, Correction, difference
from unstick.corpus.estimation.regression import regress
from unstick.corpus.sampling import draw

pytestmark = pytest.mark.slow

ROUNDS = 500


def annotated(rng, rate, size, bias=0.0, only_labels=False):
    """The truth, and the log-odds of an annotator with an AUROC of 0.9."""
    truth = rng.random(size) < rate
    if only_labels:
        return truth, np.where(rng.random(size) < np.where(truth, 0.7, 0.06), 2.0, -2.0)
    return truth, 1.8 * rng.normal(size=size) + 3.24 * (truth - 0.5) + logit(np.mean(rate)) + bias


def corrected(rng, truth, log_odds, labels, *terms, groups=()):
    doubt = np.sqrt(expit(log_odds) * expit(-log_odds))
    chances = np.concatenate([draw(d, rng.random(len(d)), labels) for d in np.split(doubt, groups)])
    at = np.flatnonzero(chances)
    return Correction.fit(np.c_[log_odds, *terms], Coded(at, 1.0 * truth[at], chances[at]))


def coverage(estimates, truth):
    return np.mean([it.low <= truth <= it.high for it in estimates])


@pytest.mark.parametrize("only_labels", [False, True])
@pytest.mark.parametrize(("rate", "labels"), [(0.05, 150), (0.3, 150), (0.05, 600)])
def test_a_share(rate, labels, only_labels):
    rng = np.random.default_rng(0)
    truth, log_odds = annotated(rng, rate, 10_000, only_labels=only_labels)
    fits = [corrected(rng, truth, log_odds, labels) for _ in range(ROUNDS)]
    found = [fit.mean() for fit in fits]
    assert 0.93 <= coverage(found, truth.mean()) <= 0.98
    width, alone = (
        np.mean([it.high - it.low for it in own])
        for own in (found, [f.coded.alone() for f in fits])
    )
    assert width < (0.95 if only_labels else 0.8) * alone


@pytest.mark.parametrize("rates", [(0.01, 0.4, 0.4), (0.03, 0.5, 0.5), (0.5, 0.05, 0.05)])
def test_a_share_from_few_labels_in_unequal_groups(rates):
    rng = np.random.default_rng(0)
    truth, log_odds = annotated(rng, np.repeat(rates, [9000, 500, 500]), 10_000, only_labels=True)
    found = [corrected(rng, truth, log_odds, 30, groups=[9000, 9500]).mean() for _ in range(ROUNDS)]
    assert 0.93 <= coverage(found, truth.mean()) <= 0.98


def test_a_difference_where_the_errors_depend_on_the_group():
    rng = np.random.default_rng(0)
    groups = annotated(rng, 0.28, 5000, bias=2.5), annotated(rng, 0.2, 5000, bias=-1)
    found = [
        difference(*(corrected(rng, *own, 100).mean() for own in groups)) for _ in range(ROUNDS)
    ]
    assert 0.93 <= coverage(found, groups[0][0].mean() - groups[1][0].mean()) <= 0.98


@pytest.mark.parametrize(("linear", "clusters"), [(False, 0), (True, 0), (True, 15), (True, 100)])
def test_a_coefficient_where_the_errors_depend_on_its_term(linear, clusters):
    rng, size, found = np.random.default_rng(0), 3000, []
    for _ in range(ROUNDS):
        cluster = rng.integers(clusters or size, size=size)
        group, age = cluster % 2, rng.uniform(-1, 1, size)
        shared = rng.uniform(-0.1, 0.1, size)[cluster] * bool(clusters)
        rate = 0.3 + 0.1 * group + 0.1 * age + shared if linear else expit(-1 + 0.1 * group + age)
        truth, log_odds = annotated(rng, rate, size, bias=2 * group - age)
        fit = corrected(rng, truth, log_odds, 250, group, age)
        design = pd.DataFrame({"intercept": 1.0, "group": group, "age": age})
        outcomes = fit.outcome(), fit.outcome(left_out=True)
        table = regress(
            design, outcomes, 1.0 * (log_odds > 0), cluster if clusters else None, linear
        )
        found.append(table.iloc[1])
    assert 0.93 <= coverage(found, 0.1) <= 0.98
    assert np.mean([row["naive_low"] <= 0.1 for row in found]) < 0.2
