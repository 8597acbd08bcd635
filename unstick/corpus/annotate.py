"""Labelling a corpus of any size. The answer cache is what resumes it."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

from unstick.codebook import Codebook
from unstick.corpus.preview import preview_of, try_first_texts
from unstick.corpus.review import ReviewSheet
from unstick.corpus.sheets import check_output, write_chunks
from unstick.corpus.teaching import distilled
from unstick.corpus.writers import writer_for
from unstick.data.corpus import Corpus
from unstick.data.files import FileOrFrame
from unstick.data.sheet_columns import ADDED, MEASURED, prefix_of
from unstick.errors import UnstickError
from unstick.models.opening import budget_of, check_addresses, open_model
from unstick.models.spending import confirm_spend
from unstick.programs.handwritten import from_template, hand_written
from unstick.programs.predictions import PROBABILITY
from unstick.programs.variables import Programs
from unstick.progress import Progress
from unstick.settings import DEFAULT_MODEL, Annotation
from unstick.task import Task
from unstick.tracking.exports.loading import load_programs
from unstick.tracking.exports.variables import training_texts

NOT_MEASURED = (
    "Nothing has been measured: these labels come from the codebook alone, and may be wrong in any "
    "share. Code a sheet from `unstick sample`, and give it to `optimize` or `estimate`."
)
# Up to so many labels get a column of probabilities each. Of two, `confidence` says it all.
MOST_PROBABILITIES = 20


@dataclass
class Annotated:
    """The summary of a labelling job: where it wrote, and how many rows had each status."""

    output: Path | None = None
    review: Path | None = None
    #: With several variables, a row counts under the first status that is not "ok".
    statuses: Counter[str] = field(default_factory=Counter)
    shortened: int = 0
    caveat: str = ""

    def count(self, predictions: Collection[pd.DataFrame]) -> None:
        each = (own["status"] for own in predictions)
        self.statuses.update(reduce(lambda one, other: one.mask(one == "ok", other), each).tolist())
        self.shortened += int(np.any([own["shortened"] for own in predictions], axis=0).sum())

    def __str__(self) -> str:
        line = f"Labelled {self.statuses['ok']:,} of {self.statuses.total():,} rows"
        counts = self.statuses + Counter({"shortened to fit the model": self.shortened})
        if others := [f"{count:,} {what}" for what, count in counts.items() if what != "ok"]:
            line += f" ({', '.join(others)})"
        review = f" The rows to review are in {self.review}." if self.review else ""
        return f"{line} into {self.output}.{review} {self.caveat}".strip()


def annotate(
    source: FileOrFrame, export: Path | Programs | None, output: Path | None, settings: Annotation
) -> pd.DataFrame | Annotated:
    """Label every row of a corpus with an export, with Programs in memory, or from a codebook.

    Returns a summary or, with no `output`, the labelled table. A dry run returns its preview.
    """
    if isinstance(export, Path):
        programs = load_programs(export, settings.model, settings, settings.module)
        return _annotate(source, programs, export, output, settings)
    if export is None:
        done = _annotate(source, _from_codebook(settings), None, output, settings)
        if isinstance(done, Annotated):
            done.caveat = NOT_MEASURED
        elif not settings.dry_run:
            Progress(settings.quiet).say(NOT_MEASURED)
        return done
    with _within_caps(export, settings):
        return _annotate(source, export, None, output, settings)


def _from_codebook(settings: Annotation) -> Programs:
    """For each variable, the user's first own prompt, or else one with the definition and rules."""
    codebook, name = Codebook.read(settings.task), settings.model or DEFAULT_MODEL
    check_addresses([name], settings)
    model, programs = open_model(name, settings, budget_of(settings)), Programs()
    for variable, task in codebook.tasks.items():
        own = (from_template(task, model, template) for template in task.prompts.values())
        program = next(own, None) or hand_written(task, model, task.definition)
        programs[variable] = program.with_rules([*task.rules, *task.learnt.rules])
    return programs


@contextmanager
def _within_caps(programs: Programs, settings: Annotation) -> Iterator[None]:
    """Give Programs this job's caps on calls and cost.

    A Program from an earlier job still has that job's budget.
    """
    is_capped = settings.max_calls is not None or settings.max_cost is not None
    models = [program.model for program in programs.values() if is_capped and program.model]
    earlier, budget = [model.budget for model in models], budget_of(settings)
    try:
        for model in models:
            model.spend_from(budget)
        yield
    finally:
        for model, own in zip(models, earlier, strict=True):
            model.budget = own


