from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scripted import Scripted, chat, is_rude, text_in

import unstick
from unstick.cli import main
from unstick.codebook import Codebook
from unstick.errors import UnstickError
from unstick.models.budget import BudgetError

CODEBOOK = """
context = "It is game chat."
columns = { text = "message", id = "key" }

[variables.tone]
definition = "Insults are toxic."
labels = ["toxic", "normal"]

[variables.tone_heat]
labels = ["low", "middle", "high"]
ordered = true
columns = { show = "room" }
"""
HEAT = np.array(["low", "middle", "high"])


def script(prompt, words):
    if "toxic" in words:
        assert "room:" not in prompt
        return (0.9, 0.1) if is_rude(text_in(prompt)) else (0.1, 0.9)
    return 0.1 + 0.7 * (np.arange(3) == int(prompt.rpartition("room: ")[2][0]) % 3)


@pytest.fixture
def rows():
    Path("codebook.toml").write_text(CODEBOOK)
    table, at = chat(400), np.arange(400)
    known = {"tone": table["label"], "tone_heat": HEAT[at % 7 % 3]}
    return pd.DataFrame({"key": at + 1000, "message": "@" + table["text"], "room": at % 7, **known})


def optimize(rows, model, **options):
    sizes = {"train_size": 60, "test_size": 40, "conditions": "definition", "out": "out"}
    return unstick.optimize(rows, task="codebook.toml", model=model, **sizes | options)


def test_one_run_one_export_and_one_pass_serve_every_variable(rows, store, capsys):
    model = Scripted(script)
    result = optimize(rows, model)
    winners = pd.read_csv("out/results.csv").query("winner")
    assert list(winners["variable"]) == ["tone", "tone_heat"] and (winners["objective"] == 1).all()
    assert list(winners["weighted_kappa"].notna()) == [False, True]
    assert Path("out/tone/report.html").exists() and "tone_heat" in result._repr_html_()
    assert Codebook.read("out/task.toml").tasks["tone_heat"].columns.show == ["room"]
    [top] = store.search_runs(["1"], "tags.level = 'study'")
    assert len(store.search_runs(["1"], f"tags.`mlflow.parentRunId` = '{top.info.run_id}'")) == 2

    main(["export", "--output", "annotator"])
    assert "for tone_heat" in capsys.readouterr().out
    corpus = rows.drop(columns=["tone", "tone_heat"])
    loaded = unstick.load("annotator", model)
    for labelled in (
        unstick.annotate(corpus, "annotator", model=model),
        unstick.annotate(corpus, result.best),
        loaded.annotate(corpus),
    ):
        assert list(labelled["tone_prediction"]) == list(rows["tone"])
        assert list(labelled["tone_heat_prediction"]) == list(rows["tone_heat"])
    assert "prediction" in unstick.annotate(corpus, loaded["tone"])
    with pytest.raises(UnstickError, match="one at a time"):
        unstick.export(output="other", condition="definition")
    unstick.export(result.variables["tone"].run_id, output="other", condition="definition")

    unstick.annotate(corpus, "annotator", "labelled.csv", model=model, review=30)
    review = pd.read_csv("labelled-review.csv")
    assert list(review.columns) == ["row", "key", "room", "text", "tone", "tone_heat", "split"]
    review[["tone", "tone_heat"]] = rows[["tone", "tone_heat"]].to_numpy()[review["row"] - 1]
    more = optimize(rows, model, add_training=review, out="more")
    assert all(len(own.tables["split"]) > 110 for own in more.variables.values())


def test_the_variables_share_one_preview_and_one_cap(rows, store):
    model = Scripted(script)
    calls = optimize(rows, model, dry_run=True).table.groupby("variable")["calls"].sum()
    assert len(calls) == 2 and not model.asked
    with pytest.raises(BudgetError):
        optimize(rows, model, max_calls=int(calls.max()) + 5)
    assert len(model.asked) <= calls.max() + 5


def test_a_sheet_comes_back_with_several_coders_and_is_a_data_set(rows, store):
    unstick.sample(rows.drop(columns=["tone", "tone_heat"]), 150, "sheet.csv", task="codebook.toml")
    sheet = pd.read_csv("sheet.csv")
    for name in "tone", "tone_heat":
        for coder in "ann", "bo", "cy":
            sheet[f"{name}_{coder}"] = rows[name].to_numpy()[sheet["row"] - 1]
    sheet.loc[:5, "tone_bo"] = "toxic"
    result = optimize(sheet.assign(tone_notes="hm"), Scripted(script))
    tone = result.variables["tone"]
    assert tone.best.task.columns.label == ["tone_ann", "tone_bo", "tone_cy"]
    assert tone.tables["alt_test"]["passes"].all()
    by_id = rows.set_index(rows["key"].astype(str))["message"]
    assert (tone.predictions["text"] == tone.predictions["id"].map(by_id)).all()
    assert Codebook.read("out/task.toml").columns.text == "message"


def test_a_codebook_alone_labels_a_corpus_and_says_that_nothing_is_measured(rows):
    done = unstick.annotate(rows, output="first.csv", task="codebook.toml", model=Scripted(script))
    labelled = pd.read_csv("first.csv")
    assert "Nothing has been measured" in str(done)
    assert (labelled["tone_prediction"] == rows["tone"]).all() and "tone_heat_p:low" in labelled

    sheet = unstick.sample("first.csv", 60, task="codebook.toml")
    sheet[["tone", "tone_heat"]] = rows[["tone", "tone_heat"]].to_numpy()[sheet["row"] - 1]
    shares = unstick.estimate("first.csv", sheet, task="codebook.toml")
    assert list(shares["variable"]) == ["tone"] * 2 + ["tone_heat"] * 3
    mean = unstick.estimate("first.csv", sheet, task="codebook.toml", formula="tone_heat ~ 1")
    truth = (rows["room"] % 3 + 1).mean()
    assert mean["naive"][0] == pytest.approx(truth) == pytest.approx(mean["estimate"][0], abs=0.03)
    with pytest.raises(UnstickError, match="--program, or a task file"):
        unstick.annotate(rows)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("variables.tone]", 'variables."../up"]', "cannot be called"),
        ("variables.tone]", "variables.best]", "cannot be called"),
        ("variables.tone]", "variables.Tone_Heat]", "differ only in case"),
        ("ordered", "orderd", "variables.tone_heat: orderd: unknown key"),
        ('show = "room"', 'text = "room"', "the same columns.text"),
        ("variables.tone]", "variables.mood]", "Unknown column 'mood'"),
    ],
)
def test_a_mistake_in_the_codebook_is_named_before_any_call(rows, old, new, cause):
    Path("codebook.toml").write_text(CODEBOOK.replace(old, new))
    with pytest.raises(UnstickError, match=cause):
        optimize(rows, model := Scripted(script))
    assert not model.asked
