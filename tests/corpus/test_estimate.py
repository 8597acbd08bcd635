from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from exports import scripted_export
from scipy.special import expit
from scripted import TASK, Scripted, judge

import unstick
from unstick.errors import UnstickError


def population(rng, size, rate, recall=0.7, false_alarms=0.06):
    truth = rng.random(size) < rate
    return truth, rng.random(size) < np.where(truth, recall, false_alarms)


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


def test_files_that_came_back_in_capitals_give_the_same_sheet_and_estimate(corpus):
    corpus["confidence"] = np.where(corpus["prediction"] == corpus["truth"], 0.9, 0.6)
    shouted = corpus.assign(status="OK ").rename(columns=str.upper)
    sheet = coded(corpus, size=100)
    assert list(unstick.sample(shouted, 100)["row"]) == list(sheet["row"])
    shares = unstick.estimate(shouted, sheet.rename(columns=str.upper), "out/best")
    pd.testing.assert_frame_equal(shares, unstick.estimate(corpus, sheet, "out/best"))


def test_predictions_of_training_texts_are_not_used(corpus):
    sheet = coded(corpus, size=100)
    scripted_export(data=sheet.assign(text=sheet["text"].str[1:]), train_size=None, test_size=None)
    # A Program that has learned these rows by heart.
    learned = corpus["text"].isin(sheet["text"].str[1:])
    shares = unstick.estimate(
        corpus.assign(prediction=corpus["truth"].where(learned, "toxic")), sheet, "out/best"
    )
    assert list(shares["share"]) == pytest.approx(list(shares["human"]), abs=1e-6)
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
    sheet = coded(corpus if has_order else corpus[["text", "truth"]], size=200, seed=seed)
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


@pytest.fixture
def biased():
    """Two forums are as toxic, and the annotator suspects one of them."""
    rng, size = np.random.default_rng(0), 20_000
    forum, year = rng.choice(["a", "b"], size), rng.integers(2015, 2025, size)
    truth = rng.random(size) < expit(-1 + 0.2 * (year - 2020))
    toxic = expit(2 * rng.normal(size=size) + 4 * (truth - 0.5) - 2 + 3 * (forum == "b"))
    return pd.DataFrame(
        {
            "post_id": [f"{at:06}" for at in range(size)],
            "text": [f"@post {at % 15000}" for at in range(size)],
            "forum": forum,
            "year": year,
            "thread": rng.integers(300, size=size),
            "truth": np.where(truth, "toxic", "normal"),
            "prediction": np.where(toxic > 0.5, "toxic", "normal"),
            "confidence": np.maximum(toxic, 1 - toxic),
            "measured": False,
            "status": "ok",
        }
    )


def test_doubtful_rows_get_higher_chances_that_are_known(biased):
    sheet = coded(biased, size=400)
    assert list(sheet.columns) == ["row", "post_id", "text", "label", "chance", "draw_order"]
    assert (1 / sheet["chance"]).sum() == pytest.approx(len(biased))
    sure = biased["confidence"].to_numpy()[sheet["row"] - 1]
    assert sheet["chance"][sure < 0.6].min() > 2 * sheet["chance"][sure > 0.99].max()
    assert set(unstick.sample(biased, 400, uniform=True)["chance"]) == {0.02}


def test_a_gap_that_only_the_annotator_sees_is_corrected(biased):
    sheet = coded(biased, size=300, group_column="forum")
    shares = unstick.estimate(biased, sheet, task=TASK, group_column="forum")
    [gap] = shares.query("label == 'toxic' and against == 'a'").to_dict("records")
    truth = (biased["truth"] == "toxic").groupby(biased["forum"]).mean().diff()["b"]
    assert gap["difference_low"] < truth < gap["difference_high"] < gap["naive_difference"]


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("cluster", [None, "thread"])
def test_a_regression_is_corrected_and_stands_beside_the_naive_one(biased, linear, cluster):
    biased.assign(year=biased["year"].mask(biased.index < 9)).to_csv("labelled.csv", index=False)
    options = {"linear": linear, "cluster_column": cluster, "corrected": "for-r.csv", "task": TASK}
    sheet = coded(biased, size=600)
    table = unstick.estimate("labelled.csv", sheet, formula="toxic ~ forum + year", **options)
    rows = pd.read_csv("for-r.csv")
    assert len(rows) == len(biased) and rows["corrected_toxic"].isna().sum() == 9
    rows = rows[9:]
    errors = (
        {"cov_type": "cluster", "cov_kwds": {"groups": rows["thread"]}}
        if cluster
        else {"cov_type": "HC1"}
    )

    def fit(outcome):
        regression = smf.ols if linear else smf.logit
        return regression("y ~ forum + year", rows.assign(y=1.0 * outcome)).fit(**errors)

    truth, naive = fit(rows["truth"] == "toxic"), fit(rows["prediction"] == "toxic")
    assert list(table["term"]) == list(truth.params.index)
    assert truth.params.between(list(table["low"]), list(table["high"])).all()
    assert table["naive_low"][1] > table["high"][1]
    assert list(table["naive"]) == pytest.approx(list(naive.params))
    assert list(table["naive_high"] - table["naive"]) == pytest.approx(
        list(1.96 * naive.bse), rel=0.03
    )
    if linear:
        elsewhere = fit(rows["corrected_toxic"])
        assert list(table["estimate"]) == pytest.approx(list(elsewhere.params))
        assert list(table["se"]) == pytest.approx(list(elsewhere.bse), rel=0.03)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("toxic", "A formula is"),
        ("rude ~ forum", "Unknown outcome 'rude'"),
        ("toxic ~ forun", "Unknown column 'forun'"),
        ("toxic ~ forum +", "Cannot read the formula"),
        ("toxic ~ prediction", "only in a formula's outcome"),
        ("toxic ~ text", "Each needs 10 coded rows"),
        ("toxic ~ C(post_id)", "Each needs 10 coded rows"),
        ("toxic ~ year + I(2 * year)", "cannot be estimated"),
        ("toxic ~ I(thread < 8)", "rests on about"),
        ("toxic ~ likes", "a thousand times"),
        ("toxic ~ np.log(thread)", "infinite"),
    ],
)
def test_a_formula_that_cannot_be_estimated_says_why(biased, formula, cause):
    biased["likes"] = np.where(biased["year"] > 2020, "1,200", "80")
    with pytest.raises(UnstickError, match=cause):
        unstick.estimate(biased, coded(biased), task=TASK, formula=formula)


