"""How often the 95% intervals cover the truth, in seeded simulation."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from unstick.evaluation.bootstrap import Bootstrap, difference
from unstick.evaluation.measures import measure
from unstick.evaluation.uncertainty import wilson
from unstick.objectives import Objective
from unstick.programs.predictions import Outcome

MACRO_F1 = Objective()


def table(gold, said):
    names = np.array(["rare", "usual"], dtype=object)
    columns = {"gold": names[1 - gold], "prediction": names[1 - said], "status": "ok"}
    return pd.DataFrame(columns | {"p:rare": said * 1.0, "p:usual": 1.0 - said})


def answers(rng, gold, recall, false_alarms):
    return (rng.random(len(gold)) < np.where(gold, recall, false_alarms)).astype(int)


def samples(items, rate, count=300):
    """Plain draws and draws stratified by label, in turn. A run needs both labels."""
    rng = np.random.default_rng(0)
    for number in range(count):
        lots = (np.arange(items) + rng.random()) / items if number % 2 else rng.random(items)
        if (gold := rng.permutation(lots < rate)).any():
            yield rng, gold.astype(int)


def true_f1(rate, recall, false_alarms):
    cells = [rate * recall, rate * (1 - recall), (1 - rate) * false_alarms]
    weights = [*cells, 1 - sum(cells)]
    return f1_score([1, 1, 0, 0], [1, 0, 1, 0], average="macro", sample_weight=weights)


@pytest.mark.parametrize(
    ("items", "rate", "skill"),
    [(100, 0.1, (0.9, 0.02)), (60, 0.2, (0.9, 0.04)), (200, 0.03, (0.8, 0.01))],
)
def test_the_interval_of_macro_f1_covers(items, rate, skill):
    truth, covered = true_f1(rate, *skill), []
    for rng, gold in samples(items, rate):
        outcome = Outcome(table(gold, answers(rng, gold, *skill)))
        bootstrap = Bootstrap(outcome)
        found = bootstrap.estimate(MACRO_F1(bootstrap.tallies(outcome)))
        covered.append(found.low <= truth <= found.high)
    assert 0.93 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize(("items", "rate"), [(200, 0.03), (100, 0.05)])
def test_the_interval_of_a_paired_difference_covers(items, rate):
    skills, covered = [(0.8, 0.01), (0.6, 0.03)], []
    truth = true_f1(rate, *skills[0]) - true_f1(rate, *skills[1])
    for rng, gold in samples(items, rate):
        pair = (Outcome(table(gold, answers(rng, gold, *skill))) for skill in skills)
        found = difference(*pair, MACRO_F1)
        covered.append(found.low <= truth <= found.high)
    assert 0.93 <= np.mean(covered) <= 0.98


def test_a_perfect_score_and_two_equal_conditions_are_still_uncertain():
    gold = (np.arange(100) < 10).astype(int)
    perfect = table(gold, gold).assign(id=range(100), confidence=1.0, shortened=False)
    figures = measure(perfect.assign(condition="mine"), perfect)
    for name in "accuracy", "macro_f1", "auroc":
        assert 0.8 < figures[f"{name}_low"] < 0.99 < figures[f"{name}_high"] == 1
    assert figures["net_gain_low"] < -0.01 and figures["net_gain_high"] > 0.01
    assert measure(perfect, perfect)["net_gain_high"] == 0


def test_one_error_does_not_rule_out_a_near_perfect_model():
    # One in six samples of 100 from a model that is right 99.83% of the time has an error.
    assert wilson(0.99, 100).high > 0.999
    assert wilson(0.01, 100).low < 0.001
