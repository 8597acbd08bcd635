"""Exported prompts in MLflow's prompt registry."""

import json
import re
from pathlib import Path
from typing import Any

from filelock import FileLock

from unstick.folders import cache_folder
from unstick.tracking.exports.export import read_figures, read_stored

# MLflow lists a prompt on the pages of the experiments that this tag names.
EXPERIMENTS = "_mlflow_experiment_ids"


def register_prompt(client: Any, experiment: str, export: Path, *suffixes: str) -> Any:
    """The version that holds an export's prompt. It is added unless it is there already."""
    stored = read_stored(export).model_dump()
    parts = filter(None, ["unstick", stored["dataset"], *suffixes])
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", "-".join(parts))
    template = as_template((export / "prompt.txt").read_text(encoding="utf-8"))
    model = {key: value for key, value in stored["model"].items() if key != "date"}
    same = {"model": model, "labels": stored["labels"], "shifts": stored["shifts"]}
    tags = {key: json.dumps(value) for key, value in same.items()}
    with FileLock(cache_folder() / "registry.lock"):
        prompt = client.get_prompt(name)
        versions = client.search_prompt_versions(name) if prompt else []
        listed = {*(prompt.tags.get(EXPERIMENTS, "") if prompt else "").split(","), experiment}
        pages = {EXPERIMENTS: f",{','.join(sorted(listed - {''}))},"}
        for version in versions:
            if version.template == template and tags.items() <= version.tags.items():
                client.set_prompt_tag(name, *pages.popitem())
                return version
        figures = {key: f"{value:.3f}" for key, value in read_figures(export).items()}
        return client.register_prompt(name, template, stored["condition"], figures | tags | pages)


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
