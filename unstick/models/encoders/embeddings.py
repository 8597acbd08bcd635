"""Sentence embeddings, cached like a Model's answers."""

import hashlib
import json
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import dspy
import numpy as np
import regex
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

from unstick.errors import UnstickError
from unstick.models.cache import Cache
from unstick.models.local.files import ModelFiles, locate, quieten_transformers
from unstick.objectives import Flags

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MULTILINGUAL_NOTE = (
    f"Many training texts are not in English, so the sentence encoder is {MULTILINGUAL_ENCODER}."
)
NOT_LATIN = regex.compile(r"[[\p{L}\p{M}]--[\p{Latin}\p{Inherited}]]", regex.V1)
HOSTED = "openai/"
# What these families were trained to see before a text. BGE needs none to compare two texts.
PREFIXES = {"e5-": "query: ", "instructor-": "Represent the statement: "}
# Encoders read a few hundred tokens, so tokenizing more than this is wasted.
MOST_CHARACTERS = 4000
TOKENS_A_BATCH = 2048
NEIGHBOUR_CELLS_AT_ONCE = 20_000_000

type Vectors = NDArray[np.float32]


class Encoder:
    """A sentence encoder, which gives cached vectors of length 1.

    Only a name that the user typed may be a hosted one: an export's could send texts anywhere.
    An `exact` one runs in fp32, and so finds the same neighbours on any processor.
    """

    def __init__(
        self,
        name: str = DEFAULT_ENCODER,
        revision: str | None = None,
        may_be_hosted: bool = False,
        exact: bool = False,
    ) -> None:
        self.name, self.exact = name, exact
        self._files = None if may_be_hosted and name.startswith(HOSTED) else locate(name, revision)
        self.revision = self._files.revision if self._files else name
        self.prefix = next((text for part, text in PREFIXES.items() if part in name.lower()), "")

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @cached_property
    def _cache(self) -> Cache:
        return Cache()

    @property
    def record(self) -> dict[str, Any]:
        """What an export says about it."""
        return {"name": self.name, "revision": self.revision, "exact": self.exact}

    def notes(self) -> list[str]:
        return [MULTILINGUAL_NOTE] if self.name == MULTILINGUAL_ENCODER else []

    @property
    def tokenizer(self) -> Any:
        return _tokenizer(self.name, self.revision)

    def readable_share(self, words: Sequence[str], alphabet: str | None = None) -> list[float]:
        """For each word, the share of its characters that the tokenizer knows.

        An English encoder spells some other scripts and understands none. Given an `alphabet` of
        the letters that a classifier has learnt to read through it, the others are lost too.
        """
        unknown = {self.tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}
        shares = []
        for word, tokens in zip(words, self.tokenizer.encode_batch(list(words)), strict=True):
            spans = zip(tokens.ids, tokens.offsets, strict=True)
            lost = {at for id_, span in spans if id_ in unknown for at in range(*span)}
            if alphabet is not None and self.name != MULTILINGUAL_ENCODER:
                lost |= {at.start() for at in NOT_LATIN.finditer(word) if at[0] not in alphabet}
            shares.append(1 - len(lost) / len(word))
        return shares

    @property
    def window(self) -> int:
        """The tokens that it reads of a text."""
        return int(
            self.tokenizer.truncation["max_length"] - len(self.tokenizer.encode(self.prefix))
        )

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        encoded = self.tokenizer.encode_batch(list(texts), add_special_tokens=False)
        return [len(first) + sum(map(len, first.overflowing)) for first in encoded]

    def shortens(self, texts: Sequence[str]) -> Flags:
        """Whether each text is truncated."""
        encoded = self.tokenizer.encode_batch([self.prefix + t[:MOST_CHARACTERS] for t in texts])
        pairs = zip(texts, encoded, strict=True)
        return np.array(
            [len(text) > MOST_CHARACTERS or bool(tokens.overflowing) for text, tokens in pairs]
        )

    def embed(self, texts: Sequence[str]) -> Vectors:
        """A vector for each text. Only those that the cache lacks are computed."""
        inputs = [text[:MOST_CHARACTERS] for text in texts]
        dtype = _dtype(self.exact) if self._files else None
        start = f"embedding {self.revision} {dtype} {self.prefix}"
        keys = [hashlib.sha256((start + text).encode()).digest()[:16] for text in inputs]
        vectors = self._cache.get(keys)
        missing = {key: text for key, text in zip(keys, inputs, strict=True) if key not in vectors}
        if missing:
            computed = self._compute(list(missing.values()))
            new = dict(zip(missing, map(bytes, computed.astype(np.float16)), strict=True))
            self._cache.put(new)
            vectors |= new
        joined = np.frombuffer(b"".join(vectors[key] for key in keys), dtype=np.float16)
        matrix = joined.reshape(len(keys), -1).astype(np.float32)
        return np.asarray(matrix / np.linalg.norm(matrix, axis=1, keepdims=True))

    def _compute(self, texts: list[str]) -> Vectors:
        if self._files:
            return _encode(_network(self._files, _dtype(self.exact)), texts, self.prefix)
        try:
            return np.asarray(dspy.Embedder(self.name, caching=False)(texts))
        except Exception as error:
            # The provider's own message may quote the key.
            raise UnstickError(f"The encoder {self.name} failed: {type(error).__name__}.") from None


