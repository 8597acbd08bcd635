"""A Codebook: the Tasks of one task file, which are asked about the same texts."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomlkit

from unstick.errors import UnstickError
from unstick.task import Columns, Task, normalise, read_toml

VARIABLES = "variables"
# A name becomes a folder, and the start of columns' names.
NAME = re.compile(r"\w([\w -]{0,58}\w)?")
# What a results folder or a sheet for coders has besides its variables.
TAKEN = {"best", "unfinished", "row", "text", "chance", "draw_order", "split"}
# A sheet and a corpus have one of each for all variables.
SHARED_COLUMNS = ("text", "id")


@dataclass(frozen=True)
class Codebook:
    """A Task for each variable, by name. A task file with no variables has one, called ""."""

    tasks: dict[str, Task]

    def __post_init__(self) -> None:
        names = tuple(filter(None, self.tasks))
        for name, task in self.tasks.items():
            self.tasks[name] = task.model_copy(update={"variable": name, "codebook": names})

    @classmethod
    def read(cls, source: Task | str | Path) -> Self:
        if isinstance(source, Task):
            return cls({"": source})
        return cls.of(read_toml(path := Path(source).expanduser()), path)

    @classmethod
    def of(cls, values: dict[str, Any], source: object) -> Self:
        """From the keys of a task file. Those outside `variables` hold for every variable."""
        if VARIABLES not in values:
            return cls({"": Task.of(values, source)})
        shared = dict(values)
        variables = shared.pop(VARIABLES)
        _check_variables(variables, source)
        tasks = {}
        for name, own in variables.items():
            keys = shared | own
            if isinstance(both := shared.get("columns"), dict) and isinstance(
                keys["columns"], dict
            ):
                keys["columns"] = both | keys["columns"]
            tasks[name] = Task.of(keys, f"{source}, in {VARIABLES}.{name}")
        for role in SHARED_COLUMNS:
            if len({getattr(task.columns, role) for task in tasks.values()}) > 1:
                raise UnstickError(f"{source}: all variables need the same columns.{role}.")
        return cls(tasks)

    @property
    def has_variables(self) -> bool:
        return "" not in self.tasks

    @property
    def first(self) -> Task:
        return next(iter(self.tasks.values()))

    @property
    def columns(self) -> Columns:
        """The first variable's, with every column that any variable shows."""
        shown = [name for task in self.tasks.values() for name in task.columns.show]
        return self.first.columns.model_copy(update={"show": list(dict.fromkeys(shown))})

    def to_toml(self) -> str:
        if not self.has_variables:
            return self.first.to_toml()
        tables = {name: task.as_table() for name, task in self.tasks.items()}
        return tomlkit.dumps({"format": self.first.format, VARIABLES: tables})


def _check_variables(variables: Any, source: object) -> None:
    tables = variables.values() if isinstance(variables, dict) else ()
    if not tables or not all(isinstance(table, dict) for table in tables):
        raise UnstickError(f"{source}: each variable is a table, such as [{VARIABLES}.stance].")
    for name in variables:
        if not NAME.fullmatch(name) or normalise(name) in TAKEN:
            raise UnstickError(
                f"{source}: a variable cannot be called {name!r}. Use up to 60 letters, digits, "
                f"spaces, _ and -, and none of: {', '.join(sorted(TAKEN))}."
            )
    if len(set(map(normalise, variables))) < len(variables):
        raise UnstickError(f"{source}: two variables differ only in case or spacing.")
