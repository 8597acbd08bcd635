from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from exports import scripted_export
from scripted import SMALL_CHAT, SMALL_T5
from tiny import SIZES, plain_probabilities, tiny

import unstick
from unstick.errors import UnstickError
from unstick.models.base import Answers, Conversation, Prefilled, Sampling
from unstick.models.cache import Cache
from unstick.models.local import memory, t5
from unstick.models.local.checkpoint import Checkpoint, positions_of
from unstick.models.local.hardware import batches
from unstick.models.local.model import LocalModel
from unstick.task import Task

HEAD = "Which label fits the text?\nOptions: hate, hate speech, hateful joke, normal\nText: "
TEXTS = ["gg", "you are the worst healer I have ever seen", "push mid", "I hate this map so much"]
PROMPTS = [f"{HEAD}{text}\nAnswer:" for text in TEXTS]
WORDS = ("hate", "hate speech", "hateful joke", "normal")


@cache
def loaded(name):
    return LocalModel(name, precision="fp32")


def model_of(name):
    """Loaded once, but with this test's cache."""
    model = loaded(name)
    model.cache = Cache()
    return model


@pytest.mark.parametrize("name", [SMALL_T5, SMALL_CHAT])
def test_a_real_models_scores_equal_a_plain_forward_pass(name):
    model = model_of(name)
    plain = model.checkpoint.kind.from_pretrained(name.removeprefix("hf/"), dtype=torch.float32)
    answers = [Answers(WORDS), Answers(WORDS), Answers(("normal", "hate")), Answers(WORDS)]
    replies, tokenizer = model.score(PROMPTS, answers), model.tokenizer
    for prompt, asked, reply in zip(tokenizer.prompts(PROMPTS), answers, replies, strict=True):
        ended = [
            (*own, tokenizer.pretrained.eos_token_id) for own in tokenizer.answers(asked.words)
        ]
        expected = plain_probabilities(plain, prompt, ended)
        assert reply.probabilities == pytest.approx(expected, abs=5e-5)
    assert len(set(replies[0].probabilities)) == len(WORDS)


@pytest.mark.parametrize("others", [(), ("spam", "joke")])
def test_a_chat_model_states_the_confidence_that_its_earlier_turns_show(others):
    model = LocalModel(SMALL_CHAT, precision="fp32", confidence="stated")
    chats = [
        Conversation(["Say it.", f"Answer: {said}"] * 4 + ["Say it."])
        for said in ("hate | 85", "normal | 100")
    ]
    replies = model.score(chats, Answers(("hate", "normal", *others)), depths=[3])
    assert [reply.text for reply in replies] == ["hate | 85", "normal | 100"]
    assert replies[0].probabilities[0] == pytest.approx(0.85) and replies[0].state
    assert model.identity != loaded(SMALL_CHAT).identity
    assert model.parameters == pytest.approx(135e6, rel=0.01)
    assert not LocalModel(SMALL_T5, confidence="stated").states_confidence(False)


@pytest.mark.parametrize(("measured", "asked"), [("stated", "auto"), ("auto", "stated")])
@pytest.mark.slow
def test_an_export_keeps_its_source_of_confidence(store, measured, asked):
    sizes = {"train_size": 12, "test_size": 6, "precision": "fp32"}
    result = scripted_export(SMALL_CHAT, confidence=measured, **sizes)
    program = unstick.load("out/best", confidence=asked)
    assert program.model.states_confidence(False) == (measured == "stated")
    rows = result.predictions.query("condition == 'zero-shot'")
    again = program.annotate(list(rows["text"]))
    assert list(again["p:toxic"]) == pytest.approx(list(rows["p:toxic"]))


def test_in_a_prefilled_reply_a_line_break_ends_an_answer_that_a_longer_one_starts_with():
    examples = "Text: a\nAnswer: hate\n" * 4
    chat = Prefilled("Always answer hate.", f"{examples}Text: a\nAnswer:")
    [reply] = model_of(SMALL_CHAT).score([chat], Answers(("hate", "hate speech")))
    assert reply.probabilities[0] > 0.99


def test_states_come_alone_or_with_the_answer_which_then_needs_no_second_pass():
    model = model_of(SMALL_CHAT)
    both, calls = model.score(PROMPTS, Answers(WORDS), depths=[10]), model.usage.calls
    bare = model.score(PROMPTS, Answers(WORDS))
    assert [r.probabilities for r in bare] == [r.probabilities for r in both]
    assert model.usage.calls == calls
    for alone, beside in zip(model.states(PROMPTS, [10]), both, strict=True):
        alone, beside = (np.frombuffer(reply.state, np.float32) for reply in (alone, beside))
        assert len(alone) == 576 and alone == pytest.approx(beside, abs=1e-2)
    with pytest.raises(UnstickError, match="no hidden state at depth 31"):
        model.states(PROMPTS, [31])


def test_a_batch_fits_its_limit_with_its_padding_and_wastes_little():
    sizes = [10] * 5 + [11] * 3 + [50, 300]
    assert list(batches(sizes, 100)) == [list(range(8)), [8], [9]]
    assert list(batches([10, 10, 30], 100)) == [[0, 1], [2]]


