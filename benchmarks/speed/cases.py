"""The texts and prompts that labelling is timed on."""

from dataclasses import dataclass

import pandas as pd

from unstick.data.load import load_dataset
from unstick.programs.examples import draw_examples
from unstick.programs.handwritten import hand_written
from unstick.programs.items import as_items
from unstick.programs.prompts import window
from unstick.programs.prompts.prompt import Item
from unstick.task import Task

CHAT_MODEL = "HuggingFaceTB/SmolLM3-3B"


@dataclass(frozen=True)
class Case:
    task: Task
    #: Distinct texts, shuffled. The examples come from the end.
    rows: pd.DataFrame
    examples: int

    def program(self, model):
        """The definition prompt, with its examples."""
        shown = draw_examples(self.rows[-200:], self.task, 0, self.examples)
        return hand_written(self.task, model, self.task.definition, shown)

    def for_peers(self, model, rows):
        """An empty prompt and then Unstick's very own, and each answer's first token."""
        prompt, items = self.program(model).fitted_prompt, [Item(""), *as_items(rows)]
        queries, tokenizer = window.fit([prompt] * len(items), items, model), model.tokenizer
        firsts = [tokens[0] for tokens in tokenizer.answers(prompt.answers.words)]
        return [tokenizer.as_sent(query.chat) for query in queries], firsts


def load_case(name, examples=0):
    dataset = load_dataset(name)
    return Case(dataset.task, dataset.rows.sample(frac=1, random_state=0), examples)
