"""Copying a Program out of a results folder or an MLflow run."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from unstick.errors import UnstickError, unknown
from unstick.evaluation.glossary import measure_name
from unstick.evaluation.keys import THRESHOLD
from unstick.folders import staged
from unstick.tracking.exports.export import (
    BEST,
    BEST_PROMPT,
    CONDITIONS,
    read_figures,
    read_stored,
)
from unstick.tracking.exports.variables import exports_in, read_codebook
from unstick.tracking.findings import RUN_ID
from unstick.tracking.folder import check_one_variable, read_record
from unstick.tracking.runs.contents import PROGRAM_FOLDER
from unstick.tracking.runs.parent import PARENT, comparison_of
from unstick.tracking.runs.prompts import register_prompt
from unstick.tracking.runs.store import connect, explained, shown_uri

FINISHED = "tags.study = 'optimize' AND tags.level = 'study' AND attributes.status = 'FINISHED'"


def export_run(run: str | None, output: Path, condition: str | None, model: str | None) -> Path:
    """Copy the winner of an MLflow run or a results folder, or else the named `condition`.

    No `run` means the latest.
    """
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise UnstickError(f"{output} exists already. Choose a new folder, or remove that one.")
    if model and not condition:
        raise UnstickError("--model says on which model a --condition ran, so give that too.")
    with staged(output) as draft, tempfile.TemporaryDirectory() as scratch:
        if not (run and (source := Path(run).expanduser()).is_dir()):
            source = _download(run, Path(scratch), condition, model)
        elif condition and (source / CONDITIONS).is_dir():
            source = _chosen(_in_folder(source / CONDITIONS), condition, model)
        elif condition:
            check_one_variable(read_record(source), "With --condition, export")
            if not (run := read_record(source).get(RUN_ID)):
                raise UnstickError(f"--condition needs a results folder, which {source} is not.")
            source = _download(run, Path(scratch), condition, model)
        inner = (source / name for name in (PROGRAM_FOLDER, BEST))
        own = next(filter(Path.is_dir, inner), source)
        read_codebook(own)
        shutil.copytree(own, draft)
        if own != source and (source / BEST_PROMPT).is_dir():
            shutil.copytree(source / BEST_PROMPT, draft / BEST_PROMPT)
    return output


def export_summary(export: Path, uri: str | None, was_named: bool) -> str:
    """What was exported and, given the URI of a registered prompt, what was registered."""
    if "" not in (exports := exports_in(export)):
        each = ", ".join(f"{_scored(own)} for {name}" for name, own in exports.items())
        return f"Exported {each} to {export}."
    stored = read_stored(export)
    lines = [f"Exported {_scored(export)} on {stored.dataset} to {export}."]
    if was_named and stored.kind != "panel" and not any(stored.shifts):
        lines.append(f"It labels as the model answers. A name with {THRESHOLD} has a fitted rule.")
    if (beside := export / BEST_PROMPT).is_dir():
        lines.append(f"It has trained parts. The best prompt, {_scored(beside)}, is in {beside}.")
    if uri:
        folder = _prompt_folder(export)
        what = "it" if folder == export else f"the best prompt, {read_stored(folder).condition},"
        lines.append(f"Registered {what} as {uri}.")
    return "\n".join(lines)


def register(export: Path) -> str:
    """Register the export's single prompt, or else its best prompt, and return its URI."""
    folder = _prompt_folder(export)
    with explained():
        return str(register_prompt(*connect(), folder).uri)


def _scored(export: Path) -> str:
    scores = [
        f" ({measure_name(name)} {value:.3f})" for name, value in read_figures(export).items()
    ]
    return read_stored(export).condition + "".join(scores[:1])


def _in_folder(conditions: Path) -> dict[tuple[str, str], Path]:
    stored = {folder: read_stored(folder) for folder in filter(Path.is_dir, conditions.iterdir())}
    return {(s.condition, (s.model or {}).get("name", "")): at for at, s in sorted(stored.items())}


def _chosen(found: dict[tuple[str, str], Any], condition: str, model: str | None) -> Any:
    """From what is found for each Condition and Model. One that uses no Model may name none."""
    on_models = {on: place for (name, on), place in found.items() if name == condition}
    if not on_models:
        raise unknown("condition", condition, list(dict.fromkeys(name for name, _ in found)))
    if model and "" not in on_models:
        if model not in on_models:
            raise unknown("model", model, list(on_models))
        return on_models[model]
    if len(on_models) > 1:
        raise UnstickError(f"{condition} ran on {' and '.join(on_models)}. Choose with --model.")
    return on_models.popitem()[1]


def _download(run: str | None, folder: Path, condition: str | None, model: str | None) -> Path:
    client, experiment = connect(create=False)
    with explained():
        found = client.get_run(run) if run else _latest(client, experiment)
        if condition:
            check_one_variable(found.data.params, "With --condition, export")
            query = f"tags.`{PARENT}` = '{comparison_of(found)}'"
            # Only the first seed's Programs are kept.
            children = client.search_runs([found.info.experiment_id], query, max_results=5000)
            params = ((child, child.data.params) for child in children)
            own = {(p["condition"], p["model"]): c for c, p in params if "winner" in c.data.tags}
            found = _chosen(own, condition, model)
        names = {artifact.path for artifact in client.list_artifacts(found.info.run_id)}
        if not (wanted := names & {PROGRAM_FOLDER, BEST, BEST_PROMPT}):
            raise UnstickError(
                f"Run {found.info.run_id} holds no Program. Only a finished `optimize` keeps them, "
                "for its first seed."
            )
        for name in wanted:
            client.download_artifacts(found.info.run_id, name, str(folder))
    return folder


def _latest(client: Any, experiment: str) -> Any:
    for run in client.search_runs([experiment], FINISHED, max_results=1):
        return run
    raise UnstickError(f"{shown_uri()} holds no finished comparison. Run `unstick optimize` first.")


def _prompt_folder(export: Path) -> Path:
    for folder in export, export / BEST_PROMPT:
        if (folder / "messages.json").exists():
            return folder
    raise UnstickError(
        f"{export} is exported, but not registered: only one variable's single prompt can be."
    )
