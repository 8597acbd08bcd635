import os
import shutil

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """Each test has its own working folder, answer cache, data folder and MLflow store."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNSTICK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UNSTICK_DATA", str(tmp_path / "data"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    from mlflow.store.db.utils import _initialize_tables, create_sqlalchemy_engine

    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    _initialize_tables(create_sqlalchemy_engine(f"sqlite:///{path}"))
    return path


@pytest.fixture
def store(empty_store, tmp_path):
    """A client of a real MLflow store in the working folder. Copying one saves seconds a test."""
    from unstick.tracking.store import connect

    shutil.copy(empty_store, tmp_path / "mlflow.db")
    return connect()[0]
