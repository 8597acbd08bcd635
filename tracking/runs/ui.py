"""MLflow's own UI, on loopback, opened at the latest Study's Conditions."""

import os
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from contextlib import suppress

from unstick.errors import UnstickError
from unstick.tracking.runs.store import (
    connect,
    explained,
    no_runs,
    on_databricks,
    shown_uri,
    tracking_uri,
)
from unstick.tracking.runs.view import VIEW, save_view

HOST = "127.0.0.1"


def serve(port: int, browser: bool) -> None:
    """Serve the UI until interrupted. For a remote store, only show the address of its own."""
    client, experiment = connect(create=False)
    page = f"/#/experiments/{experiment}/runs?workflowType=machine_learning"
    with explained():
        if not (latest := client.search_runs([experiment], "tags.level = 'study'", max_results=1)):
            raise no_runs()
        save_view(client, experiment, latest[0].info.run_id)
    page += f"&viewStateShareKey={VIEW}"
    if tracking_uri().startswith("http"):
        _announce(shown_uri().rstrip("/") + page, browser)
    elif on_databricks():
        from mlflow.utils.databricks_utils import get_databricks_host_creds

        with explained():
            workspace = get_databricks_host_creds(tracking_uri())  # type: ignore[no-untyped-call]
        _announce(f"{workspace.host.rstrip('/')}/ml/experiments/{experiment}", browser)
    else:
        _run_server(port, page, browser)


def _run_server(port: int, page: str, browser: bool) -> None:
    if _is_open(port):
        raise UnstickError(f"Port {port} is in use. Choose another with --port.")

    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--workers", "1"]
    settings = {
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(),
        "MLFLOW_REGISTRY_STORE_URI": _database_registry() or tracking_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with tempfile.TemporaryFile("w+") as log, suppress(KeyboardInterrupt):
        server = subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log)
        try:
            while server.poll() is None and not _is_open(port):
                time.sleep(0.2)
            if server.poll() is not None:
                log.seek(0)
                raise UnstickError(f"MLflow's server did not start:\n{log.read()[-2000:]}")
            _announce(f"http://{HOST}:{port}{page}", browser)
            server.wait()
        finally:
            server.terminate()
            server.wait()


def _database_registry() -> str | None:
    """A registry on a server is shown by that server."""
    uri = os.environ.get("MLFLOW_REGISTRY_URI", "")
    return None if uri.startswith(("http", "databricks", "uc:")) else uri


def _is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _announce(address: str, browser: bool) -> None:
    print(f"The runs are at {address}", flush=True)
    if browser:
        webbrowser.open(address)
