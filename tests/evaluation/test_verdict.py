"""What the verdict and the tables may claim."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exports import scripted_export
from scripted import TASK, Scripted, chat, judge

from unstick.display import show
from unstick.evaluation.answer import Answer
from unstick.evaluation.contrasts import Contrast
from unstick.evaluation.majority import majority_predictions, majority_row
from unstick.evaluation.standing import standing
from unstick.evaluation.uncertainty import Estimate
from unstick.evaluation.verdict import Verdict
from unstick.experiments.tables import with_measures
from unstick.objectives import Objective
from unstick.programs.predictions import Outcome
from unstick.task import Task

KINDS = {"race": "optimized", "panel": "trained", "supervised": "trained"}
GOLD = np.arange(200) % 4 == 0


def predictions_of(condition, said, gold=GOLD, folds=1, model="model"):
    return pd.DataFrame(
        {
            "dataset": "data",
            "model": model,
            "condition": condition,
            "id": range(len(gold)),
            "fold": np.arange(len(gold)) * folds // len(gold),
            "gold": np.where(gold, "toxic", "normal"),
            "prediction": np.where(said, "toxic", "normal"),
            "confidence": 1.0,
            "status": "ok",
            "shortened": False,
            "p:toxic": said * 1.0,
            "p:normal": 1.0 - said,
        }
    )


def right(share, seed=0):
    return GOLD ^ (np.random.default_rng(seed).random(len(GOLD)) > share)


def verdict_on(conditions):
    """From each condition's answers, and its validation score in each fold."""
    folds = len(conditions["zero-shot"][1])
    parts = [predictions_of(name, said, folds=folds) for name, (said, _) in conditions.items()]
    majority = majority_predictions(parts[0], TASK, [parts[0]["gold"]] * folds)
    rows = pd.DataFrame(
        majority_row(part)
        | {"kind": KINDS.get(name.partition("+")[0], "hand-written"), "validation": np.mean(scores)}
        | {"fitted": "+" in name or KINDS.get(name) == "trained", "scores": scores}
        | {"base_condition": name.partition("+")[0]}
        for part, (name, (_, scores)) in zip(parts, conditions.items(), strict=True)
    )
    keys, predictions = rows[["dataset", "model", "condition"]], pd.concat([*parts, majority])
    results = pd.concat([rows, pd.DataFrame([majority_row(majority)])], ignore_index=True)
    validation = keys.assign(score=rows["scores"], fold=[range(folds)] * len(rows))
    tables = {
        "results": with_measures(results, predictions, {"data": Objective()}),
        "prompts": keys.assign(prompt=""),
        "validation": validation.explode(["score", "fold"]).astype({"score": float}),
    }
    return Verdict(tables, predictions, Objective())


def standing_of(said, gold=GOLD, **columns):
    own = predictions_of("mine", said, gold).assign(**columns)
    majority = majority_predictions(own, TASK, [own["gold"]])
    return standing(Outcome(own), Outcome(majority), Objective())


def credited(verdict):
    return verdict.gains.query("step != ''").set_index("source")["gain"]


def test_each_standing():
    items = np.arange(200)
    assert standing_of(items >= 0) == standing_of(items > 2) == "constant"
    assert standing_of(GOLD, status=np.where(items < 120, "refused", "ok")) == "mostly unanswered"
    assert standing_of(right(0.5)) == standing_of(~GOLD) == "no better than guessing"
    assert standing_of(right(0.7)) == "beats guessing"
    # It finds half of a label that 3% of the items have, and so gives 98.5% one answer.
    assert standing_of(items < 3, gold=items < 6) == "beats guessing"


@pytest.mark.parametrize("group_size", [1, 10])
def test_answers_that_owe_nothing_to_the_labels_seldom_beat_guessing(group_size):
    rng, groups = np.random.default_rng(0), np.arange(200) // group_size
    found = [
        standing_of(rng.random(200)[groups] < 0.5, rng.random(200)[groups] < 0.4, group=groups)
        for _ in range(80)
    ]
    assert found.count("beats guessing") <= 4


def test_the_majority_class_is_that_of_each_folds_training_rows():
    items = predictions_of("zero-shot", GOLD, folds=2)
    trained_on = [pd.Series(["toxic", "toxic", "normal"]), pd.Series(["normal"])]
    said = majority_predictions(items, TASK, trained_on)["prediction"]
    assert list(said) == ["toxic"] * 100 + ["normal"] * 100
    several = Task(labels=TASK.names, multilabel=True)
    trained_on = [pd.Series([["toxic"], ["toxic", "normal"], []]), pd.Series([[]])]
    said = majority_predictions(items, several, trained_on)["prediction"]
    assert list(said) == [["toxic"]] * 100 + [[]] * 100


START = {"zero-shot": (right(0.66), [0.5]), "zero-shot+threshold": (right(0.72), [0.6])}
PROMPT = {"race": (right(0.8), [0.7]), "race+threshold": (right(0.85), [0.65])}


@pytest.mark.parametrize(
    ("winner", "sources"),
    [
        ("supervised", {"trained parts"}),
        ("panel", {"threshold", "trained parts"}),
        ("race+threshold", {"threshold", "prompt"}),
        ("race", {"shift of bias", "prompt"}),
        ("zero-shot+threshold", {"threshold"}),
    ],
)
def test_a_gain_is_credited_only_to_parts_that_the_winner_has(winner, sources):
    verdict = verdict_on(START | PROMPT | {winner: (GOLD, [0.9])})
    zero_shot = Outcome(predictions_of("zero-shot", right(0.66))).tallies.sum(axis=0)
    assert set(credited(verdict).index) == sources
    assert verdict.gains["gain"].sum() == pytest.approx(1 - Objective()(zero_shot))
    assert ("from the prompt" in verdict.sentences()[-1]) == ("prompt" in sources)


