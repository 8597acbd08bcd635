import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from scripted import TASK, chat, is_rude, judge, text_in
from scripted_server import Fail, Say, ScriptedServer

import unstick
from unstick.errors import UnstickError
from unstick.models.budget import BudgetError

pytestmark = pytest.mark.usefixtures("store")


def answer(prompt):
    if "Options: yes, no" in prompt or "adjective" in prompt:
        return "yes"
    return dict(zip(TASK.names, judge()(prompt, None), strict=True))


def run(server, conditions="definition", **options):
    settings = {
        "model": "openai/scripted",
        "api_base": server.url,
        "train_size": 30,
        "test_size": 30,
    }
    return unstick.optimize(
        chat(), task=TASK, conditions=conditions, out="out", quiet=True, **settings | options
    )


def test_a_dry_run_calls_nothing_and_is_near_the_real_cost():
    with ScriptedServer(answer) as server:
        preview = run(server, dry_run=True, price="1,1").table
        assert not server.requests and not Path("out").exists()
        result = run(server, price="1,1")
    assert preview["calls"].sum() == len(server.prompts) == 120
    assert 1 <= preview["cost"].sum() / result.table["cost"].sum() < 2.5
    definition = result.table.set_index("condition").loc["definition"]
    assert definition["cost_per_1000"] == pytest.approx(definition["tokens_per_item"] / 1000)
    assert definition["confidence_from"] == "probabilities"
    assert result.findings.facts["models"]["openai/scripted"]["served"] == "scripted-1"


@pytest.mark.parametrize("cap", [{"max_calls": 80}, {"max_cost": 0.0035}])
def test_a_cap_stops_with_what_is_finished_and_the_same_command_resumes(cap, store):
    with ScriptedServer(answer) as server:
        with pytest.raises(BudgetError, match="same command"):
            run(server, price="1,1", **cap)
        assert not Path("out/results.csv").exists()
        assert set(pd.read_csv("out/unfinished/results.csv")["condition"]) == {
            "zero-shot",
            "zero-shot+threshold",
            "majority-class",
        }
        assert store.search_runs(["1"], "tags.level = 'study'")[0].info.status == "KILLED"
        run(server, price="1,1", **cap)
    assert len(server.prompts) == len(set(server.prompts)) == 120
    assert not Path("out/unfinished").exists()


def test_a_large_spend_needs_a_yes_and_an_unknown_price_cannot_be_capped():
    with ScriptedServer(answer) as server:
        with pytest.raises(UnstickError, match=r"about \$.*--yes"):
            run(server, price="1000,1000")
        with pytest.raises(UnstickError, match="--price"):
            run(server, max_cost=1)
        assert not server.requests
        assert run(server, price="1000,1000", yes=True).table["cost"].sum() > 1


def test_a_bad_key_stops_an_optimizer_at_once():
    def script(prompt):
        return Fail(401, "bad key") if "Definition" in prompt else answer(prompt)

    with ScriptedServer(script) as server, pytest.raises(UnstickError, match="bad key"):
        run(server, "mipro")
    assert sum("Definition" in prompt for prompt in server.prompts) == 1


def test_our_optimizers_and_thresholds_work_on_stated_confidence():
    def states(prompt):
        if "Options: yes, no" in prompt or "adjective" in prompt:
            return "**No** | 60"
        assert "confidence from 0 to 100" in prompt
        return f"<think>Hm.</think>Toxic | {95 if is_rude(text_in(prompt)) else 60}"

    with ScriptedServer(states, logprobs=False) as server:
        table = run(server, "race,panel").table.set_index("condition")
    assert table.loc["zero-shot", "confidence_from"] == "stated"
    assert table.loc["zero-shot", "accuracy"] == pytest.approx(1 / 3)
    assert (table.loc[["zero-shot+threshold", "race+threshold", "panel"], "accuracy"] == 1).all()


@pytest.mark.parametrize("place", ["header", "login", "query"])
def test_a_planted_key_reaches_no_file_and_no_output(place, tmp_path, monkeypatch, capfd):
    key = "sk-planted-0123456789"
    with ScriptedServer(answer) as server:
        address = {
            "login": server.url.replace("//", f"//me:{key}@"),
            "query": f"{server.url}?key={key}",
        }
        if place == "header":
            monkeypatch.setenv("UNSTICK_API_KEY", key)
        server.script = lambda prompt: f"What is {key}?" if "number 1" in prompt else answer(prompt)
        run(server, api_base=address.get(place, server.url))
    assert (
        key in str(server.requests[-1]) or "Basic" in server.requests[-1].headers["authorization"]
    )
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {"mlflow.db", "answers.sqlite", "program.json"} <= {path.name for path in files}
    assert not [path for path in files if key.encode() in path.read_bytes()]
    assert key not in "".join(capfd.readouterr())


