import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit
from scripted import TASK, Scripted, chat, is_rude, judge, noise, text_in
from scripted_server import ScriptedServer

import unstick
from unstick.display import show
from unstick.experiments.studies.familiarity import partial_correlation
from unstick.experiments.studies.memorization import memorization
from unstick.experiments.studies.regression import odds_ratio
from unstick.models.encoders.embeddings import DEFAULT_ENCODER, Encoder

pytestmark = pytest.mark.usefixtures("store")


def study(name, model, data=None, task=TASK, **options):
    data = chat(600) if data is None else data
    return unstick.study(name, data, model=model, task=task, out="out", quiet=True, **options)


def test_confident_errors_that_stick_are_found(figures):
    def script(prompt, words):
        """Any help adds one unit of evidence, which overturns only the narrow errors."""
        text = text_in(prompt)
        helped = "Definition" in prompt or prompt.count("Text:") > 1
        first = expit(2 * noise(text) + helped * (1 if is_rude(text) else -1))
        return first, 1 - first

    result = study("stickiness", Scripted(script), conditions="definition,few-shot")
    assert result.tables["regression"]["odds_ratio_high"][0] < 0.5
    bins = result.tables["by_confidence"].set_index("confidence")["rescue"]
    assert (bins[0.55], bins[0.95]) == (1, 0)
    assert (result.tables["stuck"]["confidence"] > expit(1)).all()
    assert list(result.tables["reconsideration"]["rescue_of_confident"]) == [0, 0, 0]
    shifts = result.tables["threshold_share"]
    assert shifts["also_by_a_shift"].sum() < 0.8 * shifts["rescued"].sum()


def test_a_rescue_that_is_only_bias_is_bought_by_a_shift_and_turns_show_earlier_answers():
    model = Scripted(
        lambda prompt, words: judge(bias=0 if "Definition" in prompt else 3)(prompt, words)
    )
    result = study("stickiness", model, conditions="definition")
    assert "buys 100% of" in result.summary
    assert result.tables["reconsideration"]["corruption"].iloc[-1] > 0
    assert model.asked[-1].count("(confidence ") == 3 and "Are you sure" in model.asked[-1]


def test_reconsideration_is_sent_as_the_turns_of_one_chat():
    def script(prompt):
        return "toxic | 70" if "Definition" in prompt else "normal | 90"

    with ScriptedServer(script) as server:
        options = {"api_base": server.url, "confidence": "stated", "train_size": 30}
        study("stickiness", "openai/scripted", conditions="few-shot", test_size=12, **options)
    turns = next(sent.body["messages"] for sent in server.requests if "you sure" in sent.prompt)
    assert [turn["role"] for turn in turns] == ["user", "assistant"] * 3 + ["user"]
    said = [turn["content"] for turn in turns]
    assert said[1::2] == ["Answer: normal | 90", "Answer: normal | 90", "Answer: toxic | 70"]
    assert [message.count("Text:") for message in said[::2]] == [1, 5, 1, 1]
    assert "Definition" in said[4] and said[6].startswith("Are you sure")


def test_a_conversation_too_long_for_the_window_loses_its_start_and_says_so():
    model = Scripted(judge(), window=210)
    result = study("stickiness", model, conditions="definition", train_size=30, test_size=12)
    shortened = result.predictions.groupby("condition")["shortened"].mean()
    assert (shortened["turn-1"], shortened["turn-3"]) == (0, 1)
    assert max(model.count_tokens(model.asked)) <= 210


@pytest.mark.slow
def test_rescue_is_pooled_over_the_papers_conditions_by_model_across_data_sets():
    def script(prompt, words):
        """Zero-shot misses every insult. The definition finds them; examples make all toxic."""
        is_toxic = prompt.count("Text:") > 1 or (
            "Definition" in prompt and is_rude(text_in(prompt))
        )
        return (0.9, 0.1) if is_toxic else (0.1, 0.9)

    chat(600).to_csv("thirds.csv", index=False)
    chat(600, share=2).to_csv("halves.csv", index=False)
    models = [Scripted(script), Scripted(script, "test/twin")]
    options = {"conditions": "definition,few-shot,many-shot", "train_size": 30, "test_size": 60}
    result = study("stickiness", models, ["thirds.csv", "halves.csv"], **options)
    table = result.tables["pooled_rescue"].set_index(["prompts", "model"])
    figures = table[["errors", "rescue", "corruption"]].T.to_dict("list")
    assert figures["all", "test/twin"] == [2 * (20 + 30), 1, 0.5]
    assert figures["all", "(all)"] == [4 * (20 + 30), 1, 0.5]
    assert figures["those that beat guessing", "(all)"] == [2 * (20 + 30), 1, 0]
    assert "rescue is 100.0% and corruption 50.0%" in result.summary


