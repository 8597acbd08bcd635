"""The texts and prompts that labelling is timed on."""

from dataclasses import dataclass, replace

import pandas as pd

from unstick.data.load import load_dataset
from unstick.objectives import Objective
from unstick.programs.examples import draw_examples, example_count
from unstick.programs.handwritten import hand_written
from unstick.programs.items import as_items
from unstick.programs.prompts import window
from unstick.programs.rule import Rule
from unstick.task import Task

# Together they are the 10,000 items on which quality is judged.
CORPORA = {"gametox": 6000, "olid": 3000, "jigsaw": 1000}
ONE_OF_SEVEN, SEVERAL_OF_SEVEN = "goemotions, one label", "goemotions, multilabel"


@dataclass(frozen=True)
class Case:
    task: Task
    #: Distinct texts, shuffled. The examples come from the end.
    rows: pd.DataFrame
    shifts: tuple[float, ...] = ()

    def program(self, model):
        """The definition prompt; for a decoder-only model, with examples too."""
        examples = draw_examples(self.rows[-100:], self.task, 0, example_count(self.task))
        shown = () if model.checkpoint.config.is_encoder_decoder else examples
        program = hand_written(self.task, model, self.task.definition, shown)
        return program.with_rule(Rule(self.task.multilabel, self.shifts))

    def fitted(self, model, rows):
        """With a threshold fitted on these rows. More texts lie near it, and are scored twice."""
        scores, gold = self.program(model).score(rows), self.task.encode(rows["gold"])
        return replace(self, shifts=Rule.fit(scores.probabilities, gold, Objective()).shifts)

    def for_peers(self, model, rows):
        """The very prompts that Unstick's tokenizer gets, and each answer's first token."""
        prompt, items = self.program(model).fitted_prompt, as_items(rows)
        rendered = [query.text for query in window.fit([prompt] * len(items), items, model)]
        firsts = [tokens[0] for tokens in model.tokenizer.answers(prompt.answers.words)]
        return model.tokenizer.as_sent(rendered), firsts


def load_case(name):
    dataset = load_dataset(name.partition(",")[0])
    task, rows = dataset.task, dataset.rows.sample(frac=1, random_state=0)
    if name == ONE_OF_SEVEN:
        rows = rows[rows["gold"].map(len) == 1]
        rows = rows.assign(gold=rows["gold"].map(lambda labels: labels[0]))
        task = task.model_copy(update={"multilabel": False})
    return Case(task, rows)
