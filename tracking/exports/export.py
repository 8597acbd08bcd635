"""A Program as a folder that can be read, moved and loaded. Nothing in it is code or a pickle."""

import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from unstick.errors import UnstickError, invalid
from unstick.evaluation.keys import Key, rows_of
from unstick.programs.program import Arrays, Program
from unstick.programs.prompted import PromptProgram
from unstick.programs.prompts.adapter import chat_messages
from unstick.programs.state import to_parts
from unstick.task import Task, normalise
from unstick.tracking.exports.card import card
from unstick.tracking.findings import Findings

BEST, BEST_PROMPT, CONDITIONS = "best", "best-prompt", "conditions"
FIGURES_FILE = "figures.json"
PROGRAM_FILE, TASK_FILE, PARTS_FILE = "program.json", "task.toml", "parts.npz"


class Stored(BaseModel):
    """The contents of `program.json`."""

    format: Literal[1, 2]
    kind: str
    dataset: str
    condition: str
    model: dict[str, str] | None
    labels: list[str]
    shifts: list[FiniteFloat]
    settings: dict[str, Any]
    #: A fingerprint of each training text, by which an estimate tells in-sample predictions.
    training: list[str]
    #: Of all that decides a label, so that damage or an edit cannot pass for what was measured.
    checksum: str


@dataclass(frozen=True)
class Export:
    """A Program to write out, with its row of the results and its training texts."""

    key: Key
    program: Program
    training: Sequence[str]
    #: The folders that it gets beside the results, as the winner or the best prompt.
    folders: tuple[str, ...] = ()
    #: Its place among a run's exports, which tells apart those of one name.
    number: int = 1

    @property
    def place(self) -> Path:
        """Where it is in the results folder."""
        name = re.sub(r"[^A-Za-z0-9+-]+", "-", self.key.name)[:60]
        return Path(CONDITIONS, f"{self.number:02}-{name}")

    def write(self, folder: Path, findings: Findings) -> None:
        """Write the Program, and beside it the files that are for people and other tools."""
        program = self.program
        self.write_program(folder)
        row = rows_of(findings.tables["results"], self.key).iloc[0]
        figures = {findings.facts["objective"]: row["objective"]}
        figures |= row[["rescue", "corruption"]].dropna().to_dict()
        files = {
            FIGURES_FILE: json.dumps(figures, indent=2),
            "prompt.txt": program.describe(),
            "README.md": card(program, self.key, findings, self.training),
        }
        if isinstance(program, PromptProgram) and program.has_one_prompt:
            chat = chat_messages(program.fitted_prompt.chat(program.placeholder))
            files["messages.json"] = json.dumps(chat, indent=2, ensure_ascii=False)
            program.module.save(folder / "dspy.json")
        _write_texts(folder, files)

    def write_program(self, folder: Path) -> None:
        """Write only the files that loading needs."""
        program = self.program
        kind, settings, arrays = to_parts(program)
        stored = Stored(
            format=2,
            kind=kind,
            dataset=self.key.dataset,
            condition=self.key.name,
            training=sorted(map(fingerprint, self.training)),
            model=program.model.record if program.model else None,
            labels=program.task.names,
            shifts=list(program.rule.shifts or [0.0] * len(program.task.labels)),
            settings=settings,
            checksum="",
        )
        stored.checksum = _checksum(stored, program.task, arrays)
        folder.mkdir(parents=True)
        record = stored.model_dump_json(indent=2)
        _write_texts(folder, {PROGRAM_FILE: record, TASK_FILE: program.task.to_toml()})
        if arrays:
            np.savez_compressed(folder / PARTS_FILE, allow_pickle=False, **arrays)


def _write_texts(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")


def fingerprint(text: str) -> str:
    """A short hash, by which a training text is recognized without being stored."""
    return hashlib.sha256(normalise(text).encode()).hexdigest()[:12]


def read_stored(folder: Path) -> Stored:
    """An export's `program.json`, validated."""
    path = folder / PROGRAM_FILE
    if not path.is_file():
        hint = f" Did you mean {folder / BEST}?" if any((folder / BEST).glob("*.json")) else ""
        raise UnstickError(f"{folder} is not an export: it has no {PROGRAM_FILE}.{hint}")
    try:
        return Stored.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise invalid(path, error) from None


def read_figures(folder: Path) -> dict[str, float]:
    """An export's figures on the test items, its objective first. Format 1 has none."""
    path = folder / FIGURES_FILE
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def read_export(folder: Path) -> tuple[Stored, Task, Arrays]:
    """An export's record, Task and arrays, checked against its checksum."""
    stored, task, arrays = read_stored(folder), Task.read(folder / TASK_FILE), {}
    # Arrays that cannot be read are missing, which the checksum then finds.
    with suppress(ValueError, TypeError, OSError, EOFError, zipfile.BadZipFile, zlib.error):
        arrays = dict(np.load(folder / PARTS_FILE, allow_pickle=False))
    if stored.checksum != _checksum(stored, task, arrays):
        raise UnstickError(
            f"The export {folder} is damaged, or was edited: {PROGRAM_FILE}, {TASK_FILE} and "
            f"{PARTS_FILE} are not as they were measured. Export it again."
        )
    return stored, task, arrays


def _checksum(stored: Stored, task: Task, arrays: Arrays) -> str:
    """Of the values and not of the files, so that a change of line endings does no harm."""
    meaning = [task.concept, task.definition, task.context, task.multilabel, [*task.labels.items()]]
    # Only where they are set, so that the checksums of earlier exports hold.
    meaning += filter(None, [task.ordered, task.windows])
    values = stored.model_dump(mode="json", exclude={"checksum"})
    text = json.dumps([values, meaning, task.columns.show], sort_keys=True)
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.shape} {array.dtype}".encode() + array.tobytes())
    return digest.hexdigest()
