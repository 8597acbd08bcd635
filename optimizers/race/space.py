"""The prompts that a race chooses among. None changes the definition or drops a label."""

from dataclasses import replace
from typing import Any

import dspy
import numpy as np
import optuna
import pandas as pd

from unstick.objectives import Floats
from unstick.programs.examples import as_examples, example_count, interleaved
from unstick.programs.prompted import PromptProgram
from unstick.programs.prompts.prompt import LAYOUTS


class Space:
    """The search space: instructions, answer words, layouts and sets of examples."""

    def __init__(
        self, start: PromptProgram, instructions: list[str], examples: dict[str, list[dspy.Example]]
    ) -> None:
        self.start = start
        self.instructions = [start.instruction, *instructions]
        self.examples = {"none": start.predict.demos, **examples}
        self.words = answer_words(start)

    @property
    def single_changes(self) -> list[dict[str, object]]:
        """The start with one part changed. These run first, so that each part's effect shows."""
        same = {"instruction": 0, "layout": "options", "words": 0, "examples": "none"}
        changes: list[dict[str, Any]] = [
            *({"instruction": 1} for _ in self.instructions[1:2]),
            *({"layout": layout} for layout in ("text-first", "question")),
            *({"examples": name} for name in self.examples if name != "none"),
            *({"words": words} for words in range(1, len(self.words))),
        ]
        return [same | change for change in changes]

    def suggest(self, trial: optuna.Trial) -> PromptProgram:
        instruction = trial.suggest_categorical("instruction", range(len(self.instructions)))
        words = trial.suggest_categorical("words", range(len(self.words)))
        layout = trial.suggest_categorical("layout", list(LAYOUTS))
        examples = trial.suggest_categorical("examples", list(self.examples))
        style = replace(self.start.style, words=self.words[words], wording=LAYOUTS[layout])
        return self.start.varied(self.instructions[instruction], style, self.examples[examples])


def answer_words(start: PromptProgram) -> list[tuple[str, ...]]:
    words = start.style.words
    spellings = [words, tuple(word.replace("_", " ") for word in words)]
    if start.task.binary and words == tuple(start.task.names):
        spellings.append((words[0], f"not {words[0]}"))
    return [words for words in dict.fromkeys(spellings) if start.model.tells_apart(words)]


def example_sets(
    start: PromptProgram, rows: pd.DataFrame, adjusted: Floats
) -> dict[str, list[dspy.Example]]:
    """Sets that cover the labels, from rows that the start gets wrong or nearly so.

    `adjusted` holds its probabilities for these rows, after its rule.
    """
    gold = start.task.encode(rows["gold"])
    miss = np.nan_to_num(np.abs(gold - adjusted).max(axis=1))
    # The most confident errors are often wrong gold labels, so the mildest come first.
    orders = {
        "errors": np.argsort(np.where(miss > 0.5, miss, 2 - miss), kind="stable"),
        "borderline": np.argsort(np.where(miss <= 0.5, 0.5 - miss, miss), kind="stable"),
    }
    count = example_count(start.task)
    return {
        name: as_examples(interleaved(rows.iloc[order], start.task)[:count])
        for name, order in orders.items()
    }