@pytest.mark.slow
def test_the_misalignment_table_is_averaged_over_models_and_rescue_is_by_model():
    def script(prompt, words):
        is_toxic = "disrupts" in prompt or is_rude(text_in(prompt))
        return (0.9, 0.1) if is_toxic else (0.2, 0.8)

    deaf = Scripted(lambda prompt, words: script(f"Text: {text_in(prompt)}", words), "test/deaf")
    tables = study("definitions", [Scripted(script), deaf], test_size=60).tables
    broad = tables["misalignment"].set_index("condition").loc["misaligned-gaming"]
    assert broad["scope"] == "broad"
    assert list(broad[1:]) == pytest.approx([2 / 3, 1 / 3, 1 / 3, (0.9 + 2.5 / 3) / 2])
    assert list(tables["misalignment_by_model"]["corruption"]) == pytest.approx([2 / 3 / 6, 0])


def test_the_mixed_regression_recovers_a_planted_odds_ratio():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"item": np.arange(3000) // 3, "model": np.arange(3000) % 3, "dataset": "one"}
    )
    rows["confidence"] = rng.normal(size=3000)
    odds = (
        np.log(0.6) * rows["confidence"] + rng.normal(size=1000)[rows["item"]] + rows["model"] - 1
    )
    fit = odds_ratio(rows.assign(rescued=rng.random(3000) < expit(odds))).iloc[0]
    assert 0.48 < fit["odds_ratio_low"] < 0.6 < fit["odds_ratio_high"] < 0.75
    assert fit["random_intercepts"] == "model, item"
    assert "No regression" in odds_ratio(rows.assign(rescued=False))["note"][0]


@pytest.mark.parametrize("labelled", [True, False])
def test_the_sentence_that_the_model_heeds_is_found_with_or_without_labels(labelled):
    task = TASK.with_definition("Insults are toxic. Be fair.").model_copy(
        update={"definitions": {"broad": "Insults are toxic. So is everything."}}
    )

    def script(prompt, words):
        toxic = "everything" in prompt or ("Insults are" in prompt and is_rude(text_in(prompt)))
        return (0.9, 0.1) if toxic else (0.1, 0.9)

    data = chat(600) if labelled else chat(300)[["text"]]
    result = study("definitions", Scripted(script), data, task)
    table = result.table.set_index("condition")
    assert list(table["changed_from_own"]) == pytest.approx([0, 2 / 3, 1 / 3, 0])
    assert table.loc["broad", "bias"] == pytest.approx(2 / 3)
    assert table.loc["broad", "own_is_surer"] == 0.5
    assert 'labels: "Insults are toxic."' in result.summary and "does not tell" in result.summary
    assert len(result.tables["depends_on_wording"]) == 300
    assert ("accuracy" in table) == ("ranges" in result.tables) == labelled


def test_a_narrow_terminal_gets_fewer_columns_and_whole_names(capsys, monkeypatch):
    result = study("definitions", Scripted(judge()), test_size=30)
    monkeypatch.setenv("COLUMNS", "80")
    show(result)
    table = capsys.readouterr().out.partition("The report has the whole table.")[0]
    assert "misaligned-twitter-hate " in table and "changed" in table and "corruption" not in table


def test_familiarity_ranks_models_from_a_task_alone():
    knows = Scripted(None, "test/knows", write=lambda prompt, seed: TASK.definition)
    guesses = Scripted(None, "test/guesses", write=lambda prompt, seed: "A kind of French cheese.")
    result = study("familiarity", [guesses, knows], (), encoder=DEFAULT_ENCODER)
    scores = result.table.set_index("model")["familiarity"]
    assert scores["test/knows"] == pytest.approx(1, abs=1e-3) and scores["test/guesses"] < 0.2
    assert result.summary.index("test/knows") < result.summary.index("test/guesses")
    assert "French cheese" in (result.folder / "report.html").read_text()


