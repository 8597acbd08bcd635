"""A forward pass for Llama and its kin that computes the prompts' shared beginning once."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from unstick.models.local.arithmetic import HIDDEN, Arithmetic, attend, norm
from unstick.models.local.hardware import batches
from unstick.models.local.scoring import ForwardOutput, Outputs, Prompts, TokenizedPrompt

# For each layer, the keys and values of the tokens that all prompts start with.
Prefix = list[tuple[Tensor, Tensor]]


def llama_forward(network: Any, prompts: Prompts, arithmetic: Arithmetic, limit: int) -> Outputs:
    """Run the shared prefix once, then each prompt's own tokens and its answer tree."""
    shared = _shared_length([prompt.ids for prompt in prompts])
    prefix = _prefix(network.model, prompts[0], shared, arithmetic.dtype) if shared else []
    own = [TokenizedPrompt(prompt.ids[shared:], prompt.tree) for prompt in prompts]
    sizes = [len(prompt.ids) + len(prompt.tree.tokens) for prompt in own]
    for batch in batches(sizes, limit):
        states, _ = _run(network.model, [own[at] for at in batch], arithmetic, prefix)
        yield {
            at: ForwardOutput(prompts[at].tree.logits(nodes, network.lm_head), nodes[0])
            for at, nodes in zip(batch, states, strict=True)
        }


def _shared_length(prompts: list[list[int]]) -> int:
    """How many leading tokens several prompts have in common. Each keeps one of its own."""
    first, last = min(prompts), max(prompts)
    longest = min(map(len, prompts)) - 1 if len(prompts) > 1 else 0
    return next((at for at in range(longest) if first[at] != last[at]), longest)


def _prefix(model: Any, prompt: TokenizedPrompt, shared: int, dtype: torch.dtype) -> Prefix:
    """Computed in fp32, because its rounding would push every prompt the same way."""
    start = TokenizedPrompt(prompt.ids[:shared], prompt.tree)
    _, whole = _run(model, [start], Arithmetic(torch.float32), [])
    return [(key[:, :, :shared].to(dtype), value[:, :, :shared].to(dtype)) for key, value in whole]


def _run(
    model: Any, prompts: Prompts, arithmetic: Arithmetic, prefix: Prefix
) -> tuple[Tensor, Prefix]:
    """The hidden states at each tree and, where there is no prefix, the keys and values."""
    shared = prefix[0][0].shape[2] if prefix else 0
    tokens, positions, nodes, bias = (part.to(model.device) for part in _lay_out(prompts, shared))
    hidden = model.embed_tokens(tokens).float()
    cos, sin = (part[:, None] for part in model.rotary_emb(hidden, positions))
    computed = []
    for depth, block in enumerate(model.layers):
        attention, mlp = block.self_attn, block.mlp
        query, key, value = _heads(attention, norm(block.input_layernorm, hidden), arithmetic)
        query = _rotate(query, cos, sin).mul_(attention.scaling).to(value.dtype)
        key = _rotate(key, cos, sin).to(value.dtype)
        if prefix:
            key, value = (
                torch.cat([before.expand(len(prompts), -1, -1, -1), own], dim=2)
                for before, own in zip(prefix[depth], (key, value), strict=True)
            )
        else:
            computed.append((key, value))
        mixed = attend(query, key, value, bias)
        if block is model.layers[-1]:
            # No later layer reads the other tokens.
            hidden, mixed = (part.take_along_dim(nodes[..., None], 1) for part in (hidden, mixed))
        hidden += arithmetic.project(mixed, attention.o_proj)
        widening = [mlp.gate_up_proj] if _is_phi(attention) else [mlp.gate_proj, mlp.up_proj]
        normed = norm(block.post_attention_layernorm, hidden)
        inner = arithmetic.project_normed(normed, *widening, gate=model.config.hidden_act)
        hidden += arithmetic.project(inner, mlp.down_proj)
    return norm(model.norm, hidden), computed


def _lay_out(prompts: Prompts, shared: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """A row for each: its tokens, their positions, where its nodes are, and what sees what."""
    tokens = pad_sequence([torch.tensor(one.ids + one.tree.tokens) for one in prompts], True)
    rows, width = tokens.shape
    positions = torch.arange(width).repeat(rows, 1)
    sees = torch.ones(rows, width, width, dtype=torch.bool).tril()
    nodes = []
    for row, prompt in enumerate(prompts):
        root = len(prompt.ids) - 1
        tree = slice(root, root + len(prompt.tree.nodes))
        positions[row, tree] = root + prompt.tree.depths
        sees[row, tree, tree] = prompt.tree.sees
        nodes.append(torch.arange(tree.start, tree.stop))
    bias = torch.nn.functional.pad(torch.where(sees, 0.0, HIDDEN), (shared, 0))
    return tokens, shared + positions, pad_sequence(nodes, True), bias[:, None]


def _heads(attention: Any, normed: Tensor, arithmetic: Arithmetic) -> list[Tensor]:
    names = ["qkv_proj"] if _is_phi(attention) else ["q_proj", "k_proj", "v_proj"]
    joined = arithmetic.project_normed(normed, *(getattr(attention, name) for name in names))
    counts = [attention.config.num_attention_heads, *2 * [attention.config.num_key_value_heads]]
    query, key, value = joined.unflatten(-1, (-1, attention.head_dim)).split(counts, dim=2)
    if hasattr(attention, "q_norm"):
        query, key = norm(attention.q_norm, query), norm(attention.k_norm, key)
    return [part.transpose(1, 2) for part in (query, key, value)]


def _rotate(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotary positions, in fp32."""
    heads = heads.to(torch.float32, memory_format=torch.contiguous_format)
    half = cos.shape[-1] // 2
    first, second = heads[..., :half], heads[..., half : 2 * half]
    turned = heads.clone()
    turned[..., :half].mul_(cos[..., :half]).addcmul_(second, sin[..., :half], value=-1)
    turned[..., half : 2 * half].mul_(cos[..., half:]).addcmul_(first, sin[..., half:])
    return turned


def _is_phi(attention: Any) -> bool:
    """Phi-3 stores the layers that read the same inputs as one."""
    return hasattr(attention, "qkv_proj")
