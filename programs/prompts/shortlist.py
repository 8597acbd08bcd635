"""For a Task whose labels outgrow the window: the few that are nearest to each text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from unstick.models.base import Model
from unstick.models.encoders.embeddings import Encoder, nearest
from unstick.models.readability import unreadable
from unstick.programs.predictions import Scores
from unstick.programs.prompts import window
from unstick.programs.prompts.prompt import Item, Prompt
from unstick.task import Task

SHORTLIST = 16


@dataclass
class Shortlist:
    """Chooses the labels on offer by sentence embedding."""

    task: Task
    encoder_name: str
    encoder_revision: str | None

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.encoder_name, self.encoder_revision)

    def is_needed(self, prompt: Prompt, model: Model) -> bool:
        bare = replace(prompt, examples=())
        return len(bare.words) > SHORTLIST and window.is_crowded(bare, model)

    def narrowed(self, prompt: Prompt, items: Sequence[Item]) -> list[Prompt]:
        labels = self.encoder.embed([f"{name}. {text}" for name, text in self.task.labels.items()])
        closest = nearest(self.encoder.embed([item.text for item in items]), labels, SHORTLIST)
        return [replace(prompt, shortlist=tuple(row)) for row in np.sort(closest).tolist()]

    def mark(self, scores: Scores, texts: list[str]) -> None:
        """Labels chosen for a text that the encoder cannot read are arbitrary."""
        scores.mark_unreadable(unreadable(partial(self.encoder.readable_share, alphabet=""), texts))
        scores.shortened[self.encoder.shortens(texts)] = True

    def notes(self) -> list[str]:
        note = (
            f"The {len(self.task.labels)} labels do not fit the model's window, so each text is "
            f"offered the {SHORTLIST} nearest to it by sentence embedding."
        )
        return [note, *self.encoder.notes()]
