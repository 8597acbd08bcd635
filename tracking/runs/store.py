"""The MLflow store."""

import logging
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from filelock import FileLock

from unstick.errors import UnstickError
from unstick.folders import cache_folder, staged

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENT, STORE_FILE = "unstick", "mlflow.db"
SQLITE = "sqlite:///"
# MLflow reads these when it is imported or called.
DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # Its own default keeps trying a server that is down for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
}


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}{Path(STORE_FILE).resolve()}"


def on_databricks() -> bool:
    return tracking_uri().partition("://")[0] == "databricks"


def shown_uri() -> str:
    """The tracking URI, without the password or token that it may hold."""
    parts = urlsplit(tracking_uri())
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".removeprefix("://")


def explain(error: Exception) -> str:
    """One line on what failed in MLflow, with no password or token in it."""
    parts = urlsplit(tracking_uri())
    text = (str(error).strip() or type(error).__name__).splitlines()[0]
    for secret in filter(None, (parts.password, parts.query)):
        text = text.replace(secret, "***")
    return f"MLflow at {shown_uri()} failed: {text[:300]}"


@contextmanager
def explained() -> Iterator[None]:
    """Turn any failure in MLflow into an UnstickError."""
    try:
        yield
    except UnstickError:
        raise
    except Exception as error:
        raise UnstickError(explain(error)) from None


def connect(create: bool = True) -> tuple[MlflowClient, str]:
    """The client, and the id of our experiment. Unless it may `create` them, both must exist."""
    if not create and _missing_file():
        raise no_runs()
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    named = os.environ.get("MLFLOW_EXPERIMENT_NAME")
    # There is no default: a shared folder would show the texts to the whole workspace.
    if on_databricks() and not (named or "").startswith("/"):
        raise UnstickError(
            "Databricks names an experiment by its path in the workspace. Set "
            f"MLFLOW_EXPERIMENT_NAME, for example to /Users/YOUR_LOGIN/{EXPERIMENT}."
        )
    # Two jobs that both create a new store's tables would break it.
    with explained(), FileLock(cache_folder() / "mlflow.lock"):
        _create_if_missing()
        # MLflow finds the registry itself: MLFLOW_REGISTRY_URI, or the one beside the store.
        client = MlflowClient(tracking_uri())
        return client, _experiment_id(client, named, create)


def _experiment_id(client: MlflowClient, named: str | None, create: bool) -> str:
    """A deleted experiment keeps its name, so ours gives way to `unstick-2`, and so on."""
    name, numbers = named or EXPERIMENT, count(2)
    while experiment := client.get_experiment_by_name(name):
        if experiment.lifecycle_stage == "active":
            _follow_move(experiment)
            return str(experiment.experiment_id)
        if named:
            raise UnstickError(
                f"The MLflow experiment {name!r} was deleted. Set MLFLOW_EXPERIMENT_NAME to "
                f"another name, or restore it: MLFLOW_TRACKING_URI={shown_uri()} mlflow "
                f"experiments restore --experiment-id {experiment.experiment_id}"
            )
        name = f"{EXPERIMENT}-{next(numbers)}"
    if not create:
        raise no_runs()
    # The tag opens the UI on the table of runs, not on its view of traces.
    tags = {"mlflow.experimentKind": "custom_model_development"}
    return client.create_experiment(name, tags=tags)


def no_runs() -> UnstickError:
    return UnstickError(
        f"There are no runs in {shown_uri()}. Run `unstick optimize` first, or go to the folder "
        "where you ran it."
    )


def _missing_file() -> Path | None:
    path = Path(tracking_uri().removeprefix(SQLITE))
    is_missing = tracking_uri().startswith(SQLITE) and "?" not in path.name and not path.exists()
    return path if is_missing else None


def _create_if_missing() -> None:
    """Made aside, because MLflow can never open a store whose making was cut short."""
    from mlflow import MlflowClient

    if path := _missing_file():
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            MlflowClient(f"{SQLITE}{scratch}/{STORE_FILE}").search_experiments()
            with staged(path) as draft:
                shutil.copy(Path(scratch, STORE_FILE), draft)


def _follow_move(experiment: Any) -> None:
    """MLflow records where a run's files are as an absolute path, which a moved or copied folder
    leaves behind. It has no call to change that."""
    old, here = experiment.artifact_location, Path("mlruns", experiment.experiment_id).resolve()
    ours = not os.environ.get("MLFLOW_TRACKING_URI") and old.endswith(f"mlruns/{here.name}")
    if ours and here.is_dir() and old not in (str(here), here.as_uri()):
        with closing(sqlite3.connect(STORE_FILE)) as store, store:
            for table, column in ("runs", "artifact_uri"), ("experiments", "artifact_location"):
                change = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                values = (old, str(here), experiment.experiment_id)
                store.execute(f"{change} WHERE experiment_id = ?", values)
