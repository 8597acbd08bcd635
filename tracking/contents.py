"""What an MLflow run holds: parameters, metrics, tags and files."""

import json
import math
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from unstick.programs.predictions import Outcome
from unstick.tracking.export import BEST, Export
from unstick.tracking.findings import FIGURES, REFERENCE, Findings, rows_of
from unstick.tracking.spreadsheet import write_csv, write_parquet

PROGRAM_FOLDER, TABLES_FOLDER = "program", "tables"


def log_parent(
    client: Any, run: str, findings: Findings, files: Sequence[Path], scratch: Path
) -> None:
    tags = {"study": findings.study, "mlflow.note.content": _markdown(findings.summary)}
    headline: dict[str, list[float]] = {}
    results = findings.tables.get("results", pd.DataFrame())
    if "winner" in results:
        won = results[results["winner"]].iloc[0]
        tags |= {"winner": won["condition"], "standing": won["standing"]}
        headline = {name: [won[name]] for name in FIGURES if name in won}
    _record(client, run, _flat(findings.facts), headline, tags)
    _log_inputs(client, run, findings.facts["datasets"])
    for path in files:
        if path.is_dir():
            client.log_artifacts(run, str(path), path.name)
        else:
            client.log_artifact(run, str(path))
    # CSV is for people. These read back exactly.
    (exact := scratch / TABLES_FOLDER).mkdir()
    for name, table in findings.tables.items():
        write_parquet(table, exact / f"{name}.parquet")
    client.log_artifacts(run, str(exact), TABLES_FOLDER)


def log_child(
    client: Any,
    run: str,
    findings: Findings,
    row: dict[str, Any],
    export: Export | None,
    folder: Path,
) -> None:
    facts = findings.facts
    tags = {"kind": row["kind"], "study": findings.study, "threshold": str(row["fitted"]).lower()}
    tags["winner"] = str(export is not None and BEST in export.folders).lower()
    data = facts["datasets"][row["dataset"]]
    texts = {name: value for name, value in row.items() if isinstance(value, str) and value}
    shared = {name: value for name, value in facts.items() if name not in ("datasets", "models")}
    params = _flat(shared | {"data": data, "model": facts["models"][row["model"]]}) | texts
    series = {name: [value] for name, value in row.items() if not isinstance(value, str)}
    series["trial_score"] = list(rows_of(findings.tables["trials"], row)["score"])
    _record(client, run, params, series, tags)
    _log_inputs(client, run, {row["dataset"]: data})

    folder.mkdir()
    _write_items(findings, row, folder)
    if export:
        export.write(folder / PROGRAM_FOLDER, findings)
    client.log_artifacts(run, str(folder))


def _record(
    client: Any,
    run: str,
    params: dict[str, str],
    series: Mapping[str, Sequence[Any]],
    tags: dict[str, str],
) -> None:
    from mlflow.entities import Metric, Param, RunTag

    now = int(time.time() * 1000)
    metrics = [
        Metric(name, float(value), now, step)
        for name, values in series.items()
        for step, value in enumerate(values)
        if value is not None and math.isfinite(value)
    ]
    client.log_batch(
        run,
        metrics,
        [Param(name, value[:6000]) for name, value in params.items()],
        [RunTag(name, value[:8000]) for name, value in tags.items()],
    )


def _log_inputs(client: Any, run: str, datasets: Mapping[str, Any]) -> None:
    from mlflow.entities import Dataset, DatasetInput
    from mlflow.exceptions import MlflowException

    inputs = [
        DatasetInput(
            Dataset(name, data["checksum"][:8], "code", '{"tags": {}}', None, json.dumps(data))
        )
        for name, data in datasets.items()
    ]
    try:
        client.log_inputs(run, inputs)
    except MlflowException:
        # Of two jobs that bring a new data set at once, the store refuses one. It has it now.
        client.log_inputs(run, inputs)


def _write_items(findings: Findings, row: dict[str, Any], folder: Path) -> None:
    own = rows_of(findings.predictions, row)
    reference = rows_of(findings.predictions, row | {"condition": REFERENCE})
    now, before = Outcome(own).right, Outcome(reference).right
    own.to_parquet(folder / "predictions.parquet", index=False)
    items = own[["id", "text", "gold", "prediction", "confidence"]].assign(
        zero_shot=reference["prediction"]
    )
    write_csv(items[(now & ~before).any(axis=1)], folder / "rescued.csv")
    write_csv(items[(before & ~now).any(axis=1)], folder / "corrupted.csv")
    prompt = rows_of(findings.tables["prompts"], row)["prompt"][0]
    (folder / "prompt.txt").write_text(prompt, encoding="utf-8")


def _flat(facts: Mapping[str, Any]) -> dict[str, str]:
    """Nested facts as parameters. MLflow allows few characters in a name."""
    flat: dict[str, str] = {}
    for name, value in facts.items():
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:100]
        if isinstance(value, Mapping):
            flat |= {f"{name}.{inner}": text for inner, text in _flat(value).items()}
        else:
            flat[name] = str(value)
    return flat


def _markdown(sentences: list[str]) -> str:
    """The description is rendered as Markdown, and names in it are users' text."""
    return "\n\n".join(re.sub(r"([\\`*_\[\]<>!#|])", r"\\\1", sentence) for sentence in sentences)
