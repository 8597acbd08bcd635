"""The Python API. Each command is a function here, and each flag a keyword.

What only one function needs, it imports itself, which saves the others a second or two.
"""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeAlias, TypeVar

import pandas as pd

from unstick.experiments.corpus.annotate import Annotated
from unstick.experiments.corpus.annotate import annotate as annotate_corpus
from unstick.experiments.corpus.sheets import draw_sample, read_sheet, write_sheet
from unstick.experiments.corpus.source import Corpus
from unstick.experiments.data.catalog import overview
from unstick.experiments.data.wording import label_counts
from unstick.experiments.loading import load_program
from unstick.experiments.models import budget_of, open_model
from unstick.experiments.progress import Progress
from unstick.experiments.result import Result
from unstick.experiments.settings import (
    DEFAULT_MODEL,
    Access,
    Annotation,
    FileOptions,
    Settings,
    StudySettings,
    several,
)
from unstick.experiments.studies import STUDIES
from unstick.programs.errors import UnstickError, unknown
from unstick.programs.models.bridge import as_lm
from unstick.programs.program import Program
from unstick.programs.task import Task
from unstick.tracking.export import TASK_FILE, read_export

Source: TypeAlias = str | Path | pd.DataFrame
Options = TypeVar("Options", bound=Access | FileOptions)


def optimize(dataset: Source | None = None, **options: Any) -> Result:
    """Compare hand-written and optimized prompts on a data set, a file or a DataFrame.

    With no data set, it runs on the bundled sample.
    """
    from unstick.experiments.comparison import compare_conditions

    return compare_conditions(dataset, _checked(Settings, options))


def load(folder: str | Path, model: Any = None, **options: Any) -> Program:
    """The Program in an export. `model` says where its Model is, if that has moved."""
    return load_program(Path(folder), model, _checked(Access, options))


def study(name: str, dataset: Source | Sequence[Source] = (), **options: Any) -> Result:
    """Run familiarity, stickiness, definitions or prior-pull, on one data set or several."""
    if name not in STUDIES:
        raise unknown("study", name, STUDIES)
    if len(several(dataset)) > 1 and options.get("test_file") is not None:
        raise UnstickError("--test-file belongs to one data set, so give only one --dataset.")
    run = resolve_name(f"unstick.experiments.studies.{STUDIES[name]}")
    result: Result = run(several(dataset), _checked(StudySettings, options))
    return result


def export(run: str | Path | None = None, *, output: str | Path, register: bool = False) -> str:
    """Copy a Program to a new folder: the latest winner, or that of an MLflow run or a results
    folder. Returns the folder or, with `register`, the prompt's URI in MLflow's registry."""
    from unstick.tracking import registry

    folder = registry.export_run(None if run is None else str(run), Path(output).expanduser())
    return registry.register(folder) if register else str(folder)


def annotate(
    file: Source, program: str | Path | Program, output: str | Path | None = None, **options: Any
) -> pd.DataFrame | Annotated:
    """Label every row. Without `output`, returns the rows with the new columns."""
    folder = program if isinstance(program, Program) else Path(program).expanduser()
    target = None if output is None else Path(output).expanduser()
    return annotate_corpus(file, folder, target, _checked(Annotation, options))


def sample(
    file: Source,
    size: int = 200,
    output: str | Path | None = None,
    *,
    group_column: str | None = None,
    program: str | Path | None = None,
    seed: int = 0,
    quiet: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """A random, blind sheet for people to code: `size` rows, or that many from each group."""
    task = Task.read(Path(program, TASK_FILE)) if program else None
    corpus = Corpus(file, _checked(FileOptions, options), task, group_column)
    sheet = draw_sample(corpus, size, group_column, seed)
    Progress(quiet).say(*corpus.notes, corpus.describe(corpus.size))
    if output:
        write_sheet(sheet, Path(output).expanduser())
    return sheet


def estimate(
    file: Source,
    sample: Source,
    program: str | Path,
    output: str | Path | None = None,
    *,
    group_column: str | None = None,
    prefix: str = "",
    quiet: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Each label's share of an annotated corpus, corrected by a coded random sample."""
    from unstick.experiments.corpus.estimate import estimate_shares

    if isinstance(program, Program):
        raise UnstickError(
            "An estimate must know the training texts, so give the export's folder, such as "
            '`result.folder / "best"`.'
        )
    folder = Path(program).expanduser()
    task = read_export(folder)[1]
    corpus = Corpus(file, _checked(FileOptions, options), task, group_column)
    shares = estimate_shares(corpus, sample, folder, group_column, prefix)
    coded = label_counts(read_sheet(sample, task)["gold"], task)
    Progress(quiet).say(*corpus.notes, f"{corpus.describe(corpus.size)} The sample has {coded}.")
    if output:
        write_sheet(shares, Path(output).expanduser())
    return shares


def compare(*runs: str | Path, out: str | Path | None = None) -> Result:
    """Compare the Conditions of results folders or MLflow runs on their common test items."""
    from unstick.experiments.earlier_runs import compare_runs

    return compare_runs(list(map(str, runs)), out)


def lm(model: str = DEFAULT_MODEL, **options: Any) -> Any:
    """A `dspy.LM`, with which `Race` and `PanelOptimizer` run a local model from plain DSPy."""
    access = _checked(Access, options)
    return as_lm(open_model(model, access, budget_of(access)))


def datasets() -> pd.DataFrame:
    """The data sets that run by name: which are present, and how to get the rest."""
    return overview()


def _checked(kind: type[Options], options: dict[str, Any]) -> Options:
    names = [field.name for field in fields(kind)]
    for name in options.keys() - names:
        raise unknown("option", name, names)
    return kind(**options)