def test_a_fold_that_chose_the_panel_gives_its_gain_to_no_prompt():
    verdict = verdict_on(
        {
            "zero-shot": (right(0.7), [0.5, 0.5]),
            "zero-shot+threshold": (right(0.7), [0.5, 0.5]),
            "race": (right(0.7), [0.5, 0.5]),
            "race+threshold": (right(0.7), [0.8, 0.8]),
            "panel": (GOLD, [0.1, 0.9]),
        }
    )
    assert verdict.winner["condition"] == "race+threshold"
    assert credited(verdict)["prompt"] == 0 and credited(verdict)["trained parts"] > 0.1


def test_the_best_prompt_is_the_same_in_every_sentence():
    verdict = verdict_on(START | PROMPT | {"panel": (GOLD, [0.9])})
    assert verdict.best_prompt["condition"] == "race"
    said = " ".join(verdict.sentences())
    assert "best prompt. panel against race: " in said and "The best prompt is race, " in said


def test_the_test_items_choose_no_winner_even_when_it_fails_on_them():
    verdict = verdict_on(START | {"panel": (right(0.5, seed=1), [0.9])})
    assert verdict.winner["condition"] == "panel" and verdict.gains.empty
    assert verdict.sentences()[0].startswith("No condition beats guessing")
    assert "more than chance" not in " ".join(verdict.sentences())


def test_with_shuffled_labels_and_a_biased_zero_shot_no_condition_beats_guessing(store):
    data = chat(500)
    data["label"] = np.random.default_rng(0).permutation(data["label"])
    result = scripted_export(Scripted(judge(bias=2.0)), "definition", data, test_size=200)
    assert result.summary.startswith("No condition beats guessing")
    assert "more than chance" not in result.summary and "rescues" not in result.summary
    assert result.table["p_value"].isna().all()
    assert "Do not rely on its labels" in Path("out/best/README.md").read_text()


@pytest.mark.parametrize(
    ("reply", "called"), [((0.1, 0.9), "constant"), ("refused", "mostly unanswered")]
)
def test_a_prompt_that_says_nothing_is_called_so_and_is_no_rescuer(reply, called, store, capsys):
    def script(prompt, words):
        return reply if "Definition" in prompt else judge(bias=1.0)(prompt, words)

    result = scripted_export(Scripted(script), "definition,bootstrap", test_size=120)
    table = pd.read_csv("out/results.csv").set_index("condition")
    assert table.loc["definition", "standing"] == called
    assert f"{called.capitalize()}: 'definition', " in result.summary
    assert "No comparison, since bootstrap" in result.summary
    assert "by_model" not in result.tables
    assert list(result.findings.charts[0].plot.data["base_condition"]) == ["zero-shot"]
    assert result.findings.answer.helped == "No"
    assert table.loc["majority-class", "kind"] == "baseline"
    assert table.loc["majority-class", "accuracy"] == pytest.approx(2 / 3)
    assert "majority-class" not in {export.key.name for export in result.exports}
    show(result)
    for shown in capsys.readouterr().out, Path("out/report.html").read_text():
        assert "majority-class" in shown and called in shown


def test_too_few_items_for_an_interval_are_said_in_words(store, capsys):
    def script(prompt, words):
        return judge(lambda prompt: 9.0 if "Definition" in prompt else 1.0)(prompt, words)

    data = chat().assign(thread=np.arange(240) // 20)
    result = scripted_export(
        Scripted(script), "definition", data, group_column="thread", test_size=120
    )
    show(result)
    files = (Path("out", name).read_text() for name in ("report.html", "best/README.md"))
    for shown in capsys.readouterr().out, result.summary, *files:
        assert "too few items" in shown
        assert not {"nan", "+nan", "nan,nan"} & set(shown.split())


def test_the_summary_counts_the_texts_that_were_cut_or_unreadable(store, monkeypatch):
    monkeypatch.setattr("unstick.programs.long_texts.LONGEST_TEXT", 2000)

    class LatinOnly(Scripted):
        def readable_share(self, words):
            return [0.0] * len(words)

    data = chat()
    data.loc[::5, "text"] += " and so on" * 400
    data.loc[1::10, "text"] += " " + "ж" * 60
    result = scripted_export(LatinOnly(judge(), window=300), data=data, test_size=100)
    own = result.predictions.query("condition == 'zero-shot'")
    cut, lost = (own["text"].str.len() > 1000).sum(), (own["status"] == "unreadable").sum()
    assert cut and f"cut to fit: {cut} of 100" in result.summary
    assert lost and f"unreadable: {lost} of 100" in result.summary


def test_no_line_sets_an_interval_that_excludes_zero_beside_cannot_tell():
    def finding(low, p):
        return Contrast(None, None, "macro-F1", Estimate(0.03, low, 0.06), p).finding

    assert finding(0.001, 0.2) == "+0.030 in macro-F1 (corrected p = 0.2), cannot tell them apart"
    assert "interval" not in finding(-0.001, 0.04)
    assert "interval -0.001" in finding(-0.001, 0.2) and "interval +0.001" in finding(0.001, 0.04)


def test_optimization_helped_where_only_an_optimized_prompt_beats_guessing():
    guessing = {name: (right(0.5), [0.4]) for name in START}
    assert Answer.of(verdict_on(guessing | PROMPT), "").helped == "Yes"
