"""A Model that runs on this machine."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
import transformers

from unstick.programs.errors import UnstickError
from unstick.programs.models.base import Answers, Model, Replies, Reply, Sampling
from unstick.programs.models.budget import Budget
from unstick.programs.models.local import packed, t5
from unstick.programs.models.local.hardware import PRECISIONS, best_device, best_precision
from unstick.programs.models.local.reader import Item, Reader, Reading, batches, read_plainly
from unstick.programs.models.local.source import locate
from unstick.programs.models.local.tokenizer import Tokenizer
from unstick.programs.models.local.tree import AnswerTree

PREFIX = "hf/"
# Part of every cache key. Raise it with any change that moves a score.
SCORING_VERSION = "1"
PROMPTS_AT_ONCE = 4096
TOKENS_A_WRITING_BATCH = 4096
# Room for an answer's own tokens, after the prompt of a decoder-only model.
ANSWER_ROOM = 32
# Where several answers may apply, one is on if it is at least this likely beside its best rival.
RIVAL_SHARE = 0.5


class LocalModel(Model):
    """Scores with one forward pass. The weights load only when the cache lacks an answer."""

    has_state = True

    def __init__(
        self,
        name: str,
        *,
        revision: str | None = None,
        precision: str | None = None,
        budget: Budget | None = None,
    ) -> None:
        super().__init__(name, budget)
        self.source = locate(name.removeprefix(PREFIX), revision)
        self.device = best_device()
        self.precision = precision or best_precision(self.device)
        self._lock = threading.Lock()
        self._tree = lru_cache(256)(lambda words: AnswerTree(self.tokenizer.answers(words)))

    @property
    def identity(self) -> dict[str, str]:
        return {
            "revision": self.source.revision,
            "precision": self.precision,
            "scoring": SCORING_VERSION,
        }

    @property
    def record(self) -> dict[str, str]:
        return super().record | {"name": PREFIX + self.source.portable_name, "device": self.device}

    @cached_property
    def config(self) -> Any:
        return self._load(transformers.AutoConfig)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self._load(transformers.AutoTokenizer), self.config.is_encoder_decoder)

    @cached_property
    def network(self) -> Any:
        seq2seq = self.config.is_encoder_decoder
        kind = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
        network, loading = self._load(
            kind, dtype=PRECISIONS[self.precision], output_loading_info=True
        )
        if loading["missing_keys"] or not network.can_generate():
            raise UnstickError(f"{self.name} is not a language model that can write an answer.")
        return network.to(self.device).eval()

    @cached_property
    def window(self) -> int | None:
        names = ("max_position_embeddings", "n_positions", "sliding_window")
        limits = [getattr(self.config, name, None) for name in names]
        longest = min(filter(None, [*limits, self.tokenizer.pretrained.model_max_length]))
        return int(longest) - (0 if self.config.is_encoder_decoder else ANSWER_ROOM)

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(tokens) for tokens in self.tokenizer.prompts(texts)]

    def readable_share(self, texts: Sequence[str]) -> list[float]:
        return self.tokenizer.readable_share(texts)

    def tells_apart(self, words: Sequence[str]) -> bool:
        spelled = self.tokenizer.answers(words)
        return len(set(spelled)) == len(words) and min(self.readable_share(words)) > 0.5

    def _score(self, requests: list[tuple[str, Answers]], state: bool) -> Replies:
        for start in range(0, len(requests), PROMPTS_AT_ONCE):
            some = requests[start : start + PROMPTS_AT_ONCE]
            prompts = self.tokenizer.prompts([prompt for prompt, _ in some])
            trees = [self._tree(answers.words) for _, answers in some]
            items = [Item(*pair) for pair in zip(prompts, trees, strict=True)]
            with self._running():
                for readings in self._reader(self.network, items):
                    yield {
                        start + at: _reply(items[at], reading, some[at][1].several, state)
                        for at, reading in readings.items()
                    }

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
                at: Reply(text=text.strip(), tokens=len(tokens[at]))
                for at, text in zip(batch, texts, strict=True)
            }

    def _write(self, prompts: list[list[int]], sampling: Sampling) -> list[str]:
        tokenizer, seq2seq = self.tokenizer.pretrained, self.config.is_encoder_decoder
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        inputs = tokenizer.pad(
            {"input_ids": prompts}, padding_side="right" if seq2seq else "left", return_tensors="pt"
        ).to(self.device)
        written = self.network.generate(
            **inputs,
            max_new_tokens=sampling.max_tokens,
            do_sample=sampling.temperature > 0,
            temperature=sampling.temperature or None,
            pad_token_id=tokenizer.pad_token_id,
        )
        new = written if seq2seq else written[:, inputs["input_ids"].shape[1] :]
        return list(tokenizer.batch_decode(new, skip_special_tokens=True))

    @property
    def _reader(self) -> Reader:
        if self.config.model_type in t5.ARCHITECTURES:
            return t5.read_t5
        return (
            packed.read_packed if self.config.model_type in packed.ARCHITECTURES else read_plainly
        )

    @contextmanager
    def _running(self) -> Iterator[None]:
        with self._lock, torch.inference_mode():
            yield

    def _load(self, kind: Any, **options: Any) -> Any:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            return kind.from_pretrained(self.source.place, **self.source.arguments, **options)
        except (OSError, ValueError) as error:
            raise UnstickError(f"Cannot load {self.name}: {str(error).splitlines()[0]}") from None


def _reply(item: Item, reading: Reading, several: bool, state: bool) -> Reply:
    shares = np.array(item.tree.probabilities(reading.logits))
    if not np.isfinite(shares).all():
        return Reply(status="failed", text="The model's output was not a number.")
    if several:
        second, first = map(float, np.sort(shares)[-2:])
        shares = shares / (shares + RIVAL_SHARE * np.where(shares == first, second, first))
    return Reply(
        probabilities=tuple(shares),
        state=reading.state.cpu().half().numpy().tobytes() if state else b"",
        tokens=len(item.prompt),
    )
