"""The command line. Commands import what they need when they run, so that help is quick."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

import unstick
from unstick.experiments.studies import STUDIES
from unstick.flags import StrictCommand, with_flags
from unstick.settings import Annotation, Estimation, FileOptions, Settings, StudySettings

app = typer.Typer(add_completion=False, help=unstick.__doc__, pretty_exceptions_enable=False)
command = app.command(cls=StrictCommand)
CorpusFile = Annotated[
    Path,
    typer.Argument(help="A file of texts: CSV, TSV, TXT, Excel, JSON, Parquet, Stata or SPSS."),
]
ExportFolder = Annotated[Path | None, typer.Option(help="An exported Program's folder.")]
GroupColumn = Annotated[str | None, typer.Option(help="A column of groups.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Do not say what was read.")]
STOPPED_AT_CAP, INTERRUPTED = 3, 130


@command
@with_flags(Settings)
def optimize(
    dataset: Annotated[
        str | None,
        typer.Option(
            help="A name from `unstick datasets`, a file or a folder. Default: the bundled sample."
        ),
    ] = None,
    **options: Any,
) -> None:
    """Compare hand-written and optimized prompts, and save the winner."""
    from unstick.display import show

    show(unstick.optimize(dataset, **options))


@command
@with_flags(StudySettings)
def study(
    name: Annotated[str, typer.Argument(help=f"One of: {', '.join(STUDIES)}.")],
    dataset: Annotated[
        list[str] | None, typer.Option(help="A name or a file. It may repeat.")
    ] = None,
    **options: Any,
) -> None:
    """Run a study of the papers on your models and data."""
    from unstick.display import show

    show(unstick.study(name, dataset or (), **options))


@command
def export(
    output: Annotated[Path, typer.Option(help="A new folder.")],
    run: Annotated[
        str | None,
        typer.Argument(help="An MLflow run id or a results folder. Default: the latest winner."),
    ] = None,
    condition: Annotated[
        str | None, typer.Option(help="Another row of the results, such as race+threshold.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="The model of that condition, if there were several.")
    ] = None,
    register: Annotated[
        bool, typer.Option("--register", help="Also put the prompt in MLflow's registry.")
    ] = False,
) -> None:
    """Copy a Program to a folder that can be read, moved and loaded."""
    from unstick.tracking.exports.copying import export_summary

    where = unstick.export(run, output=output, condition=condition, model=model, register=register)
    print(export_summary(output.expanduser(), where if register else None, bool(condition)))


@command
@with_flags(Annotation)
def annotate(
    file: CorpusFile,
    output: Annotated[Path, typer.Option(help="A .csv, .tsv, .xlsx, .jsonl or .parquet file.")],
    program: ExportFolder = None,
    **options: Any,
) -> None:
    """Label every row of a file. After a stop, the same command carries on."""
    done = unstick.annotate(file, program, output, **options)
    if options["dry_run"]:
        from unstick.display import show_table

        show_table(done)
    else:
        print(done)


@command
@with_flags(FileOptions)
def sample(
    context: typer.Context,
    file: CorpusFile,
    output: Annotated[Path, typer.Option(help="The sheet to write.")],
    size: Annotated[
        int, typer.Option(help="Rows to draw, from each group if there are groups.")
    ] = 200,
    group_column: GroupColumn = None,
    program: Annotated[
        Path | None, typer.Option(help="An export, whose variables and shown columns it gets.")
    ] = None,
    task: Annotated[Path | None, typer.Option(help="A task file, in place of an export.")] = None,
    uniform: Annotated[
        bool, typer.Option("--uniform", help="Give doubtful predictions no higher chance.")
    ] = False,
    seed: Annotated[int, typer.Option(help="The same seed draws the same rows.")] = 0,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Draw a random, blind sheet for people to code."""
    sheet = unstick.sample(**context.params)
    blank = ", ".join(f"`{name}`" for name in sheet.loc[:, "text":"chance"].columns[1:-1])
    print(f"Drew {len(sheet):,} rows into {output}. Fill in {blank}, from the top.")


@command
@with_flags(Estimation)
def estimate(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="The output of `unstick annotate`.")],
    sample: Annotated[Path, typer.Option(help="The filled sheet from `unstick sample`.")],
    program: ExportFolder = None,
    output: Annotated[Path | None, typer.Option(help="Also write the table to this file.")] = None,
    **options: Any,
) -> None:
    """Estimate shares, differences or a regression, corrected for the annotator's errors."""
    from unstick.display import show_estimate

    show_estimate(unstick.estimate(**context.params))


@command
def compare(
    runs: Annotated[
        list[str],
        typer.Argument(help="Results folders or MLflow run ids, from the earliest."),
    ],
    out: Annotated[Path | None, typer.Option(help="The folder for results.")] = None,
) -> None:
    """Compare earlier runs on their common test items, with no model call."""
    from unstick.display import show

    show(unstick.compare(*runs, out=out))


@command
def datasets() -> None:
    """List the data sets that run by name, and how to get those that are missing."""
    from unstick.display import show_table

    show_table(unstick.datasets())


@command
def ui(
    port: Annotated[int, typer.Option(help="The port on this machine.")] = 5000,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Browse the runs in MLflow."""
    from unstick.tracking.runs.ui import serve

    serve(port, browser)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A problem that the user can act on ends in one line and an exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    atexit.register(_exit_quickly)
    # A polite kill then stops the work as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = app(arguments, prog_name="unstick", standalone_mode=False)
    except typer.TyperException as error:
        _stop(_usage_message(error), 2)
    except Exception as error:
        from unstick.errors import UnstickError
        from unstick.models.budget import BudgetError

        if not isinstance(error, UnstickError | OSError):
            raise
        _stop(str(error), STOPPED_AT_CAP if isinstance(error, BudgetError) else 1)
    if status == INTERRUPTED:
        _stop("Interrupted. Every answer is cached, so the same command carries on.", INTERRUPTED)


def _exit_quickly() -> None:
    """Python would spend a second or two collecting the libraries' objects."""
    gc.freeze()
    # Triton would then list its own on stderr, as leaks.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _usage_message(error: Any) -> str:
    message = str(error.format_message())
    used = getattr(getattr(error, "ctx", None), "command", None)
    if message.startswith("No such option") and used:
        choices = [flag for parameter in used.params for flag in parameter.opts if flag[0] == "-"]
    elif message.startswith("No such command") and used:
        choices = list(used.commands)
    else:
        return message
    return f"{message.rstrip('.')}. Choose from: {', '.join(choices) or '--help'}."


def _stop(message: str, status: int) -> NoReturn:
    print(f"unstick: {message}", file=sys.stderr)
    sys.exit(status)