def _annotate(
    source: FileOrFrame,
    programs: Programs,
    export: Path | None,
    output: Path | None,
    settings: Annotation,
) -> pd.DataFrame | Annotated:
    codebook, progress = programs.codebook, Progress(settings.quiet)
    corpus = Corpus(source, settings, codebook.columns)
    columns = {name: _added(task, settings.prefix) for name, task in codebook.tasks.items()}
    mark = {} if settings.task is None else {settings.prefix + MEASURED: False}
    names = [*(new for own in columns.values() for new in own.values()), *mark]
    done = Annotated(output, _check(corpus, names, output, settings))
    progress.say(*corpus.notes)

    teaches = bool(settings.max_loss)
    previews = pd.concat(preview_of(own, corpus, progress, teaches) for own in programs.values())
    preview = previews.groupby("rows", as_index=False).sum(skipna=False)
    progress.say(corpus.describe(corpus.size))
    if settings.dry_run:
        return preview
    confirm_spend(preview, settings)
    if loss := settings.max_loss:
        programs = Programs(
            {n: distilled(own, corpus, loss, progress) for n, own in programs.items()}
        )
    review = ReviewSheet(
        settings.review, corpus, programs, training_texts(export) if export else {}
    )

    def labelled() -> Iterator[pd.DataFrame]:
        for chunk, answers in _answers(programs, export, corpus, settings):
            predictions = {name: own.set_axis(chunk.index) for name, own in answers.items()}
            done.count(predictions.values())
            review.add(chunk, predictions)
            progress.reach(done.statuses.total())
            added = (predictions[name][[*own]].rename(columns=own) for name, own in columns.items())
            yield pd.concat([chunk, *added], axis=1).assign(**mark)

    model = next(filter(None, (program.model for program in programs.values())), None)
    with (
        progress.showing(corpus.size),
        progress.step("labelling", model, int(preview["calls"][0]), corpus.size),
    ):
        for program in programs.values():
            try_first_texts(program, corpus)
        if output is None:
            table = pd.concat(labelled())
            return table.set_axis(source.index) if isinstance(source, pd.DataFrame) else table
        write_chunks(labelled(), output)
    if done.review:
        write_chunks([review.sheet()], done.review)
    return done


def _added(task: Task, prefix: str) -> dict[str, str]:
    """The columns of the Predictions that the output gets, and their names there."""
    has_probabilities = not task.binary and len(task.labels) <= MOST_PROBABILITIES
    names = [*ADDED, *(PROBABILITY + label for label in task.labels if has_probabilities)]
    return {name: prefix_of(task, prefix) + name for name in names}


def _answers(
    programs: Programs, export: Path | None, corpus: Corpus, settings: Annotation
) -> Iterator[tuple[pd.DataFrame, dict[str, pd.DataFrame]]]:
    """Each chunk, with each variable's Predictions."""
    if settings.ray is None:
        for chunk in corpus.chunks():
            yield (
                chunk,
                {n: own.annotate(corpus.items(chunk, own.task)) for n, own in programs.items()},
            )
        return
    from unstick.corpus.cluster import annotate_on_cluster

    if export is None or "" not in programs:
        raise UnstickError("A Ray cluster needs the Program as an export folder, of one variable.")
    items = (corpus.items(chunk, programs[""].task) for chunk in corpus.chunks())
    for chunk, own in zip(
        corpus.chunks(), annotate_on_cluster(items, export, settings), strict=True
    ):
        yield chunk, {"": own}


def _check(
    corpus: Corpus, columns: list[str], output: Path | None, settings: Annotation
) -> Path | None:
    """Refuse whatever would lose something, and say where the review sheet goes."""
    if taken := [name for name in columns if name in corpus.head]:
        raise UnstickError(
            f"The input has a column {taken[0]!r} already. Name the new ones with --prefix."
        )
    if settings.ray and (settings.max_calls is not None or settings.max_cost is not None):
        raise UnstickError(
            "A cap cannot be kept to across a Ray cluster. Leave out one of the two."
        )
    if settings.max_loss is not None and not 0 < settings.max_loss < 1:
        raise UnstickError(f"--max-loss is between 0 and 1, such as 0.01, not {settings.max_loss}.")
    if settings.max_loss and settings.ray:
        raise UnstickError("--max-loss works on one machine. Leave out it or --ray.")
    if output is None:
        if settings.review:
            raise UnstickError("The review sheet is written beside the output, so name one.")
        return None
    writer_for(output)
    if output.exists():
        same = corpus.path and output.samefile(corpus.path)
        raise UnstickError(
            f"{output} {'is the input' if same else 'exists'}. Choose another --output."
        )
    return check_output(output.with_name(f"{output.stem}-review.csv")) if settings.review else None
