import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from exports import scripted_export
from playwright.sync_api import expect
from scripted import Scripted, judge

import unstick
from unstick.cli import main
from unstick.tracking.runs.store import connect

pytestmark = pytest.mark.slow

PATIENCE = 60_000


@pytest.fixture
def result(store):
    model = Scripted(judge(lambda prompt: 2.0 if prompt.count("Answer:") > 1 else 0.6))
    return scripted_export(model, "definition,few-shot,few-shot-definition,bootstrap,race,mipro")


@pytest.fixture
def address(result):
    """Where `unstick ui` says that the runs are."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [sys.executable, "-m", "unstick", "ui", "--no-browser", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            yield next(line for line in ui.stdout if line.startswith("The runs are")).split()[-1]
        finally:
            ui.terminate()


def test_the_ui_opens_on_the_conditions_and_leads_to_all_the_rest(result, address, page):
    assert urlsplit(address).hostname == "127.0.0.1"
    page.set_default_timeout(PATIENCE)
    expect.set_options(timeout=PATIENCE)
    page.set_viewport_size({"width": 1440, "height": 1000})
    page.goto(address)
    for name in "kind", "macro_f1", "rescue", "corruption":
        expect(page.get_by_role("columnheader", name=name, exact=True).first).to_be_in_viewport(
            ratio=1
        )
    expect(page.get_by_role("link", name="seed 0")).to_have_count(14)
    expect(page.get_by_role("gridcell", name="optimized").first).to_be_in_viewport()

    page.goto(address + "&compareRunsMode=CHART")
    bars = page.locator(".js-plotly-plot").first.locator(".point")
    expect(bars).to_have_count(14)

    experiment = address.partition("/runs?")[0]
    page.goto(f"{experiment}/prompts")
    page.get_by_role("link", name="unstick-dataframe-optimized").click()
    expect(page.get_by_text("Options: toxic, normal").first).to_be_visible()
    page.goto(f"{experiment}/traces")
    expect(page.get_by_text(": rescued)").first).to_be_visible()

    page.goto(f"{experiment}/runs/{result.run_id}")
    expect(page.get_by_text("Did optimization help?")).to_be_visible()
    page.goto(f"{experiment}/runs/{result.run_id}/artifacts/report.html")
    report = page.frame_locator("iframe")
    report.locator("#picture a.fixed").last.click()
    expect(report.locator("#count")).to_contain_text("mipro+threshold: ")
    expect(report.locator("#count")).to_be_in_viewport()


def test_where_there_are_no_runs_it_says_so_and_creates_nothing(capsys):
    before = set(Path().iterdir())
    with pytest.raises(SystemExit):
        main(["ui", "--no-browser"])
    assert "There are no runs in " in capsys.readouterr().err
    assert set(Path().iterdir()) == before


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
