import shutil
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from exports import scripted_export
from mlflow import MlflowClient

import unstick
from unstick.errors import UnstickError
from unstick.tracking.runs import ui
from unstick.tracking.runs.store import connect


def test_a_deleted_experiment_blocks_nothing_and_stays_deleted(store):
    store.delete_experiment(deleted := connect()[1])
    assert scripted_export().tracking_problem is None
    assert store.get_experiment(connect()[1]).name == "unstick-2"
    assert store.get_experiment(deleted).lifecycle_stage == "deleted"


def test_a_deleted_experiment_that_the_user_named_gets_the_remedy(store, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "mine")
    store.delete_experiment(deleted := connect()[1])
    with pytest.raises(UnstickError, match=f"restore --experiment-id {deleted}"):
        connect()


def test_prompts_go_to_the_registry_that_is_set(store, empty_store, tmp_path, monkeypatch):
    scripted_export()
    registry = f"sqlite:///{shutil.copy(empty_store, tmp_path / 'registry.db')}"
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", registry)
    unstick.export(output="mine", register=True)
    assert len(MlflowClient(registry, registry).search_prompts()) == 1
    assert "unstick-dataframe" not in [prompt.name for prompt in store.search_prompts()]


@pytest.mark.parametrize("uri", ["databricks", "databricks://profile"])
def test_databricks_needs_an_experiments_path(uri, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setattr("mlflow.MlflowClient", None)
    with pytest.raises(UnstickError, match=r"MLFLOW_EXPERIMENT_NAME.*/Users/"):
        connect()


def test_the_ui_of_databricks_is_its_own(monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks")
    monkeypatch.setattr(ui, "connect", lambda create: (MagicMock(), "7"))
    monkeypatch.setattr(ui, "save_view", lambda *given: None)
    monkeypatch.setattr(
        "mlflow.utils.databricks_utils.get_databricks_host_creds",
        lambda uri: SimpleNamespace(host="https://workspace.example/"),
    )
    ui.serve(0, browser=False)
    assert "https://workspace.example/ml/experiments/7" in capsys.readouterr().out
