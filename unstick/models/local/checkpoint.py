"""A local Model's files, each loaded when it is first needed."""

from functools import cached_property
from typing import Any

import torch
import transformers

from unstick.errors import UnstickError
from unstick.models.local.attention import use_blockwise_attention
from unstick.models.local.files import ModelFiles, quieten_transformers
from unstick.models.local.hardware import DTYPES, best_device
from unstick.models.local.linear import swap_linear_layers
from unstick.models.local.memory import check_fits, free_memory
from unstick.models.local.tokenizer import Tokenizer

# Room for an answer's own tokens, after the prompt of a decoder-only model.
ANSWER_ROOM = 32


class Checkpoint:
    """A model's config, tokenizer and weights."""

    def __init__(self, name: str, files: ModelFiles) -> None:
        self.name, self.files, self.device = name, files, best_device()

    @cached_property
    def config(self) -> Any:
        return self._load(transformers.AutoConfig)

    @property
    def text_config(self) -> Any:
        """A multimodal model keeps its language model's settings apart."""
        return self.config.get_text_config(decoder=True)

    @property
    def kind(self) -> Any:
        """The class of transformers that loads it."""
        if self.config.is_encoder_decoder:
            return transformers.AutoModelForSeq2SeqLM
        if type(self.config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            return transformers.AutoModelForCausalLM
        return transformers.AutoModelForImageTextToText

    @property
    def is_quantized(self) -> bool:
        return bool(getattr(self.config, "quantization_config", None))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        pretrained = self._load(transformers.AutoTokenizer)
        # Without its files, transformers makes up a tokenizer that has only the special tokens.
        if len(pretrained) < 2 * len(pretrained.all_special_ids):
            raise UnstickError(f"Cannot load {self.name}: it has no tokenizer files.")
        return Tokenizer(pretrained, self.config.is_encoder_decoder)

    @cached_property
    def window(self) -> int:
        longest = positions_of(self.text_config) or self.tokenizer.pretrained.model_max_length
        return int(longest) - (0 if self.config.is_encoder_decoder else ANSWER_ROOM)

    def network(self, precision: str) -> Any:
        """A new network. On a CPU its weights stay as they are stored, and are memory-mapped."""
        options: dict[str, Any] = {"dtype": DTYPES.get(precision, "auto")}
        if self.device == "cpu":
            options["dtype"] = "auto"
        else:
            options |= {"device_map": "auto", "max_memory": free_memory(self.device)}
        network, loading = self._load(self.kind, output_loading_info=True, **options)
        if loading["missing_keys"] or not network.can_generate():
            raise self._refusal
        if self.device == "cpu" and not self.is_quantized:
            prepare_for_cpu(network, DTYPES[precision])
        return network

    def skeleton(self) -> Any:
        """The network with no weights, which takes no memory."""
        try:
            with torch.device("meta"):
                return self.kind.from_config(self.config)
        except ValueError:
            raise self._refusal from None

    def check_fits(self, precision: str) -> None:
        """Refuse a network that is too large for this machine."""
        check_fits(self.name, self.skeleton(), self.device, precision)

    def _load(self, kind: Any, **options: Any) -> Any:
        quieten_transformers()
        try:
            return kind.from_pretrained(self.files.place, **self.files.arguments, **options)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise UnstickError(f"Cannot load {self.name}: {cause}") from None

    @property
    def _refusal(self) -> UnstickError:
        return UnstickError(f"{self.name} is not a language model that can write an answer.")


def prepare_for_cpu(network: Any, dtype: torch.dtype) -> None:
    swap_linear_layers(network.requires_grad_(False), dtype)
    use_blockwise_attention(network, dtype)


def positions_of(config: Any) -> int:
    """The most tokens that a network reads, or 0 if its config does not say."""
    limit = getattr(config, "max_position_embeddings", 0) or getattr(config, "n_positions", 0)
    rope = getattr(config, "rope_parameters", None) or {}
    original = rope.get("original_max_position_embeddings") or limit
    if rope.get("rope_type") == "yarn":
        return max(limit, int(original * (rope.get("factor") or 1)))
    # Past this, LongRoPE moves every position of a batch, so one text would change another's score.
    return original if rope.get("rope_type") == "longrope" else limit
