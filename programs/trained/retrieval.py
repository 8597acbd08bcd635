"""The Program whose examples are the labelled rows nearest to each text."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from unstick.models.encoders.embeddings import Encoder, Vectors, nearest
from unstick.objectives import Flags
from unstick.programs.prompted import Answer, PromptProgram
from unstick.programs.prompts.prompt import Example, Item, Prompt
from unstick.programs.prompts.window import FIXED_SHARE, Query
from unstick.task import normalise


class RetrievalProgram(PromptProgram):
    """A prompt that draws `count` examples for each text from its demos.

    No text gets itself, or a demo of its group, as an example. `groups` has a number for each demo.
    """

    has_one_prompt = False

    def __init__(
        self, start: PromptProgram, count: int, encoder: Encoder, groups: Sequence[int] = ()
    ) -> None:
        super().__init__(start.task, start.model, start.module, start.style, start.interface)
        self.count, self.encoder, self.groups = count, encoder, list(groups)

    @cached_property
    def _pool(self) -> tuple[tuple[Example, ...], Vectors]:
        pool = super()._prompt(self.module).examples
        return pool, self.encoder.embed([example.item.text for example in pool])

    def neighbours(self, items: Sequence[Item]) -> list[list[int]]:
        """For each item, the positions of its demos. The farthest is last, to be dropped first."""
        pool, vectors = self._pool
        queries = self.encoder.embed([item.text for item in items])
        texts = [normalise(example.item.text) for example in pool]
        groups = self.groups or pd.factorize(pd.Series(texts))[0].tolist()
        group_of, sizes = dict(zip(texts, groups, strict=True)), Counter(groups)
        own = [group_of.get(normalise(item.text)) for item in items]
        found = nearest(queries, vectors, self.count + max(sizes[group] for group in own))
        return [
            list(islice((at for at in row if groups[at] != group), self.count))
            for group, row in zip(own, found, strict=True)
        ]

    def shows(self, rows: pd.DataFrame) -> Flags:
        return np.zeros(len(rows), dtype=bool)

    def _prompt(self, predictor: Any, output: str | None = None) -> Prompt:
        return self.adapter.prompt(predictor.signature, [])

    def _text_tokens(self) -> int:
        """Each text has examples of its own, which may take all that examples can."""
        return min(super()._text_tokens(), int((1 - FIXED_SHARE) * (self.model.window or 0)))

    def queries(self, items: Sequence[Item]) -> list[Query]:
        examples = [tuple(self._pool[0][at] for at in row) for row in self.neighbours(items)]
        wanted = min(self.count, len(self.module.demos) - 1)
        # An item that lost an example to the window counts as shortened.
        return [
            query._replace(shortened=query.shortened or len(query.prompt.examples) < wanted)
            for query in self.adapter.queries(self.prompt, items, examples)
        ]

    def _call(self, item: Item, inputs: Any = None, catching: Any = ()) -> Answer:
        demos = [self.module.demos[at] for at in self.neighbours([item])[0]]
        return super()._call(item, inputs | {"demos": demos})

    def describe(self) -> str:
        return (
            f"{super().describe()}\n\nBefore each text stand up to {self.count} examples, as "
            f"many as fit: the training rows nearest to it by {self.encoder.name}."
        )

    def notes(self) -> list[str]:
        return [*super().notes(), *self.encoder.notes()]
