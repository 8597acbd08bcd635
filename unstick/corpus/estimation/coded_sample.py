"""Finding a coded sample's rows in its corpus, and checking that they are a random sample of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from unstick.corpus.estimation.annotated import AnnotatedCorpus, Annotations, fingerprints
from unstick.corpus.estimation.coding_order import FALSE_REFUSALS, check_coded_in_order
from unstick.corpus.estimation.correction import Coded
from unstick.data.cells import as_text, numbers
from unstick.data.corpus import Corpus
from unstick.data.filled_sheet import label_shares
from unstick.data.sheet_columns import CHANCE, ORDER, ROW, SPLIT, TEXT, is_sheet
from unstick.data.wording import counted
from unstick.errors import UnstickError
from unstick.objectives import Floats

LEAST_LABELS = 30
# A spreadsheet may have changed a few texts. Beyond this share, it is another corpus's sample.
MOST_CHANGED = 0.1
# How far a spreadsheet's rounding of the chances may move their sum.
ROUNDING = 0.003
# Standard errors beyond which chance is no explanation.
TELLING_ERRORS = 3


@dataclass(frozen=True)
class CodedSample:
    """The coded rows: their places among the corpus's texts, their labels and their chances."""

    at: NDArray[np.intp]
    #: A column for each label.
    labels: Floats
    chances: Floats

    @classmethod
    def find(
        cls,
        sheet: pd.DataFrame,
        corpus: Corpus,
        annotated: AnnotatedCorpus,
        answers: Annotations,
        assume_random: bool,
    ) -> Self:
        """`sheet` is from `read_sheet`."""
        task, coded = answers.task, sheet["coded"].to_numpy()
        is_drawn = ROW in sheet and CHANCE in sheet
        if not is_drawn and (not assume_random or (is_sheet(sheet) and SPLIT in sheet)):
            raise UnstickError(
                f"The sample has no `{ROW}` and `{CHANCE}` columns, so it is not a random one from "
                "`unstick sample`. If you drew it elsewhere, with the same chance for every row, "
                "add --assume-random. A review sheet is for training only."
            )
        if coded.sum() < LEAST_LABELS:
            about = f" for {task.variable}" if task.variable else ""
            raise UnstickError(
                f"The sample has {coded.sum()} coded rows{about}. An estimate needs {LEAST_LABELS}."
            )
        if is_drawn:
            at, chances = _drawn(sheet, corpus, annotated, task.multilabel)
        else:
            at = _matched(sheet, corpus.id_column, annotated)
            chances = np.full(len(at), len(at) / len(annotated.texts))
            if not coded.all():
                raise UnstickError(
                    f"The sample has {counted((~coded).sum())} with no label. If hard ones were "
                    "skipped, the rest are no random sample, so give each its likeliest label."
                )
            _check_typical(at, answers)
        # The rows are coded in a random order, so stopping early lowers every chance alike.
        return cls(at[coded], label_shares(sheet, task)[coded], chances[coded] * coded.mean())

    def taught(self, answers: Annotations) -> bool:
        """Whether it holds far more of the Program's training texts than chance would put there."""
        is_training = answers.answered & ~answers.trusted
        weights = is_training[self.at] / self.chances
        return bool(weights.sum() - is_training.sum() > TELLING_ERRORS * np.linalg.norm(weights))

    def of(self, values: Floats) -> Coded:
        """With the outcome that gives each label these values."""
        return Coded(self.at, self.labels @ values, self.chances)


def _drawn(
    sheet: pd.DataFrame, corpus: Corpus, annotated: AnnotatedCorpus, multilabel: bool
) -> tuple[NDArray[np.intp], Floats]:
    """The places and chances in a sheet from `sample`."""
    sheet = sheet.assign(**{n: numbers(sheet[n]) for n in (ROW, CHANCE, ORDER) if n in sheet})
    for name, values in sheet.filter([ROW, CHANCE, ORDER]).items():
        whole = values.between(0, 1, "right").all() if name == CHANCE else values.is_unique
        if values.isna().any() or not whole:
            raise UnstickError(f"The sample's `{name}` column has been changed.")
    sheet = sheet.set_axis(sheet[ROW].astype(int).to_numpy() - 1)
    texts = annotated.texts
    at = texts.index.get_indexer(sheet.index)
    is_same = fingerprints(sheet[TEXT]) == texts.reindex(sheet.index)
    if (at < 0).any() or is_same[sheet["coded"]].mean() < 1 - MOST_CHANGED:
        raise UnstickError(
            "The sample was not drawn from this corpus, or the corpus's rows have moved."
        )
    if not np.isclose(stands_for := (1 / sheet[CHANCE]).sum(), len(texts), rtol=ROUNDING):
        raise UnstickError(
            f"The sheet's rows stand for {stands_for:,.0f} rows, and the corpus has "
            f"{len(texts):,}. Rows were deleted from the sheet, or the corpus has changed."
        )
    own = (chunk[chunk.index.isin(sheet.index)] for chunk in corpus.chunks())
    check_coded_in_order(sheet, own, multilabel)
    return at, sheet[CHANCE].to_numpy()


def _matched(
    sheet: pd.DataFrame, id_column: str | None, annotated: AnnotatedCorpus
) -> NDArray[np.intp]:
    """The places of a sample from elsewhere, by id or else by text. Repeats are drawn by lot."""
    ours, theirs, by = annotated.texts, fingerprints(sheet[TEXT]), "text"
    if id_column in sheet:
        ids = (as_text(own[id_column]).str.strip() for own in (annotated.columns, sheet))
        ours, theirs, by = ours + next(ids), theirs + next(ids), f"`{id_column}` and text"
    shuffled = ours.reset_index(drop=True).sample(frac=1, random_state=0)
    shuffled = shuffled[shuffled.isin(theirs)]
    known, wanted = (
        pd.MultiIndex.from_arrays([k, k.groupby(k).cumcount()]) for k in (shuffled, theirs)
    )
    if (lost := (found := known.get_indexer(wanted)) < 0).any():
        raise UnstickError(
            f"By their {by}, the corpus lacks {counted(lost.sum())} of the sample, such as "
            f"{sheet[TEXT][lost].iloc[0][:60]!r}. A sample must be of this corpus."
        )
    return np.asarray(shuffled.index[found])


def _check_typical(at: NDArray[np.intp], answers: Annotations) -> None:
    """Refuse a sample that was plainly chosen by label."""
    for label, name in enumerate(names := answers.task.names):
        chosen = answers.chosen(label)
        test = stats.binomtest(int(chosen[at].sum()), len(at), chosen.mean())
        if test.pvalue * len(names) < FALSE_REFUSALS:
            raise UnstickError(
                f"The sample is no random one: {chosen[at].mean():.0%} of its rows are predicted "
                f"{name!r}, and {chosen.mean():.0%} of the corpus's."
            )
