import numpy as np
import pandas as pd
import pytest
from nltk.metrics.agreement import AnnotationTask
from scipy import stats
from scripted import TASK, Scripted, chat, judge
from sklearn.metrics import cohen_kappa_score

import unstick
from unstick.data.dataset import MOST_CODERS
from unstick.data.load import load_dataset
from unstick.evaluation.coders import coefficients
from unstick.evaluation.coders.agreement import ALPHA, KAPPA, MAJORITY, agreement
from unstick.evaluation.coders.alt_test import alt_test
from unstick.settings import Settings
from unstick.task import Task


def coder_agreement(votes, answers):
    return agreement(votes, answers[:0], answers).query("between != @MAJORITY").iloc[:, :4]


def figures(model, **coders):
    rows = [
        (item, str(item), name, label)
        for name, labels in coders.items()
        for item, label in enumerate(labels)
        if label != "-"
    ]
    votes = pd.DataFrame(rows, columns=["row", "id", "coder", "label"])
    answers = pd.Series({str(item): label for item, label in enumerate(model) if label != "-"})
    table = coder_agreement(votes, answers)
    return {(row.between, row.measure): (row.value, row.n) for row in table.itertuples()}


def crowd(items, coders):
    """Four of the coders label each text, and each is wrong one time in five."""
    rng = np.random.default_rng(0)
    rows = chat(items).loc[np.repeat(range(items), 4)].reset_index(drop=True)
    who = (np.repeat(rng.integers(coders, size=items), 4) + rows.index % 4) % coders
    other = rows["label"].map({"toxic": "normal", "normal": "toxic"})
    return rows.assign(who=who, label=rows["label"].mask(rng.random(len(rows)) < 0.2, other))


def test_a_case_worked_by_hand():
    found = figures("xy-yx", ann="xxyyx", bo="xyyy-", cy="xx---")
    # Four items have two or three votes: 5 x and 5 y. The coincidences of x with y sum to 2,
    # so alpha is 1 - (10 - 1) * 2 / (2 * 5 * 5).
    assert found["coders", ALPHA] == pytest.approx((1 - 18 / 50, 4))
    # They agree on 3/4, and would by chance on 1/2 * 1/4 + 1/2 * 3/4.
    assert found["ann and bo", KAPPA] == pytest.approx((0.5, 4))
    assert found["model and ann", KAPPA] == pytest.approx((0.5, 4))
    # 5 x and 3 y, with one item in dispute.
    assert found["model and ann", ALPHA] == pytest.approx((1 - 7 * 2 / (2 * 5 * 3), 4))
    assert found["model and bo", KAPPA] == (1, 3)
    assert len(found) == 1 + 3 + 6


def test_agreement_is_undefined_without_shared_items_or_variation():
    found = figures("xxxx", ann="xx--", bo="--xy")
    assert found["ann and bo", KAPPA] == pytest.approx((float("nan"), 0), nan_ok=True)
    assert found["model and ann", ALPHA] == pytest.approx((float("nan"), 2), nan_ok=True)


@pytest.mark.parametrize("coders", [4, 300])
def test_a_run_reports_agreement_on_every_coded_text_ties_too(coders, store):
    rows = crowd(150, coders)
    sizes = {"train_size": 40, "test_size": 30, "conditions": "zero-shot", "quiet": True}
    result = unstick.optimize(rows, task=TASK, model=Scripted(judge()), coder_column="who", **sizes)
    truth = AnnotationTask(rows[["who", "text", "label"]].to_numpy().tolist()).alpha()
    assert result.tables["agreement"].iloc[0, :4].tolist() == [
        "coders",
        ALPHA,
        pytest.approx(truth),
        150,
    ]
    assert any("where the coders tie" in note for note in result.findings.notes)
    assert MAJORITY in set(result.tables["agreement"]["between"])
    assert ("votes" in result.tables["disputed"]) == (coders > MOST_CODERS)


def test_with_a_column_for_each_coder_every_row_counts_though_its_text_repeats():
    rows = pd.DataFrame({"text": list("aaabc"), "p": list("xxyyx"), "q": list("xyxyy")})
    dataset = load_dataset(rows, settings=Settings(label_column=["p", "q"]))
    table = coder_agreement(dataset.votes, pd.Series())
    # 5 x and 5 y, with three rows in dispute.
    assert table.iloc[0].tolist() == ["coders", ALPHA, pytest.approx(1 - 9 * 6 / 50), 5]
    assert sorted(dataset.rows["gold"]) == ["x", "y"]


