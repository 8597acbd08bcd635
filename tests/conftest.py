import os
import shutil

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
if "PYTEST_XDIST_WORKER" in os.environ:
    # The workers already fill the cores.
    os.environ["OMP_NUM_THREADS"] = "1"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(autouse=True)
def own_folders(tmp_path, tmp_path_factory, monkeypatch):
    """Each test has its own working folder, answer cache, data folder and MLflow store.

    Only the int8 conversions are shared, since each takes seconds.
    """
    (conversions := tmp_path_factory.getbasetemp() / "int8").mkdir(exist_ok=True)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "int8").symlink_to(conversions)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNSTICK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UNSTICK_DATA", str(tmp_path / "data"))
    monkeypatch.delenv("COLUMNS", raising=False)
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
    from unstick.tracking.runs.store import connect

    shutil.copy(empty_store, tmp_path / "mlflow.db")
    return connect()[0]


@pytest.fixture(autouse=True)
def blank_figures(request, monkeypatch):
    """Drawing takes seconds a run, so only the tests that ask for `figures` do it."""
    if "figures" not in request.fixturenames:
        monkeypatch.setattr("unstick.tracking.report.page.draw", lambda *given: {"svg": b""})


@pytest.fixture
def figures():
    """Have the report's figures really drawn."""


@pytest.fixture
def page():
    """A page in headless Chromium that may reach only files and loopback."""
    from playwright.sync_api import sync_playwright

    browser = next(filter(None, map(shutil.which, BROWSERS)), None)
    if browser is None:
        pytest.skip("Chromium is not installed.")
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=browser, args=flags).new_page()
