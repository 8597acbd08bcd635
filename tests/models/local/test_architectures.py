"""Every way of running a network gives what its plain forward pass gives."""

import copy

import numpy as np
import pytest
import torch
from tiny import FAMILIES, PACKED, plain_pass, plain_probabilities, tiny

from unstick.models.base import Sampling
from unstick.models.local import attention, generation, scoring
from unstick.models.local.checkpoint import Checkpoint, prepare_for_cpu
from unstick.models.local.files import locate
from unstick.models.local.forward import decoder_layers
from unstick.models.local.generation import Draft, write
from unstick.models.local.hardware import best_device
from unstick.models.local.packing import can_pack
from unstick.models.local.scoring import Scorer, TokenizedPrompt
from unstick.models.local.tree import AnswerTree

ANSWERS = [[(5, 6, 7), (5, 6), (5, 9), (4,)], [(7,), (8,)]] * 4
RNG = np.random.default_rng(0)
PROMPTS = [[2, 3, 4, 9, *RNG.integers(2, 50, size).tolist()] for size in (1, 9, 3, 30, 2)]
# One that another starts with, a repeat, and one that shares nothing.
PROMPTS += [PROMPTS[1][:7], PROMPTS[2], [11]]
TOKENIZED = [
    TokenizedPrompt(list(prompt), AnswerTree(answers, ends=(1,)))
    for prompt, answers in zip(PROMPTS, ANSWERS, strict=True)
]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """So that prompts and their answers span several batches and blocks."""
    for module in scoring, generation:
        monkeypatch.setattr(module, "tokens_a_batch", lambda network: 11)
    monkeypatch.setattr(attention, "QUERIES_A_BLOCK", 4)
    with torch.inference_mode():
        yield


def for_cpu(network, dtype=torch.float32):
    prepare_for_cpu(network := copy.deepcopy(network), dtype)
    return network


def for_gpu(network):
    return copy.deepcopy(network).to(best_device())


NEEDS_GPU = pytest.mark.skipif(best_device() == "cpu", reason="There is no GPU.")
on_each_device = pytest.mark.parametrize(
    "prepare", [for_cpu, pytest.param(for_gpu, marks=NEEDS_GPU)]
)


def replies(scorer, prompts=TOKENIZED, depths=()):
    done = {at: reply for batch in scorer(prompts, depths) for at, reply in batch.items()}
    return [done[at] for at in range(len(prompts))]


def assert_scores(scorer, plain, tolerance=1e-4):
    for reply, prompt, answers in zip(replies(scorer), PROMPTS, ANSWERS, strict=True):
        expected = plain_probabilities(plain, prompt, [(*answer, 1) for answer in answers])
        assert reply.probabilities == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("family", FAMILIES)
# With no GPU, the CPU runs the GPU's path.
@pytest.mark.parametrize("prepare", [for_cpu, for_gpu])
def test_scores_equal_a_plain_pass_also_after_an_earlier_call(family, prepare):
    plain = tiny(family)
    scorer = Scorer(prepare(plain))
    assert can_pack(scorer.network) == (family in PACKED)
    replies(scorer, TOKENIZED[1:2])
    assert_scores(scorer, plain)


@pytest.mark.parametrize("family", FAMILIES)
def test_weights_that_are_stored_in_bf16_run_in_either_precision(family):
    stored = tiny(family).bfloat16()
    plain = copy.deepcopy(stored).float()
    assert_scores(Scorer(for_cpu(stored)), plain, 0.02)
    assert_scores(Scorer(for_cpu(stored, torch.bfloat16)), plain, 0.15)


@NEEDS_GPU
@pytest.mark.parametrize("family", FAMILIES)
def test_a_gpu_loads_a_folder_and_scores_in_either_precision(family, tmp_path):
    (plain := tiny(family).bfloat16().float()).save_pretrained(tmp_path / family)
    checkpoint = Checkpoint(family, locate(str(tmp_path / family)))
    for precision, tolerance in ("fp32", 1e-4), ("bf16", 0.15):
        checkpoint.check_fits(precision)
        network = checkpoint.network(precision)
        assert network.device.type == best_device()
        assert_scores(Scorer(network), plain, tolerance)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "mamba"])
