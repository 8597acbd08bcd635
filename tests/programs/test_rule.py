import dspy
import numpy as np
import pytest
from dspy.experimental import ReAnchor
from dspy.utils import DummyLM
from scipy.special import expit, softmax
from scripted import TASK

from unstick.errors import UnstickError
from unstick.objectives import Objective
from unstick.programs.rule import Rule
from unstick.task import Task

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


@pytest.mark.slow
def test_on_the_same_scores_it_agrees_with_reanchor_on_accuracy_and_can_also_aim_at_f1():
    rng = np.random.default_rng(0)
    positive = rng.random(300) < 0.15
    first = 1 / (1 + np.exp(-(1.5 * positive + rng.normal(size=300) + 1)))

    class Toxic(dspy.Signature):
        row: int = dspy.InputField()
        toxic: bool = dspy.OutputField(desc="Whether it is toxic.")

    class Scores(dspy.Adapter):
        def __call__(self, lm, lm_kwargs, signature, demos, inputs):
            share, plain = (
                float(first[inputs["row"]]),
                signature.output_fields["toxic"].annotation is bool,
            )
            return [{"toxic": share > 0.5 if plain else {"noul": share}}]

    rows = [dspy.Example(row=at, toxic=is_).with_inputs("row") for at, is_ in enumerate(positive)]
    optimizer = ReAnchor(
        lambda gold, said: gold.toxic == said.toxic, num_threads=1, require_cache=False
    )
    with dspy.context(lm=DummyLM([]), adapter=Scores()):
        fitted = optimizer.compile(dspy.Predict(Toxic), trainset=rows)
    theirs = first >= fitted.fields["toxic"]["threshold"]

    scores, gold = np.c_[first, 1 - first], np.c_[positive, ~positive]
    aims = [Objective.parse(name, TASK) for name in ("accuracy", "macro-f1")]
    ours = [aim.value(gold, Rule.fit(scores, gold, aim).choose(scores)) for aim in aims]
    reanchored = [aim.value(gold, np.c_[theirs, ~theirs]) for aim in aims]
    assert reanchored[0] > 0.85 > (positive == (first > 0.5)).mean()
    assert 0 <= ours[0] - reanchored[0] <= 0.01
    assert ours[1] >= reanchored[1]
