import pytest


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """Each test has its own working folder, answer cache, data folder and MLflow store."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNSTICK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UNSTICK_DATA", str(tmp_path / "data"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
