import numpy as np
import pytest
from scipy.special import expit, softmax

from unstick.programs.counts import Objective
from unstick.programs.errors import UnstickError
from unstick.programs.rule import Rule
from unstick.programs.task import Task

AB = Task(labels=["a", "b"])


def noisy(seed=0):
    rng = np.random.default_rng(seed)
    positive = rng.random(200) < 0.25
    first = expit(2 * positive + rng.normal(size=200) + 2)
    return np.column_stack([first, 1 - first]), np.column_stack([positive, ~positive])


@pytest.mark.parametrize("name", ["macro-f1", "accuracy", "kappa", "f1:a", "recall@0.8"])
def test_the_fitted_threshold_is_the_best_there_is(name):
    (probabilities, gold), objective = noisy(), Objective.parse(name, AB)
    cuts = (probabilities[:, 0] > cut for cut in probabilities[:, 0])
    best = max(objective.value(gold, np.column_stack([on, ~on])) for on in cuts)
    rule = Rule.fit(probabilities, gold, objective)
    assert objective.value(gold, rule.choose(probabilities)) == pytest.approx(best)


def test_a_planted_bias_among_many_labels_is_undone():
    rng = np.random.default_rng(0)
    gold = np.eye(12, dtype=bool)[np.arange(240) % 12]
    probabilities = softmax(
        3 * gold + rng.normal(0, 0.3, gold.shape) + rng.normal(0, 4, 12), axis=1
    )
    assert Objective().value(gold, Rule().choose(probabilities)) < 0.5
    assert (Rule.fit(probabilities, gold, Objective()).choose(probabilities) == gold).all()


def test_each_of_several_labels_gets_its_own_threshold():
    gold = np.array([[1, 0], [1, 1], [0, 1], [0, 0]], dtype=bool)
    probabilities = np.where(gold, [0.2, 0.99], [0.1, 0.9])
    rule = Rule.fit(probabilities, gold, Objective(multilabel=True))
    assert (rule.choose(probabilities) == gold).all()


def test_a_missing_answer_gets_no_label():
    assert not Rule(shifts=(5.0, 0.0)).choose(np.full((1, 2), np.nan)).any()


@pytest.mark.parametrize(
    ("name", "message"), [("auc", "macro-f1"), ("f1:c", "a, b"), ("recall@2", "at most 1")]
)
def test_a_wrong_objective_lists_the_choices(name, message):
    with pytest.raises(UnstickError, match=message):
        Objective.parse(name, AB)
