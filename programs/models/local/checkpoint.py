"""A local Model's files, each loaded when it is first needed."""

from functools import cached_property
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from unstick.programs.errors import UnstickError
from unstick.programs.models.local.hardware import best_device, is_out_of_memory
from unstick.programs.models.local.llama import read_llama
from unstick.programs.models.local.reader import Reader, read_plainly
from unstick.programs.models.local.source import Source, quieten_transformers
from unstick.programs.models.local.t5 import read_t5
from unstick.programs.models.local.tokenizer import Tokenizer

READERS: dict[str, Reader] = {"t5": read_t5} | dict.fromkeys(
    ("llama", "mistral", "phi3", "qwen2", "qwen3"), read_llama
)
# Room for an answer's own tokens, after the prompt of a decoder-only model.
ANSWER_ROOM = 32


class Checkpoint:
    def __init__(self, name: str, source: Source) -> None:
        self.name, self.source, self.device = name, source, best_device()
        self.networks: dict[torch.dtype | str, Any] = {}

    @cached_property
    def config(self) -> Any:
        return self._load(transformers.AutoConfig)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        pretrained = self._load(transformers.AutoTokenizer)
        # Without its files, transformers makes up a tokenizer that has only the special tokens.
        if len(pretrained) < 2 * len(pretrained.all_special_ids):
            raise UnstickError(f"Cannot load {self.name}: it has no tokenizer files.")
        return Tokenizer(pretrained, self.config.is_encoder_decoder)

    @property
    def reader(self) -> Reader:
        # Only transformers' own layers know the scales of weights that are stored quantized.
        if getattr(self.config, "quantization_config", None):
            return read_plainly
        return READERS.get(self.config.model_type, read_plainly)

    @cached_property
    def window(self) -> int:
        names = ["max_position_embeddings", "n_positions"]
        if self.reader is read_llama:
            # Past these, attention and positions follow other rules than it knows.
            names += ["sliding_window", "original_max_position_embeddings"]
        limits = [getattr(self.config, name, None) for name in names]
        longest = min(filter(None, [*limits, self.tokenizer.pretrained.model_max_length]))
        return int(longest) - (0 if self.config.is_encoder_decoder else ANSWER_ROOM)

    def network(self, dtype: torch.dtype | str = "auto") -> Any:
        """By default as it is stored: unrounded and, on a CPU, mapped from its file."""
        if dtype == self.config.dtype:
            dtype = "auto"
        if dtype not in self.networks:
            self.networks[dtype] = self._load_network(dtype)
        return self.networks[dtype]

    def _load_network(self, dtype: torch.dtype | str) -> Any:
        seq2seq = self.config.is_encoder_decoder
        kind = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
        network, loading = self._load(kind, dtype=dtype, output_loading_info=True)
        if loading["missing_keys"] or not network.can_generate():
            raise UnstickError(f"{self.name} is not a language model that can write an answer.")
        try:
            return network.to(self.device).eval()
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise UnstickError(f"{self.name} does not fit the memory of {self.device}.") from None

    def _load(self, kind: Any, **options: Any) -> Any:
        quieten_transformers()
        try:
            return kind.from_pretrained(self.source.place, **self.source.arguments, **options)
        except (OSError, ValueError, ImportError, SafetensorError) as error:
            raise UnstickError(f"Cannot load {self.name}: {str(error).splitlines()[0]}") from None