@pytest.mark.parametrize("columns", [["text"], ["post_id", "text"]])
def test_a_random_sample_from_elsewhere_is_taken_on_the_users_word(biased, columns):
    def sample(rows):
        return rows.sample(300, random_state=0)[columns].assign(label=rows["truth"])

    biased = biased[:15000] if columns == ["text"] else biased
    with pytest.raises(UnstickError, match="--assume-random"):
        unstick.estimate(biased, sample(biased), task=TASK)
    toxic = unstick.estimate(biased, sample(biased), task=TASK, assume_random=True).iloc[0]
    assert toxic["share_low"] < (biased["truth"] == "toxic").mean() < toxic["share_high"]
    assert toxic["share_high"] - toxic["share_low"] < 0.9 * (
        toxic["human_high"] - toxic["human_low"]
    )
    with pytest.raises(UnstickError, match="no random one"):
        flagged = sample(biased[biased["prediction"] == "toxic"])
        unstick.estimate(biased, flagged, task=TASK, assume_random=True)
    with pytest.raises(UnstickError, match="corpus lacks"):
        unstick.estimate(biased[:9000], sample(biased), task=TASK, assume_random=True)


def test_coders_columns_vote_and_the_label_column_settles_their_ties(biased):
    sheet = coded(biased, size=100)
    other = sheet["label"].mask(
        sheet.index < 10, sheet["label"].map({"toxic": "normal", "normal": "toxic"})
    )
    both = sheet.assign(label_ann=sheet["label"], label_bo=other, label_notes="hm")

    def human(rows):
        return unstick.estimate(biased, rows, task=TASK)["human"][0]

    assert human(both.assign(label=sheet["label"][:10])) == human(sheet)
    halfway = (human(sheet) + human(sheet.assign(label=other))) / 2
    assert human(both.assign(label="")) == pytest.approx(halfway) != human(sheet)
    with pytest.raises(UnstickError, match="'label_bo' holds 'toxc'"):
        human(both.assign(label_bo=other.mask(other.index == 3, "toxc")))


def test_a_sheet_that_taught_the_program_is_not_drawn_again_and_gets_no_help_from_it(biased, store):
    biased["text"] = [f"post {at}" for at in biased.index]
    first = coded(biased[["text", "truth"]], size=300)
    assert len(set(first["row"]) & set(unstick.sample(biased, 300)["row"])) < 15
    scripted_export(data=first, train_size=150, test_size=150)
    shares = unstick.estimate(biased, first, "out/best")
    assert list(shares["share"]) == pytest.approx(list(shares["human"]), abs=1e-6)


def test_coders_see_a_text_without_the_apostrophe_that_guards_it_in_csv():
    scripted_export()
    tweets = pd.DataFrame({"text": ["@bo hello", "'tis fine"]})
    unstick.annotate(tweets, "out/best", "labelled.csv", model=Scripted(judge()))
    assert "'@bo" in Path("labelled.csv").read_text()
    unstick.sample("labelled.csv", 2, output="sheet.xlsx")
    assert set(pd.read_excel("sheet.xlsx", engine="calamine")["text"]) == set(tweets["text"])


def test_a_codebook_cannot_vouch_for_a_corpus_that_an_export_labelled(biased):
    with pytest.raises(UnstickError, match="give that as --program"):
        unstick.estimate(biased.drop(columns="measured"), coded(biased), task=TASK)


def test_codes_stand_for_yes_and_unanswered_rows_give_no_naive_figure(biased):
    rows = biased.replace({"toxic": "1", "normal": "0"})
    sheet, codes = coded(rows, size=600).assign(label_confidence=1), unstick.Task(labels=[0, 1])
    options = {"task": codes, "formula": "label ~ forum + scale(year)"}
    table = unstick.estimate(rows, sheet.assign(label_ann=sheet["label"], label=""), **options)
    assert table["low"][2] < 0.2 * rows["year"].std() < table["high"][2]
    for lost in rows["forum"] == "b", rows["forum"] != "":
        table = unstick.estimate(
            rows.assign(status=np.where(lost, "refused", "ok")), sheet, **options
        )
        assert table["naive"].isna().all() and table["low"][2] > 0
