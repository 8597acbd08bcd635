import json
import sys

import numpy as np
import pandas as pd
import pytest
from exports import scripted_export
from scripted import TASK, Scripted, chat, judge, noise, text_in

import unstick
from unstick.errors import UnstickError
from unstick.experiments.conditions import choose_conditions
from unstick.task import Task

pytestmark = pytest.mark.usefixtures("store")


def run(script, conditions, data=None, task=TASK, model=None, **options):
    model = model or Scripted(script)
    data = chat(600) if data is None else data
    return unstick.optimize(
        data, task=task, model=model, conditions=conditions, out="out", quiet=True, **options
    )


def row(result, condition):
    return result.table.set_index("condition").loc[condition]


def test_a_gain_that_is_only_bias_is_not_credited_to_the_prompt():
    def script(prompt, words):
        plain = "\nWhich label fits the text?\n" in f"\n{prompt}" and prompt.count("Text:") == 1
        return judge(lambda prompt: 1.5, bias=2.5 if plain else 0.0)(prompt, words)

    result = run(script, "definition,bootstrap")
    assert row(result, "bootstrap")["rescue"] > 0.8
    gains = result.tables["gains"].set_index("source")["gain"]
    assert gains["shift of bias"] > 0.3 and gains["threshold"] == 0
    assert abs(gains["prompt"]) < 0.04
    assert gains.sum() == pytest.approx(
        row(result, next(e for e in result.exports if e.folders).key.name)["macro_f1"]
        - row(result, "zero-shot")["macro_f1"]
    )
    fitted, as_answered = result.findings.summary[2:4]
    assert "fitted threshold" in fitted and "cannot tell" in fitted
    assert "as they answer" in as_answered and "better by more than chance" in as_answered


def test_a_real_gain_is_found_and_a_tie_goes_to_the_simpler_program():
    result = run(
        judge(lambda prompt: 9.0 if "Definition" in prompt else 0.5), "definition,bootstrap"
    )
    assert result.summary.startswith("definition wins")
    assert row(result, "definition")["p_value"] < 0.01


def test_nothing_sees_a_test_row_before_its_program_is_final_and_no_search_sees_validation():
    model = Scripted(judge())
    result = run(None, "mipro", model=model)
    texts = dict(zip(result.predictions["id"], result.predictions["text"], strict=True))
    test = set(texts.values())
    searched = [prompt for prompt in model.asked if prompt.startswith("It is game chat.")]
    first_test = next(at for at, prompt in enumerate(searched) if text_in(prompt) in test)
    assert all(text_in(prompt) in test for prompt in searched[first_test:])
    assert not any(
        f"Text: {text}\nAnswer: " in prompt for prompt in searched[:first_test:20] for text in test
    )

    train = result.exports[0].training
    roles = result.tables["split"].query("role != 'test'")["role"]
    held = {text for text, role in zip(train, roles, strict=True) if role == "validation"}
    searching = int(row(result, "mipro")["search_calls"])
    assert len(held) == 100
    assert not held & {text_in(prompt) for prompt in searched[:searching]}


def test_with_shuffled_labels_no_optimizer_is_credited_with_a_gain():
    data = chat(500, share=2)
    data["label"] = np.random.default_rng(0).permutation(data["label"])
    result = run(judge(), "definition,race,panel", data)
    assert "better by more than chance" not in result.summary
    assert (result.table["p_value"].dropna() > 0.05).all()


def test_few_labels_are_cross_validated_and_the_winner_is_fitted_on_all():
    result = run(judge(), "few-shot", chat(150), repeats=2)
    own = result.predictions.query("condition == 'few-shot'")
    assert own["id"].is_unique and len(own) == 150 and own["fold"].nunique() == 5
    assert len(json.loads((result.folder / "best" / "program.json").read_text())["training"]) == 150
    assert any(
        "can detect a difference of roughly 10 points" in note for note in result.findings.notes
    )
    assert (result.folder / "best/prompt.txt").read_text() in set(
        result.tables["prompts"]["prompt"]
    )
    assert set(result.tables["repeats"]["seed"]) == {0, 1}
    assert row(result, "zero-shot")["macro_f1_sd"] == 0


def test_coders_are_compared_with_each_other_and_with_the_model():
    data = chat(600).rename(columns={"label": "ann"})
    data["bo"] = data["ann"]
    data["cy"] = data["ann"].mask(
        data.index % 10 == 0, data["ann"].map({"toxic": "normal", "normal": "toxic"})
    )
    result = run(judge(), "definition", data, label_column=["ann", "bo", "cy"])
    assert len(result.tables["disputed"]) == 60
    assert result.tables["agreement"]["between"].str.contains("model").any()
    split = result.tables["by_agreement"].query("condition == 'definition'")
    assert set(split["items"]) == {"agreed", "disputed"} and split["n"].sum() == 300


