"""A local Model's files, each loaded when it is first needed."""

from functools import cached_property
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from unstick.errors import UnstickError
from unstick.models.local.files import ModelFiles, quieten_transformers
from unstick.models.local.hardware import best_device, is_out_of_memory
from unstick.models.local.llama import llama_forward
from unstick.models.local.scoring import ForwardPass, plain_forward
from unstick.models.local.t5 import t5_forward
from unstick.models.local.tokenizer import Tokenizer

FORWARD_PASSES: dict[str, ForwardPass] = {"t5": t5_forward} | dict.fromkeys(
    ("llama", "mistral", "phi3", "qwen2", "qwen3"), llama_forward
)
# Room for an answer's own tokens, after the prompt of a decoder-only model.
ANSWER_ROOM = 32


class Checkpoint:
    """A model's config, tokenizer and weights, shared by its precisions."""

    def __init__(self, name: str, files: ModelFiles) -> None:
        self.name, self.files, self.device = name, files, best_device()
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
    def forward(self) -> ForwardPass:
        # Only transformers' own layers know the scales of weights that are stored quantized.
        if getattr(self.config, "quantization_config", None):
            return plain_forward
        return FORWARD_PASSES.get(self.config.model_type, plain_forward)

    @cached_property
    def window(self) -> int:
        names = ["max_position_embeddings", "n_positions"]
        if self.forward is llama_forward:
            # Past these, attention and positions follow other rules than it knows.
            names += ["sliding_window", "original_max_position_embeddings"]
        limits = [getattr(self.config, name, None) for name in names]
        longest = min(filter(None, [*limits, self.tokenizer.pretrained.model_max_length]))
        return int(longest) - (0 if self.config.is_encoder_decoder else ANSWER_ROOM)

    def network(self, dtype: torch.dtype | str = "auto") -> Any:
        """The network in a dtype. By default as stored: unrounded and, on a CPU, memory-mapped."""
        if dtype == self.config.dtype:
            dtype = "auto"
        if dtype in self.networks:
            return self.networks[dtype]
        seq2seq = self.config.is_encoder_decoder
        kind = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
        network, loading = self._load(kind, dtype=dtype, output_loading_info=True)
        if loading["missing_keys"] or not network.can_generate():
            raise UnstickError(f"{self.name} is not a language model that can write an answer.")
        try:
            return self.networks.setdefault(dtype, network.to(self.device).eval())
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise UnstickError(f"{self.name} does not fit the memory of {self.device}.") from None

    def _load(self, kind: Any, **options: Any) -> Any:
        quieten_transformers()
        try:
            return kind.from_pretrained(self.files.place, **self.files.arguments, **options)
        except (OSError, ValueError, ImportError, SafetensorError) as error:
            raise UnstickError(f"Cannot load {self.name}: {str(error).splitlines()[0]}") from None
