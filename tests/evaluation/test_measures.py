import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint

from unstick.errors import UnstickError
from unstick.evaluation.bootstrap import difference
from unstick.evaluation.measures import measure
from unstick.evaluation.uncertainty import corrected, p_value, share
from unstick.objectives import Objective
from unstick.programs.predictions import Outcome
from unstick.task import Task

AB = Task(labels=["a", "b"])


def table(gold, predicted, labels="ab", probabilities=None, **more):
    gold, predicted = list(gold), [None if label == "?" else label for label in predicted]
    if probabilities is None:
        probabilities = Task(labels=list(labels)).encode(predicted).astype(float)
    return pd.DataFrame(
        {
            "id": range(len(gold)),
            "gold": gold,
            "prediction": predicted,
            "confidence": probabilities.max(axis=1),
            "status": ["unparseable" if label is None else "ok" for label in predicted],
            "shortened": False,
            **{f"p:{label}": probabilities[:, at] for at, label in enumerate(labels)},
            **more,
        }
    )


def test_rescue_and_corruption_worked_by_hand():
    gold = "aaaaabbbbb"
    zero = table(gold, "bbbaaabbbb")  # Wrong on items 0, 1, 2 and 5.
    figures = measure(table(gold, "aababbbb?b"), zero)  # Fixes 0, 1 and 5; breaks 4 and 8.
    assert (figures["rescued"], figures["reference_errors"], figures["rescue"]) == (3, 4, 0.75)
    assert (figures["corrupted"], figures["reference_right"]) == (2, 6)
    assert figures["net_gain"] == pytest.approx(0.1)
    assert (figures["accuracy"], figures["invalid"], figures["changed"]) == (0.7, 0.1, 0.5)
    assert figures["macro_f1"] == pytest.approx((6 / 8 + 8 / 11) / 2)
    for name, counts in {"rescue": (3, 4), "corruption": (2, 6), "accuracy": (7, 10)}.items():
        interval = figures[f"{name}_low"], figures[f"{name}_high"]
        assert interval == pytest.approx(proportion_confint(*counts, method="wilson"))


def test_multilabel_counts_each_item_and_label():
    gold = [["a", "b"], [], ["c"]]
    zero = table(gold, [["a"], ["b"], ["c"]], "abc")
    figures = measure(table(gold, [["a", "b"], [], ["a"]], "abc"), zero)
    assert (figures["rescue"], figures["corruption"]) == (1, pytest.approx(2 / 7))
    assert figures["jaccard"] == pytest.approx(2 / 3)  # Two empty sets score 1.
    assert figures["micro_f1"] == pytest.approx(2 / 3)
    assert figures["macro_f1"] == pytest.approx((2 / 3 + 1 + 0) / 3)


def test_with_no_zero_shot_errors_rescue_is_undefined():
    perfect = table("abab", "abab")
    assert np.isnan(measure(perfect, perfect)["rescue"])


def test_other_items_are_refused():
    with pytest.raises(UnstickError, match="same items"):
        measure(table("ab", "ab"), table("ab", "ab", id=[1, 0]))


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(0, 1000), st.integers(2, 4))
def test_measures_agree_with_scikit_learn(seed, count):
    rng, labels = np.random.default_rng(seed), list("abcd"[:count])
    gold = labels * 2 + list(rng.choice(labels, 30))
    scores = rng.integers(1, 5, (len(gold), count)).astype(float)  # With many ties.
    scores /= scores.sum(axis=1, keepdims=True)
    predicted = [labels[at] for at in scores.argmax(axis=1)]
    own = table(gold, predicted, labels, scores)
    figures, tallies = measure(own, own), Outcome(own).tallies.sum(axis=0)
    areas = [
        metrics.roc_auc_score(np.array(gold) == label, scores[:, at])
        for at, label in enumerate(labels)
    ]
    assert figures["auroc"] == pytest.approx(areas[0] if count == 2 else np.mean(areas))
    expected = {
        "macro-f1": metrics.f1_score(gold, predicted, average="macro"),
        "kappa": metrics.cohen_kappa_score(gold, predicted),
        "f1:b": metrics.f1_score(gold, predicted, labels=["b"], average="macro"),
    }
    for name, value in expected.items():
        assert Objective.parse(name, Task(labels=labels))(tallies) == pytest.approx(value)


def test_the_paired_test_on_accuracy_is_mcnemars():
    after = table("a" * 60, "a" * 30 + "a" * 14 + "b" * 5 + "b" * 11)
    before = table("a" * 60, "a" * 30 + "b" * 14 + "a" * 5 + "b" * 11)
    accuracy = Objective.parse("accuracy", AB)
    found = p_value(Outcome(after).tallies, Outcome(before).tallies, accuracy)
    assert found == pytest.approx(mcnemar([[30, 14], [5, 11]], exact=True).pvalue, abs=0.008)
    assert p_value(Outcome(after).tallies, Outcome(after).tallies, accuracy) == 1

    gap = difference(Outcome(after), Outcome(before), accuracy)
    expected = stats.bootstrap(
        ([1] * 14 + [-1] * 5 + [0] * 41,), np.mean, method="percentile", rng=0
    )
    assert gap.value == pytest.approx(9 / 60)
    assert (gap.low, gap.high) == pytest.approx(tuple(expected.confidence_interval), abs=0.02)


def test_holms_correction_worked_by_hand():
    assert corrected([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])


def test_copies_within_a_group_add_no_certainty():
    right = np.array([1.0] * 7 + [0.0] * 3)
    alone, copied = share(right, np.ones(10)), share(right * 20, np.full(10, 20.0))
    assert (copied.low, copied.high) == pytest.approx((alone.low, alone.high))

    few = table("aabbab" * 2, "abbbaa" * 2)
    many = pd.concat([few.assign(group=few["id"])] * 20, ignore_index=True)
    assert measure(many, many)["macro_f1_low"] == pytest.approx(measure(few, few)["macro_f1_low"])


def test_an_interval_is_centred_with_many_labels_and_missing_with_few_groups():
    rng, labels = np.random.default_rng(0), [f"label {at}" for at in range(100)]
    gold = rng.choice(labels, 400).tolist()
    own = table(
        gold, [label if rng.random() < 0.5 else str(rng.choice(labels)) for label in gold], labels
    )
    figures = measure(own, own)
    assert (figures["macro_f1_low"] + figures["macro_f1_high"]) / 2 == pytest.approx(
        figures["macro_f1"], abs=0.005
    )
    grouped = own.assign(group=own["id"] % 3)
    assert np.isnan(
        [measure(grouped, grouped)[f"{name}_low"] for name in ("accuracy", "macro_f1")]
    ).all()
