"""Reading a comparison back from MLflow."""

import json
import tempfile
from pathlib import Path

import pandas as pd

from unstick.programs.errors import UnstickError
from unstick.programs.task import Task
from unstick.tracking.contents import TABLES_FOLDER
from unstick.tracking.findings import MAJORITY, REFERENCE, THRESHOLD, Findings
from unstick.tracking.folder import RUN_FILE
from unstick.tracking.runs import PARENT
from unstick.tracking.store import connect, explained


def read_run(run_id: str) -> Findings:
    """A child run gives its own Condition, with its Model's zero-shot and the majority class."""
    client, _ = connect()
    with explained(), tempfile.TemporaryDirectory() as scratch:
        run = client.get_run(run_id)
        parent = client.get_run(run.data.tags.get(PARENT, run_id))
        if parent.data.tags.get("study") != "optimize" or parent.info.status != "FINISHED":
            raise UnstickError(f"Run {run_id} is not a finished run of `unstick optimize`.")

        def fetch(name: str) -> Path:
            return Path(client.download_artifacts(parent.info.run_id, name, scratch))

        facts = json.loads(fetch(RUN_FILE).read_bytes())
        tables = {path.stem: pd.read_parquet(path) for path in fetch(TABLES_FOLDER).iterdir()}
        predictions = pd.read_parquet(fetch("predictions.parquet"))
        tasks = dict.fromkeys(facts["datasets"], Task.read(fetch("task.toml")))

    if PARENT in run.data.tags:
        results, own = tables["results"], run.data.params
        names = [REFERENCE, MAJORITY, own["condition"].removesuffix(THRESHOLD)]
        wanted = results["condition"].str.removesuffix(THRESHOLD).isin(names)
        tables["results"] = results[wanted & (results["model"] == own["model"])]
    study, summary, notes, _ = (facts.pop(name) for name in ("study", "summary", "notes", "files"))
    return Findings(study, summary, tables, predictions, notes, facts, tasks)