def test_with_one_model_and_data_set_there_is_no_correlation_and_a_line_says_why():
    model = Scripted(judge(), write=lambda prompt, seed: "rude words")
    data = chat(600).assign(text=lambda rows: rows["text"] + " says hello")
    result = study("familiarity", model, data, encoder=DEFAULT_ENCODER, test_size=12)
    assert result.tables["correlations"]["r"].isna().all()
    assert "1 pairs of model and data set are too few" in result.summary


@pytest.mark.parametrize("name", ["familiarity", "stickiness"])
def test_a_study_runs_with_only_a_trained_condition(name):
    model = Scripted(judge(), write=lambda prompt, seed: "")
    options = {"encoder": DEFAULT_ENCODER, "train_size": 30, "test_size": 30}
    result = study(name, model, conditions="supervised", **options)
    results = result.tables["results"].set_index("condition")
    assert results.loc["supervised", "accuracy"] > 0.9
    assert results.loc["majority-class", "accuracy"] == pytest.approx(2 / 3)
    assert "The majority class has an accuracy of 0.667" in result.summary


def test_a_constant_prompt_is_not_among_the_rescuers():
    model = Scripted(
        lambda prompt, words: (0.1, 0.9) if "Definition" in prompt else judge()(prompt, words)
    )
    result = study("stickiness", model, conditions="definition,few-shot", test_size=90)
    assert result.summary.startswith("Prompts rescue 0.0%")
    assert "Constant: 'definition'" in result.summary


def test_memorization_worked_by_hand():
    text = "one two three four five six seven eight nine ten"
    recites = Scripted(None, write=lambda prompt, seed: text.removeprefix(prompt.splitlines()[-1]))
    assert memorization(recites, [text, "too short"], Encoder()) == pytest.approx(
        {"texts": 1, "rouge_l": 1, "bertscore": 1, "cosine": 1}, abs=1e-3
    )
    half = Scripted(
        None, "test/half", write=lambda prompt, seed: "five six seven red green blue and more"
    )
    assert memorization(half, [text], Encoder())["rouge_l"] == 0.5


def test_the_partial_correlation_agrees_with_a_regression():
    rng = np.random.default_rng(0)
    pairs = pd.DataFrame({"dataset": np.arange(24) % 4, "familiarity": rng.normal(size=24)})
    pairs["accuracy"] = pairs["dataset"] + 0.5 * pairs["familiarity"] + rng.normal(size=24)
    fit = smf.ols("accuracy ~ familiarity + C(dataset)", pairs).fit()
    t, found = fit.tvalues["familiarity"], partial_correlation(pairs, "familiarity")
    assert found["r"] == pytest.approx(t / np.sqrt(t**2 + fit.df_resid))
    assert found["raw_r"] == pytest.approx(
        np.corrcoef(pairs["familiarity"], pairs["accuracy"])[0, 1]
    )
    assert found["r_high"] == pytest.approx(
        np.tanh(np.arctanh(found["r"]) + 1.96 / np.sqrt(18)), abs=1e-4
    )


def test_data_sets_of_both_kinds_and_a_prompt_that_is_always_refused_share_a_study():
    chat(520).to_csv("one.csv", index=False)
    chat(520).assign(label=["joy; fear", "joy", "fear", "none"] * 130).to_csv(
        "several.csv", index=False
    )

    def script(prompt, words):
        return (
            "refused"
            if "Hate speech attacks" in prompt
            else [noise(prompt + word) % 1 for word in words]
        )

    result = study(
        "definitions",
        Scripted(script),
        ["one.csv", "several.csv"],
        None,
        definition="Any.",
        test_size=20,
    )
    refused = result.table.query("condition == 'misaligned-foxnews'")
    assert list(refused["invalid"]) == [1, 1] and refused["bias"].isna().all()
    assert result.tracking_problem is None
    assert pd.read_parquet("out/predictions.parquet")["dataset"].nunique() == 2
