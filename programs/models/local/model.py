"""A Model that runs on this machine."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import torch

from unstick.programs.folders import cache_folder
from unstick.programs.models.base import LOCAL, Model, Replies, Reply, Request, Sampling
from unstick.programs.models.budget import Budget
from unstick.programs.models.local.arithmetic import Arithmetic
from unstick.programs.models.local.batching import batches
from unstick.programs.models.local.checkpoint import Checkpoint
from unstick.programs.models.local.hardware import DTYPES, best_precision
from unstick.programs.models.local.llama import read_llama
from unstick.programs.models.local.precision import mixed_precision
from unstick.programs.models.local.reader import Passage, Reader, read_plainly
from unstick.programs.models.local.scoring import score_passages
from unstick.programs.models.local.source import locate
from unstick.programs.models.local.t5 import read_t5
from unstick.programs.models.local.tokenizer import Tokenizer
from unstick.programs.models.local.tree import AnswerTree

# Part of every cache key. Raise it with any change that moves a score.
SCORING_VERSION = "2"
PROMPTS_AT_ONCE = 4096
TOKENS_A_WRITING_BATCH = 4096
# About twice the mean by which mixed precision moves each family's log-odds.
ROUNDING: dict[Reader, float] = {read_t5: 0.15, read_llama: 0.2}


class LocalModel(Model):
    """Scores with one forward pass. The weights load only when the cache lacks an answer."""

    has_state = True
    may_refuse = False

    def __init__(
        self,
        name: str,
        *,
        revision: str | None = None,
        precision: str | None = None,
        budget: Budget | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        super().__init__(name, budget)
        self.checkpoint = checkpoint or Checkpoint(name, locate(name.removeprefix(LOCAL), revision))
        self._asked_precision = precision
        self._lock = threading.Lock()
        self._tree = lru_cache(256)(lambda words: AnswerTree(self.tokenizer.answers(words)))

    @cached_property
    def precision(self) -> str:
        # A plain pass in bf16 rounds the logits themselves, which only a GPU's memory justifies.
        plain = self.checkpoint.reader is read_plainly and self.checkpoint.device == "cpu"
        return self._asked_precision or (
            "fp32" if plain else best_precision(self.checkpoint.device)
        )

    @property
    def rounding(self) -> float:
        return 0.0 if self.precision == "fp32" else ROUNDING.get(self.checkpoint.reader, 0.0)

    @property
    def unrounded(self) -> Model:
        twin = LocalModel(self.name, precision="fp32", checkpoint=self.checkpoint)
        twin.cache = self.cache
        return twin

    @property
    def identity(self) -> dict[str, str]:
        return {
            "revision": self.checkpoint.source.revision,
            "precision": self.precision,
            "scoring": SCORING_VERSION,
        }

    @property
    def record(self) -> dict[str, str]:
        name = LOCAL + self.checkpoint.source.portable_name
        return super().record | {"name": name, "device": self.checkpoint.device}

    @property
    def tokenizer(self) -> Tokenizer:
        return self.checkpoint.tokenizer

    @property
    def window(self) -> int | None:
        return self.checkpoint.window

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(tokens) for tokens in self.tokenizer.prompts(texts)]

    def readable_share(self, texts: Sequence[str]) -> list[float]:
        return self.tokenizer.readable_share(texts)

    def tells_apart(self, words: Sequence[str]) -> bool:
        spelled = self.tokenizer.answers(words)
        return len(set(spelled)) == len(words) and min(self.readable_share(words)) > 0.5

    def _score(self, requests: list[Request], state: bool) -> Replies:
        for start in range(0, len(requests), PROMPTS_AT_ONCE):
            some = requests[start : start + PROMPTS_AT_ONCE]
            with self._running():
                for replies in self._replies(some, self._arithmetic, state):
                    yield {start + at: reply for at, reply in replies.items()}

    def _replies(
        self, requests: Sequence[Request], arithmetic: Arithmetic, state: bool = False
    ) -> Replies:
        prompts = self.tokenizer.prompts([prompt for prompt, _ in requests])
        passages = [
            Passage(prompt, self._tree(answers.words), answers.several)
            for prompt, (_, answers) in zip(prompts, requests, strict=True)
        ]
        return score_passages(self.checkpoint.reader, self._network, passages, arithmetic, state)

    @property
    def _network(self) -> Any:
        plain = self.checkpoint.reader is read_plainly
        return self.checkpoint.network(DTYPES[self.precision] if plain else "auto")

    @cached_property
    def _arithmetic(self) -> Arithmetic:
        if self.precision == "mixed":
            kept_at = cache_folder() / "int8" / f"{self.identity['revision']}-{SCORING_VERSION}.npz"
            return mixed_precision(self._network, self._replies, self.rounding, kept_at)
        return Arithmetic(DTYPES[self.precision])

    def _generate(self, prompts: list[str], sampling: Sampling) -> Replies:
        tokens = self.tokenizer.prompts(prompts, scoring=False)
        sizes = [len(prompt) + sampling.max_tokens for prompt in tokens]
        # A sampled reply is written alone, so that it depends on the seed and not on the batch.
        limit = 0 if sampling.temperature else TOKENS_A_WRITING_BATCH
        for batch in batches(sorted(range(len(sizes)), key=sizes.__getitem__), sizes, limit):
            with self._running(), torch.random.fork_rng():
                torch.manual_seed(sampling.seed)
                texts = self._write([tokens[at] for at in batch], sampling)
            yield {
                at: Reply(text=text.strip(), tokens=len(tokens[at]), cut_off=cut_off)
                for at, (text, cut_off) in zip(batch, texts, strict=True)
            }

    def _write(self, prompts: list[list[int]], sampling: Sampling) -> list[tuple[str, bool]]:
        """Each text, and whether it was cut off."""
        tokenizer, seq2seq = self.tokenizer.pretrained, self.checkpoint.config.is_encoder_decoder
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        inputs = tokenizer.pad(
            {"input_ids": prompts}, padding_side="right" if seq2seq else "left", return_tensors="pt"
        ).to(self.checkpoint.device)
        network = self.checkpoint.network(DTYPES[self.precision])
        written = network.generate(
            **inputs,
            max_new_tokens=sampling.max_tokens,
            do_sample=sampling.temperature > 0,
            temperature=sampling.temperature or None,
            pad_token_id=tokenizer.pad_token_id,
        )
        new = written if seq2seq else written[:, inputs["input_ids"].shape[1] :]
        ends = torch.tensor(network.generation_config.eos_token_id or [], device=new.device)
        texts = tokenizer.batch_decode(new, skip_special_tokens=True)
        return list(zip(texts, (~torch.isin(new, ends).any(dim=1)).tolist(), strict=True))

    @contextmanager
    def _running(self) -> Iterator[None]:
        with self._lock, torch.inference_mode():
            yield
