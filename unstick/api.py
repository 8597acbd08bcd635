"""The Python API. Each command is a function here, and each flag a keyword.

What only one function needs, it imports itself, which saves the others a second or two.
"""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pandas as pd

from unstick import settings
from unstick.codebook import Codebook
from unstick.corpus.annotate import Annotated
from unstick.corpus.annotate import annotate as annotate_corpus
from unstick.corpus.sampling import draw_sample
from unstick.corpus.sheets import check_output, write_chunks
from unstick.data.catalog import overview
from unstick.data.corpus import Corpus
from unstick.errors import UnstickError, unknown
from unstick.experiments.result import Result
from unstick.experiments.studies import STUDIES
from unstick.models.lm import as_lm
from unstick.models.opening import budget_of, open_model
from unstick.programs.program import Program
from unstick.programs.variables import Programs
from unstick.progress import Progress
from unstick.settings import DEFAULT_MODEL, Access, FileOptions, several
from unstick.task import Task
from unstick.tracking.exports.loading import load_programs
from unstick.tracking.exports.variables import read_codebook, training_texts

#: A table of texts: the path or name of one, or the table itself.
type TableLike = str | Path | pd.DataFrame


def optimize(dataset: TableLike | None = None, **options: Any) -> Result:
    """Compare hand-written and optimized prompts, and save the winner.

    Args:
        dataset: A name from `datasets()`, a file, a folder or a DataFrame. By default, the
            bundled sample.
        options: The flags of `unstick optimize`. `model` and `proposer` also take a `dspy.LM`,
            and `programs` and `optimizers` dicts of DSPy modules and optimizers by name.

    Example:
        >>> result = unstick.optimize("coded.csv", task="task.toml", conditions="few-shot,race")
    """
    from unstick.data.load import codebook_for
    from unstick.experiments.comparison import compare_conditions
    from unstick.experiments.variables import compare_variables

    chosen = _checked(settings.Settings, options)
    codebook = codebook_for(dataset, chosen.task)
    if codebook and codebook.has_variables:
        return compare_variables(dataset, codebook, chosen)
    return compare_conditions(dataset, chosen)


def load(folder: str | Path, model: Any = None, module: Any = None, **options: Any) -> Any:
    """Load the Program in an export. Several variables give a dict of them, which annotates too.

    Args:
        folder: The export.
        model: Where its Model is, if that has moved.
        module: For an export of your own module: its class, or an instance.
        options: How to reach the Model and what to spend, such as `api_base` and `max_cost`.

    Example:
        >>> unstick.load("out/best").annotate(["gg, well played"])
    """
    programs = load_programs(Path(folder), model, _checked(Access, options), module)
    return programs.get("", programs)


def study(name: str, dataset: TableLike | Sequence[TableLike] = (), **options: Any) -> Result:
    """Run a study of the papers on your models and data.

    Args:
        name: `familiarity`, `stickiness`, `definitions` or `prior-pull`.
        dataset: One data set or a list of them. By default, the study's own.
        options: The flags of `unstick study`.

    Example:
        >>> unstick.study("stickiness", ["gametox", "olid"]).summary
    """
    if name not in STUDIES:
        raise unknown("study", name, STUDIES)
    if len(several(dataset)) > 1 and options.get("test_file") is not None:
        raise UnstickError("--test-file belongs to one data set, so give only one --dataset.")
    run = resolve_name(f"unstick.experiments.studies.{STUDIES[name]}")
    result: Result = run(several(dataset), _checked(settings.StudySettings, options))
    return result


def export(
    run: str | Path | None = None,
    *,
    output: str | Path,
    condition: str | None = None,
    model: str | None = None,
    register: bool = False,
) -> str:
    """Copy a Program to a new folder, and return that folder's path.

    Args:
        run: An MLflow run id or a results folder. By default, the latest winner.
        output: The new folder.
        condition: Another row of the results than the winner, such as `race+threshold`.
        model: The model that this condition ran on, if there were several.
        register: Also put the prompt in MLflow's registry, and return its URI instead.

    Example:
        >>> unstick.export(result.run_id, output="annotator")
    """
    from unstick.tracking.exports import copying

    source = None if run is None else str(run)
    folder = copying.export_run(source, Path(output).expanduser(), condition, model)
    return copying.register(folder) if register else str(folder)


def annotate(
    file: TableLike,
    program: str | Path | Program | Programs | None = None,
    output: str | Path | None = None,
    **options: Any,
) -> pd.DataFrame | Annotated:
    """Label every row of a corpus.

    Args:
        file: The texts, as a file or a DataFrame.
        program: An export's folder, or a Program such as `result.best`. With `task` in its
            place, the labels come from the codebook alone.
        output: The file to write. Without it, the rows are returned with the new columns.
        options: The flags of `unstick annotate`.

    Example:
        >>> labelled = unstick.annotate("corpus.csv", "out/best")
    """
    chosen = _checked(settings.Annotation, options)
    _check_one_source(program, chosen.task)
    if not isinstance(program, str | Path | Program | Programs | None):
        raise UnstickError("Label with an export, or with what `optimize` or `compile` returned.")
    given = Programs({"": program}) if isinstance(program, Program) else program
    export = Path(given).expanduser() if isinstance(given, str | Path) else given
    return annotate_corpus(
        file, export, None if output is None else Path(output).expanduser(), chosen
    )


