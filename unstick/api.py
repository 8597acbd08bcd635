"""The Python API. Each command is a function here, and each flag a keyword."""

from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from unstick.experiments.comparison import compare_conditions
from unstick.experiments.data.catalog import overview
from unstick.experiments.loading import load_program
from unstick.experiments.result import Result
from unstick.experiments.settings import Access, Settings
from unstick.programs.errors import UnstickError, unknown
from unstick.programs.program import Program
from unstick.programs.task import Task

__all__ = ["Task", "UnstickError", "datasets", "load", "optimize"]

Source = str | Path | pd.DataFrame
Options = TypeVar("Options", bound=Access)


def optimize(dataset: Source | None = None, **options: Any) -> Result:
    """Compare hand-written and optimized prompts on a data set, a file or a DataFrame.

    With no data set, it runs on the bundled sample.
    """
    return compare_conditions(dataset, _checked(Settings, options))


def load(folder: str | Path, model: Any = None, **options: Any) -> Program:
    """The Program in an export. `model` says where its Model is, if that has moved."""
    return load_program(Path(folder), model, _checked(Access, options))


def datasets() -> pd.DataFrame:
    """The data sets that run by name: which are present, and how to get the rest."""
    return overview()


def _checked(kind: type[Options], options: dict[str, Any]) -> Options:
    names = [field.name for field in fields(kind)]
    for name in options.keys() - names:
        raise unknown("option", name, names)
    return kind(**options)
