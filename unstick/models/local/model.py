"""A Model that runs on this machine."""

import threading
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, Literal

import torch

from unstick.folders import cache_folder
from unstick.models.base import (
    LOCAL,
    Model,
    Replies,
    Reply,
    ScoringRequest,
    WritingRequest,
    turns_and_prefill,
)
from unstick.models.budget import Budget
from unstick.models.local.checkpoint import Checkpoint
from unstick.models.local.confidence import with_stated_confidence
from unstick.models.local.conversion import int8_network
from unstick.models.local.files import locate
from unstick.models.local.forward import layer_count
from unstick.models.local.generation import Draft, write
from unstick.models.local.hardware import best_precision
from unstick.models.local.scoring import Scorer, TokenizedPrompt
from unstick.models.local.tokenizer import Tokenizer

# Part of every cache key. Raise it with any change that moves a score.
SCORING_VERSION = "3"
PROMPTS_AT_ONCE = 4096
# Smaller chat models do not keep to the format of DSPy's proposers. Embeddings are not counted.
WRITER_PARAMETERS = 4e8


class LocalModel(Model):
    """A Hugging Face model, scored by one forward pass. Its weights load on a cache miss."""

    may_refuse = False

    def __init__(
        self,
        name: str,
        *,
        revision: str | None = None,
        precision: str | None = None,
        confidence: Literal["auto", "stated"] = "auto",
        budget: Budget | None = None,
    ) -> None:
        super().__init__(name, budget)
        self.checkpoint = Checkpoint(name, locate(name.removeprefix(LOCAL), revision))
        self._asked_precision, self._confidence = precision, confidence
        self._lock = threading.Lock()
        self._tree = lru_cache(256)(lambda *asked: self.tokenizer.tree(*asked))
        self._length = lru_cache(64)(lambda text: len(self.tokenizer.prompts([text])[0]))

    @cached_property
    def precision(self) -> str:
        if self.checkpoint.is_quantized:
            return "quantized"
        return self._asked_precision or best_precision(self.checkpoint.device)

    @property
    def identity(self) -> dict[str, str]:
        stated = {"confidence": "stated"} if self.states_confidence(False) else {}
        return {
            "revision": self.checkpoint.files.revision,
            "precision": self.precision,
            "scoring": SCORING_VERSION,
            **stated,
        }

    @property
    def record(self) -> dict[str, str]:
        name = LOCAL + self.checkpoint.files.portable_name
        return super().record | {"name": name, "device": self.checkpoint.device}

    @property
    def tokenizer(self) -> Tokenizer:
        return self.checkpoint.tokenizer

    @property
    def window(self) -> int | None:
        return self.checkpoint.window

    @property
    def layers(self) -> int:
        return layer_count(self.checkpoint.config)

    @property
    def parameters(self) -> int | None:
        return int(self.checkpoint.skeleton().num_parameters())

    @property
    def takes_prefill(self) -> bool:
        return self.tokenizer.chat is not None

    @property
    def shares_prefix(self) -> bool:
        return not self.checkpoint.config.is_encoder_decoder

    @property
    def can_write(self) -> bool:
        width = self.checkpoint.text_config.hidden_size
        return bool(self.tokenizer.chat and 12 * self.layers * width**2 >= WRITER_PARAMETERS)

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        if len(texts) == 1:
            # DSPy calls a Program once for each item, and each call sizes the same prompt.
            return [self._length(texts[0])]
        return [len(tokens) for tokens in self.tokenizer.prompts(texts)]

    def readable_share(self, texts: Sequence[str]) -> list[float]:
        return self.tokenizer.readable_share(texts)

    def tells_apart(self, words: Sequence[str]) -> bool:
        spelled = self.tokenizer.answers(words)
        return len(set(spelled)) == len(words) and min(self.readable_share(words)) > 0.5

    def states_confidence(self, several: bool) -> bool:
        return self._confidence == "stated" and self.tokenizer.chat is not None

    def _score(self, requests: list[ScoringRequest], depths: Sequence[int]) -> Replies:
        if self.states_confidence(False):
            return with_stated_confidence(self._probabilities, requests, depths)
        return self._probabilities(requests, depths)

    def _probabilities(self, requests: Sequence[ScoringRequest], depths: Sequence[int]) -> Replies:
        for start in range(0, len(requests), PROMPTS_AT_ONCE):
            prompts = self._tokenized(requests[start : start + PROMPTS_AT_ONCE])
            with self._lock, torch.inference_mode():
                for replies in self._scorer(prompts, depths):
                    yield {start + at: reply for at, reply in replies.items()}

    def _generate(self, requests: list[WritingRequest]) -> Replies:
        prompts = self.tokenizer.prompts([prompt for prompt, _ in requests], scoring=False)
        decode = partial(self.tokenizer.pretrained.decode, skip_special_tokens=True)
        with self._lock, torch.inference_mode():
            network = self._scorer.network
            stated = torch.tensor(network.generation_config.eos_token_id or []).flatten()
            ends = {self.tokenizer.end_of_turn, *stated.tolist()}
            drafts = [Draft(p, how, ends) for p, (_, how) in zip(prompts, requests, strict=True)]
            for batch in write(network, drafts):
                yield {
                    at: Reply(
                        text=decode([t for t in drafts[at].written if t not in ends]).strip(),
                        tokens=len(prompts[at]),
                        cut_off=not drafts[at].has_ended,
                    )
                    for at in batch
                }

    def _tokenized(self, requests: Sequence[ScoringRequest]) -> list[TokenizedPrompt]:
        prompts = self.tokenizer.prompts([prompt for prompt, _ in requests])
        begun = (turns_and_prefill(prompt)[1] is not None for prompt, _ in requests)
        return [
            TokenizedPrompt(ids, self._tree(to.words, is_begun), to.several)
            for ids, is_begun, (_, to) in zip(prompts, begun, requests, strict=True)
        ]

    @cached_property
    def _scorer(self) -> Scorer:
        """It has the one copy of the weights, for scoring and for writing."""
        self.checkpoint.check_fits(self.precision)
        load = partial(self.checkpoint.network, self.precision)
        if self.precision != "int8":
            return Scorer(load())

        def score(network: Any, requests: Sequence[ScoringRequest]) -> Replies:
            return Scorer(network)(self._tokenized(requests))

        kept_at = cache_folder() / "int8" / f"{self.identity['revision']}-{SCORING_VERSION}.npz"
        return Scorer(int8_network(load, score, kept_at))
