"""Long texts: splitting one into overlapping windows, and combining the windows' scores."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from unstick.objectives import Flags
from unstick.programs.predictions import Scores
from unstick.programs.prompts.prompt import Item
from unstick.task import Task

#: About a book. A longer text loses its end.
LONGEST_TEXT = 500_000
# The share of a window that the next one repeats, so that a sentence at the seam is read whole.
OVERLAP = 0.15
# Windows aim to be so full, since tokens are not spread evenly over a text.
FULLNESS = 0.9
# Where the lines beside a text leave it less than this share of the room, it is cut as one.
LEAST_SHARE = 0.25


@dataclass(frozen=True)
class Room:
    """How much of an item can be read at once."""

    tokens: int
    characters: int
    count_tokens: Callable[[Sequence[str]], Sequence[int]]

    def surely_holds(self, item: Item) -> bool:
        """A byte is at most one token, so most texts fit without being tokenized."""
        return len(f"{item.text} {item.beside}".encode()) <= min(self.tokens, self.characters)

    def filled_by(self, texts: Sequence[str]) -> list[float]:
        """The share of the room that each text would take."""
        blank, *counts = self.count_tokens(["", *texts])
        sizes = zip(counts, map(len, texts), strict=True)
        return [max((tokens - blank) / self.tokens, n / self.characters) for tokens, n in sizes]


@dataclass(frozen=True)
class Windows:
    """The windows of some items, in order. An item that fits is its own one window."""

    items: list[Item]
    #: Where each item's first window is.
    starts: NDArray[np.intp]
    #: The items that are longer than any windows read.
    cut: Flags

    @classmethod
    def of(cls, items: Sequence[Item], room: Room | None) -> Self:
        """With no `room`, nothing is split."""
        parts = [[item] for item in items]
        if room and (long := [at for at, item in enumerate(items) if not room.surely_holds(item)]):
            texts = [items[at].text[:LONGEST_TEXT] for at in long]
            besides = room.filled_by([items[at].beside[:LONGEST_TEXT] for at in long])
            for at, text, own, beside in zip(
                long, texts, room.filled_by(texts), besides, strict=True
            ):
                if own > 1 - beside >= LEAST_SHARE:
                    split = _split(text, own, 1 - beside, room) or [text]
                    parts[at] = [items[at]._replace(text=window) for window in split]
        sizes = np.array(list(map(len, parts)), dtype=np.intp)
        cut = np.array([len(item.text) > LONGEST_TEXT for item in items], dtype=bool)
        return cls(list(chain.from_iterable(parts)), sizes.cumsum() - sizes, cut)

    @property
    def is_split(self) -> bool:
        return len(self.items) > len(self.starts)

    def any(self, flags: Flags) -> Flags:
        return np.asarray(np.logical_or.reduceat(flags, self.starts)) if self.is_split else flags

    def mean(self, values: Any) -> Any:
        """For each item, the mean of its windows' rows."""
        if not self.is_split:
            return values
        sizes = np.diff(self.starts, append=len(self.items))
        return (np.add.reduceat(values, self.starts) / sizes[:, None]).astype(values.dtype)

    def combine(self, scores: Scores, task: Task) -> Scores:
        """Each item's Scores, by the Task's rule.

        The evidence could be in a window that got no answer, so its item gets none. A window that
        cannot be read, such as a table of signs, is passed over.
        """
        if not self.is_split:
            return replace(scores, shortened=scores.shortened | self.cut)
        whole = Scores.blank(len(self.starts), len(task.labels))
        whole.status[:] = scores.status[self.starts]
        whole.probabilities[:] = scores.probabilities[self.starts]
        whole.shortened[:] = self.any(scores.shortened) | self.cut
        ends = np.append(self.starts[1:], len(self.items))
        for at in np.flatnonzero(ends - self.starts > 1):
            own = slice(self.starts[at], ends[at])
            statuses = set(scores.status[own]) - {"unreadable"} or {"unreadable"}
            whole.status[at] = min(statuses - {"ok"}, default="ok")
            read = scores.probabilities[own][scores.valid[own]]
            whole.probabilities[at] = _combined(read, task) if statuses == {"ok"} else np.nan
        return whole


def _combined(probabilities: Any, task: Task) -> Any:
    if task.window_rule == "mean":
        return probabilities.mean(axis=0)
    if task.multilabel:
        return probabilities.max(axis=0)
    usual = 0 if task.ordered else -1
    return probabilities[
        probabilities[:, usual if task.empty_label is None else task.empty_label].argmin()
    ]


def _split(text: str, filled: float, free: float, room: Room) -> list[str]:
    """Windows of like length that each fill at most the `free` share of the room."""
    if filled <= free or len(text) < 2:
        return [text]
    count = math.ceil((filled / free / FULLNESS - OVERLAP) / (1 - OVERLAP))
    size = len(text) / (count - (count - 1) * OVERLAP)
    starts = size * (1 - OVERLAP) * np.arange(count)
    reach = int(size * OVERLAP / 3)
    parts = [text[_gap(text, at, reach) : _gap(text, at + size, reach)] for at in starts]
    inner = map(partial(_split, free=free, room=room), parts, room.filled_by(parts), strict=True)
    return [window for window in chain.from_iterable(inner) if window.strip()]


def _gap(text: str, place: float, reach: int) -> int:
    """The start of the word at that place, if it is within reach."""
    if (at := round(place)) >= len(text):
        return len(text)
    return text.rfind(" ", max(at - reach, 0), at) + 1 or at
