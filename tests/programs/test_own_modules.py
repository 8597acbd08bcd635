"""A user's own DSPy code, from `optimize` to `annotate`."""

import json
from pathlib import Path
from typing import Literal

import dspy
import pandas as pd
import pytest
from dspy.utils.callback import BaseCallback
from exports import scripted_export
from scripted import SMALL_T5, TASK, Scripted, chat, is_rude, judge, text_in
from scripted_server import ScriptedServer

import unstick
from unstick.cli import main
from unstick.models.lm import as_lm
from unstick.programs.handwritten import hand_written
from unstick.programs.modules import adopt

CODE = """
from typing import Literal

import dspy


class Judge(dspy.Signature):
    \"""Toxic means that it hurts a player.\"""

    message: str = dspy.InputField()
    channel: str = dspy.InputField()
    tone: str = dspy.InputField()
    verdict: Literal["toxic", "normal"] = dspy.OutputField()


class TwoStage(dspy.Module):
    def __init__(self):
        self.read = dspy.Predict("message -> tone")
        self.judge = dspy.Predict(Judge)

    def forward(self, message, channel):
        tone = self.read(message=message).tone
        return self.judge(message=message, channel=channel, tone=tone)


few = dspy.LabeledFewShot(k=2)
"""
ROWS = chat().assign(channel=["team", "all"] * 120)


class Rate(dspy.Signature):
    """Toxic means that it hurts a player."""

    comment: str = dspy.InputField()
    verdict: Literal["toxic", "normal"] = dspy.OutputField()


def two_step_model(name="test/scripted"):
    """It is right only when it is shown the tone that it wrote, and is biased."""
    return Scripted(
        judge(lambda prompt: 5.0 if "hostile" in prompt or "friendly" in prompt else 0.2, bias=2.0),
        name,
        lambda prompt, seed: "hostile" if is_rude(text_in(prompt)) else "friendly",
    )


def examples(rows=ROWS):
    return [
        dspy.Example(comment=text, verdict=label).with_inputs("comment")
        for text, label in zip(rows["text"], rows["label"], strict=True)
    ]


@pytest.fixture
def two_stage():
    Path("mine.py").write_text(CODE)
    exec(CODE, names := {})
    return names["TwoStage"]


def test_a_two_stage_module_goes_through_optimize_export_and_annotate(two_stage, store):
    model = two_step_model()
    result = scripted_export(model, "bootstrap", ROWS, programs={"mine": two_stage()})
    table = result.table.set_index("condition")
    assert table["macro_f1"]["mine+threshold"] > table["macro_f1"]["zero-shot+threshold"] + 0.2
    assert any("channel: team\ntone: hostile\nText: " in prompt for prompt in model.asked)
    runs = store.search_runs([store.get_run(result.run_id).info.experiment_id])
    ids = {run.data.params.get("condition"): run.info.run_id for run in runs}

    for condition in "mine+threshold", "bootstrap+threshold":
        folder = unstick.export(ids[condition], output=condition)
        assert {path.suffix for path in Path(folder).iterdir()} == {".json", ".md", ".toml", ".txt"}
        settings = json.loads(Path(folder, "program.json").read_text())["settings"]
        assert settings["class"] == "TwoStage"
        assert bool(settings["state"]["read"]["demos"]) == condition.startswith("bootstrap")
        with pytest.raises(unstick.UnstickError, match="module=TwoStage"):
            unstick.load(folder, model)

        measured = result.predictions.query("condition == @condition")
        rows = ROWS.set_index("text").loc[measured["text"]].reset_index()
        for module in two_stage, "mine.py:TwoStage":
            fresh = two_step_model("test/moved")
            labelled = unstick.annotate(rows, folder, model=fresh, module=module, quiet=True)
            assert list(labelled["prediction"]) == list(measured["prediction"])
            assert list(labelled["confidence"]) == pytest.approx(list(measured["confidence"]))


@pytest.mark.slow
def test_a_module_and_an_optimizer_are_named_on_the_command_line(two_stage, store, capsys):
    ROWS.to_csv("chat.csv", index=False)
    flags = f"--model {SMALL_T5} --conditions zero-shot --train-size 8 --test-size 4 --out out"
    own = "--programs mine=mine.py:TwoStage --optimizers mine.py:few"
    main(f"optimize --dataset chat.csv {flags} {own}".split())
    results = pd.read_csv("out/results.csv").set_index("condition")
    assert list(results["kind"][["mine+threshold", "few"]]) == ["hand-written", "optimized"]
    assert results["invalid"]["mine"] == 0
    with pytest.raises(SystemExit):
        main(f"optimize --dataset chat.csv {flags} --programs mine.py:Absent".split())
    assert "Cannot load mine.py:Absent" in capsys.readouterr().err


def test_a_modules_calls_are_capped_and_cached(two_stage, store):
    model, options = two_step_model(), {"data": ROWS, "programs": {"mine": two_stage()}}
    with pytest.raises(unstick.UnstickError, match="cap of 150"):
        scripted_export(model, max_calls=150, **options)
    assert model.usage.calls == 150
    scripted_export(model, **options)
    assert model.usage.calls == 3 * 90


def test_a_module_that_fails_on_one_item_loses_only_that_item():
    class Fussy(dspy.Module):
        def __init__(self):
            self.rate = dspy.Predict(Rate)

        def forward(self, comment):
            if comment.startswith("/"):
                return dspy.Prediction(verdict="normal")
            return self.rate(comment=comment.split()[1])

    program = adopt(Fussy(), TASK, Scripted(judge(lambda prompt: 9.0)))
    answers = program.annotate(["you idiot", "gg", "/kick idiot"])
    assert list(answers["status"]) == ["ok", "failed", "ok"]
    assert list(answers["prediction"].dropna()) == ["toxic", "normal"]


