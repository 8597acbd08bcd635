import shutil
import socket
import time
from pathlib import Path

import pandas as pd
import pytest
from exports import scripted_export
from scripted import Scripted, judge, noise

import unstick
from unstick.errors import UnstickError
from unstick.tracking import folder
from unstick.tracking.runs.parent import ParentRun


@pytest.mark.slow
def test_each_condition_is_a_child_run_with_what_reproduces_it(store):
    result = scripted_export(conditions="mipro", seed=4)
    parent = store.get_run(result.run_id)
    assert parent.info.status == "FINISHED"
    note = parent.data.tags["mlflow.note.content"]
    assert note.startswith("Did optimization help? ")
    assert "report.html" in note and f"unstick export {result.run_id}" in note
    assert {"results.csv", "split.csv", "best"} <= {
        a.path for a in store.list_artifacts(result.run_id)
    }
    children = store.search_runs(["1"], f"tags.mlflow.parentRunId = '{result.run_id}'")
    assert len({child.info.run_name for child in children}) == 4

    [run] = [child for child in children if child.data.params["condition"] == "mipro"]
    row = result.table.set_index("condition").loc["mipro"]
    assert (run.data.tags["kind"], run.data.params["seed"]) == ("optimized", "4")
    assert run.data.metrics["corruption_high"] == row["corruption_high"]
    assert run.data.params["data.checksum"].startswith(run.inputs.dataset_inputs[0].dataset.digest)
    assert {"versions.dspy", "model.script", "proposer"} <= set(run.data.params)
    trials = result.tables["trials"].query("condition == 'mipro'")
    for rows, scores in trials.groupby("rows")["score"]:
        curve = store.get_metric_history(run.info.run_id, f"candidate_macro-f1_on_{rows}_rows")
        assert [point.value for point in curve] == list(scores)
    files = Path(store.download_artifacts(run.info.run_id, ""))
    assert len(pd.read_parquet(files / "predictions.parquet")) == 30
    assert len(pd.read_csv(files / "candidates.csv")) == len(trials) > 5
    assert len(pd.read_csv(files / "rescued.csv")) == row["rescued"]
    assert (files / "prompt.txt").read_text().endswith("Text: {text}\nAnswer:")


def test_runs_appear_as_they_happen_for_every_seed_and_outlast_a_crash(store):
    seen = []

    def script(prompt, words):
        if "Definition" in prompt:
            seen.extend(store.search_runs(["1"], "tags.level = 'condition'"))
            raise RuntimeError
        time.sleep(0.01)
        return judge()(prompt, words)

    with pytest.raises(RuntimeError):
        scripted_export(Scripted(script), "definition")
    assert sorted(run.info.status for run in seen) == ["FINISHED", "FINISHED", "RUNNING"]
    for run in store.search_runs(["1"], "params.base_condition = 'zero-shot'"):
        assert run.info.end_time - run.info.start_time > 900 and run.data.metrics["macro_f1"]

    result = scripted_export(conditions="few-shot", repeats=2)
    runs = store.search_runs(["1"], f"tags.mlflow.parentRunId = '{result.run_id}'")
    assert len({run.info.run_name for run in runs}) == 8
    assert all(run.info.run_name.endswith(run.data.params["seed"]) for run in runs)


def test_a_run_has_traces_of_a_rescued_and_a_corrupted_item(store):
    def script(prompt, words):
        return judge(bias=noise(prompt))(prompt, words)

    scripted_export(model := Scripted(script), "few-shot", test_size=150)
    [run] = store.search_runs(["1"], "params.condition = 'few-shot'")
    traces = {
        t.info.tags["fate"]: t for t in store.search_traces(locations=["1"], run_id=run.info.run_id)
    }
    [span] = traces["rescued"].data.spans
    assert span.inputs["messages"][0]["content"] in model.asked
    assert span.outputs["choices"][0]["message"]["content"] == traces["rescued"].info.tags["gold"]
    assert traces["corrupted"].info.tags["zero_shot"] == traces["corrupted"].info.tags["gold"]


def test_a_live_job_is_left_alone_by_another(store):
    with ParentRun("first") as first, ParentRun("second"):
        assert store.get_run(first.id).info.status == "RUNNING"


def test_a_store_that_is_down_is_found_before_the_work(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{port}")
    model = Scripted(judge())
    with pytest.raises(UnstickError, match=f"MLflow at http://127.0.0.1:{port} failed") as error:
        scripted_export(model)
    assert not model.asked and "hunter2" not in str(error.value)


def test_a_store_that_fails_midway_costs_no_result(store, monkeypatch):
    monkeypatch.setattr(type(store), "log_batch", lambda *given: 1 / 0)
    result = scripted_export()
    assert "division by zero" in result.tracking_problem
    assert len(pd.read_csv("out/results.csv")) == 3
    assert store.get_run(result.run_id).info.status == "FAILED"


def test_a_store_that_takes_no_traces_or_prompts_still_has_a_finished_run(store, monkeypatch):
    monkeypatch.setattr("mlflow.tracing.client.TracingClient.log_spans", lambda *given: 1 / 0)
    monkeypatch.setattr(type(store), "register_prompt", lambda *given: 1 / 0)
    assert "division by zero" in scripted_export().tracking_problem
    assert {run.info.status for run in store.search_runs(["1"])} == {"FINISHED"}


def test_a_rerun_replaces_our_files_and_keeps_the_users(store):
    scripted_export(conditions="few-shot,definition")
    Path("out/task.toml").write_text("edited")
    Path("out/notes.txt").write_text("mine")
    Path("out/best/labelled.csv").write_text("mine too")
    scripted_export()
    assert Path("out/task.earlier-1.toml").read_text() == "edited"
    assert Path("out/notes.txt").read_text() == "mine"
    assert not Path("out/by_model.csv").exists()
    assert Path("out/best.earlier-1/labelled.csv").read_text() == "mine too"
    assert len(list(Path("out").glob("*earlier*"))) == 2
    with pytest.raises(UnstickError, match="holds the results of `optimize`"):
        folder.check_folder(Path("out"), "compare")


def test_a_failure_while_saving_leaves_the_earlier_results_whole(store, monkeypatch):
    scripted_export()
    before = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}

    def full(*given):
        raise OSError("No space left on device")

    monkeypatch.setattr(folder.Export, "write", full)
    with pytest.raises(UnstickError, match="Cannot write to out: No space"):
        scripted_export(conditions="few-shot")
    assert {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()} == before


def test_a_moved_folder_keeps_its_runs_files(empty_store, tmp_path, monkeypatch):
    (before := tmp_path / "before").mkdir()
    shutil.copy(empty_store, before)
    monkeypatch.chdir(before)
    scripted_export()
    monkeypatch.chdir(before.rename(tmp_path / "after"))
    unstick.export(output="kept")
    scripted_export()
    assert Path("kept/program.json").read_text() == Path("out/best/program.json").read_text()
    assert not before.exists()
