"""A Study in MLflow: a parent run, and a child run for each row of its results."""

import json
import math
import re
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import pandas as pd
from filelock import FileLock, Timeout

from unstick.programs.folders import cache_folder
from unstick.programs.models.budget import BudgetError
from unstick.programs.predictions import Outcome
from unstick.tracking.export import BEST, Export
from unstick.tracking.findings import FIGURES, REFERENCE, Findings, rows_of
from unstick.tracking.spreadsheet import write_csv, write_parquet
from unstick.tracking.store import connect, explain, explained

LAYOUT_FORMAT = "1"
OWNER = "unstick.owner"
PARENT = "mlflow.parentRunId"
PROGRAM_FOLDER, TABLES_FOLDER = "program", "tables"


class ParentRun:
    """Opens before the work, so that a store that is down shows at once and a stopped job shows.

    It holds a file lock while it lives. A later job finds the lock of a killed one free.
    """

    def __init__(self, title: str) -> None:
        self._client, self._experiment = connect()
        self._owner = uuid.uuid4().hex
        self._lock = FileLock(_locks() / self._owner)
        self._title = title
        self._whole = True

    def __enter__(self) -> Self:
        self._lock.acquire()
        with explained():
            self._close_abandoned()
            self.id = self._start(
                f"{self._title} {time.strftime('%m-%d %H:%M')}", {"level": "study"}
            )
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt | BudgetError):
            status = "KILLED"
        else:
            status = "FINISHED" if error is None and self._whole else "FAILED"
        # If the store is down, the lock's file stays, for a later job to find.
        with suppress(Exception):
            self._end_unfinished(self._owner, status)
            self._lock.release()
            Path(self._lock.lock_file).unlink(missing_ok=True)

    def log(
        self, findings: Findings, exports: Sequence[Export], files: Sequence[Path]
    ) -> str | None:
        """Returns what went wrong, if anything: the results are on disk already."""
        try:
            with tempfile.TemporaryDirectory() as scratch:
                self._log_parent(findings, exports, files, Path(scratch))
                results = findings.tables.get("results", pd.DataFrame())
                for number, row in enumerate(
                    results.to_dict("records") if "kind" in results else []
                ):
                    export = next((e for e in exports if e.key.items() <= row.items()), None)
                    self._log_child(findings, row, export, Path(scratch, str(number)))
        except Exception as error:
            self._whole = False
            return explain(error)
        return None

    def _log_parent(
        self, findings: Findings, exports: Sequence[Export], files: Sequence[Path], scratch: Path
    ) -> None:
        tags = {"study": findings.study, "mlflow.note.content": _markdown(findings.summary)}
        headline: dict[str, list[float]] = {}
        results = findings.tables.get("results", pd.DataFrame())
        if "winner" in results:
            won = results[results["winner"]].iloc[0]
            tags["winner"] = won["condition"]
            headline = {name: [won[name]] for name in FIGURES if name in won}
        self._record(self.id, _flat(findings.facts), headline, tags)
        self._log_inputs(self.id, findings.facts["datasets"])
        for path in files:
            if path.is_dir():
                self._client.log_artifacts(self.id, str(path), path.name)
            else:
                self._client.log_artifact(self.id, str(path))
        # CSV is for people. These read back exactly.
        (exact := scratch / TABLES_FOLDER).mkdir()
        for name, table in findings.tables.items():
            write_parquet(table, exact / f"{name}.parquet")
        self._client.log_artifacts(self.id, str(exact), TABLES_FOLDER)

    def _log_child(
        self, findings: Findings, row: dict[str, Any], export: Export | None, folder: Path
    ) -> None:
        facts = findings.facts
        name = " · ".join([row["condition"], row["model"].rpartition("/")[2], row["dataset"]])
        tags = {PARENT: self.id, "level": "condition", "kind": row["kind"], "study": findings.study}
        tags["threshold"] = str(row["fitted"]).lower()
        tags["winner"] = str(export is not None and BEST in export.folders).lower()
        run = self._start(name, tags)

        data = facts["datasets"][row["dataset"]]
        texts = {name: value for name, value in row.items() if isinstance(value, str) and value}
        shared = {
            name: value for name, value in facts.items() if name not in ("datasets", "models")
        }
        params = _flat(shared | {"data": data, "model": facts["models"][row["model"]]}) | texts
        series = {name: [value] for name, value in row.items() if not isinstance(value, str)}
        series["trial_score"] = list(rows_of(findings.tables["trials"], row)["score"])
        self._record(run, params, series, {})
        self._log_inputs(run, {row["dataset"]: data})

        folder.mkdir()
        _write_items(findings, row, folder)
        if export:
            export.write(folder / PROGRAM_FOLDER, findings)
        self._client.log_artifacts(run, str(folder))
        self._client.set_terminated(run)

    def _start(self, name: str, tags: dict[str, str]) -> str:
        tags = tags | {OWNER: self._owner, "unstick.format": LAYOUT_FORMAT}
        return str(self._client.create_run(self._experiment, tags=tags, run_name=name).info.run_id)

    def _record(
        self,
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
        self._client.log_batch(
            run,
            metrics,
            [Param(name, value[:6000]) for name, value in params.items()],
            [RunTag(name, value[:8000]) for name, value in tags.items()],
        )

    def _log_inputs(self, run: str, datasets: Mapping[str, Any]) -> None:
        from mlflow.entities import Dataset, DatasetInput

        inputs = [
            DatasetInput(
                Dataset(name, data["checksum"][:8], "code", '{"tags": {}}', None, json.dumps(data))
            )
            for name, data in datasets.items()
        ]
        self._client.log_inputs(run, inputs)

    def _close_abandoned(self) -> None:
        for run in self._running(f"tags.`{OWNER}` LIKE '%'"):
            owner = run.data.tags[OWNER]
            # A job on another machine has no lock here, and may well be alive.
            if owner in {path.name for path in _locks().iterdir()}:
                with suppress(Timeout), FileLock(_locks() / owner, timeout=0):
                    self._end_unfinished(owner, "KILLED")

    def _end_unfinished(self, owner: str, status: str) -> None:
        for run in self._running(f"tags.`{OWNER}` = '{owner}'"):
            self._client.set_terminated(run.info.run_id, status)

    def _running(self, condition: str) -> list[Any]:
        query = f"attributes.status = 'RUNNING' AND {condition}"
        return list(self._client.search_runs([self._experiment], query))


def _locks() -> Path:
    (folder := cache_folder() / "running").mkdir(parents=True, exist_ok=True)
    return folder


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
