"""Signs that a Model cannot do a job at all. Stopping then beats a confident wrong figure."""

import re
from collections.abc import Iterable
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unstick.programs.counts import Flags
from unstick.programs.errors import UnstickError
from unstick.programs.models.base import Model

TEXTS_TO_READ = CHARACTERS_TO_READ = 1000


def unreadable(model: Model, texts: Iterable[str]) -> Flags:
    """Whether most of each text's letters are in words that the Model's tokenizer cannot spell."""
    starts = (text[:CHARACTERS_TO_READ] for text in texts)
    words = [[] if text.isascii() else re.findall(r"[^\W\d_]+", text) for text in starts]
    foreign = list({word for its in words for word in its if not word.isascii()})
    shares = model.readable_share(foreign) if foreign else []
    lost = {word for word, share in zip(foreign, shares, strict=True) if share < 1}
    return np.array(
        [sum(len(word) for word in its if word in lost) > sum(map(len, its)) / 2 for its in words],
        dtype=bool,
    )


def check_readable(model: Model, texts: Iterable[str], source: str) -> list[str]:
    """Returns a note where only some of the texts are in a script that the tokenizer lacks."""
    share = float(unreadable(model, islice(texts, TEXTS_TO_READ)).mean())
    finding = f"{model.name} cannot read the script of {share:.1%} of the texts of {source}."
    if share > 0.5:
        raise UnstickError(f"{finding} Choose a model whose tokenizer knows their script.")
    return [f"{finding} A prompt gives them the status `unreadable`."] if share else []


def check_answers(status: NDArray[np.object_], model: Model, asked: str) -> None:
    bad = status[~np.isin(status, ["ok", "unreadable"])]
    if len(bad) > len(status) / 2:
        example = f" One reply: {model.last_invalid!r}" if model.last_invalid else ""
        raise UnstickError(
            f"{model.name} gave no usable answer to {len(bad)} of {len(status)} texts under "
            f"{asked} (mostly {pd.Series(bad).mode()[0]}).{example}"
        )
