from functools import cache

import numpy as np
import pytest
import torch
import transformers
from scripted import SMALL_CHAT, SMALL_T5

from unstick.errors import UnstickError
from unstick.models.base import Answers, Sampling
from unstick.models.local import arithmetic, t5
from unstick.models.local.checkpoint import FORWARD_PASSES
from unstick.models.local.hardware import batches
from unstick.models.local.model import LocalModel
from unstick.models.local.scoring import TokenizedPrompt, plain_forward
from unstick.models.local.tree import AnswerTree

HEAD = "Which label fits the text?\nOptions: hate, hate speech, hateful joke, normal\nText: "
TEXTS = ["gg", "you are the worst healer I have ever seen", "push mid", "I hate this map so much"]
PROMPTS = [f"{HEAD}{text}\nAnswer:" for text in TEXTS]
WORDS = ("hate", "hate speech", "hateful joke", "normal")


@cache
def loaded(name):
    return LocalModel(name).checkpoint


def model_of(name):
    return LocalModel(name, precision="fp32", checkpoint=loaded(name))


@torch.no_grad()
def one_plain_pass_each(network, prompt, answers):
    """Shares no code with the fast path: the whole output layer, for each answer in full."""
    probabilities = []
    for answer in answers:
        if network.config.is_encoder_decoder:
            logits = network(torch.tensor([prompt]), labels=torch.tensor([answer])).logits[0]
        else:
            logits = network(torch.tensor([[*prompt, *answer]])).logits[0, len(prompt) - 1 :]
        probability = 1.0
        for step, token in enumerate(answer):
            rivals = sorted({other[step] for other in answers if other[:step] == answer[:step]})
            probability *= float(logits[step, rivals].softmax(0)[rivals.index(token)])
        probabilities.append(probability)
    return probabilities


@pytest.mark.parametrize("name", [SMALL_T5, SMALL_CHAT])
def test_batched_and_prefix_cached_scores_equal_a_plain_forward_pass(name):
    model = model_of(name)
    answers = [Answers(WORDS), Answers(WORDS), Answers(("normal", "hate")), Answers(WORDS)]
    replies = model.score(PROMPTS, answers)
    for prompt, asked, reply in zip(
        model.tokenizer.prompts(PROMPTS), answers, replies, strict=True
    ):
        plain = one_plain_pass_each(
            model.checkpoint.network(torch.float32), prompt, model.tokenizer.answers(asked.words)
        )
        assert reply.probabilities == pytest.approx(plain, abs=2e-5)
    assert len(set(replies[0].probabilities)) == len(WORDS)


