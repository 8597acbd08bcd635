import json
import pickle
import re
import shutil
from pathlib import Path

import dspy
import numpy as np
import pandas as pd
import pytest
from exports import scripted_export
from scripted import SMALL_CHAT, SMALL_T5, TASK, Scripted, chat, judge
from scripted_server import ScriptedServer

import unstick
from unstick.errors import UnstickError
from unstick.models.budget import Budget
from unstick.models.local.model import LocalModel
from unstick.settings import Access
from unstick.task import Task
from unstick.tracking.exports import loading
from unstick.tracking.runs.prompts import as_template

pytestmark = pytest.mark.usefixtures("store")


def follow_the_card(result, condition, monkeypatch):
    """What the card's own code says of the test items, and what the run said."""
    export = next(export for export in result.exports if export.key.name == condition)
    export.write(Path("shipped"), result.findings)
    monkeypatch.chdir("shipped")
    code = re.search(r"```python\n(.*?)```", Path("README.md").read_text(), re.DOTALL)[1]
    assert "unstick" not in code
    exec(code, names := {})
    measured = result.predictions[result.predictions["condition"] == condition]
    assert [names["label"](text) for text in measured["text"]] == list(measured["prediction"])
    return names, measured


@pytest.mark.parametrize("name", [SMALL_T5, SMALL_CHAT])
@pytest.mark.slow
def test_transformers_alone_reproduces_the_runs_predictions(name, monkeypatch):
    result = scripted_export(
        LocalModel(name, precision="fp32"), "few-shot", train_size=18, test_size=4
    )
    names, measured = follow_the_card(result, "few-shot+threshold", monkeypatch)
    found = [float(names["word_probabilities"](text)[0]) for text in measured["text"]]
    assert found == pytest.approx(list(measured["p:toxic"]), abs=1e-4)


def test_transformers_alone_reproduces_several_labels_a_text(monkeypatch):
    data = chat(60).assign(label=[["anger"], ["joy", "love"], []] * 20)
    task = Task(labels=["anger", "joy", "love"], multilabel=True)
    model = LocalModel(SMALL_T5, precision="fp32")
    result = scripted_export(model, data=data, task=task, train_size=18, test_size=6)
    _, measured = follow_the_card(result, "zero-shot+threshold", monkeypatch)
    assert measured["prediction"].map(len).sum() > 0


@pytest.mark.parametrize("logprobs", [True, False])
def test_an_openai_client_alone_reproduces_the_runs_predictions(logprobs, monkeypatch):
    def script(prompt):
        shares = dict(zip(TASK.names, judge(bias=1.5)(prompt, None), strict=True))
        word = max(shares, key=shares.get)
        return shares if logprobs else f"{word} | {100 * shares[word]:.0f}"

    with ScriptedServer(script, logprobs=logprobs) as server:
        result = scripted_export("openai/scripted", api_base=server.url)
        _, measured = follow_the_card(result, "zero-shot+threshold", monkeypatch)
    assert list(measured["prediction"]) != list(result.predictions["prediction"][:30])


def test_a_trained_winner_moves_with_its_best_prompt_and_holds_no_path_or_pickle(tmp_path):
    model = Scripted(judge(lambda prompt: 0.3))
    result = scripted_export(model, "few-shot,panel")
    unstick.export(output="first")
    shutil.move("first", "moved")
    measured = result.predictions.query("condition == 'panel'")
    again = unstick.load("moved", model).annotate(measured["text"])
    assert again["prediction"].equals(measured["prediction"])
    assert list(again["confidence"]) == pytest.approx(list(measured["confidence"]))

    cards = [Path(folder, "README.md").read_text() for folder in ("moved", "moved/best-prompt")]
    assert cards[0].startswith("# panel") and not cards[1].startswith("# panel")
    assert "| macro-F1 | 1.000 |" in cards[0] and "| macro-F1 | 1.000 |" not in cards[1]
    files = [path for path in Path("moved").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".md", ".npz", ".toml", ".txt"}
    assert not [
        path
        for path in files
        if re.search(rb"/(tmp|home|root)/", path.read_bytes()) and path.suffix != ".npz"
    ]
    with pytest.raises(UnstickError, match="exists already"):
        unstick.export(output="moved")


