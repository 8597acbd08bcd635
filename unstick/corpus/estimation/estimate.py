"""`estimate`: from a labelled corpus and a coded sample to shares, or to a regression."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from unstick.codebook import Codebook
from unstick.corpus.estimation import regression
from unstick.corpus.estimation.annotated import AnnotatedCorpus
from unstick.corpus.estimation.coded_sample import CodedSample
from unstick.corpus.estimation.correction import Correction
from unstick.corpus.estimation.outcomes import LabelOutcome
from unstick.corpus.estimation.shares import shares
from unstick.corpus.sheets import check_output, write_chunks
from unstick.data.cells import as_text
from unstick.data.columns import field_name
from unstick.data.corpus import Corpus
from unstick.data.files import FileOrFrame
from unstick.data.filled_sheet import label_columns, read_sheet
from unstick.data.headings import matching
from unstick.data.sheet_columns import MEASURED, prefixes
from unstick.data.wording import counted, label_counts, left_out, listed
from unstick.errors import UnstickError
from unstick.objectives import Floats
from unstick.programs.predictions import PROBABILITY
from unstick.progress import Progress
from unstick.settings import Estimation
from unstick.task import Task, normalise

TAUGHT = (
    "The Program learnt from this sample, so its predictions are not used. A new sheet from the "
    "labelled corpus would give narrower intervals."
)
METHOD = (
    "Method: prediction-powered inference (Angelopoulos, Bates, Fannjiang, Jordan and Zrnic 2023) "
    "with a design-based corrected outcome (Egami, Hinck, Stewart and Wei 2023), on {:,} coded "
    "rows."
)


def estimate(
    source: FileOrFrame,
    sample: FileOrFrame,
    codebook: Codebook,
    trained_on: Mapping[str, Collection[str]],
    settings: Estimation,
) -> pd.DataFrame:
    """Every row that has a text counts, repeats too.

    `trained_on` has the fingerprints of each variable's training texts.
    """
    outcome, terms = _formula(settings, codebook)
    tasks = {outcome.task.variable: outcome.task} if outcome else codebook.tasks
    named = [*regression.columns_of(terms), settings.group_column, settings.cluster_column]
    corpus, progress = Corpus(source, settings, codebook.columns, named), Progress(settings.quiet)
    _check(corpus, predictors := regression.columns_of(terms, corpus.head), settings)
    columns = list(filter(None, [*named, *predictors, corpus.id_column]))
    annotated = AnnotatedCorpus.read(corpus, tasks, trained_on, settings.prefix, columns)
    progress.say(*corpus.notes, corpus.describe(corpus.size))
    samples = {}
    for name, answers in annotated.answers.items():
        sheet = read_sheet(sample, answers.task)
        if len(tasks) > 1 and not sheet["coded"].any():
            progress.say(f"The sample is not coded for {name}, so that is left out.")
            continue
        samples[name] = CodedSample.find(sheet, corpus, annotated, answers, settings.assume_random)
        progress.say(_coded(sheet, answers.task))
        if samples[name].taught(answers):
            answers.trusted[:] = False
            progress.say(TAUGHT)
    if not samples:
        raise UnstickError("The sample has no coded row.")

    if outcome:
        table, column = _regress(outcome, terms, annotated, samples, settings, progress)
        corrected = iter([column])
    else:
        table, corrected = _shares(annotated, samples, settings), _columns(annotated, samples)
    progress.say(METHOD.format(max(len(own.at) for own in samples.values())))
    if settings.corrected:
        _write(corpus, pd.concat(corrected, axis=1), Path(settings.corrected).expanduser())
    return table


def _formula(settings: Estimation, codebook: Codebook) -> tuple[LabelOutcome | None, str]:
    """The outcome and the terms."""
    if settings.corrected:
        check_output(Path(settings.corrected).expanduser())
    if settings.formula is None:
        if settings.cluster_column or settings.linear:
            raise UnstickError("--cluster-column and --linear are about a --formula, so give one.")
        return None, "1"
    if settings.group_column:
        raise UnstickError("With --formula, make the groups a term, and leave out --group-column.")
    outcome, _, terms = settings.formula.partition("~")
    if not terms.strip() or "~" in terms or "|" in terms:
        raise UnstickError('A formula is a label, ~, and its terms, as in "toxic ~ forum + year".')
    return LabelOutcome.named(outcome, codebook), terms


def _check(corpus: Corpus, predictors: list[str], settings: Estimation) -> None:
    if settings.task is not None and not matching(corpus.head, settings.prefix + MEASURED):
        raise UnstickError(
            f"The corpus lacks the column `{settings.prefix}{MEASURED}`, which `annotate --task` "
            "adds. If an export labelled it, give that as --program: it knows its training texts."
        )
    predicted = tuple(
        p + name for p in prefixes(corpus.head) for name in ("prediction", PROBABILITY)
    )
    for name in (name for name in predictors if normalise(name).startswith(predicted)):
        raise UnstickError(
            f"{name!r} holds predictions, whose errors are corrected only in a formula's outcome."
        )


def _coded(sheet: pd.DataFrame, task: Task) -> str:
    """What the sheet says of a variable, and in which columns."""
    ties = (sheet["coded"] & sheet["gold"].isna()).sum()
    tied = f", and {counted(ties, 'tie')} among coders, shared between the labels" if ties else ""
    columns = listed(name for group in label_columns(sheet, task) for name in group)
    return f"The sample has {label_counts(sheet['gold'], task)}{tied}, in {columns}."


def _shares(
    annotated: AnnotatedCorpus, samples: dict[str, CodedSample], settings: Estimation
) -> pd.DataFrame:
    groups = {}
    if settings.group_column:
        names = as_text(annotated.columns[settings.group_column]).str.strip()
        found = names.groupby(names).indices
        # The first group is the others' rival, so the blank one goes last.
        groups = {name: found[name] for name in sorted(found, key=lambda name: (not name, name))}
    tables = {name: shares(annotated.answers[name], own, groups) for name, own in samples.items()}
    joined = pd.concat(tables, names=["variable"]).reset_index("variable").reset_index(drop=True)
    return joined.drop(columns="variable") if "" in tables else joined


def _regress(
    outcome: LabelOutcome,
    terms: str,
    annotated: AnnotatedCorpus,
    samples: dict[str, CodedSample],
    settings: Estimation,
    progress: Progress,
) -> tuple[pd.DataFrame, pd.Series]:
    """The table, and the corrected outcome of the rows that it used."""
    [answers], [sample], rows = annotated.answers.values(), samples.values(), annotated.columns
    clusters = None
    if settings.cluster_column:
        clusters = as_text(rows[settings.cluster_column]).str.strip()
        rows = rows[clusters != ""]
    design = regression.design_matrix(
        terms, rows[regression.columns_of(terms, rows)], annotated.texts.index[sample.at]
    )
    at = annotated.texts.index.get_indexer(design.index)
    coded = sample.of(outcome.shares).among(at)
    regression.check_support(design, coded)
    correction = Correction.fit(np.c_[outcome.evidence(answers)[at], design], coded)
    corrected, spread = (outcome.in_units(correction.outcome(flag)) for flag in (False, True))
    linear = settings.linear or outcome.label is None
    numbered = None if clusters is None else pd.factorize(clusters)[0][at]
    table = regression.regress(
        design, (corrected, spread), outcome.naive(answers)[at], numbered, linear
    )
    progress.say(
        *left_out(len(annotated.texts) - len(at), "with a blank in the formula's columns"),
        f"A {'linear' if linear else 'logistic'} regression of {outcome.name} on "
        f"{counted(len(at))}, with {'robust' if clusters is None else 'clustered'} errors.",
    )
    return table, _named(corrected, design.index, outcome)


def _columns(annotated: AnnotatedCorpus, samples: dict[str, CodedSample]) -> Iterator[pd.Series]:
    """The corrected outcome of each label, and of each scale."""
    for name, sample in samples.items():
        task = (answers := annotated.answers[name]).task
        for label in [*range(len(task.labels)), *[None] * task.ordered]:
            outcome = LabelOutcome(task, label)
            correction = Correction.fit(outcome.evidence(answers), sample.of(outcome.shares))
            yield _named(outcome.in_units(correction.outcome()), annotated.texts.index, outcome)


def _named(values: Floats, rows: pd.Index, outcome: LabelOutcome) -> pd.Series:
    return pd.Series(values, rows, name=f"corrected_{field_name(outcome.name)}")


def _write(corpus: Corpus, corrected: pd.DataFrame, path: Path) -> None:
    names = corrected.columns
    if len(taken := names[names.duplicated() | names.isin(corpus.head.columns)]):
        raise UnstickError(f"--corrected would give two columns the name {taken[0]!r}.")
    write_chunks((chunk.join(corrected.reindex(chunk.index)) for chunk in corpus.chunks()), path)
