"""Labelling a corpus of any size. The answer cache is what resumes it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from unstick.corpus.sheets import ReviewSheet, check_new
from unstick.corpus.writers import writer_for
from unstick.data.corpus import Corpus
from unstick.data.files import FileOrFrame
from unstick.errors import UnstickError
from unstick.folders import staged
from unstick.models.opening import budget_of
from unstick.models.readability import TEXTS_TO_READ, check_answers, check_readable
from unstick.models.spending import confirm_spend
from unstick.programs.items import as_items
from unstick.programs.program import Program
from unstick.programs.trained.cascade import Cascade
from unstick.programs.trained.panel import Panel
from unstick.programs.workload import workload
from unstick.progress import Progress
from unstick.settings import Annotation
from unstick.tracking.exports.loading import load_program

ADDED = ["prediction", "confidence", "status", "shortened"]
# A Model that fails on most of this many texts will not do better on the rest.
FIRST_LOOK = 100
# The sample that teaches a cheap classifier: its share of the rows, and its least and most texts.
TAUGHT_SHARE, TAUGHT = 0.03, (1000, 3000)


@dataclass
class Annotated:
    """The summary of a labelling job: where it wrote, and how many rows had each status."""

    output: Path | None = None
    review: Path | None = None
    statuses: Counter[str] = field(default_factory=Counter)
    shortened: int = 0

    def __str__(self) -> str:
        line = f"Labelled {self.statuses['ok']:,} of {self.statuses.total():,} rows"
        counts = self.statuses + Counter({"shortened to fit the model": self.shortened})
        if others := [f"{count:,} {what}" for what, count in counts.items() if what != "ok"]:
            line += f" ({', '.join(others)})"
        review = f" The rows to review are in {self.review}." if self.review else ""
        return f"{line} into {self.output}.{review}"


def annotate(
    source: FileOrFrame, export: Path | Program, output: Path | None, settings: Annotation
) -> pd.DataFrame | Annotated:
    """Label every row of a corpus with an exported Program, or with one that is in memory.

    Returns a summary or, with no `output`, the labelled table. A dry run returns its preview.
    """
    if isinstance(export, Program):
        with _within_caps(export, settings):
            return _annotate(source, export, None, output, settings)
    program = load_program(export, settings.model, settings, settings.module)
    return _annotate(source, program, export, output, settings)


@contextmanager
def _within_caps(program: Program, settings: Annotation) -> Iterator[None]:
    """Give a Program this job's caps on calls and cost.

    A Program from an earlier job still has that job's budget.
    """
    model = program.model
    if model is None or (settings.max_calls is None and settings.max_cost is None):
        yield
        return
    earlier = model.budget
    model.spend_from(budget_of(settings))
    try:
        yield
    finally:
        model.budget = earlier


def _annotate(
    source: FileOrFrame,
    program: Program,
    export: Path | None,
    output: Path | None,
    settings: Annotation,
) -> pd.DataFrame | Annotated:
    corpus = Corpus(source, settings, program.task)
    columns = [settings.prefix + name for name in ADDED]
    done = Annotated(output, _check(corpus, columns, output, settings))
    progress = Progress(settings.quiet)
    progress.say(*corpus.notes)

    preview = _preview(program, corpus, progress, bool(settings.max_loss))
    progress.say(corpus.describe(corpus.size))
    if settings.dry_run:
        return preview
    confirm_spend(preview, settings)
    if settings.max_loss is not None:
        _first_look(program, corpus)
        program = _distilled(program, corpus, settings.max_loss, progress)
    review = ReviewSheet(settings.review, corpus, program)

    def labelled() -> Iterator[pd.DataFrame]:
        answers = _answers(program, export, corpus, settings)
        for chunk, predictions in zip(corpus.chunks(), answers, strict=True):
            predictions = predictions.set_axis(chunk.index)
            done.statuses.update(predictions["status"])
            done.shortened += int(predictions["shortened"].sum())
            review.add(chunk, predictions)
            progress.reach(done.statuses.total())
            yield chunk.join(predictions[ADDED].set_axis(columns, axis=1))

    with (
        progress.showing(corpus.size),
        progress.step("labelling", program.model, int(preview["calls"][0]), corpus.size),
    ):
        _first_look(program, corpus)
        if output is None:
            table = pd.concat(labelled())
            return table.set_axis(source.index) if isinstance(source, pd.DataFrame) else table
        with staged(output) as draft:
            writer_for(output)(labelled(), draft)
    if done.review:
        review.write(done.review)
    return done


def _distilled(program: Program, corpus: Corpus, max_loss: float, progress: Progress) -> Program:
    """The Program behind a classifier that it has taught, if the corpus is large enough."""
    from unstick.optimizers.distillation import distil

    if isinstance(program, Panel) and program.policy.zero_shot_bonus:
        raise UnstickError("--max-loss would break this panel's --max-corruption. Leave it out.")
    size = _taught(corpus)
    sample = _distinct_sample(corpus, 2 * size)
    if program.model is None or len(sample) < 2 * size:
        progress.say("A cheap classifier would save little here, so the Program labels every text.")
        return program
    with progress.showing(size), progress.step("teaching", program.model, size, size):
        program = distil(program, as_items(sample[:size]), max_loss)
    if isinstance(program, Cascade):
        progress.say(
            f"A classifier learnt from the Program's labels for {size:,} texts. It passes on about "
            f"{program.asked_share:.0%}, to lose at most {max_loss:g} of macro-F1."
        )
    else:
        progress.say("A classifier saves no call within that loss, so the Program labels the rest.")
    return program


def _taught(corpus: Corpus) -> int:
    return int(np.clip(corpus.size * TAUGHT_SHARE, *TAUGHT))


def _distinct_sample(corpus: Corpus, size: int) -> pd.DataFrame:
    """Up to `size` distinct items. Their hashes draw them, so a rerun finds them in the cache."""
    drawn = None
    for items in map(corpus.items, corpus.chunks()):
        filled = items[items["text"].str.strip() != ""]
        lots = pd.util.hash_pandas_object(filled, index=False)
        drawn = pd.concat([drawn, filled.set_axis(lots)]).drop_duplicates().sort_index()[:size]
    return drawn


def _answers(
    program: Program, export: Path | None, corpus: Corpus, settings: Annotation
) -> Iterator[pd.DataFrame]:
    items = map(corpus.items, corpus.chunks())
    if settings.ray is None:
        return map(program.annotate, items)
    from unstick.corpus.cluster import annotate_on_cluster

    if export is None:
        raise UnstickError("A Ray cluster needs the Program as an export folder.")
    return annotate_on_cluster(items, export, settings)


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
    return check_new(output.with_name(f"{output.stem}-review.csv")) if settings.review else None


def _preview(program: Program, corpus: Corpus, progress: Progress, teaches: bool) -> pd.DataFrame:
    """The rows, calls, tokens and cost of the job. Refuses a corpus that is mostly unreadable."""
    calls = tokens = 0
    model, drawn, rng = program.model, None, np.random.default_rng(0)
    for chunk in corpus.chunks():
        if model and len(chunk):
            items = corpus.items(chunk)
            with model.budget.frozen():
                more_calls, more_tokens = workload(program, items, len(items))
            calls, tokens = calls + more_calls, tokens + more_tokens
            lots = items["text"].set_axis(rng.random(len(items)))
            drawn = pd.concat([drawn, lots]).sort_index().head(TEXTS_TO_READ)
    if teaches and drawn is not None and isinstance(program, Panel):
        # To teach, a panel asks about texts that it would have settled alone.
        taught = workload(program.always_asking(), drawn.to_frame("text"), _taught(corpus))
        calls, tokens = calls + taught[0], tokens + taught[1]
    if model and drawn is not None:
        # A panel has other parts to read with, and marks the rows that none of them can.
        progress.say(*check_readable(model, drawn, "the input", not isinstance(program, Panel)))
    cost = model.estimate(calls, tokens) if model else 0.0
    preview = pd.DataFrame({"rows": [corpus.size], "calls": calls, "tokens": tokens, "cost": cost})
    return preview.astype({"cost": float})


def _first_look(program: Program, corpus: Corpus) -> None:
    """Label the first texts, and stop if the Model fails on most of them."""
    items = corpus.items(corpus.head)[:FIRST_LOOK]
    items = items[items["text"].str.strip() != ""]
    if program.model and len(items) >= FIRST_LOOK // 10:
        check_answers(program.score(items).status, program.model, "the Program")