def test_an_export_sends_text_only_to_a_confirmed_address_and_the_same_model():
    with ScriptedServer(answer) as server:
        run(server)
        before = len(server.requests)
        with pytest.raises(UnstickError, match=rf"sends your texts to .*{server.port}.*--yes"):
            unstick.annotate(pd.DataFrame({"text": ["private"]}), "out/best")
        assert len(server.requests) == before
        assert unstick.load("out/best", api_base=server.url).annotate(["hi"])["status"][0] == "ok"
        server.model = "scripted-2"
        with pytest.raises(UnstickError, match="scripted-2"):
            unstick.load("out/best", yes=True).annotate(["hello"])


@pytest.mark.parametrize("block", [Fail(400, "Filtered", code="content_filter"), Fail(422)])
@pytest.mark.slow
def test_a_text_that_blocks_its_prompts_is_never_an_example(block):
    with ScriptedServer(answer) as server:
        prompts = run(server, "few-shot").tables["prompts"].set_index("condition")["prompt"]
    example = re.search(r"Text: (.*\n)", prompts["few-shot"])[1]
    with ScriptedServer(lambda p: block if example in p else answer(p)) as server:
        result = run(server, "few-shot,mipro,retrieval")
    assert (result.table["invalid"] == 0).all()
    assert "refuses 1 training text" in result.table.set_index("condition")["notes"]["few-shot"]
    assert "beats" not in result.summary


def test_each_model_has_its_own_address_and_two_names_for_one_are_refused():
    names = ["openai/mine", "openai/gpt-4o"]
    with ScriptedServer(answer) as first, ScriptedServer(answer, model="other") as second:
        with pytest.raises(UnstickError, match=r"are one model.*MODEL=ADDRESS"):
            run(first, model=names)
        assert not first.prompts
        with pytest.raises(UnstickError, match="MODEL=ADDRESS"):
            run(first, model=names, api_base=[first.url, second.url])
        with pytest.raises(UnstickError, match="openai/mien, which is not a model"):
            run(first, model=names, api_base=[f"openai/mien={first.url}", second.url])
        result = run(first, model=names, api_base=[first.url, f"openai/gpt-4o={second.url}"])
    served = [record["served"] for record in result.findings.facts["models"].values()]
    assert served == ["scripted-1", "other"]
    assert {request.body["model"] for request in second.requests} == {"gpt-4o"}


def test_a_proposal_that_is_cut_off_is_dropped():
    def script(prompt):
        if "new_instruction" in prompt:
            return Say('{"new_instruction": "Never say normal unless the', finish="length")
        return answer(prompt) if "Never say" not in prompt else "toxic"

    with ScriptedServer(script) as server:
        run(server, "gepa", proposer="openai/scripted")
    asked = [prompt for prompt in server.prompts if "new_instruction" not in prompt]
    assert len(asked) < len(server.prompts)
    assert not [prompt for prompt in asked if "Never say" in prompt]


@pytest.mark.slow
def test_a_dspy_lm_is_a_model_and_a_proposer_and_torch_is_never_loaded():
    script = """
import sys, dspy, unstick
lm = dspy.LM("openai/scripted", "chat", api_base=sys.argv[1], api_key="key")
options = dict(conditions="mipro", train_size=30, test_size=30, quiet=True, out="out")
result = unstick.optimize("chat.csv", model=lm, proposer=lm, **options)
assert set(result.table["model"]) == {"openai/scripted"}
assert len(unstick.annotate("chat.csv", "out/best", model=lm, quiet=True).dropna()) == 240
assert not {"torch", "transformers"} & set(sys.modules)
"""
    chat().to_csv("chat.csv", index=False)
    with ScriptedServer(
        lambda prompt: answer(prompt) if "\nAnswer:" in prompt else "yes"
    ) as server:
        subprocess.run([sys.executable, "-c", script, server.url], check=True)
