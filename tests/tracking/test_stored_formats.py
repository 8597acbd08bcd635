"""What 0.1.0 stored still opens, and its exports give the answers that they gave then.

The archive was made by 0.1.0 itself, with `by_wording` as its model, on made-up rows.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scripted import TASK, Scripted, chat, is_rude, noise, text_in

import unstick
from unstick.programs.state import from_parts
from unstick.tracking.exports.export import read_export
from unstick.tracking.runs.store import connect


def by_wording(prompt, words):
    """Any change to the prompt changes the answer."""
    odds = np.array([noise(prompt + word) for word in words])
    odds[0] += 2 * is_rude(text_in(prompt)) - 1
    return 1 / (1 + np.exp(-odds)) if "none" in words else np.exp(odds) / np.exp(odds).sum()


@pytest.fixture
def measured():
    shutil.unpack_archive(Path(__file__).with_name("stored-by-0.1.0.tar.xz"), filter="data")
    return json.loads(Path("measured.json").read_text())


def test_every_kind_of_export_gives_its_measured_answers(measured):
    assert len(measured["answers"]) == 9
    for name, then in measured["answers"].items():
        now = unstick.annotate(
            "texts.csv", f"exports/{name}", model=Scripted(by_wording), quiet=True
        )
        assert list(now["prediction"]) == then["prediction"], name
        # The encoder ran in bf16, whose rounding differs between processors. That moves a
        # probe's confidence a little, and swaps two examples that are almost equally near.
        tolerance = 0.01 if name in ("supervised", "panel") else 1e-9
        moved = (now["confidence"] - then["confidence"]).abs() > tolerance
        assert moved.sum() <= (2 if name.startswith("retrieval") else 0), name


def test_an_export_holds_its_wording_as_data(measured):
    rows = pd.read_parquet("first/predictions.parquet").drop_duplicates("text")
    rows = rows[["text", "gold"]].assign(channel="team")
    model = Scripted(by_wording)
    result = unstick.optimize(
        rows, task="task.toml", label_column="gold", model=model, conditions="few-shot", quiet=True
    )
    path = result.folder / "best" / "program.json"
    wording = json.loads(path.read_text())["settings"]["style"]["wording"]
    assert wording["cue"] == "Answer:"
    stored, task, arrays = read_export(path.parent)
    stored.settings["style"]["wording"]["cue"] = "Verdict:"
    program = from_parts(stored.kind, stored.settings, arrays, task, model)
    assert program.describe() == result.best.describe().replace("Answer:", "Verdict:")


def test_a_task_file_opens_whole(measured):
    assert unstick.Task.read(Path("task.toml")).to_toml() == Path("task.toml").read_text()


@pytest.mark.parametrize("source", ["folders", "runs"])
def test_results_are_compared_with_the_figures_that_they_had(measured, source):
    if source == "folders":
        Path("mlflow.db").unlink()
        shutil.rmtree("mlruns")
    result = unstick.compare(*(["first", "second"] if source == "folders" else measured["runs"]))
    then = pd.concat(pd.read_csv(f"{name}/results.csv") for name in ("first", "second"))
    both = then.merge(result.table, on="condition")
    assert len(both) == len(then)
    for figure in "accuracy", "macro_f1", "rescue", "corruption", "validation":
        assert list(both[f"{figure}_y"]) == pytest.approx(list(both[f"{figure}_x"]))


def test_a_winner_is_exported_from_its_mlflow_run(measured):
    assert connect()[0].get_run(measured["runs"][1]).data.tags["unstick.format"] == "1"
    unstick.export(measured["runs"][1], output="winner")
    assert Path("winner/program.json").read_bytes() == Path("second/best/program.json").read_bytes()


def test_a_chat_model_gets_an_earlier_exports_prompt_as_one_message(measured):
    class Continuing(Scripted):
        takes_prefill = True

    model = Continuing(by_wording)
    unstick.annotate("texts.csv", "exports/few-shot-definition-threshold", model=model, quiet=True)
    assert {type(prompt) for prompt in model.asked} == {str}


def test_a_new_retrieval_export_finds_its_examples_in_fp32_and_an_old_one_as_before(measured):
    from sentence_transformers import SentenceTransformer

    model, rows = Scripted(by_wording), chat(60)
    result = unstick.optimize(rows, task=TASK, model=model, conditions="retrieval", quiet=True)
    [export] = [export for export in result.exports if export.key.name == "retrieval"]
    export.write(Path("new"), result.findings)
    encoder, texts = unstick.load("new", model).encoder, list(rows["text"])
    plain = SentenceTransformer(encoder.name, device="cpu").encode(texts)
    assert encoder.embed(texts) == pytest.approx(plain, abs=2e-4)
    assert not unstick.load("exports/retrieval-threshold", model).encoder.exact