@pytest.mark.parametrize("module", [dspy.Predict, dspy.ChainOfThought])
def test_dspys_history_holds_exactly_what_the_model_got(module):
    got = []
    model = Scripted(
        lambda prompt, words: got.append(prompt) or (0.9, 0.1),
        write=lambda prompt, seed: got.append(prompt) or "It insults.",
    )
    student = module(Rate)
    student.predictors()[0].demos = examples(ROWS[:2])
    program = adopt(student, TASK, model)
    assert program(comment="you moron").verdict == "toxic"
    history = [entry["messages"] for entry in program.predict.lm.history]
    assert history == [[{"role": "user", "content": prompt}] for prompt in got]
    assert len(got) == (2 if module is dspy.ChainOfThought else 1)
    assert Rate.__doc__ in got[-1]
    assert ROWS["text"][0] in got[-1]
    # A batch sends the same prompts, so all of them are in the cache.
    program.annotate(["you moron"])
    assert len(got) == len(history)


def test_set_lm_teachers_and_callbacks_work():
    class Count(BaseCallback):
        calls = 0

        def on_lm_start(self, call_id, instance, inputs):
            Count.calls += 1

    weak = Scripted(lambda prompt, words: "unparseable", "test/weak")
    program = hand_written(TASK, weak)
    strong = as_lm(Scripted(judge(lambda prompt: 9.0), "test/strong"))
    trainset = [
        dspy.Example(text=e.comment, label=e.verdict).with_inputs("text") for e in examples()
    ]
    optimizer = dspy.BootstrapFewShot(
        lambda gold, said, trace: gold.label == said.label, teacher_settings={"lm": strong}
    )
    with dspy.context(callbacks=[Count()]):
        taught = optimizer.compile(program, trainset=trainset[:8])
    assert sum(bool(demo.get("augmented")) for demo in taught.predict.demos) == Count.calls == 4
    assert not weak.asked
    program.set_lm(strong)
    assert program.annotate(["idiot"])["prediction"][0] == "toxic"


def test_race_keeps_reasoning_demos_and_a_docstring_and_annotate_takes_its_result():
    model, student = two_step_model(), dspy.ChainOfThought(Rate)
    student.predict.demos = examples(ROWS[:2])
    with dspy.context(lm=as_lm(model)):
        compiled = unstick.Race(budget=300).compile(student, trainset=examples())
        with pytest.raises(unstick.UnstickError, match=r"PanelOptimizer needs.*ChainOfThought"):
            unstick.PanelOptimizer().compile(student, trainset=examples())
    answer = compiled(comment="you moron")
    assert (answer.reasoning, answer.verdict) == ("hostile", "toxic")
    assert compiled.predict.demos
    assert all(Rate.__doc__ in prompt for prompt in model.asked)
    labelled = unstick.annotate(pd.DataFrame({"text": ["idiot", "thanks"]}), compiled, quiet=True)
    assert list(labelled["prediction"]) == ["toxic", "normal"]


def test_race_refuses_two_predictors_by_name(two_stage):
    trainset = [dspy.Example(message="gg", channel="all", verdict="normal")]
    with (
        dspy.context(lm=as_lm(two_step_model())),
        pytest.raises(unstick.UnstickError, match=r"one predictor.*TwoStage"),
    ):
        unstick.Race().compile(two_stage(), trainset=trainset)


@pytest.mark.slow
def test_reasoning_and_many_shot_run_and_their_exports_need_no_class(store):
    result = scripted_export(two_step_model(), "reasoning,many-shot,mipro", train_size=150)
    prompts = result.tables["prompts"].set_index("condition")["prompt"]
    assert prompts["many-shot"].count("Text: ") == 49
    assert result.table.query("winner")["base_condition"].item() == "reasoning"
    loaded = unstick.load("out/best", two_step_model("test/moved"))
    assert loaded(text="you moron").reasoning == "hostile"
    trials = pd.read_csv("out/trials.csv")
    assert trials["prompt"].nunique() > 2
    assert "'mipro' chose among built-in phrasings" in result.summary


def test_a_stock_optimizer_of_the_users_competes(store):
    optimizer = dspy.BootstrapFewShotWithRandomSearch(
        lambda gold, said, trace=None: gold.label == said.label, num_candidate_programs=1
    )
    model = Scripted(judge(lambda prompt: 4.0 if prompt.count("Answer:") > 1 else 0.2))
    result = scripted_export(model, optimizers={"simba": optimizer})
    assert result.table.query("winner")["base_condition"].item() == "simba"
    assert result.tables["trials"]["prompt"].nunique() >= 3


def test_a_module_whose_demos_are_test_rows_is_refused(store):
    student = dspy.Predict(Rate)
    student.demos = examples()
    with pytest.raises(unstick.UnstickError, match="30 test texts among its demos"):
        scripted_export(programs={"mine": student})


def test_a_cap_on_the_cost_covers_a_predictors_own_lm(two_stage, store):
    module = two_stage()
    with ScriptedServer(lambda prompt: "calm") as server:
        module.read.lm = dspy.LM("openai/unlisted", api_base=server.url, api_key="-")
        with pytest.raises(unstick.UnstickError, match="price of openai/unlisted is unknown"):
            scripted_export(data=ROWS, programs={"mine": module}, max_cost=1)
        assert not server.requests
