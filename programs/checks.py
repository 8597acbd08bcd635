"""Signs that a Model cannot do a job at all. Stopping then beats a confident wrong figure."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unstick.programs.errors import UnstickError
from unstick.programs.models.base import Model

TEXTS_TO_READ = CHARACTERS_TO_READ = 1000


def check_readable(model: Model, texts: Iterable[str], source: str) -> list[str]:
    """Returns a note where only some of the texts are in a script that the tokenizer lacks."""
    shares = model.readable_share(
        [text[:CHARACTERS_TO_READ] for text in islice(texts, TEXTS_TO_READ)]
    )
    unreadable = float(np.mean(np.array(shares) < 0.5))
    finding = (
        f"{model.name} cannot read most characters in {unreadable:.0%} of the texts of {source}."
    )
    if unreadable > 0.5:
        raise UnstickError(f"{finding} Choose a model whose tokenizer knows their script.")
    return [finding] if unreadable >= 0.01 else []


def check_answers(status: NDArray[np.object_], model: Model, asked: str) -> None:
    bad = status[status != "ok"]
    if len(bad) > len(status) / 2:
        example = f" One reply: {model.last_invalid!r}" if model.last_invalid else ""
        raise UnstickError(
            f"{model.name} gave no usable answer to {len(bad)} of {len(status)} texts under "
            f"{asked} (mostly {pd.Series(bad).mode()[0]}).{example}"
        )
