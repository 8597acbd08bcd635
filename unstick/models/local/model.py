"""A Model that runs on this machine."""

import threading
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import torch

from unstick.folders import cache_folder
from unstick.models.base import LOCAL, Model, Replies, Reply, Sampling, ScoringRequest
from unstick.models.budget import Budget
from unstick.models.local.arithmetic import Arithmetic
from unstick.models.local.checkpoint import Checkpoint
from unstick.models.local.files import locate
from unstick.models.local.hardware import DTYPES, batches, best_precision
from unstick.models.local.llama import llama_forward
from unstick.models.local.precision import mixed_precision
from unstick.models.local.scoring import ForwardPass, TokenizedPrompt, plain_forward, score_prompts
from unstick.models.local.t5 import t5_forward
from unstick.models.local.tokenizer import Tokenizer
from unstick.models.local.tree import AnswerTree

# Part of every cache key. Raise it with any change that moves a score.
SCORING_VERSION = "2"
PROMPTS_AT_ONCE = 4096
TOKENS_A_WRITING_BATCH = 4096
# Smaller chat models do not keep to the format of DSPy's proposers. Embeddings are not counted.
WRITER_PARAMETERS = 4e8
# About twice the mean by which mixed precision moves each family's log-odds.
ROUNDING: dict[ForwardPass, float] = {t5_forward: 0.15, llama_forward: 0.2}


class LocalModel(Model):
    """A Hugging Face model, scored by one forward pass. Its weights load on a cache miss."""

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
        plain = self.checkpoint.forward is plain_forward and self.checkpoint.device == "cpu"
        return self._asked_precision or (
            "fp32" if plain else best_precision(self.checkpoint.device)
        )

    @property
    def rounding(self) -> float:
        return 0.0 if self.precision == "fp32" else ROUNDING.get(self.checkpoint.forward, 0.0)

    @property
    def unrounded(self) -> Model:
        twin = LocalModel(self.name, precision="fp32", checkpoint=self.checkpoint)
        twin.cache = self.cache
        return twin

    @property
    def identity(self) -> dict[str, str]:
        return {
            "revision": self.checkpoint.files.revision,
            "precision": self.precision,
            "scoring": SCORING_VERSION,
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
    def can_write(self) -> bool:
        config = self.checkpoint.config.get_text_config()
        if config.is_encoder_decoder or not self.tokenizer.pretrained.chat_template:
            return False
        return bool(12 * config.num_hidden_layers * config.hidden_size**2 >= WRITER_PARAMETERS)

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(tokens) for tokens in self.tokenizer.prompts(texts)]

    def readable_share(self, texts: Sequence[str]) -> list[float]:
        return self.tokenizer.readable_share(texts)

    def tells_apart(self, words: Sequence[str]) -> bool:
        spelled = self.tokenizer.answers(words)
        return len(set(spelled)) == len(words) and min(self.readable_share(words)) > 0.5

    def _score(self, requests: list[ScoringRequest], state: bool) -> Replies:
        for start in range(0, len(requests), PROMPTS_AT_ONCE):
            some = requests[start : start + PROMPTS_AT_ONCE]
            with self._lock, torch.inference_mode():
                for replies in self._replies(some, self._arithmetic, state):
                    yield {start + at: reply for at, reply in replies.items()}

    def _replies(
        self, requests: Sequence[ScoringRequest], arithmetic: Arithmetic, state: bool = False
    ) -> Replies:
        prompts = self.tokenizer.prompts([prompt for prompt, _ in requests])
        tokenized = [
            TokenizedPrompt(prompt, self._tree(answers.words), answers.several)
            for prompt, (_, answers) in zip(prompts, requests, strict=True)
        ]
        return score_prompts(self.checkpoint.forward, self._network, tokenized, arithmetic, state)

    @property
    def _network(self) -> Any:
        plain = self.checkpoint.forward is plain_forward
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
        for batch in batches(sizes, limit):
            with self._lock, torch.inference_mode(), torch.random.fork_rng():
                torch.manual_seed(sampling.seed)
                replies = self._write([tokens[at] for at in batch], sampling)
            yield dict(zip(batch, replies, strict=True))

    def _write(self, prompts: list[list[int]], sampling: Sampling) -> list[Reply]:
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
        return [
            Reply(text=text.strip(), tokens=len(prompt), cut_off=not torch.isin(row, ends).any())
            for text, prompt, row in zip(texts, prompts, new, strict=True)
        ]
