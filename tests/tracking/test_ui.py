import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from exports import scripted_export
from playwright.sync_api import expect
from scripted import Scripted, judge

import unstick
from unstick.tracking.runs.store import connect

PATIENCE = 90_000


@pytest.fixture
def address(store):
    """Where `unstick ui` says that the runs are."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [sys.executable, "-m", "unstick", "ui", "--no-browser", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            yield next(line for line in ui.stdout if line.startswith("The runs are")).split()[-1]
        finally:
            ui.terminate()


def test_the_ui_opens_on_the_runs_and_shows_the_verdict_and_a_prompt(address, store, page):
    result = scripted_export(conditions="definition")
    assert urlsplit(address).hostname == "127.0.0.1"
    page.goto(address)
    page.get_by_role("link", name="optimize dataframe").click(timeout=PATIENCE)
    expect(page.get_by_text(" wins: it rescues")).to_be_visible(timeout=PATIENCE)

    [run] = store.search_runs(["1"], "params.condition = 'definition'")
    page.goto(
        page.url.replace(result.run_id, run.info.run_id).split("?")[0] + "/artifacts/prompt.txt"
    )
    expect(page.get_by_text("Which label fits the text?")).to_be_visible(timeout=PATIENCE)


def test_two_jobs_write_to_one_remote_server_and_export_from_it(address, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address.partition("/#")[0])
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "remote")
    model = Scripted(judge())
    with ThreadPoolExecutor(2) as jobs:
        results = list(jobs.map(lambda out: scripted_export(Scripted(judge()), out=out), "ab"))
    client, experiment = connect()
    runs = client.search_runs([experiment])
    assert [result.tracking_problem for result in results] == [None, None]
    assert [run.info.status for run in runs] == ["FINISHED"] * 6
    assert runs[0].info.artifact_uri.startswith("mlflow-artifacts:")
    assert (
        unstick.load(unstick.export(output="mine"), model).describe() == results[0].best.describe()
    )