@on_each_device
def test_one_pass_gives_the_answer_and_the_states(family, prepare):
    plain = tiny(family)
    scorer = Scorer(prepare(plain))
    both = zip(replies(scorer, depths=[3, 1]), replies(scorer), PROMPTS, strict=True)
    for reply, alone, prompt in both:
        states = plain_pass(plain, prompt)[1]
        # The original T5 scales what its output layer gets.
        expected = torch.cat([states[3] * (32**-0.5 if family == "t5" else 1), states[1]]).numpy()
        assert np.frombuffer(reply.state, np.float32) == pytest.approx(expected, abs=2e-3)
        assert reply.probabilities == pytest.approx(alone.probabilities, abs=1e-4)


@pytest.mark.parametrize("family", ["llama", "gemma3", "lfm2"])
def test_states_alone_cost_only_the_layers_up_to_them(family):
    plain, ran = tiny(family), set()
    scorer = Scorer(for_cpu(plain))
    for depth, layer in enumerate(decoder_layers(scorer.network), 1):
        layer.register_forward_pre_hook(lambda *_, depth=depth: ran.add(depth))
    bare = [TokenizedPrompt(prompt, AnswerTree([], (1,))) for prompt in PROMPTS]
    for reply, prompt in zip(replies(scorer, bare, [2]), PROMPTS, strict=True):
        expected = plain_pass(plain, prompt)[1][2].numpy()
        assert np.frombuffer(reply.state, np.float32) == pytest.approx(expected, abs=2e-3)
    assert ran == {1, 2}
    assert_scores(scorer, plain)


def test_what_prompts_share_is_computed_once_even_across_calls():
    scorer, counts = Scorer(for_cpu(tiny("llama"))), []
    embedding = scorer.network.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, given: counts.append(given[0].numel()))
    tree, prefix = AnswerTree([(7,), (8,)], (1,)), list(range(2, 42))
    replies(scorer, [TokenizedPrompt([*prefix, own, 3], tree) for own in range(2, 12)])
    assert sum(counts) == 40 + 10 * 2
    replies(scorer, [TokenizedPrompt([*prefix, 20, 3], tree)])
    assert sum(counts) == 40 + 11 * 2


def written(network, prompts, samplings, ends=frozenset({1})):
    drafts = [Draft(prompt, how, set(ends)) for prompt, how in zip(prompts, samplings, strict=True)]
    assert sorted(at for batch in write(network, drafts) for at in batch) == [*range(len(drafts))]
    return [draft.written for draft in drafts]


@pytest.mark.parametrize("family", FAMILIES)
@on_each_device
def test_texts_written_together_equal_plain_greedy_steps(family, prepare):
    plain, lengths, ends = tiny(family), range(1, len(PROMPTS) + 1), {1, 12, 30}
    together = written(prepare(plain), PROMPTS, map(Sampling, lengths), ends)
    for tokens, prompt, length in zip(together, PROMPTS, lengths, strict=True):
        assert plain_pass(plain, prompt, tokens)[0][:-1].argmax(dim=1).tolist() == tokens
        assert not ends & set(tokens[:-1])
        assert len(tokens) == length or tokens[-1] in ends


@pytest.mark.parametrize("family", ["llama", "lfm2"])
@on_each_device
def test_a_sampled_text_follows_its_seed_and_not_its_batch(family, prepare):
    network, samplings = prepare(tiny(family)), [Sampling(8, 1.0, seed) for seed in range(4)]
    together = written(network, [PROMPTS[1]] * 4, samplings)
    assert len(set(map(tuple, together))) == 4
    assert together == [written(network, PROMPTS[1:2], [how])[0] for how in samplings]
