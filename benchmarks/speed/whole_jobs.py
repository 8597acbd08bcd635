"""Whole commands: beside DSPy on a server, repeated from the cache, and at their smallest."""

import json
import sys
import time
from pathlib import Path

import dspy
import dspy_script
import pandas as pd
from measuring import UNSTICK, cold_folder, heading, row, timed_command

from unstick.experiments.study import Study
from unstick.models.cache import Cache
from unstick.models.local.hardware import HAS_BF16_AND_VNNI
from unstick.settings import Settings

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "support"))
from real_server import MODEL, REPOSITORY, real_server

CONDITIONS = "zero-shot,definition,few-shot,few-shot-definition,bootstrap,mipro"
# The script takes about a second a call, which keeps these small.
EVALUATED, COMPARED = 100, 40


def against_dspy(scale):
    """SmolLM2-135M-Instruct on gametox; for DSPy, behind a batching `transformers serve`"""
    heading("work", "runner", "seconds", "Unstick's ratio", "best accuracy", "peak MB")
    dtype = "bfloat16" if HAS_BF16_AND_VNNI else "float32"
    with real_server("--dtype", dtype, "--continuous-batching") as api_base:
        _one_condition(api_base, max(20, int(EVALUATED * scale)))
        _whole_comparison(api_base, max(20, int(COMPARED * scale)))


def _job(size):
    """Unstick's setup and test rows, and the same for the script."""
    settings = Settings(model=f"hf/{REPOSITORY}", train_size=size, test_size=size, quiet=True)
    [job] = Study("speed", ["gametox"], settings).jobs(lambda data: [])
    setup, test, start = job.setup, job.plan.splits[0].test, job.setup.prompt()
    shots = setup.prompt(examples=True).predict.demos
    [proposed] = setup.proposer.propose(start, shots, 5, 0).instructions
    plain = {
        "labels": setup.task.names,
        "definition": setup.task.definition,
        "instructions": [start.instruction, *proposed],
        "examples": [(shot.text, shot.label) for shot in shots],
        "train": setup.searchable[["text", "gold"]].to_numpy().tolist(),
        "test": test[["text", "gold"]].to_numpy().tolist(),
    }
    return setup, test, plain


def _one_condition(api_base, size):
    """With examples, the model keeps to DSPy's format, so DSPy never has to ask twice."""
    setup, test, job = _job(size)
    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
    dspy_script.connect(MODEL, api_base)
    theirs = dspy_script.predictor(job, job["definition"], dspy_script.examples(job["examples"]))
    ours = setup.prompt(examples=True)
    runners = {
        "Unstick": lambda rows: (ours.annotate(rows)["prediction"] == rows["gold"]).mean(),
        "dspy.Evaluate": lambda rows: dspy_script.accuracy(
            theirs, dspy_script.examples(rows[["text", "gold"]].to_numpy())
        ),
    }
    measured = {}
    with cold_folder() as (folder, _):
        setup.model.cache = Cache(folder)
        for name, evaluate in runners.items():
            evaluate(setup.train[:2])
            began = time.perf_counter()
            accuracy = evaluate(test)
            measured[name] = (time.perf_counter() - began, accuracy, "")
    _report(f"one condition, {size} items", measured)


def _whole_comparison(api_base, size):
    measured = {}
    with cold_folder() as (folder, environment):
        command = [*UNSTICK, "optimize", "--dataset", "gametox", "--model", f"hf/{REPOSITORY}"]
        command += ["--conditions", CONDITIONS, "--train-size", str(size), "--test-size", str(size)]
        seconds, peak = timed_command([*command, "--out", "out"], folder, environment)
        results = pd.read_csv(folder / "out" / "results.csv")
        as_it_answers = results["condition"].isin(CONDITIONS.split(","))
        measured["Unstick"] = (seconds, results["accuracy"][as_it_answers].max(), f"{peak:,}")
    with cold_folder() as (folder, environment):
        (folder / "job.json").write_text(json.dumps(_job(size)[2]))
        command = [sys.executable, dspy_script.__file__, MODEL, api_base, "job.json"]
        seconds, peak = timed_command(command, folder, environment)
        best = max(json.loads((folder / "accuracy.json").read_text()).values())
        measured["script"] = (seconds, best, f"{peak:,} and the server")
    _report(f"six conditions, {size} and {size} rows", measured)


def _report(title, measured):
    for name, (seconds, accuracy, peak) in measured.items():
        ratio = "" if name == "Unstick" else f"{seconds / measured['Unstick'][0]:.1f}"
        row(title, name, f"{seconds:.1f}", ratio, f"{accuracy:.3f}", peak)


def repeat(scale):
    """The default run on gametox, and then the same again"""
    heading("run", "seconds", "ratio", "peak MB")
    size = str(int(1000 * scale))
    command = [
        *UNSTICK,
        "optimize",
        "--dataset",
        "gametox",
        "--train-size",
        size,
        "--test-size",
        size,
    ]
    with cold_folder() as (folder, environment):
        # Converts the weights, if that is still to do.
        few = ["--conditions", "zero-shot", "--train-size", "20", "--test-size", "10"]
        timed_command([*UNSTICK, "optimize", *few], folder, environment)
    with cold_folder() as (folder, environment):
        first, peak = timed_command(command, folder, environment)
        row("first", f"{first:.1f}", "", f"{peak:,}")
        # With that cap, a single call to the model would fail the run.
        again, peak = timed_command([*command, "--max-calls", "0"], folder, environment)
        row("again", f"{again:.1f}", f"{first / again:.1f}", f"{peak:,}")


def help_and_errors(scale):
    """Commands that do no work: the median of five"""
    heading("command", "seconds")
    for words, status in ("--help", 0), ("optimize --help", 0), ("optimize --no-such-flag", 2):
        times = [timed_command([*UNSTICK, *words.split()], status=status)[0] for _ in range(5)]
        row(f"`unstick {words}`", f"{sorted(times)[2]:.2f}")
