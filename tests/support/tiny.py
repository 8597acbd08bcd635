"""Tiny random networks of many families, and their scores by plain forward passes."""

import torch
import transformers

TOKENS = {"vocab_size": 64, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
SIZES = TOKENS | {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 3}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
MIXED = ["sliding_attention", "full_attention", "sliding_attention"]
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 3}
VISION |= {"num_attention_heads": 2, "image_size": 16, "patch_size": 8}
NO_HEAD_SIZE = {"head_dim": None, "num_key_value_heads": None}

PACKED = {
    "llama": {"attention_bias": True},
    "smollm3": {"no_rope_layer_interval": 2},
    "mistral": {"sliding_window": 5},
    "qwen2": {"use_sliding_window": True, "sliding_window": 5, "layer_types": MIXED},
    "qwen3_moe": EXPERTS,
    "phi3": {"partial_rotary_factor": 0.5, "sliding_window": 6},
    "gemma2": {"sliding_window": 5, "final_logit_softcapping": 2.0},
    "gpt_oss": {"sliding_window": 5, "num_local_experts": 4},
    "llama4_text": {"attention_chunk_size": 6, "num_local_experts": 2, "intermediate_size_mlp": 32},
    "cohere2": {"sliding_window": 5, "logit_scale": 0.3},
    "granite": {"logits_scaling": 3.0, "embedding_multiplier": 2.0},
    "olmo2": {},
    "gpt2": {},
    "gemma3": {"text_config": SIZES | {"sliding_window": 5, "layer_types": MIXED}},
    "mistral3": {"text_config": SIZES | {"model_type": "mistral"}},
}
PADDED = {
    "bloom": NO_HEAD_SIZE,
    "mamba": NO_HEAD_SIZE | {"state_size": 4},
    "lfm2": {"layer_types": ["conv", "full_attention", "conv"]},
    "bart": {"decoder_layers": 3, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8},
}
# The original T5 has tied embeddings and a ReLU.
FAMILIES = (
    PACKED | PADDED | {"t5": {"d_ff": 32, "num_decoder_layers": 3, "num_key_value_heads": None}}
)


def tiny(family):
    torch.manual_seed(0)
    own, kind = FAMILIES.get(family, {}), transformers.AutoModelForCausalLM
    options = {name: value for name, value in (SIZES | own).items() if value is not None}
    if "text_config" in own:
        options, kind = (
            own | {"vision_config": dict(VISION)},
            transformers.AutoModelForImageTextToText,
        )
    config = transformers.AutoConfig.for_model(family, **options)
    if config.is_encoder_decoder:
        config.decoder_start_token_id, kind = 0, transformers.AutoModelForSeq2SeqLM
    network = kind.from_config(config).eval()
    # Biases start at 0 and norms at 1, where leaving one out would go unseen.
    for weights in network.parameters():
        weights.data += 0.2 * torch.randn_like(weights)
    return network


@torch.no_grad()
def plain_pass(network, prompt, answer=()):
    """The logits from the prompt's end on, and each depth's state there. It shares no code."""
    if network.config.is_encoder_decoder:
        written = torch.tensor([[network.generation_config.decoder_start_token_id, *answer]])
        output = network(
            torch.tensor([prompt]), decoder_input_ids=written, output_hidden_states=True
        )
        return output.logits[0], [state[0, 0] for state in output.decoder_hidden_states]
    output = network(torch.tensor([[*prompt, *answer]]), output_hidden_states=True, use_cache=False)
    end = len(prompt) - 1
    return output.logits[0, end:], [state[0, end] for state in output.hidden_states]


def plain_probabilities(network, prompt, answers):
    """Each answer in full, among the tokens that continue some answer."""
    probabilities = []
    for answer in answers:
        logits, probability = plain_pass(network, prompt, answer)[0], 1.0
        for step, token in enumerate(answer):
            rivals = sorted({other[step] for other in answers if other[:step] == answer[:step]})
            probability *= float(logits[step, rivals].softmax(0)[rivals.index(token)])
        probabilities.append(probability)
    return probabilities
