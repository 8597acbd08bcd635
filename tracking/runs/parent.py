"""A Study in MLflow: a parent run, and a child run for each Condition's row of its results."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import pandas as pd
from filelock import FileLock, Timeout

from unstick.evaluation.choice import PROMPTS, best, ranked
from unstick.evaluation.keys import BASELINE, REFERENCE, Key, rows_of
from unstick.folders import cache_folder
from unstick.models.budget import BudgetError
from unstick.programs.program import Program
from unstick.task import Task
from unstick.tracking.exports.export import CONDITIONS, Export
from unstick.tracking.findings import RUN_ID, Findings
from unstick.tracking.folder import save
from unstick.tracking.report.drawing import condition_colours
from unstick.tracking.runs.contents import RunLogger
from unstick.tracking.runs.prompts import register_prompt
from unstick.tracking.runs.store import connect, explain, explained, on_databricks
from unstick.tracking.runs.traces import log_traces
from unstick.tracking.runs.versions import count_versions

LAYOUT_FORMAT = "1"
OWNER = "unstick.owner"
PARENT = "mlflow.parentRunId"


class ParentRun:
    """A Study's MLflow run, as a context manager.

    It opens before the work, so that a store that is down shows at once and a stopped job shows.
    It holds a file lock while it lives. A later job finds the lock of a killed one free.
    """

    def __init__(self, title: str, models: Sequence[str] = (), within: str | None = None) -> None:
        """A variable's comparison is `within` the run of its codebook."""
        self._client, self._experiment = connect()
        self._owner = uuid.uuid4().hex
        self._lock = FileLock(_locks() / self._owner)
        self._title, self._models = title, models
        self._tags = {"level": "variable", PARENT: within} if within else {"level": "study"}
        self._children: dict[tuple[Key, int], Any] = {}
        #: The first thing that went wrong in MLflow. It stops no work.
        self.problem: str | None = None
        self._is_whole = True

    def __enter__(self) -> Self:
        self._lock.acquire()
        with explained():
            self._close_abandoned()
            name = f"{self._title} {time.strftime('%m-%d %H:%M:%S')}"
            self.id = str(self._start(name, self._tags).info.run_id)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt | BudgetError):
            status = "KILLED"
        else:
            status = "FINISHED" if error is None and self._is_whole else "FAILED"
        # If the store is down, the lock's file stays, for a later job to find.
        with suppress(Exception):
            self._end_unfinished(self._owner, status)
            self._lock.release()
            Path(self._lock.lock_file).unlink(missing_ok=True)

    def start_condition(self, key: Key, kind: str, seed: int) -> None:
        """Show a Condition as running."""
        with self._noting_failure():
            self._child(key, kind, seed)

    def finish_condition(
        self, findings: Findings | None, programs: Mapping[Key, Sequence[Program]], seed: int
    ) -> None:
        """End the runs of a Condition's rows, each of which has a Program for each fold.

        Without gold labels there are no findings.
        """
        ended = int(time.time() * 1000)
        for key, own in programs.items():
            with self._noting_failure():
                if findings:
                    row = rows_of(findings.tables["results"], key).to_dict("records")[0]
                    run = self._child(key, row["kind"], seed)
                    RunLogger(self._client, run.info.run_id, findings).log_condition(row)
                    if not on_databricks():
                        sides = (rows_of(findings.predictions, key, c) for c in (None, REFERENCE))
                        beside = findings.tables["items"].set_index("id")["beside"]
                        with self._noting_failure(essential=False):
                            log_traces(run, next(sides), next(sides), own, beside)
                if (key, seed) in self._children:
                    self._client.set_terminated(
                        self._children[key, seed].info.run_id, end_time=ended
                    )

    def count_versions(self, task: Task, items: pd.DataFrame) -> int | None:
        """How many wordings of the Task this store has scored on these items, if it can say."""
        with self._noting_failure():
            return count_versions(self._client, self._experiment, self.id, task, items)
        return None

    def publish(self, findings: Findings, exports: Sequence[Export], out: Path) -> None:
        """Save the findings, and only then log what had to wait for all of them."""
        findings.facts[RUN_ID] = self.id
        files = [path for path in save(findings, exports, out) if path.name != CONDITIONS]
        results, seed = findings.tables.get("results", pd.DataFrame()), findings.facts["seed"]
        rows = results[results["kind"] != BASELINE].to_dict("records") if "kind" in results else []
        # Each variable has logged its own Conditions.
        rows = [] if findings.variables else rows
        folders = {export.key: out / export.place for export in exports}
        with self._noting_failure():
            RunLogger(self._client, self.id, findings).log_study(files, out)
            for row in rows:
                is_new = ((key := Key.of(row)), seed) not in self._children
                run = self._child(key, row["kind"], seed).info.run_id
                logger = RunLogger(self._client, run, findings)
                if is_new:
                    logger.log_condition(row)
                    self._client.set_terminated(run)
                logger.log_standing(row, folders.get(key))
        if not on_databricks():
            with self._noting_failure(essential=False):
                self._register_best(findings.tables, folders, seed)

    def _register_best(self, tables: dict[str, Any], folders: dict[Key, Path], seed: int) -> None:
        """The best hand-written and the best optimized Program that is one prompt."""
        single = {key for key, folder in folders.items() if (folder / "messages.json").exists()}
        if not single:
            return
        rows = ranked(tables)
        rows = rows[[Key.of(row) in single for row in rows.to_dict("records")]]
        for kind in PROMPTS:
            if len(own := rows[rows["kind"] == kind]):
                key = Key.of(row := best(own))
                parts = row["variable"], kind
                version = register_prompt(self._client, self._experiment, folders[key], *parts)
                self._client.link_prompt_version_to_run(
                    self._children[key, seed].info.run_id, version
                )

    def _child(self, key: Key, kind: str, seed: int) -> Any:
        """A row with a threshold comes of the same work as the one without."""
        if (key, seed) not in self._children:
            short = key.model.rpartition("/")[2]
            is_shared = sum(name.rpartition("/")[2] == short for name in self._models) > 1
            parts = key.name, key.model if is_shared else short, key.dataset, f"seed {seed}"
            plain = self._children.get((key.sibling(key.condition), seed))
            tags = {"level": "condition", "kind": kind, PARENT: self.id}
            colours = condition_colours(
                [*(own.condition for own, _ in self._children), key.condition]
            )
            tags["mlflow.runColor"] = colours[key.condition]
            started = plain.info.start_time if plain else None
            self._children[key, seed] = self._start(" · ".join(parts), tags, started)
        return self._children[key, seed]

    def _start(self, name: str, tags: dict[str, str], started: int | None = None) -> Any:
        tags = tags | {OWNER: self._owner, "unstick.format": LAYOUT_FORMAT}
        return self._client.create_run(self._experiment, started, tags, name)

    @contextmanager
    def _noting_failure(self, essential: bool = True) -> Iterator[None]:
        """A store may take no traces or prompts, and the run is whole without them."""
        try:
            yield
        except Exception as error:
            self.problem = self.problem or explain(error)
            self._is_whole &= not essential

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


def comparison_of(run: Any) -> str:
    """The id of the run that holds a run's results: a Condition's parent, or else itself."""
    tags = run.data.tags
    return str(
        run.info.run_id if tags.get("level") == "variable" else tags.get(PARENT, run.info.run_id)
    )