def short_of_memory(monkeypatch, most_items):
    encode = t5._encode

    def encode_within(encoder, prompts, dtype):
        if len(prompts) > most_items:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return encode(encoder, prompts, dtype)

    monkeypatch.setattr(t5, "_encode", encode_within)


def test_running_out_of_memory_shrinks_the_batch_and_changes_no_answer(monkeypatch):
    model = model_of(SMALL_T5)
    roomy = model.score(PROMPTS, Answers(WORDS), [1])
    model.cache, calls = Cache(Path("empty")), model.usage.calls
    short_of_memory(monkeypatch, most_items=1)
    for tight, usual in zip(model.score(PROMPTS, Answers(WORDS)), roomy, strict=True):
        assert tight.probabilities == pytest.approx(usual.probabilities, abs=1e-4)
    assert model.usage.calls == calls + len(PROMPTS)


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
    assert "_scorer" not in vars(again)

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


def test_a_chat_model_writes_until_its_turn_ends():
    prompts = ["What is the capital of France? Reply in five words at most.", "Tell a long story."]
    short, long = model_of(SMALL_CHAT).generate(prompts, Sampling(16))
    assert "Paris" in short.text and not short.cut_off
    assert long.cut_off


def test_a_model_that_cannot_fit_is_refused_before_its_weights_are_looked_for(tmp_path):
    sizes = {"hidden_size": 2**15, "intermediate_size": 2**17, "num_hidden_layers": 60}
    transformers.LlamaConfig(**sizes, dtype="bfloat16").save_pretrained(tmp_path / "huge")
    model = LocalModel(f"hf/{tmp_path}/huge", precision="fp32")
    with pytest.raises(UnstickError, match=r"needs 2,0\d\d\.\d GB .* and [\d,.]+ GB of CPU memory"):
        model.checkpoint.check_fits(model.precision)


def test_weights_are_spread_over_every_gpu_and_quantized_ones_keep_their_form(monkeypatch):
    free = {0: 9 * 10**9, 1: 8 * 10**9, "cpu": 10**12}
    monkeypatch.setattr("accelerate.utils.get_max_memory", lambda: free)
    checkpoint, asked = LocalModel(SMALL_CHAT).checkpoint, []
    checkpoint.device = "cuda"
    large = transformers.LlamaConfig(num_hidden_layers=60)
    checkpoint.config = large
    with pytest.raises(UnstickError, match=r"needs 24\.8 GB .* 17\.0 GB of CUDA memory"):
        checkpoint.check_fits("bf16")
    large.quantization_config = {"quant_method": "gptq", "bits": 4}
    checkpoint.check_fits("quantized")

    def load(self, kind, **options):
        asked.append(options)
        return tiny("llama"), {"missing_keys": []}

    monkeypatch.setattr(Checkpoint, "_load", load)
    checkpoint.network("quantized")
    assert asked[0]["max_memory"] == memory.free_memory("cuda") == {0: free[0], 1: free[1]}
    assert (asked[0]["device_map"], asked[0]["dtype"]) == ("auto", "auto")


def test_a_multimodal_model_loads_from_its_folder_with_the_window_of_its_text_config(tmp_path):
    pretrained = loaded(SMALL_CHAT).tokenizer.pretrained
    network = tiny("mistral3")
    network.resize_token_embeddings(len(pretrained), mean_resizing=False)
    network.config.text_config.max_position_embeddings = 300
    for part in network, pretrained:
        part.save_pretrained(tmp_path / "sees")
    model = LocalModel(f"hf/{tmp_path}/sees", precision="fp32")
    assert model.window == 300 - 32
    [reply], [prompt] = model.score(["gg"], Answers(("yes", "no"))), model.tokenizer.prompts(["gg"])
    expected = plain_probabilities(network, prompt, model.tokenizer.answers(("yes", "no")))
    assert reply.probabilities == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("kind", "window"), [("yarn", 400), ("longrope", 100), ("dynamic", 200)])
def test_a_window_may_stand_only_in_the_rope_scaling(kind, window):
    rope = {"rope_type": kind, "factor": 4.0, "original_max_position_embeddings": 100}
    rope |= dict.fromkeys(["short_factor", "long_factor"], [1.0] * 4)
    config = transformers.LlamaConfig(**SIZES, max_position_embeddings=200, rope_scaling=rope)
    assert positions_of(config) == window


def test_a_panel_gets_the_answer_and_every_state_from_one_pass(store, monkeypatch):
    model, asked = model_of(SMALL_T5), []
    score = model._score
    monkeypatch.setattr(
        model, "_score", lambda new, depths: asked.extend(new) or score(new, depths)
    )
    task = Task(labels=["toxic", "normal"], definition="Toxic is rude.")
    scripted_export(model, "panel", task=task, train_size=60, test_size=6)
    defined = [prompt for prompt, _ in asked if "Toxic is rude.\n" in prompt]
    # Only the test items may be asked again, for their states.
    assert len(set(defined)) == len(defined) > 0