def test_own_prompts_and_definitions_join_and_a_missing_definition_is_said():
    task = Task(
        labels=TASK.names,
        prompts={"mine": "Rude?\nText: {text}"},
        definitions={"strict": "Slurs only."},
    )
    conditions, notes = choose_conditions(None, task)
    assert [condition.name for condition in conditions][-2:] == ["mine", "strict"]
    assert "definition, few-shot-definition" in notes[0]
    model = Scripted(judge())
    run(None, "mine,strict", task=task, model=model)
    assert {prompt.split("\n")[0] for prompt in model.asked} == {
        "Which label fits the text?",
        "Rude?",
        "Definition: Slurs only.",
    }


def test_gepa_without_its_package_is_refused_before_any_call(monkeypatch):
    monkeypatch.setitem(sys.modules, "gepa", None)
    model = Scripted(judge())
    with pytest.raises(UnstickError, match="needs the package gepa"):
        run(None, "few-shot,gepa", model=model)
    assert not model.asked


def test_paper_means_its_twelve_and_a_misaligned_definition_cannot_win():
    assert len(choose_conditions("paper", TASK)[0]) == 12
    result = run(
        judge(lambda prompt: 9.0 if "Hate speech" in prompt else 0.5), "misaligned-foxnews"
    )
    assert row(result, "misaligned-foxnews")["accuracy"] == 1
    assert result.summary.startswith("zero-shot")


def test_several_models_give_the_table_of_rescue_by_model():
    sharp = Scripted(judge(lambda prompt: 9.0 if "Definition" in prompt else 0.5), "test/sharp")
    result = run(None, "definition,few-shot", model=[Scripted(judge()), sharp])
    assert list(result.tables["by_model"]["rescue"]) == [0, 0.5]
    assert "definition on test/sharp" in result.summary


def test_a_model_that_mostly_fails_stops_the_run_early_with_the_cause(store):
    model = Scripted(lambda prompt, words: "refused")
    with pytest.raises(UnstickError, match=r"32 of 32.*refused.*rather not"):
        run(None, "definition", model=model)
    assert len(model.asked) == 32
    assert [found.info.status for found in store.search_runs(["1"])] == ["FAILED"] * 2


def by_name(prompt, words):
    """Knows a label when the text holds its name, give or take some noise."""
    text = text_in(prompt)
    odds = np.array(
        [3.0 * (f"<{word}>" in text) - 1.5 + noise(text + word) * 0.4 for word in words]
    )
    several = words[-1] == "none"
    return 1 / (1 + np.exp(-odds)) if several else np.exp(odds) / np.exp(odds).sum()


def seventy_seven():
    labels = [f"card {kind} {number}" for kind in ("lost", "fee", "пин") for number in range(26)][
        :77
    ]
    gold = labels * 8
    return Task(labels=labels), [f"<{label}> case {at}" for at, label in enumerate(gold)], gold


def several():
    labels = ["joy", "fear", "deep anger"]
    gold = [[label for bit, label in enumerate(labels) if at >> bit & 1] for at in range(504)]
    texts = [f"{' '.join(f'<{label}>' for label in on)} case {at}" for at, on in enumerate(gold)]
    return Task(labels=labels, multilabel=True), texts, gold


@pytest.mark.parametrize("make", [seventy_seven, several])
@pytest.mark.slow
def test_many_labels_and_several_labels_take_every_condition_and_export(make):
    task, texts, gold = make()
    model = Scripted(by_name)
    conditions = "few-shot,bootstrap,mipro,gepa,race,retrieval,supervised,panel"
    result = run(
        None, conditions, pd.DataFrame({"text": texts, "label": gold}), task, model, test_size=160
    )
    asked = result.table.query("condition not in ('supervised', 'majority-class')")
    assert (asked["macro_f1"] > 0.85).all()
    assert ("jaccard" in result.table) == task.multilabel
    for export in result.exports[1:-2:2] + result.exports[-2:]:
        folder = result.folder / export.key.name
        export.write(folder, result.findings)
        measured = result.predictions[result.predictions["condition"] == export.key.name]
        again = unstick.load(folder, model).annotate(measured["text"])
        assert list(again["prediction"]) == list(measured["prediction"])


@pytest.mark.slow
def test_the_verdict_does_not_depend_on_the_order_of_the_models():
    weak, strong = (
        Scripted(judge(lambda prompt: 0.1), "test/weak"),
        Scripted(judge(), "test/strong"),
    )
    first, second = (
        run(None, "supervised", chat(), model=models, test_size=60).summary
        for models in ([weak, strong], [strong, weak])
    )
    assert first == second and first.startswith("supervised")


def test_a_common_label_is_sampled_for_the_rule_and_weighed_back_to_its_share(store):
    model = Scripted(judge(lambda prompt: 0.7, bias=1.0))
    result = scripted_export(model, "few-shot", chat(1300, 10), train_size=1000, test_size=200)
    asked = {prompt for prompt in model.asked if prompt.count("Text:") > 1}
    # The test items, the validation third, the other toxic rows, and 100 of the other normal ones.
    assert len(asked) == pytest.approx(200 + 333 + 67 + 100, abs=3)
    fitted = result.predictions.query("condition == 'few-shot+threshold'")
    assert 0.03 < (fitted["prediction"] == "toxic").mean() < 0.17
