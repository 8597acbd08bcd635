"""Kills, full disks and two jobs at once, on real processes."""

import json
import os
import random
import resource
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from scripted import TASK, chat, judge
from scripted_server import ScriptedServer

import unstick
from unstick.cli import main
from unstick.models.cache import Cache

ROWS = 300


@pytest.fixture
def server():
    with ScriptedServer(
        lambda prompt: dict(zip(TASK.names, judge()(prompt, None), strict=True))
    ) as up:
        yield up


@pytest.fixture
def optimize(server, store):
    model = ["--model", "openai/x", "--api-base", server.url, "--conditions", "definition"]
    return ["optimize", *model, "--train-size", "24", "--test-size", "12", "--quiet"]


@pytest.fixture
def annotate(optimize, server):
    main([*optimize, "--out", "out"])
    chat(ROWS)[["text"]].to_csv("corpus.csv", index=False)
    files = ["corpus.csv", "--program", "out/best", "--output", "labelled.csv"]
    return ["annotate", *files, "--api-base", server.url, "--quiet"]


def start(arguments, **options):
    command = [sys.executable, "-m", "unstick", *arguments]
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
    )


def wait_until(happened, job):
    while not happened():
        assert job.poll() is None, job.stderr.read()
        time.sleep(0.002)


def fails_on_a_full_disk(arguments, room):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    # Python ignores the signal for it, so a write past the limit fails as on a full disk.
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        with pytest.raises(SystemExit) as stop:
            main(arguments)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert stop.value.code == 1


def assert_whole(out):
    listed = json.loads((out / "run.json").read_text())["files"]
    assert all((out / name).exists() for name in listed)
    assert len(pd.read_csv(out / "results.csv")) == 5


@pytest.mark.slow
def test_annotate_killed_at_random_moments_leaves_no_output_and_then_completes(annotate, server):
    before, rng = len(server.prompts), random.Random(0)
    for moment in sorted(rng.sample(range(1, ROWS - 100), 2)):
        job = start([*annotate, "--concurrency", "1"])
        wait_until(lambda moment=moment: len(server.prompts) >= before + moment, job)
        job.kill()
        job.wait()
        assert not Path("labelled.csv").exists()
    main(annotate)
    assert list(pd.read_csv("labelled.csv")["status"]) == ["ok"] * ROWS
    # Each kill may cost the request in flight, and the answer that had just come.
    assert len(server.prompts) - before <= ROWS + 4
    assert not list(Path().glob(".unfinished*"))


@pytest.mark.slow
def test_optimize_killed_while_it_saves_leaves_nothing_that_passes_for_whole(optimize):
    out, command = Path("out"), [*optimize, "--out", "out"]
    job = start(command)
    wait_until(lambda: list(out.glob(".unfinished/*.csv")), job)
    job.kill()
    job.wait()
    assert not (out / "results.csv").exists()
    main(command)
    assert_whole(out)
    assert not list(out.glob(".unfinished*"))


@pytest.mark.parametrize("output", ["labelled.csv", "labelled.xlsx", "labelled.parquet"])
def test_a_full_disk_is_named_and_the_same_command_then_completes(annotate, output, capsys):
    annotate[annotate.index("labelled.csv")] = output
    main([*annotate[:-4], "warm.csv", *annotate[-3:]])
    # While one connection is open, the next needs no room for SQLite's own files.
    (held_open := Cache()).get([b"any"])
    fails_on_a_full_disk(annotate, room=3000)
    assert output in capsys.readouterr().err and not held_open.get([b"any"])
    assert not Path(output).exists()
    main(annotate)
    assert len(unstick.sample(output, size=ROWS)) == ROWS


def test_a_store_whose_making_was_cut_short_does_not_block_the_next_run(optimize, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.cwd()}/new.db")
    fails_on_a_full_disk([*optimize, "--out", "out"], room=300_000)
    main([*optimize, "--out", "out"])
    assert_whole(Path("out"))


def test_a_folder_that_cannot_be_written_is_found_before_any_call(optimize, server, capsys):
    Path("locked").mkdir(mode=0o500)
    # Permissions do not stop root, but a file in the folder's place does.
    Path("file").touch()
    out = "file/out" if os.geteuid() == 0 else "locked"
    with pytest.raises(SystemExit):
        main([*optimize, "--out", out])
    assert f"Cannot write to {out}" in capsys.readouterr().err
    assert not [prompt for prompt in server.prompts if "Which label" in prompt]


@pytest.mark.slow
def test_two_jobs_at_once_share_a_new_cache_and_store(optimize):
    Path("mlflow.db").unlink()
    jobs = [start(optimize) for _ in range(2)]
    assert [job.wait(300) for job in jobs] == [0, 0], [job.stderr.read() for job in jobs]
    folders = list(Path("results").iterdir())
    assert len(folders) == 2
    for out in folders:
        assert_whole(out)
