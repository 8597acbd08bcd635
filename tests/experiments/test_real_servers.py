"""The API path against real servers. Those that are not on the path are skipped."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import real_server
from scripted import SMALL_CHAT, TASK, as_training, chat

import unstick
from unstick.data.load import SAMPLE_FILE
from unstick.errors import UnstickError
from unstick.models.base import Answers, Sampling
from unstick.models.local.model import LocalModel
from unstick.models.remote.model import RemoteModel
from unstick.programs.examples import as_examples
from unstick.programs.handwritten import hand_written

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("store")]


@pytest.fixture(scope="module", params=["llama-server", "ollama"])
def server(request, tmp_path_factory):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed.")
    from gguf_file import write_gguf

    gguf = write_gguf(real_server.REPOSITORY, tmp_path_factory.mktemp("gguf") / "small.gguf")
    start = real_server.ollama if request.param == "ollama" else real_server.llama_server
    with start(gguf) as url:
        yield url


def test_the_run_the_cards_code_and_annotate_give_the_same_labels(server, monkeypatch, tmp_path):
    sizes = {"train_size": 12, "test_size": 12, "conditions": "zero-shot", "quiet": True}
    result = unstick.optimize(chat(), task=TASK, model="openai/small", api_base=server, **sizes)
    export = next(e for e in result.exports if e.key.name == "zero-shot+threshold")
    export.write(Path("shipped"), result.findings)
    unstick.export("shipped", output="annotator")
    measured = result.predictions.query("condition == 'zero-shot+threshold' and status == 'ok'")
    assert len(measured) > 8 and measured["prediction"].nunique() == 2

    monkeypatch.setenv("UNSTICK_CACHE", str(tmp_path / "empty"))
    labelled = unstick.annotate(measured[["text"]], "annotator", yes=True, quiet=True)
    assert labelled["prediction"].equals(measured["prediction"])

    monkeypatch.chdir("annotator")
    exec(re.search(r"```python\n(.*?)```", Path("README.md").read_text(), re.DOTALL)[1], code := {})
    assert [code["label"](text) for text in measured["text"]] == list(measured["prediction"])


def test_the_server_scores_a_prompt_as_the_local_model_does(server):
    models = RemoteModel("openai/small", api_base=server), LocalModel(SMALL_CHAT, precision="fp32")
    rows, task = as_training(chat(16)), TASK.model_copy(update={"labels": {"bad": "", "good": ""}})
    rows["gold"] = rows["gold"].map({"toxic": "bad", "normal": "good"})
    remote, local = (
        hand_written(task, model, "", as_examples(rows[:6])).annotate(rows[6:])["p:bad"]
        for model in models
    )
    assert list(remote) == pytest.approx(list(local), abs=0.02)


def test_a_prompt_past_the_window_fails(server):
    prompts = [f"{'gg ' * size}\nAnswer toxic or normal." for size in (5, 600)]
    model = RemoteModel("openai/small", api_base=server)
    short, long = model.generate(prompts[:1], Sampling(4)) + model.score(
        prompts[1:], Answers(("toxic", "normal"))
    )
    assert (short.status, long.status) == ("ok", "failed")
    assert re.search("read only|context size", long.text)


def test_a_server_is_not_taken_for_a_model_that_it_lacks(server):
    models = ["openai/small", "openai/gpt-4o"]
    with pytest.raises(UnstickError, match=r"are one model|not found"):
        unstick.optimize(chat(), task=TASK, model=models, api_base=server, quiet=True)


def test_a_server_with_no_log_probabilities_runs_the_main_job():
    task = unstick.Task(labels=["toxic", "not toxic"], definition="Toxic means insulting.")
    data = pd.read_csv(SAMPLE_FILE).replace("normal", "not toxic")
    sizes = {"train_size": 8, "test_size": 8, "conditions": "definition", "quiet": True}
    with real_server.real_server() as url:
        result = unstick.optimize(data, task=task, model=real_server.MODEL, api_base=url, **sizes)
    assert result.table["model_calls"].sum() >= 32
    assert "SmolLM2" in result.findings.facts["models"][real_server.MODEL]["served"]
    assert set(result.predictions["prediction"].dropna()) <= set(task.names)
    assert (result.folder / "best/prompt.txt").exists()
