"""Signs that a Model cannot do a job at all. Stopping then beats a confident wrong figure."""

import re
from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unstick.programs.counts import Flags, Floats
from unstick.programs.errors import UnstickError
from unstick.programs.models.base import Model

TEXTS_TO_READ = CHARACTERS_TO_READ = 1000


def unreadable(model: Model, texts: Iterable[str]) -> Flags:
    """Whether most of each text's letters reach the Model as its token for the unknown."""
    return _lost_shares(model, texts, lambda known: 1 - known) > 0.5


def check_readable(model: Model, texts: Iterable[str], source: str) -> list[str]:
    """Stricter than `unreadable`: one unknown letter spoils a word. Returns a note if only some
    of the texts are mostly spoiled."""
    spoiled = _lost_shares(model, islice(texts, TEXTS_TO_READ), lambda known: known < 1) > 0.5
    finding = (
        f"{model.name} cannot spell most words in {spoiled.mean():.0%} of the texts of {source}."
    )
    if spoiled.mean() > 0.5:
        raise UnstickError(f"{finding} Choose a model whose tokenizer knows their script.")
    return [finding] if spoiled.mean() >= 0.01 else []


def _lost_shares(model: Model, texts: Iterable[str], loss: Callable[[float], float]) -> Floats:
    """`loss` turns the share of a word's letters that are known into the share that is lost."""
    starts = (text[:CHARACTERS_TO_READ] for text in texts)
    words = [[] if text.isascii() else re.findall(r"[^\W\d_]+", text) for text in starts]
    foreign = list({word for its in words for word in its if not word.isascii()})
    known = model.readable_share(foreign) if foreign else []
    lost = {word: len(word) * loss(share) for word, share in zip(foreign, known, strict=True)}
    return np.array(
        [sum(lost.get(word, 0) for word in its) / max(sum(map(len, its)), 1) for its in words]
    )


def check_answers(status: NDArray[np.object_], model: Model, asked: str) -> None:
    bad = status[~np.isin(status, ["ok", "unreadable"])]
    if len(bad) > len(status) / 2:
        example = f" One reply: {model.last_invalid!r}" if model.last_invalid else ""
        raise UnstickError(
            f"{model.name} gave no usable answer to {len(bad)} of {len(status)} texts under "
            f"{asked} (mostly {pd.Series(bad).mode()[0]}).{example}"
        )