def test_thousands_of_coders_make_no_table_wide_or_long():
    dataset = load_dataset(crowd(5000, 4000), settings=Settings(coder_column="who"))
    table = coder_agreement(dataset.votes, dataset.rows.set_index("id")["gold"])
    assert len(dataset.votes) == 20_000
    assert len(dataset.rows.columns) < 10 and len(table) < 100


def test_coders_who_give_several_labels_agree_only_on_all_of_them():
    labels = ["x,y", "y,x", "x", "x,y", "y", "y"]
    rows = pd.DataFrame({"text": list("aabbcc"), "who": list("pqpqpq"), "label": labels})
    dataset = load_dataset(
        rows, Task(labels=["x", "y"], multilabel=True), Settings(coder_column="who")
    )
    table = coder_agreement(dataset.votes, pd.Series())
    # They agree on 2/3, and would by chance on 1/3 * 2/3 + 1/3 * 1/3.
    assert table.iloc[1].tolist() == ["p and q", KAPPA, pytest.approx(0.5), 3]


def test_ordinal_alpha_is_that_of_krippendorffs_own_example():
    # Computing Krippendorff's alpha-reliability (2011): four coders, twelve units, with gaps.
    coders = ["123321412---", "1233224125-3", "-3332342251-", "12332441251-"]
    votes = pd.concat(pd.Series(list(own)) for own in coders).loc[lambda votes: votes != "-"]
    assert coefficients.alpha(votes)[0].value == pytest.approx(0.743, abs=5e-4)
    assert coefficients.alpha(votes, "12345")[0].value == pytest.approx(0.815, abs=5e-4)


@pytest.mark.parametrize("scale", ["", "abc"])
@pytest.mark.parametrize("coefficient", ["kappa", "alpha"])
def test_the_intervals_cover_the_true_agreement(coefficient, scale):
    rng = np.random.default_rng(0)

    def measured(items):
        truth = rng.choice(3, items, p=[0.6, 0.3, 0.1])
        votes = np.where(rng.random((2, items)) < 0.25, rng.integers(3, size=(2, items)), truth)
        two = [pd.Series(np.array(list("abc"))[own]) for own in votes]
        if coefficient == "alpha":
            return coefficients.alpha(pd.concat(two), scale)[0]
        found = coefficients.kappa(*two, scale)[0]
        if items > 1000:
            weights = "quadratic" if scale else None
            assert found.value == pytest.approx(cohen_kappa_score(*votes, weights=weights))
        return found

    truth = measured(100_000).value
    assert (
        0.93 <= np.mean([it.low <= truth <= it.high for it in map(measured, [100] * 400)]) <= 0.98
    )


@pytest.mark.parametrize("scale", ["", "abcd"])
def test_the_alternative_annotator_test_follows_its_definition(scale):
    rng, names = np.random.default_rng(0), np.array(list("abcd"))
    truth = rng.integers(4, size=200)
    errors = np.c_[[0.1, 0.2, 0.45, 0.5, 0.4]]
    *coders, model = np.where(rng.random((5, 200)) < errors, rng.integers(4, size=(5, 200)), truth)
    votes = (
        pd.DataFrame(names[coders]).stack().rename_axis(["coder", "id"]).reset_index(name="label")
    )
    leads = []
    for at, own in enumerate(coders):
        rest = np.delete(coders, at, axis=0)
        theirs, ours = (
            -((rest - a) ** 2 if scale else rest != a).mean(axis=0) for a in (own, model)
        )
        leads.append(np.sign(theirs - ours))
    table = alt_test(votes, pd.Series(names[model]), scale)
    for row in table.itertuples():
        p_values = stats.ttest_1samp(leads, row.epsilon, axis=1, alternative="less").pvalue
        assert row.winning_rate == np.mean(
            stats.false_discovery_control(p_values, method="by") < 0.05
        )
        assert row.advantage_probability == pytest.approx(np.mean(np.array(leads) <= 0))
    assert 0 < table["winning_rate"].mean() < 1
    assert alt_test(votes, pd.Series(names[truth]), scale)["passes"].all()
    assert not alt_test(votes, pd.Series(names[truth[::-1]]), scale)["passes"].any()
    assert alt_test(votes[votes["coder"] < 2], pd.Series(names[truth]), scale).empty