def sample(
    file: TableLike,
    size: int = 200,
    output: str | Path | None = None,
    *,
    group_column: str | None = None,
    program: str | Path | None = None,
    task: Task | str | Path | None = None,
    uniform: bool = False,
    seed: int = 0,
    quiet: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Draw a random, blind sheet for people to code, and return it.

    Args:
        file: The corpus, raw or labelled, as a file or a DataFrame.
        size: Rows to draw, from each group if there are groups.
        output: Also write the sheet to this file.
        group_column: A column of groups.
        program: An export, whose variables and shown columns the sheet gets.
        task: A task file, in place of an export.
        uniform: Give every row the same chance. Otherwise doubtful predictions get a higher one.
        seed: The same seed draws the same rows.
        quiet: Do not say what was read.
        options: How to read the file: `text_column`, `sheet`, `no_header` and `encoding`.

    Example:
        >>> unstick.sample("labelled.csv", 150, "sheet.csv")
    """
    codebook = _codebook(program, task) if program or task else None
    target = _new_file(output)
    columns = codebook.columns if codebook else None
    corpus = Corpus(file, _checked(FileOptions, options), columns, [group_column])
    sheet = draw_sample(corpus, codebook, size, group_column, seed, uniform)
    Progress(quiet).say(*corpus.notes, corpus.describe(corpus.size))
    if target:
        write_chunks([sheet], target)
    return sheet


def estimate(
    file: TableLike,
    sample: TableLike,
    program: str | Path | None = None,
    output: str | Path | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Estimate each label's share of a corpus, or a regression, corrected by a coded random sample.

    Args:
        file: What `annotate` wrote or returned.
        sample: The filled sheet from `sample`.
        program: The folder of the export that labelled the corpus.
        output: Also write the table to this file.
        options: The flags of `unstick estimate`.

    Example:
        >>> shares = unstick.estimate("labelled.csv", "sheet.csv", "out/best")
        >>> unstick.estimate("labelled.csv", "sheet.csv", "out/best", formula="toxic ~ forum")
    """
    from unstick.corpus.estimation.estimate import estimate as estimate_from

    chosen, target = _checked(settings.Estimation, options), _new_file(output)
    codebook = _codebook(program, chosen.task)
    trained_on = training_texts(Path(program).expanduser()) if program else {}
    table = estimate_from(file, sample, codebook, trained_on, chosen)
    if target:
        write_chunks([table], target)
    return table


def compare(*runs: str | Path, out: str | Path | None = None) -> Result:
    """Compare earlier runs on their common test items, with no model call.

    Args:
        runs: From the earliest, results folders or MLflow run ids of comparisons or Conditions.
        out: The folder for results. By default, a new one under `results/`.

    Example:
        >>> unstick.compare("results/monday", "results/friday").table
    """
    from unstick.experiments.earlier_runs import compare_runs

    return compare_runs(list(map(str, runs)), out)


def lm(model: str = DEFAULT_MODEL, **options: Any) -> Any:
    """A Model as a `dspy.LM`, with which `Race` and `PanelOptimizer` run from plain DSPy.

    Args:
        model: Its name, as provider/name.
        options: How to reach it and what to spend, such as `precision` and `max_calls`.

    Example:
        >>> dspy.configure(lm=unstick.lm("hf/google/flan-t5-small"))
    """
    access = _checked(Access, options)
    return as_lm(open_model(model, access, budget_of(access)))


def datasets() -> pd.DataFrame:
    """The data sets that run by name: which are present, and how to get the rest."""
    return overview()


def _codebook(program: Any, task: Task | str | Path | None) -> Codebook:
    """That of an export, or of a task file."""
    _check_one_source(program, task)
    if task is not None:
        return Codebook.read(task)
    if not isinstance(program, str | Path):
        raise UnstickError(
            "An estimate must know the training texts, so give the export's folder, such as "
            '`result.folder / "best"`.'
        )
    return read_codebook(Path(program).expanduser())


def _check_one_source(program: Any, task: Any) -> None:
    if (program is None) == (task is None):
        raise UnstickError("Give either an export as --program, or a task file as --task.")


def _new_file(name: str | Path | None) -> Path | None:
    return check_output(Path(name).expanduser()) if name else None


def _checked[Options: Access | FileOptions](
    kind: type[Options], options: dict[str, Any]
) -> Options:
    names = [field.name for field in fields(kind)]
    for name in options.keys() - names:
        raise unknown("option", name, names)
    return kind(**options)
