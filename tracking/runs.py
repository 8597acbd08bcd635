"""A Study in MLflow: a parent run, and a child run for each Condition's row of its results."""

import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import pandas as pd
from filelock import FileLock, Timeout

from unstick.evaluation.keys import BASELINE, Key
from unstick.folders import cache_folder
from unstick.models.budget import BudgetError
from unstick.tracking.contents import RunLogger
from unstick.tracking.exports.export import Export
from unstick.tracking.findings import RUN_ID, Findings
from unstick.tracking.folder import save
from unstick.tracking.store import connect, explain, explained

LAYOUT_FORMAT = "1"
OWNER = "unstick.owner"
PARENT = "mlflow.parentRunId"


class ParentRun:
    """A Study's MLflow run, as a context manager.

    It opens before the work, so that a store that is down shows at once and a stopped job shows.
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
            self.id = self._start(f"{self._title} {time.strftime('%m-%d %H:%M')}", "study")
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt | BudgetError):
            status = "KILLED"
        else:
            status = "FINISHED" if error is None and self._whole else "FAILED"
        # If the store is down, the lock's file stays, for a later job to find.
        with suppress(Exception):
            self._end_unfinished(self._owner, status)
            self._lock.release()
            Path(self._lock.lock_file).unlink(missing_ok=True)

    def publish(self, findings: Findings, exports: Sequence[Export], out: Path) -> str | None:
        """Save the findings, and only then log them. Returns what went wrong in MLflow, if any."""
        findings.facts[RUN_ID] = self.id
        files = save(findings, exports, out)
        by_key = {export.key: export for export in exports}
        try:
            RunLogger(self._client, self.id, findings).log_study(files)
            results = findings.tables.get("results", pd.DataFrame())
            rows = results.to_dict("records") if "kind" in results else []
            for row in (row for row in rows if row["kind"] != BASELINE):
                name = [row["condition"], row["model"].rpartition("/")[2], row["dataset"]]
                run = self._start(" · ".join(name), "condition", **{PARENT: self.id})
                RunLogger(self._client, run, findings).log_condition(row, by_key.get(Key.of(row)))
                self._client.set_terminated(run)
        except Exception as error:
            self._whole = False
            return explain(error)
        return None

    def _start(self, name: str, level: str, **tags: str) -> str:
        tags |= {"level": level, OWNER: self._owner, "unstick.format": LAYOUT_FORMAT}
        return str(self._client.create_run(self._experiment, tags=tags, run_name=name).info.run_id)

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