def _encode(network: Any, texts: list[str], prefix: str) -> Vectors:
    """In batches of like length in tokens. The library sorts by characters, which pads far more."""
    from unstick.models.local.hardware import batches

    lengths = [len(tokens) for tokens in network.tokenizer(texts, truncation=True)["input_ids"]]
    vectors: dict[int, Vectors] = {}
    for batch in batches(lengths, TOKENS_A_BATCH):
        encoded = network.encode([texts[at] for at in batch], prompt=prefix, batch_size=len(batch))
        vectors.update(zip(batch, encoded, strict=True))
    return np.stack([vectors[at] for at in range(len(texts))])


@cache
def _tokenizer(name: str, revision: str) -> Any:
    """Without the weights, which a rerun on cached embeddings never loads."""
    try:
        vocabulary, settings = (
            Path(hf_hub_download(name, file, revision=revision)).read_text(encoding="utf-8")
            for file in ("tokenizer.json", "sentence_bert_config.json")
        )
    except OSError as error:
        raise UnstickError(f"Cannot get the tokenizer of the encoder {name}: {error}") from None
    tokenizer = Tokenizer.from_str(vocabulary)
    tokenizer.no_padding()
    tokenizer.enable_truncation(json.loads(settings)["max_seq_length"])
    return tokenizer


@cache
def _network(files: ModelFiles, dtype: Any) -> Any:
    from sentence_transformers import SentenceTransformer

    from unstick.models.local.hardware import best_device

    quieten_transformers()
    return SentenceTransformer(
        files.place, device=best_device(), model_kwargs={"dtype": dtype}, **files.arguments
    )


@cache
def _dtype(exact: bool) -> Any:
    from unstick.models.local.hardware import DTYPES, best_device, best_precision

    return DTYPES["fp32" if exact else best_precision(best_device())]


def nearest(queries: Vectors, pool: Vectors, count: int) -> NDArray[np.intp]:
    """For each query, the positions of the most similar vectors, nearest first."""
    count = min(count, len(pool))
    found = []
    for some in np.array_split(queries, len(queries) * len(pool) // NEIGHBOUR_CELLS_AT_ONCE + 1):
        distances = -(some @ pool.T)
        best = np.argpartition(distances, count - 1, axis=1)[:, :count]
        order = np.take_along_axis(distances, best, axis=1).argsort(axis=1, kind="stable")
        found.append(np.take_along_axis(best, order, axis=1))
    return np.concatenate(found)
