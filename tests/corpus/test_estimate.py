import numpy as np
import pandas as pd
import pytest
from exports import scripted_export
from statsmodels.stats.proportion import proportion_confint

import unstick
from unstick.corpus.prevalence import powered_share, weighted_share
from unstick.errors import UnstickError


def population(rng, size, rate, recall=0.7, false_alarms=0.06):
    truth = rng.random(size) < rate
    return truth, rng.random(size) < np.where(truth, recall, false_alarms)


def test_the_estimate_is_power_tuned_prediction_powered_inference():
    truth, said = population(np.random.default_rng(0), 200, 0.3)
    tuned = np.cov(truth, said)[0, 1] / said.var(ddof=1)
    found = powered_share(truth, said.astype(int), np.ones(200), np.array([6000, 4000, 0]))
    assert found.value == pytest.approx(truth.mean() + tuned * (0.4 - said.mean()))


@pytest.mark.parametrize(("rate", "labels"), [(0.05, 150), (0.3, 150), (0.05, 600)])
def test_the_interval_covers_the_truth_where_the_naive_count_does_not(rate, labels):
    rng = np.random.default_rng(0)
    truth, said = population(rng, 50_000, rate)
    cells, covered, widths = np.bincount(said, minlength=3), [], []
    for _ in range(600):
        drawn = rng.integers(len(truth), size=labels)
        found = powered_share(truth[drawn], said[drawn].astype(int), np.ones(labels), cells)
        alone = weighted_share(truth[drawn], np.ones(labels))
        covered.append(found.low <= truth.mean() <= found.high)
        widths.append((found.high - found.low) / (alone.high - alone.low))
    assert 0.93 <= np.mean(covered) <= 0.98
    assert np.mean(widths) < 0.95
    low, high = proportion_confint(said.sum(), len(said), method="wilson")
    assert not low <= truth.mean() <= high


@pytest.mark.parametrize("rates", [(0.01, 0.4, 0.4), (0.03, 0.5, 0.5), (0.5, 0.05, 0.05)])
def test_the_interval_covers_the_truth_with_few_labels_from_unequal_groups(rates):
    rng, sizes = np.random.default_rng(0), np.array([9000, 500, 500])
    truth, said = population(rng, sizes.sum(), np.repeat(rates, sizes))
    cells, weights, covered = np.bincount(said, minlength=3), np.repeat(sizes / 30, 30), []
    for _ in range(400):
        drawn = rng.integers(sizes.cumsum() - sizes, sizes.cumsum(), (30, 3)).T.ravel()
        found = powered_share(truth[drawn], said[drawn].astype(int), weights, cells)
        covered.append(found.low <= truth.mean() <= found.high)
    assert 0.93 <= np.mean(covered) <= 0.98


@pytest.fixture
def corpus(store):
    scripted_export()
    rng = np.random.default_rng(1)
    forum = np.repeat(["big", "small", "tiny"], [9000, 990, 10])
    truth, said = population(rng, len(forum), np.where(forum == "big", 0.1, 0.6))
    return pd.DataFrame(
        {
            "text": [f"-post {at % 5000}" for at in range(len(forum))],
            "forum": forum,
            "truth": np.where(truth, "toxic", "normal"),
            "prediction": np.where(said, "toxic", "normal"),
            "status": "ok",
        }
    )


def coded(corpus, **options):
    unstick.sample(corpus, output="sheet.csv", **options)
    sheet = pd.read_csv("sheet.csv")
    return sheet.assign(label=corpus["truth"].to_numpy()[sheet["row"] - 1])


def test_a_sample_by_group_is_blind_and_weighted_back(corpus):
    sheet = coded(corpus, size=300, group_column="forum")
    assert list(sheet.columns) == ["row", "text", "label", "chance", "draw_order"]
    assert (1 / sheet["chance"]).sum() == pytest.approx(len(corpus))
    shares = unstick.estimate(corpus, sheet, "out/best", group_column="forum")
    shares = shares.query("label == 'toxic'").set_index("group")
    for group, rows in [("(all)", corpus), *corpus[:9990].groupby("forum")]:
        found = shares.loc[group]
        assert found["share_low"] < (rows["truth"] == "toxic").mean() < found["share_high"]
        assert found["naive"] == (rows["prediction"] == "toxic").mean()
        assert found["rows"] == len(rows)
    assert np.isnan(shares.loc["tiny", "share"]) and "refused" in shares.loc["tiny", "note"]


def test_predictions_of_training_texts_are_not_used(corpus):
    sheet = coded(corpus, size=100)
    scripted_export(data=sheet.assign(text=sheet["text"].str[1:]), train_size=None, test_size=None)
    # A Program that has learned these rows by heart.
    learned = corpus["text"].isin(sheet["text"].str[1:])
    shares = unstick.estimate(
        corpus.assign(prediction=corpus["truth"].where(learned, "toxic")), sheet, "out/best"
    )
    assert list(shares["share"]) == list(shares["human"])
    assert "no out-of-sample prediction" in shares["note"][0]


def test_a_sample_that_is_not_random_or_not_from_this_corpus_is_refused(corpus):
    sheet = coded(corpus, size=100)
    with pytest.raises(UnstickError, match="not drawn from this corpus"):
        unstick.estimate(corpus[::-1], sheet, "out/best")
    with pytest.raises(UnstickError, match="skipped"):
        unstick.estimate(
            corpus, sheet.assign(label=sheet["label"].mask(sheet.index == 7)), "out/best"
        )
    with pytest.raises(UnstickError, match="needs 30"):
        unstick.estimate(corpus, sheet[:20], "out/best")
    with pytest.raises(UnstickError, match="stand for 5,000 rows"):
        unstick.estimate(corpus, sheet[::2], "out/best")
    half = unstick.estimate(corpus, sheet.assign(label=sheet["label"][:50]), "out/best")
    assert half["coded"][0] == 50


def top_coded(sheet, rows=100):
    return sheet.assign(label=sheet["label"].where(np.arange(len(sheet)) < rows))


@pytest.mark.parametrize(("seed", "has_order"), [(5, True), (0, False), (5, False)])
def test_a_sheet_that_was_sorted_and_then_coded_in_part_is_refused(corpus, seed, has_order):
    sheet = coded(corpus, size=200, seed=seed)
    sheet = sheet if has_order else sheet.drop(columns="draw_order")
    predicted = sheet.assign(said=corpus["prediction"].to_numpy()[sheet["row"] - 1])
    for column in "row", "text", "said":
        resorted = sheet.loc[predicted.sort_values(column, ascending=False).index]
        with pytest.raises(UnstickError, match="no random sample"):
            unstick.estimate(corpus, top_coded(resorted), "out/best")

    for coded_first in sheet, top_coded(sheet):
        shares = unstick.estimate(corpus, coded_first, "out/best")
        is_known = has_order or seed == 0 or coded_first is sheet
        for column in ["label", "row"] if is_known else ["label"]:
            again = unstick.estimate(corpus, coded_first.sort_values(column), "out/best")
            pd.testing.assert_frame_equal(again, shares)