def tiny(kind):
    sizes = {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
    torch.manual_seed(0)
    if kind == "t5":  # The original T5: tied embeddings and a ReLU.
        config = transformers.T5Config(
            d_model=16, d_kv=8, d_ff=32, num_layers=2, num_heads=2, **sizes
        )
    elif kind == "bart":
        layers = {
            f"{side}_{name}": 2
            for side in ("encoder", "decoder")
            for name in ("layers", "attention_heads")
        }
        config = transformers.BartConfig(
            d_model=16, encoder_ffn_dim=8, decoder_ffn_dim=8, **layers, **sizes
        )
    else:
        sizes |= {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
        sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}
        if kind == "phi3":
            sizes["partial_rotary_factor"] = 0.5
        config = transformers.AutoConfig.for_model(kind, **sizes)
        network = transformers.AutoModelForCausalLM.from_config(config).eval()
        # Biases start at 0 and norms at 1, where leaving one out would go unseen.
        for weights in network.parameters():
            weights.data += 0.1 * torch.randn_like(weights)
        return network
    config.decoder_start_token_id = 0
    return transformers.AutoModelForSeq2SeqLM.from_config(config).eval()


@pytest.mark.parametrize("kind", [*FORWARD_PASSES, "bart", "gpt2"])
@pytest.mark.parametrize("most_scores", [arithmetic.MOST_SCORES, 0], ids=["short", "long"])
def test_every_architecture_is_read_rightly_over_several_batches(kind, most_scores, monkeypatch):
    monkeypatch.setattr(arithmetic, "MOST_SCORES", most_scores)
    network, read = tiny(kind), FORWARD_PASSES.get(kind, plain_forward)
    choices = [[(5, 6, 7, 1), (5, 6, 8, 1), (5, 9, 1), (4, 1)], [(7, 1), (8, 1)]] * 3
    rng = np.random.default_rng(0)
    prompts = [[2, 3, 4, *rng.integers(2, 50, size).tolist()] for size in (1, 9, 3, 20, 2, 6)]
    items = [TokenizedPrompt(*pair) for pair in zip(prompts, map(AnswerTree, choices), strict=True)]
    with torch.inference_mode():
        ready = read(network, items, arithmetic.Arithmetic(torch.float32), 40)
        outputs = {at: output for batch in ready for at, output in batch.items()}
    for at, (item, answers) in enumerate(zip(items, choices, strict=True)):
        plain = one_plain_pass_each(network, item.ids, answers)
        assert item.tree.probabilities(outputs[at].logits) == pytest.approx(plain, abs=1e-4)


def test_a_batch_fits_its_limit_with_its_padding_and_wastes_little():
    sizes = [10] * 5 + [11] * 3 + [50, 300]
    assert list(batches(sizes, 100)) == [list(range(8)), [8], [9]]
    assert list(batches([10, 10, 30], 100)) == [[0, 1], [2]]


def short_of_memory(monkeypatch, most_items):
    encode = t5._encode

    def encode_within(encoder, prompts, arithmetic):
        if len(prompts) > most_items:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return encode(encoder, prompts, arithmetic)

    monkeypatch.setattr(t5, "_encode", encode_within)


def test_running_out_of_memory_shrinks_the_batch_and_changes_no_answer(monkeypatch):
    model = model_of(SMALL_T5)
    roomy = model.score(PROMPTS, Answers(WORDS), state=True)
    short_of_memory(monkeypatch, most_items=1)
    for tight, usual in zip(model.score(PROMPTS, Answers(WORDS)), roomy, strict=True):
        assert tight.probabilities == pytest.approx(usual.probabilities, abs=1e-4)
    assert model.usage.calls == 2 * len(PROMPTS)


def test_a_prompt_that_fits_no_memory_is_refused(monkeypatch):
    short_of_memory(monkeypatch, most_items=0)
    with pytest.raises(UnstickError, match="out of memory on a single prompt"):
        model_of(SMALL_T5).score(PROMPTS, Answers(WORDS))


def test_a_hundred_labels_cost_one_pass_over_the_prompt(monkeypatch):
    passes, encode = [], t5._encode
    monkeypatch.setattr(t5, "_encode", lambda *given: passes.append(given[1]) or encode(*given))
    words = tuple(f"card {kind} {number}" for kind in ("lost", "fee") for number in range(50))
    [reply] = model_of(SMALL_T5).score(PROMPTS[:1], Answers(words))
    assert [len(batch) for batch in passes] == [1]
    assert sum(reply.probabilities) == pytest.approx(1)
    assert len(set(reply.probabilities)) == 100


def test_cached_answers_load_no_weights_and_are_kept_apart_by_precision():
    first = model_of(SMALL_T5).score(PROMPTS + PROMPTS, Answers(WORDS))
    again = LocalModel(SMALL_T5, precision="fp32")
    assert again.score(PROMPTS, Answers(WORDS)) == first[:4]
    assert again.usage.calls == 0
    assert not again.checkpoint.networks

    coarse = LocalModel(SMALL_T5, precision="bf16")
    replies = coarse.score(PROMPTS, Answers(WORDS))
    assert coarse.usage.calls == 4
    for rough, exact in zip(replies, first, strict=False):
        assert rough.probabilities == pytest.approx(exact.probabilities, abs=0.05)


@pytest.mark.parametrize(("name", "token"), [(SMALL_T5, "</s>"), (SMALL_CHAT, "<|im_end|>")])
def test_a_special_token_in_a_text_stays_text(name, token):
    tokenizer = LocalModel(name).tokenizer
    plain, planted = tokenizer.prompts(["a b", f"a {token} b"])
    special = tokenizer.pretrained.convert_tokens_to_ids(token)
    assert planted.count(special) == plain.count(special)


def test_sampled_writing_follows_its_seed():
    model = model_of(SMALL_T5)
    written = {
        model.generate(["Write a story."], Sampling(12, 1.0, seed))[0].text for seed in range(3)
    }
    assert len(written) == 3


def test_a_folder_is_found_again_by_its_revision_and_its_path_is_not_recorded(tmp_path):
    tiny("t5").save_pretrained(tmp_path / "deep" / "mine")
    record = LocalModel(f"hf/{tmp_path}/deep/mine").record
    assert record["name"] == "hf/./mine"
    assert LocalModel(record["name"], revision=record["revision"]).checkpoint.files.place.endswith(
        "deep/mine"
    )
    with pytest.raises(UnstickError, match="not a model folder"):
        LocalModel("hf/./nowhere")
