"""The supervised baseline, in the manner of Demux (Chochlakis et al. 2023).

An encoder reads the label names and the text together, and each label is classified from the
embedding of its own tokens.
"""

from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from torch import nn

from unstick.errors import UnstickError
from unstick.experiments.conditions import Condition
from unstick.models.local.files import quieten_transformers
from unstick.models.local.hardware import best_device
from unstick.optimizers.setup import Setup
from unstick.programs.items import as_items
from unstick.programs.predictions import Scores
from unstick.programs.program import Program
from unstick.programs.prompts.prompt import Item
from unstick.programs.trained.readout import as_probabilities
from unstick.task import Task

ENCODER = "distilbert/distilbert-base-uncased"
EPOCHS, BATCH, RATE = 3, 16, 5e-5
# In fewer steps than this it learns only to name no label, so few rows get more epochs.
LEAST_STEPS = 120
TEXT_TOKENS = 64


class Demux(Program):
    """A fine-tuned encoder that gives each label's odds from that label's own tokens."""

    calibrated = True

    def __init__(self, task: Task) -> None:
        super().__init__(task, None)
        quieten_transformers()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
        encoder = transformers.AutoModel.from_pretrained(ENCODER)
        sizes = [len(self.tokenizer.tokenize(name)) for name in task.names]
        # Each name is followed by a comma, and the first is preceded by the start token.
        ends = list(accumulate(size + 1 for size in sizes))
        self.spans = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]
        self.longest = ends[-1] + 2 + TEXT_TOKENS
        if self.longest > encoder.config.max_position_embeddings:
            raise UnstickError(f"The {len(sizes)} label names do not fit {ENCODER}'s window.")
        width = encoder.config.hidden_size
        head = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1))
        self.network = nn.ModuleList([encoder, head]).to(best_device())

    def learn(self, rows: pd.DataFrame, rng: np.random.Generator) -> None:
        """Fine-tune the encoder and its head on labelled rows."""
        items, gold = as_items(rows), torch.tensor(self.task.encode(rows["gold"])).float()
        steps = [
            at
            for _ in range(max(EPOCHS, LEAST_STEPS * BATCH // len(items)))
            for at in np.array_split(rng.permutation(len(items)), len(items) // BATCH + 1)
        ]
        optimizer = torch.optim.AdamW(self.network.parameters(), RATE, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(steps))
        self.network.train()
        for batch in steps:
            odds = self._odds([items[at] for at in batch])
            nn.BCEWithLogitsLoss()(odds, gold[batch.tolist()].to(odds.device)).backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        self.network.eval()

    def _odds(self, items: list[Item]) -> Any:
        encoder, head = self.network
        names = [", ".join(self.task.names)] * len(items)
        texts = [item.text[:2000] for item in items]
        fitting = {"truncation": "only_second", "max_length": self.longest, "padding": True}
        tokens = self.tokenizer(names, texts, return_tensors="pt", **fitting).to(encoder.device)
        states = encoder(tokens["input_ids"], tokens["attention_mask"]).last_hidden_state
        by_label = torch.stack([states[:, span].mean(dim=1) for span in self.spans], dim=1)
        return head(by_label)[..., 0]

    def _score(self, items: list[Item]) -> Scores:
        batches = (items[at : at + BATCH] for at in range(0, len(items), BATCH))
        with torch.inference_mode():
            odds = torch.cat(list(map(self._odds, batches)))
        return Scores.of(as_probabilities(odds.cpu().double().numpy(), self.task.multilabel))

    def describe(self) -> str:
        return (
            f"{ENCODER}, fine-tuned on the label names and each text's first {TEXT_TOKENS} tokens."
        )


def demux_condition() -> Condition:
    """Demux as a Condition. It does not depend on the Model, so each split trains it once."""
    trained: dict[int, Demux] = {}

    def build(setup: Setup) -> Demux:
        if id(setup.train) not in trained:
            with torch.random.fork_rng():
                torch.manual_seed(setup.seed)
                trained[id(setup.train)] = program = Demux(setup.task)
                program.learn(setup.train, np.random.default_rng(setup.seed))
        return trained[id(setup.train)]

    return Condition("demux", "trained", build, uses_model=False, fits_rule=False)
