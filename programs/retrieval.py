"""The Program whose examples are the labelled rows nearest to each text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import pandas as pd

from unstick.programs import window
from unstick.programs.embeddings import DEFAULT_ENCODER, Encoder, Vectors, nearest
from unstick.programs.examples import example_count
from unstick.programs.predictions import Scores
from unstick.programs.program import Arrays
from unstick.programs.prompt import Example, Item, Prompt
from unstick.programs.prompted import PromptProgram
from unstick.programs.task import fold


class RetrievalProgram(PromptProgram):
    """Its demos are the pool. No text gets itself, or a row of its group, as an example."""

    kind = "retrieval"
    has_one_prompt = False
    encoder_name = DEFAULT_ENCODER
    encoder_revision: str | None = None
    count = 0
    #: A number for the group of each row of the pool, if they have groups.
    groups: Sequence[int] = ()

    @classmethod
    def of(
        cls, start: PromptProgram, pool: list[Any], count: int = 0, encoder: str = encoder_name
    ) -> "RetrievalProgram":
        program = cls(
            start.task, start.model, start.instruction, start.form, start.definition, pool
        )
        program.count, program.encoder_name = count or example_count(start.task), encoder
        return program

    @property
    def examples(self) -> tuple[Example, ...]:
        return ()

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.encoder_name, self.encoder_revision)

    @cached_property
    def _pool(self) -> tuple[list[Example], Vectors]:
        examples = list(super().examples)
        return examples, self.encoder.embed([example.item.text for example in examples])

    def neighbours(self, items: Sequence[Item]) -> list[tuple[Example, ...]]:
        """For each item, nearest first, so that the farthest is the first to be dropped."""
        pool, vectors = self._pool
        queries = self.encoder.embed([item.text for item in items])
        texts = [fold(example.item.text) for example in pool]
        groups = self.groups or pd.factorize(pd.Series(texts))[0].tolist()
        group_of = dict(zip(texts, groups, strict=True))
        own = [group_of.get(fold(item.text)) for item in items]
        sizes = Counter(groups)
        found = nearest(queries, vectors, self.count + max(sizes[group] for group in own))
        return [
            tuple(islice((pool[at] for at in row if groups[at] != group), self.count))
            for group, row in zip(own, found, strict=True)
        ]

    def _prompts(self, items: Sequence[Item]) -> list[Prompt]:
        return [
            window.fit_examples(replace(prompt, examples=examples), self.model)
            for prompt, examples in zip(
                super()._prompts(items), self.neighbours(items), strict=True
            )
        ]

    def _score(self, items: list[Item]) -> Scores:
        """An item that lost an example to the window counts as shortened."""
        prompts, wanted = self._prompts(items), min(self.count, len(self.predict.demos) - 1)
        scores, _ = self._send(prompts, items, decides=True)
        scores.shortened[[len(prompt.examples) < wanted for prompt in prompts]] = True
        return scores

    def describe(self) -> str:
        return (
            f"{super().describe()}\n\nBefore each text stand up to {self.count} examples, as "
            f"many as fit: the training rows nearest to it by {self.encoder_name}."
        )

    def workload(self, rows: pd.DataFrame, count: int) -> tuple[int, int]:
        return self.varied(examples=self.predict.demos[: self.count]).workload(rows, count)

    def notes(self) -> list[str]:
        return [*super().notes(), *self.encoder.notes()]

    def holds(self) -> str:
        return f"All {len(self.predict.demos):,} texts that it draws examples from, word for word."

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        settings, arrays = super().parts()
        own = {"count": self.count, "encoder": self.encoder.record, "groups": list(self.groups)}
        return settings | own, arrays

    @classmethod
    def from_parts(cls, task: Any, model: Any, settings: dict[str, Any], arrays: Arrays) -> Any:
        start = PromptProgram.from_parts(task, model, settings, arrays)
        program = cls.of(start, start.predict.demos, settings["count"], settings["encoder"]["name"])
        program.encoder_revision = settings["encoder"]["revision"]
        program.groups = settings.get("groups", ())
        return program
