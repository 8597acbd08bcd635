"""The results folder."""

import json
import tempfile
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from filelock import FileLock

from unstick.programs.errors import UnstickError
from unstick.tracking.export import BEST, BEST_PROMPT, PROGRAM_FILE, Export
from unstick.tracking.findings import Findings
from unstick.tracking.report.page import write_report
from unstick.tracking.spreadsheet import write_csv

RUN_FILE = "run.json"
RESULTS_FILE = "results.csv"


def check_folder(out: Path) -> None:
    """Find out before the work whether its results can be saved, and would replace only ours."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise UnstickError(f"Cannot write to {out}: {error.strerror}.") from None
    for name in (BEST, BEST_PROMPT):
        if (out / name).exists() and not (out / name / PROGRAM_FILE).exists():
            raise UnstickError(
                f"{out / name} is not an export, and would be replaced. Change --out."
            )


def save(findings: Findings, exports: Sequence[Export], out: Path) -> list[Path]:
    """Replace an earlier run's files. `results.csv` goes first and comes last, so that a folder
    that has it is whole. Any other file in the way is kept, under a name that says so."""
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=out) as stage:
        new = _write(findings, exports, Path(stage))
        with FileLock(out / ".lock"):
            for name in sorted(_earlier_files(out), key=lambda name: name != RESULTS_FILE):
                _remove(out / name, Path(stage))
            for path in sorted(
                new, key=lambda path: (path.name == RESULTS_FILE, path.name != RUN_FILE)
            ):
                _keep_aside(out / path.name, path)
                path.replace(out / path.name)
    return [out / path.name for path in new]


def _write(findings: Findings, exports: Sequence[Export], folder: Path) -> list[Path]:
    for name, table in findings.tables.items():
        write_csv(table, folder / f"{name}.csv")
    if len(findings.predictions):
        findings.predictions.to_parquet(folder / "predictions.parquet", index=False)
    for name, task in findings.tasks.items():
        file = "task.toml" if len(findings.tasks) == 1 else f"task-{name}.toml"
        (folder / file).write_text(task.to_toml(), encoding="utf-8")
    for export in exports:
        for name in export.folders:
            export.write(folder / name, findings)
    write_report(findings, folder)
    # Task files are there to be edited, so a later run never removes one.
    files = sorted(path.name for path in folder.iterdir() if path.suffix != ".toml")
    record = {"study": findings.study, "summary": findings.summary, "notes": findings.notes}
    record |= findings.facts | {"files": [*files, RUN_FILE]}
    (folder / RUN_FILE).write_text(
        json.dumps(record, indent=2, ensure_ascii=False), encoding="utf-8"
    )
    return list(folder.iterdir())


def _earlier_files(out: Path) -> list[str]:
    try:
        listed = json.loads((out / RUN_FILE).read_bytes())["files"]
    except (OSError, ValueError, LookupError, TypeError):
        listed = []
    if (out / "unfinished" / RUN_FILE).exists():
        listed = [*listed, "unfinished"]
    present = {path.name for path in out.iterdir()}
    return [name for name in listed if name in present]


def _remove(path: Path, stage: Path) -> None:
    """Moving is one step, where deleting a folder could be stopped halfway."""
    path.rename(stage / f"{path.name}.replaced")


def _keep_aside(old: Path, new: Path) -> None:
    if old.exists() and not (
        old.is_file() and new.is_file() and old.read_bytes() == new.read_bytes()
    ):
        names = (old.with_stem(f"{old.stem}.earlier-{number}") for number in count(1))
        old.rename(next(name for name in names if not name.exists()))
