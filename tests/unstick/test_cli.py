import signal
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest
from scripted import SMALL_T5, TASK, judge
from scripted_server import ScriptedServer

import unstick
from unstick.cli import main

SCRIPT = Path(__file__).parents[2] / "experiments" / "optimize.py"
SMALL = ["--train-size", "24", "--test-size", "12", "--out", "out"]


@pytest.mark.parametrize(
    ("arguments", "choices"),
    [
        ("optimise", "optimize, export"),
        ("optimize --modle x", "--model, --proposer"),
        ("optimize --effort max", "'light', 'medium', 'heavy'"),
        ("optimize --dataset gametx", "gametox"),
        ("optimize --conditions miprov2", "bootstrap, mipro"),
        ("optimize --objective auc", "macro-f1"),
        ("optimize --model flan-t5", "provider/name"),
    ],
)
def test_a_wrong_name_gets_one_line_with_the_choices_before_any_model_loads(
    arguments, choices, capsys, monkeypatch
):
    monkeypatch.setattr("unstick.models.local.model.locate", lambda *given: 1 / 0)
    with pytest.raises(SystemExit) as stop:
        main([*arguments.split(), *["--quiet"] * arguments.startswith("optimize")])
    [line] = capsys.readouterr().err.splitlines()
    assert stop.value.code in (1, 2)
    assert all(choice in line for choice in choices.split(", "))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("optimize --dataset a.csv --dataset=b.csv", "test rows with --test-file"),
        ("sample a.csv --output b.csv --size 1 --size 2", "--size takes one value"),
    ],
)
def test_a_flag_with_one_value_may_not_repeat(arguments, message, capsys):
    with pytest.raises(SystemExit) as stop:
        main(arguments.split())
    assert (stop.value.code, message in capsys.readouterr().err) == (2, True)


def test_sample_takes_the_options_about_a_file_and_says_what_it_read(capsys):
    Path("a.tsv").write_bytes("7\tdéjà vu\n8\tgood game\n".encode("cp850"))
    main(["sample", "a.tsv", "--output", "b.csv", "--no-header", "--encoding", "cp850"])
    assert capsys.readouterr().err == "Read 2 rows of a.tsv: texts from '2'.\n"
    assert set(pd.read_csv("b.csv")["text"]) == {"déjà vu", "good game"}


def test_help_imports_nothing_heavy():
    code = (
        "import sys, unstick.cli; print({'torch', 'dspy', 'pandas', 'mlflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
def test_a_command_that_loaded_a_network_ends_without_a_word_from_its_libraries():
    code = "import unstick.cli; unstick.cli.main([]); from transformers import T5Model"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stderr == b""


def test_the_main_job_on_a_real_model_and_again_from_the_cache(store, capsys):
    command = [
        "optimize",
        "--model",
        SMALL_T5,
        *SMALL,
        "--conditions",
        "few-shot-definition,bootstrap,mipro",
    ]
    main(command)
    first, shown = pd.read_csv("out/results.csv"), capsys.readouterr()
    assert "model-written and model-labelled" in shown.err
    assert all(
        part in shown.out for part in ("Did optimization help?", "majority-class", "unstick ui")
    )
    assert list(first.columns[:12]) == [
        "dataset",
        "model",
        "condition",
        "n",
        "accuracy",
        "macro_f1",
        "rescue",
        "corruption",
        "net_gain",
        "invalid",
        "model_calls",
        "seconds",
    ]
    assert first.set_index("condition").loc["mipro", "candidates"] >= 3

    main(command)
    second = pd.read_csv("out/results.csv")
    assert first["model_calls"].sum() > 0 == second["model_calls"].sum()
    assert first.drop(columns=["model_calls", "seconds"]).equals(
        second.drop(columns=["model_calls", "seconds"])
    )

    winner = Path("out/best/README.md").read_text().split()[1]
    measured = pd.read_parquet("out/predictions.parquet", filters=[("condition", "==", winner)])
    assert (
        unstick.load("out/best")
        .annotate(measured["text"])["prediction"]
        .equals(measured["prediction"])
    )


@pytest.mark.slow
def test_ctrl_c_and_a_kill_lose_no_answer_and_leave_no_result(store):
    """The script is stopped twice in the middle of its work, and then finishes."""
    halfway, go_on = threading.Event(), threading.Event()

    def script(prompt):
        if len(server.prompts) in (10, 30):
            halfway.set()
            go_on.wait(60)
        return dict(zip(TASK.names, judge()(prompt, None), strict=True))

    with ScriptedServer(script) as server:
        flags = [
            *SMALL,
            "--model",
            "openai/x",
            "--api-base",
            server.url,
            "--conditions",
            "definition",
            "--concurrency",
            "1",
        ]
        for stop, status in (signal.SIGINT, 130), (signal.SIGKILL, -9):
            halfway.clear(), go_on.clear()
            # A shell's background job would inherit "ignore Ctrl-C".
            reset = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
            job = subprocess.Popen([sys.executable, SCRIPT, *flags], preexec_fn=reset)
            assert halfway.wait(300)
            job.send_signal(stop)
            go_on.set()
            assert job.wait(60) == status
            assert not list(Path("out").iterdir())
        main(["optimize", *flags])

    # Only a request that was in flight at the kill, or just answered, is sent again.
    assert len(set(server.prompts)) == 72 >= len(server.prompts) - 2
    parents = store.search_runs(["1"], "tags.level = 'study'", order_by=["start_time"])
    assert [run.info.status for run in parents] == ["KILLED", "KILLED", "FINISHED"]


def test_datasets_lists_what_is_missing(capsys):
    main(["datasets"])
    assert "gametox" in capsys.readouterr().out
