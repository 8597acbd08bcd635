"""Reading a comparison back, from a results folder or from MLflow."""

import json
import tempfile
from pathlib import Path

import pandas as pd

from unstick.data.formats.spreadsheet import restored
from unstick.errors import UnstickError
from unstick.evaluation.keys import KEY, MAJORITY, REFERENCE, THRESHOLD
from unstick.task import Task
from unstick.tracking.findings import Findings
from unstick.tracking.folder import RESULTS_FILE, RUN_FILE, UNFINISHED, check_one_variable
from unstick.tracking.runs.parent import comparison_of
from unstick.tracking.runs.store import connect, explained

TABLES = ("results", "prompts", "trials", "validation", "split")
TEXTS = [*KEY, "base_condition", "prompt", "start", "notes", "proposer", "id", "rule", "variable"]


def read_folder(folder: Path) -> Findings:
    """The findings in the results folder of a finished `optimize`."""
    whole = (folder / RESULTS_FILE).is_file() and (folder / RUN_FILE).is_file()
    facts = json.loads((folder / RUN_FILE).read_bytes()) if whole else {}
    if facts.get("study") != "optimize" or folder.name == UNFINISHED:
        raise UnstickError(f"{folder} does not hold a finished run of `unstick optimize`.")
    check_one_variable(facts, "Compare")
    as_text = dict.fromkeys(TEXTS, restored)
    tables = {name: pd.read_csv(folder / f"{name}.csv", converters=as_text) for name in TABLES}
    if (folder / "rules.csv").is_file():
        tables["rules"] = pd.read_csv(folder / "rules.csv", converters=as_text)
    if (folder / "items.csv").is_file():
        items = pd.read_csv(folder / "items.csv", dtype="str", na_filter=False)
        tables["items"] = items.map(restored)
    # Runs of 0.1.0 stored only each trial's score.
    tables["trials"] = tables["trials"].reindex(columns=[*KEY, "trial", "score", "rows", "prompt"])
    if "base_condition" not in (results := tables["results"]):
        # Runs of 0.1.0 stored only the shown name.
        results["base_condition"] = results["condition"].str.removesuffix(THRESHOLD)
    predictions = pd.read_parquet(folder / "predictions.parquet")
    tasks = dict.fromkeys(facts["datasets"], Task.read(folder / "task.toml"))
    study, summary, notes, _ = (facts.pop(name) for name in ("study", "summary", "notes", "files"))
    return Findings(study, summary, tables, predictions, notes, facts, tasks)


def read_run(run_id: str) -> Findings:
    """The findings of an MLflow run.

    A child run gives its own Condition, with its Model's zero-shot and the majority class.
    """
    client, _ = connect(create=False)
    with explained(), tempfile.TemporaryDirectory() as scratch:
        run = client.get_run(run_id)
        parent = client.get_run(comparison_of(run))
        if parent.data.tags.get("study") != "optimize" or parent.info.status != "FINISHED":
            raise UnstickError(f"Run {run_id} is not a finished run of `unstick optimize`.")
        findings = read_folder(Path(client.download_artifacts(parent.info.run_id, "", scratch)))
    if parent.info.run_id != run_id:
        results, own = findings.tables["results"], run.data.params
        results = results[results["model"] == own["model"]]
        bases = results["base_condition"]
        names = [REFERENCE, MAJORITY, *bases[results["condition"] == own["condition"]]]
        findings.tables["results"] = results[bases.isin(names)]
    return findings
