"""The results folder."""

import hashlib
import json
import secrets
import shutil
import tempfile
from collections.abc import Sequence
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from unstick.codebook import Codebook
from unstick.data.formats.spreadsheet import write_csv, write_parquet
from unstick.errors import UnstickError
from unstick.folders import writing
from unstick.tracking.exports.export import BEST, Export
from unstick.tracking.exports.variables import join_exports
from unstick.tracking.findings import Findings
from unstick.tracking.report.page import write_report

RUN_FILE, RESULTS_FILE, UNFINISHED = "run.json", "results.csv", "unfinished"


def results_folder(out: str | Path | None, title: str) -> Path:
    """The folder to save in: `out`, or a new one that no other job will have."""
    name = f"{title.replace(' ', '-')}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    return Path(out or Path("results", name)).expanduser()


def check_folder(out: Path, study: str) -> None:
    """Find out before the work whether its results can be saved there."""
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    if (earlier := read_record(out).get("study", study)) != study:
        raise UnstickError(f"{out} holds the results of `{earlier}`. Choose another --out.")


def save(findings: Findings, exports: Sequence[Export], out: Path) -> list[Path]:
    """Write the results folder, in place of what an earlier run wrote. Returns the new paths.

    Whatever else is in the way is kept, under a name that says so. `results.csv` goes first and
    comes last, so that a folder that has it is whole.
    """
    stage = out / ".unfinished"
    with writing(out), FileLock(out / ".lock"):
        # A killed job may have left one.
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir()
        try:
            new = _write(findings, exports, stage, out)
            _move_in(new, out, stage)
        finally:
            shutil.rmtree(stage)
    return [out / path.name for path in new]


def _move_in(new: list[Path], out: Path, stage: Path) -> None:
    ours = _untouched(out)
    in_the_way = {path.name for path in new if (out / path.name).exists()}
    for name in sorted(ours | in_the_way, key=lambda name: name != RESULTS_FILE):
        # Moving is one step, where deleting a folder could be stopped halfway.
        (out / name).rename(stage / f"{name}.replaced" if name in ours else _aside(out / name))
    for path in sorted(new, key=lambda path: (path.name == RESULTS_FILE, path.name != RUN_FILE)):
        path.rename(out / path.name)


def _write(findings: Findings, exports: Sequence[Export], folder: Path, out: Path) -> list[Path]:
    for name, table in findings.tables.items():
        write_csv(table, folder / f"{name}.csv")
    if len(findings.predictions):
        write_parquet(findings.predictions, folder / "predictions.parquet")
    for name, task in findings.tasks.items():
        file = "task.toml" if len(findings.tasks) == 1 else f"task-{name}.toml"
        (folder / file).write_text(task.to_toml(), encoding="utf-8")
    if findings.variables:
        tasks = {name: next(iter(own.tasks.values())) for name, own in findings.variables.items()}
        (folder / "task.toml").write_text(Codebook(tasks).to_toml(), encoding="utf-8")
        join_exports({name: out / name / BEST for name in tasks}, folder / BEST)
    if findings.methods:
        (folder / "methods.md").write_text("\n\n".join(findings.methods) + "\n", encoding="utf-8")
    for export in exports:
        export.write(folder / export.place, findings)
        for name in export.folders:
            shutil.copytree(folder / export.place, folder / name)
    write_report(findings, folder)
    record = {"study": findings.study, "summary": findings.summary, "notes": findings.notes}
    files = {path.name: _digest(path) for path in folder.iterdir()}
    text = json.dumps(record | findings.facts | {"files": files}, indent=2, ensure_ascii=False)
    (folder / RUN_FILE).write_text(text, encoding="utf-8")
    return list(folder.iterdir())


def read_record(out: Path) -> dict[str, Any]:
    """The contents of the folder's `run.json`, or nothing if it is not a results folder."""
    try:
        record = json.loads((out / RUN_FILE).read_bytes())
    except OSError, ValueError:
        return {}
    return record if isinstance(record, dict) and isinstance(record.get("files"), dict) else {}


def check_one_variable(record: dict[str, Any], verb: str) -> None:
    if names := record.get("variables"):
        raise UnstickError(
            f"This run has several variables: {names}. {verb} one at a time: each has a folder "
            "among the results, and an MLflow run."
        )


def _untouched(out: Path) -> set[str]:
    """The names in the folder that are still just as a run wrote them."""
    written = read_record(out).get("files", {})
    listed = (path for path in out.iterdir() if path.name in written)
    names = {path.name for path in listed if written[path.name] == _digest(path)}
    names |= {RUN_FILE} if written else set()
    inner = out / UNFINISHED
    if read_record(inner) and {path.name for path in inner.iterdir()} <= {
        ".lock",
        *_untouched(inner),
    }:
        names.add(UNFINISHED)
    return names


def _digest(path: Path) -> str:
    if path.is_dir():
        content = repr([(inner.name, _digest(inner)) for inner in sorted(path.iterdir())]).encode()
        return hashlib.sha256(content).hexdigest()[:16]
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _aside(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.earlier-{number}") for number in count(1))
    return next(name for name in names if not name.exists())