def test_any_run_is_exported_and_plain_dspy_loads_it(store):
    scripted_export(conditions="few-shot-definition")
    [run] = store.search_runs(["1"], "params.condition = 'few-shot-definition'")
    unstick.export(run.info.run_id, output="mine")
    plain = dspy.Predict("text -> label")
    plain.load("mine/dspy.json")
    assert len(plain.demos) == 4
    assert plain.signature.output_fields["label"].json_schema_extra["desc"] == TASK.definition
    assert "The 4 examples" in Path("mine/README.md").read_text()
    assert (
        json.loads(Path("mine/messages.json").read_text())[0]["content"]
        == Path("mine/prompt.txt").read_text()
    )


def test_braces_in_examples_survive_the_prompt_registry(store):
    data = chat().assign(text=lambda rows: rows["text"] + " {{ name }} {% if x %} {# c #} {text}")
    model = Scripted(judge(lambda prompt: 9.0 if prompt.count("Text:") > 1 else 0.0))
    scripted_export(model, "few-shot", data)
    uri = unstick.export(output="mine", register=True)
    unstick.load("mine", model).annotate(["a {{ new }} text"])
    assert model.asked[-1].count("{% if x %}") == 4
    assert store.load_prompt(uri).format(text="a {{ new }} text") == model.asked[-1]
    assert as_template("Rude?\n{beside}\nText: {text}") == "Rude?\n{{ beside }}\nText: {{ text }}"


def test_a_damaged_edited_or_foreign_export_is_refused_and_runs_no_code():
    model = scripted_export(conditions="panel").best.model
    with pytest.raises(UnstickError, match=r"not an export.*out/best"):
        unstick.load("out", model)
    stored = json.loads(Path("out/best/program.json").read_text())
    arrays, whole = dict(np.load("out/best/parts.npz")), Path("out/best/parts.npz").read_bytes()

    class Trap:
        def __reduce__(self):
            return Path("ran").touch, ()

    def edited(**change):
        return lambda folder: (folder / "program.json").write_text(json.dumps(stored | change))

    def with_arrays(**change):
        return lambda folder: np.savez(folder / "parts.npz", **(arrays | change))

    def replaced(name, old, new):
        return lambda folder: (folder / name).write_bytes(
            (folder / name).read_bytes().replace(old, new)
        )

    def spoiled(spoil):
        shutil.rmtree("copy", ignore_errors=True)
        spoil(Path(shutil.copytree("out/best", "copy")))
        return unstick.load("copy", model)

    for spoil in [
        edited(kind="os.system"),
        edited(settings={}),
        edited(model=None),
        edited(shifts=[0]),
        with_arrays(rarity=arrays["rarity"] * np.nan),
        with_arrays(rarity=arrays["rarity"][1:]),
        with_arrays(code=np.array([Trap()], dtype=object)),
        replaced("parts.npz", whole[80:100], bytes(20)),
        replaced("parts.npz", whole, pickle.dumps(Trap())),
        replaced("task.toml", b"insults", b"praises"),
    ]:
        with pytest.raises(UnstickError, match="damaged, or was edited"):
            spoiled(spoil)
    assert not Path("ran").exists()
    with pytest.raises(UnstickError, match=r"format 3.*later"):
        spoiled(edited(format=3))
    assert spoiled(replaced("task.toml", b"\n", b"\r\n")).task.definition == TASK.definition


def test_shown_columns_reach_the_model_and_the_cards_code(monkeypatch):
    data = chat().assign(title="Ranked")
    with ScriptedServer(lambda prompt: {"toxic": 0.6, "normal": 0.3}) as server:
        task = Task(labels=TASK.names, columns={"show": "title"})
        scripted_export("openai/scripted", api_base=server.url, data=data, task=task)
        unstick.annotate(pd.DataFrame({"title": ["Casual"], "text": ["gg"]}), "out/best", yes=True)
        monkeypatch.chdir("out/best")
        exec(
            re.search(r"```python\n(.*?)```", Path("README.md").read_text(), re.DOTALL)[1],
            names := {},
        )
        names["label"]("gg", "title: Casual")
    assert "\ntitle: Ranked\nText: " in server.prompts[0]
    assert server.prompts[-1] == server.prompts[-2]


@pytest.mark.parametrize("measured", ["fp32", "mixed"])
def test_an_export_whose_labels_were_those_of_fp32_runs_in_it(measured):
    record = {"name": SMALL_T5, "precision": measured}
    assert loading._open(record, None, Access(), Budget()).precision == "fp32"
