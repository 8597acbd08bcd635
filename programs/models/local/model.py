"""A Model that runs on this machine."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
import transformers

from unstick.programs.counts import Floats
from unstick.programs.errors import UnstickError
from unstick.programs.folders import cache_folder
from unstick.programs.models.base import Answers, Model, Replies, Reply, Sampling
from unstick.programs.models.budget import Budget
from unstick.programs.models.local import hardware
from unstick.programs.models.local.arithmetic import Arithmetic, Prepacked
from unstick.programs.models.local.llama import read_llama
from unstick.programs.models.local.mixed import mixed_precision
from unstick.programs.models.local.reader import Item, Reader, Reading, batches, read_plainly
from unstick.programs.models.local.source import locate
from unstick.programs.models.local.t5 import read_t5
from unstick.programs.models.local.tokenizer import Tokenizer
from unstick.programs.models.local.tree import AnswerTree

PREFIX = "hf/"
# Part of every cache key. Raise it with any change that moves a score.
SCORING_VERSION = "2"
READERS: dict[str, Reader] = {"t5": read_t5} | dict.fromkeys(
    ("llama", "mistral", "phi3", "qwen2", "qwen3"), read_llama
)
PROMPTS_AT_ONCE = 4096
TOKENS_A_WRITING_BATCH = 4096
# Room for an answer's own tokens, after the prompt of a decoder-only model.
ANSWER_ROOM = 32
# Where several answers may apply, one is on if it is at least this likely beside its best rival.
RIVAL_SHARE = 0.5
# An answer that wins by less than this in log-odds is scored again, in fp32. Rounding moves a
# decoder-only network's scores further than T5's.
CLOSE_CALL: dict[Reader, float] = {read_t5: 0.15, read_llama: 0.2}

Request = tuple[str, Answers]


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
        self.device = hardware.best_device()
        self.precision = precision or hardware.best_precision(self.device)
        self.tokens_a_batch = hardware.tokens_a_batch(self.device)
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
        """In the precision's dtype, for transformers' own forward pass."""
        return self._network(hardware.DTYPES[self.precision])

    @cached_property
    def _weights(self) -> Any:
        """For our own. A CPU leaves them as stored: unrounded, and mapped from their file."""
        as_stored = self._prepacks and self.config.model_type in READERS
        return self._network("auto") if as_stored else self.network

    @property
    def _prepacks(self) -> bool:
        return self.precision != "fp32" and hardware.has_onednn(self.device)

    @cached_property
    def _arithmetic(self) -> Arithmetic:
        if self.precision == "mixed" and self.config.model_type in READERS:
            name = f"{self.source.revision}-{SCORING_VERSION}.npz"
            return mixed_precision(self._weights, self._shares, cache_folder() / "int8" / name)
        return (Prepacked if self._prepacks else Arithmetic)(hardware.DTYPES[self.precision])

    def _network(self, dtype: torch.dtype | str) -> Any:
        seq2seq = self.config.is_encoder_decoder
        kind = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
        network, loading = self._load(kind, dtype=dtype, output_loading_info=True)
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

    def _score(self, requests: list[Request], state: bool) -> Replies:
        margin = 0.0 if self.precision == "fp32" else CLOSE_CALL.get(self._reader, 0.0)
        for start in range(0, len(requests), PROMPTS_AT_ONCE):
            some = dict(enumerate(requests[start : start + PROMPTS_AT_ONCE], start))
            close: dict[int, Request] = {}
            with self._running():
                for replies in self._replies(some, self._arithmetic, state):
                    for at, reply in replies.items():
                        if margin and _is_close(reply, some[at][1].several, margin):
                            close[at] = some[at]
                    yield {at: reply for at, reply in replies.items() if at not in close}
                yield from self._replies(close, Arithmetic(torch.float32), state)

    def _shares(self, requests: Sequence[Request], arithmetic: Arithmetic) -> list[list[float]]:
        ready = self._replies(dict(enumerate(requests)), arithmetic, state=False)
        replies = {at: reply for batch in ready for at, reply in batch.items()}
        return [list(replies[at].probabilities) for at in range(len(requests))]

    def _replies(
        self, requests: dict[int, Request], arithmetic: Arithmetic, state: bool
    ) -> Replies:
        """When memory runs out, what is left is read in batches of half the size."""
        prompts = self.tokenizer.prompts([prompt for prompt, _ in requests.values()])
        left = {
            at: Item(prompt, self._tree(answers.words))
            for (at, (_, answers)), prompt in zip(requests.items(), prompts, strict=True)
        }
        while left:
            places, items = list(left), list(left.values())
            try:
                for readings in self._reader(self._weights, items, arithmetic, self.tokens_a_batch):
                    done = {places[at]: reading for at, reading in readings.items()}
                    yield {
                        at: _reply(left.pop(at), reading, requests[at][1].several, state)
                        for at, reading in done.items()
                    }
            except RuntimeError as error:
                if not hardware.is_out_of_memory(error):
                    raise
                if not self.tokens_a_batch:
                    raise UnstickError(
                        f"{self.name} runs out of memory on a single prompt. Use a smaller model."
                    ) from None
                self.tokens_a_batch //= 2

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
        return READERS.get(self.config.model_type, read_plainly)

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
    return Reply(
        probabilities=tuple(against_best_rival(shares) if several else shares),
        state=reading.state.cpu().half().numpy().tobytes() if state else b"",
        tokens=len(item.prompt),
    )


def against_best_rival(shares: Floats) -> Floats:
    """From shares that sum to 1, to each answer's own probability of applying."""
    second, first = map(float, np.sort(shares)[-2:])
    return shares / (shares + RIVAL_SHARE * np.where(shares == first, second, first))


def _is_close(reply: Reply, several: bool, margin: float) -> bool:
    """Whether rounding could have decided it. An output that was not a number is retried too."""
    if reply.status != "ok":
        return True
    *_, second, first = shares = np.sort(reply.probabilities)
    leads = np.maximum(shares, 1 - shares) if several else first
    rivals = 1 - leads if several else second
    return bool(np.any(leads < rivals * np.exp(margin)))
