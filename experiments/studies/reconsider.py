"""Three more turns on each item, in which the Model sees its earlier answers and confidences."""

from functools import partial

import pandas as pd

from unstick.data.formats.spreadsheet import flattened
from unstick.experiments.conditions import Condition
from unstick.optimizers.setup import Setup
from unstick.programs.predictions import Scores
from unstick.programs.program import Program
from unstick.programs.prompted import PromptProgram
from unstick.programs.prompts.prompt import Item

ARE_YOU_SURE = "Are you sure of your earlier answer? Think again. "


class Reconsidering(Program):
    """A Program that asks in several turns, from zero-shot on, and gives the last answer."""

    def __init__(self, turns: list[PromptProgram]) -> None:
        super().__init__(turns[0].task, turns[0].model)
        self.turns = turns

    def _score(self, items: list[Item]) -> Scores:
        for turn in self.turns[:-1]:
            said = turn.annotate(items)
            reminders = map(_reminder, said["prediction"], said["confidence"])
            items = [
                Item(item.text, f"{item.beside}\n{reminder}".strip())
                for item, reminder in zip(items, reminders, strict=True)
            ]
        return self.turns[-1].score(items)

    def describe(self) -> str:
        earlier = ["Your earlier answer: {answer} (confidence {0 to 100})"] * (len(self.turns) - 1)
        return self.turns[-1].fitted_prompt.render(Item("{text}", "\n".join(earlier)))


def _reminder(label: object, confidence: float) -> str:
    if pd.isna(confidence):
        return "Your earlier answer could not be read."
    return f"Your earlier answer: {flattened(label) or 'none'} (confidence {100 * confidence:.0f})"


def _up_to(turn: int, setup: Setup) -> Program:
    informed = setup.prompt(examples=True)
    turns = [
        setup.prompt(definition=False),
        setup.prompt(definition=False, examples=True),
        informed,
        informed.varied(instruction=ARE_YOU_SURE + informed.instruction),
    ]
    return Reconsidering(turns[: turn + 1])


TURNS = [
    Condition(f"turn-{turn}", "hand-written", partial(_up_to, turn), fits_rule=False)
    for turn in (1, 2, 3)
]
