"""From an MLflow run to an export folder, and from there to MLflow's prompt registry."""

import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from unstick.errors import UnstickError
from unstick.folders import staged
from unstick.tracking.contents import PROGRAM_FOLDER
from unstick.tracking.exports.export import BEST, BEST_PROMPT, read_export, read_stored
from unstick.tracking.store import connect, explained, shown_uri

FINISHED = "tags.study = 'optimize' AND tags.level = 'study' AND attributes.status = 'FINISHED'"


def export_run(run: str | None, output: Path) -> Path:
    """Copy the Program of an MLflow run or a results folder. None means the latest winner."""
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise UnstickError(f"{output} exists already. Choose a new folder, or remove that one.")
    with staged(output) as draft, tempfile.TemporaryDirectory() as scratch:
        source = Path(run) if run and Path(run).is_dir() else _download(run, Path(scratch))
        inner = (source / name for name in (PROGRAM_FOLDER, BEST))
        own = next(filter(Path.is_dir, inner), source)
        read_export(own)
        shutil.copytree(own, draft)
        if (source / BEST_PROMPT).is_dir():
            shutil.copytree(source / BEST_PROMPT, draft / BEST_PROMPT)
    return output


def export_summary(export: Path, uri: str | None) -> str:
    """What was exported and, given the URI of a registered prompt, what was registered."""
    stored = read_stored(export)
    line = f"Exported {stored.condition} on {stored.dataset} to {export}."
    if not uri:
        return line
    folder = _prompt_folder(export)
    what = "it" if folder == export else f"the best prompt, {read_stored(folder).condition},"
    return f"{line} Registered {what} as {uri}."


def _download(run: str | None, folder: Path) -> Path:
    client, experiment = connect()
    with explained():
        found = (client.get_run(run) if run else _latest(client, experiment)).info.run_id
        names = {artifact.path for artifact in client.list_artifacts(found)}
        wanted = names & {PROGRAM_FOLDER, BEST, BEST_PROMPT}
        if not wanted:
            raise UnstickError(
                f"Run {found} holds no Program. After cross-validation only the winner has one."
            )
        for name in wanted:
            client.download_artifacts(found, name, str(folder))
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
        f"{export} is exported, but not registered: only a Program that is one prompt can be."
    )


def register(export: Path) -> str:
    """Register the export's single prompt, or else its best prompt, and return its URI."""
    folder = _prompt_folder(export)
    stored = read_stored(folder).model_dump()
    name = "unstick-" + re.sub(r"[^A-Za-z0-9_.-]+", "-", stored["dataset"])
    tags: dict[str, Any] = {key: json.dumps(stored[key]) for key in ("model", "labels", "shifts")}
    template = as_template((folder / "prompt.txt").read_text(encoding="utf-8"))
    client, _ = connect()
    with explained():
        return str(client.register_prompt(name, template, stored["condition"], tags).uri)


def as_template(prompt: str) -> str:
    """The last `{text}` and `{beside}` become variables, and every other brace stays text."""
    before, _, after = prompt.rpartition("{text}")
    pieces = [before, after]
    variables = ["{{ text }}"]
    if "{beside}" in before:
        pieces[:1] = before.rsplit("{beside}", 1)
        variables.insert(0, "{{ beside }}")
    if any("{" in piece for piece in pieces):
        # MLflow reads a template with a statement in it as Jinja, where a brace can be quoted.
        pieces = [piece.replace("{", "{{ '{' }}") for piece in pieces]
        pieces[0] = "{% if true %}{% endif %}" + pieces[0]
    return "".join(
        piece + variable for piece, variable in zip(pieces, [*variables, ""], strict=True)
    )
