"""A Model with a planted behaviour, and made-up rows for it."""

import hashlib
import re

import numpy as np
import pandas as pd

from unstick.models.base import Model, Reply
from unstick.task import Task

SMALL_T5 = "hf/google/flan-t5-small"
SMALL_CHAT = "hf/HuggingFaceTB/SmolLM2-135M-Instruct"
TASK = Task(
    concept="toxicity",
    definition="A message is toxic if it insults a player, mocks a player or makes a threat.",
    context="It is game chat.",
    labels=["toxic", "normal"],
)
RUDE = ["idiot", "loser", "trash", "moron", "useless"]
KIND = ["thanks", "nice", "lovely", "welcome", "brilliant"]


class Scripted(Model):
    """`script(prompt, words)` gives a probability for each word, or a status."""

    def __init__(self, script, name="test/scripted", write=lambda prompt, seed: "", window=None):
        super().__init__(name)
        self.script, self.write, self._window = script, write, window
        self.asked = []

    @property
    def identity(self):
        return {"script": self.name}

    @property
    def window(self):
        return self._window

    def _score(self, requests, depths):
        for position, (prompt, answers) in enumerate(requests):
            self.asked.append(prompt := str(prompt))
            said = self.script(prompt, answers.words)
            if isinstance(said, str):
                yield {position: Reply(status=said, text="I would rather not say.")}
            else:
                yield {position: Reply(probabilities=tuple(said), tokens=len(prompt) // 4)}

    def _generate(self, requests):
        yield {
            at: Reply(text=self.write(prompt, how.seed))
            for at, (prompt, how) in enumerate(requests)
        }


def text_in(prompt):
    """The item's own text, in any layout."""
    return re.findall(r'^(?:Text: "?|")(.*?)"?$', prompt, re.MULTILINE)[-1]


def noise(text):
    """A standard normal number that depends on the text alone."""
    return np.random.default_rng(list(hashlib.sha256(text.encode()).digest()[:8])).normal()


def is_rude(text):
    return any(word in text for word in RUDE)


def judge(skill=lambda prompt: 1.0, bias=0.0):
    """A script for two labels, whose signal is `skill(prompt)` standard deviations of its noise."""

    def script(prompt, words):
        text = text_in(prompt)
        odds = skill(prompt) * (1 if is_rude(text) else -1) + noise(text) + bias
        first = 1 / (1 + np.exp(-odds))
        return first, 1 - first

    return script


def chat(count=240, share=3):
    """Every `share`th row is toxic."""
    rude = [number % share == 0 for number in range(count)]
    texts = [
        f"{(RUDE if is_toxic else KIND)[number % 5]} player number {number}"
        for number, is_toxic in enumerate(rude)
    ]
    return pd.DataFrame({"text": texts, "label": np.where(rude, "toxic", "normal")})


def as_training(table):
    return table.rename(columns={"label": "gold"}).assign(beside="")
