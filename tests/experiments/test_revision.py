import numpy as np
import pandas as pd
import pytest
from exports import scripted_export
from scripted import TASK, Scripted, chat, is_rude, judge

import unstick
from unstick.errors import UnstickError

OTHER = {"toxic": "normal", "normal": "toxic"}


def flipped(rows, which):
    return rows.assign(label=rows["label"].mask(which, rows["label"].map(OTHER)))


def test_the_errors_to_revise_from_are_training_rows_by_confusion_pair(store):
    model = Scripted(judge(lambda prompt: 1.0 if "Definition" in prompt else 0.2))
    result = scripted_export(model, "definition", train_size=120, test_size=60)
    errors, roles = pd.read_csv("out/training_errors.csv"), result.tables["split"].set_index("id")
    assert len(errors) > 10 and "test" not in set(roles.loc[errors["id"], "role"])
    assert list(result.best.annotate(errors["text"])["prediction"]) == list(errors["prediction"])
    assert errors["in_pair"].is_monotonic_decreasing
    first = errors.iloc[0]
    pair = f"{first['gold']} taken for {first['prediction']}: {first['in_pair']}"
    assert pair in (result.folder / "report.html").read_text()


@pytest.mark.parametrize("condition", ["definition", "supervised"])
def test_planted_wrong_labels_are_listed_and_few_others(store, condition):
    rows = flipped(chat(400), np.arange(400) % 19 == 7)
    skill = 3.0 if condition == "definition" else 0.0
    result = scripted_export(Scripted(judge(lambda _: skill)), condition, rows, train_size=200)
    suspects = result.tables["suspect_labels"]
    is_wrong = suspects["text"].map(is_rude) != (suspects["gold"] == "toxic")
    assert is_wrong.sum() >= 6 and is_wrong.mean() > 0.8
    assert (suspects["likelier"] == suspects["gold"].map(OTHER)).all()


@pytest.mark.slow
def test_a_second_version_is_paired_with_the_first_after_labels_were_corrected(store):
    model = Scripted(judge(lambda prompt: 4.0 if "sharper" in prompt else 0.5))
    sizes = {"train_size": 90, "test_size": 120}
    first = scripted_export(model, "definition", out="v1", **sizes)
    tested = first.predictions.query("condition == 'zero-shot'")["text"]
    rows = flipped(chat(), chat()["text"].isin(tested[:3]))
    task = TASK.with_definition("A sharper one.")
    second = scripted_export(model, "definition", rows, task, out="v2", **sizes)
    assert first.findings.facts["versions_scored"] == 1 and "versions" not in first.summary
    assert (
        "2 versions of the codebook" in str(second) and "2 versions" in second.findings.methods[0]
    )
    again = scripted_export(model, "few-shot", rows, task, out="again", **sizes)
    assert again.findings.facts["versions_scored"] == 2
    unrelated = chat().assign(text=lambda rows: rows["text"] + "!?")
    assert scripted_export(model, data=unrelated).findings.facts["versions_scored"] == 1

    compared = unstick.compare("v1", "v2")
    shared = set(tested) & set(second.predictions["text"])
    assert set(compared.table["n"]) == {len(shared)} and "gold label differs" in compared.summary
    assert (
        compared.predictions["gold"] == compared.predictions["text"].map(dict(rows.values))
    ).all()
    versions = compared.tables["versions"].set_index("condition")
    assert versions.loc["definition+threshold", "gain_low"] > 0.1
    assert abs(versions.loc["zero-shot+threshold", "gain"]) < 0.1
    assert "v2 against v1, each at its best: +" in str(compared)

    renamed = TASK.model_copy(
        update={"labels": {"toxic": "", "fine": ""}, "merge": {"fine": ["normal"]}}
    )
    scripted_export(model, task=renamed, out="v3", **sizes)
    with pytest.raises(UnstickError, match="different labels"):
        unstick.compare("v1", "v3")


def test_cross_validated_versions_whose_folds_moved_are_paired_too(store):
    whole = {"train_size": None, "test_size": None, "folds": 3}
    scripted_export(data=chat(90), out="v1", **whole)
    scripted_export(data=flipped(chat(91), np.arange(91) == 4), out="v2", **whole)
    compared = unstick.compare("v1", "v2")
    assert set(compared.table["n"]) == {90} and "different folds" in compared.summary


@pytest.mark.slow
def test_the_learning_curve_says_whether_more_labels_would_help(store):
    rng = np.random.default_rng(0)
    words = ["".join(letters) for letters in rng.choice(list("bcdfghjklmnpqrstvwxz"), (120, 7))]
    kinds = rng.integers(120, size=700)
    texts = [f"{words[kind]} {at}" for at, kind in enumerate(kinds)]
    hard = pd.DataFrame({"text": texts, "label": np.where(kinds % 2, "toxic", "normal")})
    sizes = {"conditions": "supervised", "train_size": 240, "test_size": 400}
    result = scripted_export(data=hard, **sizes)
    curve = result.tables["learning_curve"]
    assert list(curve["labels"]) == [30, 60, 120, 240] and "would probably help" in result.summary
    own = result.table.set_index("condition").loc["supervised", "objective"]
    assert curve["objective"].iloc[-1] == pytest.approx(own)
    assert "would probably help" not in scripted_export(data=chat(700), **sizes).summary


def test_the_methods_paragraph_is_filled_in_from_the_run(store):
    result = scripted_export()
    paragraph, *references = (result.folder / "methods.md").read_text().split("\n\n")
    row = result.table[result.table["winner"]].iloc[0]
    for fact in "test/scripted", "60 texts for training", "30 for testing", "240 distinct texts":
        assert fact in paragraph
    assert f"macro-F1 was {row['macro_f1']:.2f} (95% CI {row['macro_f1_low']:.2f} to" in paragraph
    assert f"(Cohen 1960) was {row['kappa']:.2f}" in paragraph
    assert [entry.split(",")[0] for entry in references] == [
        "Cohen",
        "Khattab",
        "Krippendorff",
        "Rubin",
    ]
