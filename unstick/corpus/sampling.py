"""Drawing a random sheet with known chances, which are higher where the annotator is unsure."""

import zlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unstick.codebook import Codebook
from unstick.corpus.sheets import blind
from unstick.data.cells import as_text, numbers
from unstick.data.corpus import Corpus
from unstick.data.headings import find_column, respelled
from unstick.data.sheet_columns import CHANCE, ORDER, prefixes
from unstick.errors import UnstickError
from unstick.objectives import Floats

# The strata of doubt end at these shares of a group's rows.
STRATA = (0.4, 0.7, 0.88)
# This share of a sheet is spread evenly, since an annotator can be sure and wrong.
EVEN_SHARE = 0.4
LEAST_A_STRATUM = 3


def draw_sample(
    corpus: Corpus,
    codebook: Codebook | None,
    size: int,
    group_column: str | None,
    seed: int,
    uniform: bool,
) -> pd.DataFrame:
    """A blind random sample to code: `size` rows with a text, or that many from each group."""
    if size < 1:
        raise UnstickError(f"--size must be at least 1, and is {size}.")
    group = group_column and find_column(corpus.head, group_column)
    rng, parts = np.random.default_rng(seed), []
    for chunk in corpus.chunks():
        known = {
            "lot": (rng.random(len(chunk)) + _offsets(chunk)) % 1,
            "doubt": 0.0 if uniform else _doubt(chunk),
            "group": as_text(chunk[group]).str.strip() if group else "",
        }
        parts.append(pd.DataFrame(known, chunk.index)[corpus.texts(chunk).str.strip() != ""])
    rows = pd.concat(parts)
    if rows.empty:
        raise UnstickError("The file has no text to draw.")
    lots, doubt, chances = rows["lot"].to_numpy(), rows["doubt"].to_numpy(), np.zeros(len(rows))
    for at in rows.groupby("group").indices.values():
        chances[at] = draw(doubt[at], lots[at], size)
    drawn = rows.assign(chance=chances)[chances > 0].sort_values("lot")
    drawn = drawn.sample(frac=1, random_state=seed)
    found = pd.concat(chunk[chunk.index.isin(drawn.index)] for chunk in corpus.chunks())
    sheet = blind(corpus, found.loc[drawn.index], codebook).assign(**{CHANCE: drawn["chance"]})
    return sheet.reset_index(drop=True).assign(**{ORDER: range(1, len(sheet) + 1)})


def draw(doubt: Floats, lots: Floats, size: int) -> Floats:
    """Each drawn row's chance, and 0 for the others. A stratum's lowest lots are drawn.

    A stratum's share of the sheet follows its rows' standard deviation (Neyman's allocation).
    """
    stratum = np.unique(np.quantile(doubt, STRATA).searchsorted(doubt), return_inverse=True)[1]
    rows = np.bincount(stratum)
    if size < LEAST_A_STRATUM * len(rows) or not doubt.any():
        stratum, rows, doubt = 0 * stratum, np.array([len(doubt)]), np.ones(len(doubt))
    shares = (
        EVEN_SHARE * rows / len(doubt)
        + (1 - EVEN_SHARE) * np.bincount(stratum, doubt) / doubt.sum()
    )
    chances = np.zeros(len(doubt))
    for own, count in enumerate(_apportioned(shares, rows, size)):
        at = np.flatnonzero(stratum == own)
        chances[at[lots[at].argsort()[:count]]] = count / len(at)
    return chances


def _apportioned(shares: Floats, rows: NDArray[np.intp], size: int) -> NDArray[np.intp]:
    """Whole numbers in about these shares, each within its stratum's rows."""
    counts = np.minimum(rows, min(LEAST_A_STRATUM, size))
    for _ in range(min(size, int(rows.sum())) - counts.sum()):
        counts[np.where(counts < rows, shares / (counts + 0.5), -1).argmax()] += 1
    return counts


def _doubt(chunk: pd.DataFrame) -> Floats | float:
    """The standard deviation of being right, over the variables. A row with no answer has most."""
    names = [f"{prefix}confidence" for prefix in prefixes(chunk.columns)]
    chunk = respelled(chunk, names)
    sure = [numbers(chunk[name]).fillna(0.5).clip(0.5, 1) for name in names if name in chunk]
    return np.sqrt(np.mean([own * (1 - own) for own in sure], axis=0)) if sure else 0.0


def _offsets(chunk: pd.DataFrame) -> Floats | float:
    """Random numbers that follow from the predictions, to add to the lots.

    Without them, a seed would draw the very rows that it drew for the Program to learn from.
    """
    names = [f"{prefix}prediction" for prefix in prefixes(chunk.columns)]
    said = "".join(
        cell for name in names for cell in as_text(chunk[find_column(chunk, name)]).tolist()
    )
    seed = [zlib.crc32(said.encode()), int(1000 * np.sum(_doubt(chunk)))]
    return np.random.default_rng(seed).random(len(chunk)) if names else 0.0
