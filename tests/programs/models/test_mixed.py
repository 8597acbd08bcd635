import numpy as np
import pandas as pd
import pytest
import torch
from scripted import SMALL_CHAT, SMALL_T5

from unstick.experiments.data.load import load_dataset
from unstick.programs.folders import cache_folder
from unstick.programs.models.base import Answers, Reply
from unstick.programs.models.local import int8, mixed
from unstick.programs.models.local.hardware import best_device, best_precision
from unstick.programs.models.local.model import LocalModel, _is_close

pytestmark = pytest.mark.skipif(
    best_precision(best_device()) != "mixed", reason="This processor has no int8 and bf16."
)
ANSWERS = Answers(("toxic", "normal"))


def prompts(count):
    texts = load_dataset(None).rows["text"][:count]
    return list("Which label fits the text?\nOptions: toxic, normal\nText: " + texts + "\nAnswer:")


def log_odds(model, asked):
    shares = np.array([reply.probabilities for reply in model.score(asked, ANSWERS)])
    return pd.Series(np.log(shares[:, 0] / shares[:, 1]))


@pytest.fixture
def unconverted():
    (cache_folder() / "int8").unlink()


def test_int8_bears_the_outlier_channels_that_plain_rounding_does_not():
    torch.manual_seed(0)
    scale = torch.ones(128).index_fill(0, torch.tensor([3, 70]), 60.0)
    seen, fresh = (torch.randn(2000, 128) * scale + 5 for _ in range(2))
    weight, bias = torch.randn(64, 128) / scale, torch.randn(64)
    exact = fresh @ weight.T + bias
    step = fresh.abs().amax(dim=1, keepdim=True) / 127
    plain = ((fresh / step).round() * step) @ weight.T + bias
    ours = int8.Int8Layer(int8.quantize(weight, bias, seen))(fresh)
    assert (ours - exact).abs().mean() < 0.2 * (plain - exact).abs().mean()


@pytest.mark.parametrize("name", [SMALL_T5, SMALL_CHAT])
def test_mixed_precision_gives_the_labels_of_fp32(name):
    model, asked = LocalModel(name), prompts(100)
    rough, exact = log_odds(model, asked), log_odds(LocalModel(name, precision="fp32"), asked)
    assert model._arithmetic.rough
    assert 0.001 < (rough - exact).abs().mean() < mixed.LARGEST_ERROR
    assert ((rough > 0) == (exact > 0)).mean() >= 0.99


def test_a_close_call_is_settled_in_fp32():
    asked = prompts(300)
    rough = log_odds(LocalModel(SMALL_T5), asked)
    exact = log_odds(LocalModel(SMALL_T5, precision="fp32"), asked)
    close = rough.abs() < 0.09
    assert close.any()
    assert (rough - exact)[close].abs().max() < 0.001


@pytest.mark.parametrize(
    ("shares", "several", "close"),
    [
        ((0.51, 0.49), False, True),
        ((0.55, 0.45), False, False),
        ((0.2, 0.41, 0.39), False, True),
        ((0.5, 0.25, 0.25), False, False),
        ((0.9, 0.49, 0.1), True, True),
        ((0.9, 0.9, 0.1), True, False),
    ],
)
def test_what_counts_as_close(shares, several, close):
    assert _is_close(Reply(probabilities=shares), several, 0.1) == close


def test_a_conversion_is_made_once_and_again_if_it_is_damaged(unconverted, monkeypatch):
    conversions, convert = [], mixed._convert
    monkeypatch.setattr(mixed, "_convert", lambda *given: conversions.append(1) or convert(*given))
    for prompt in prompts(2):
        LocalModel(SMALL_T5).score([prompt], ANSWERS)
    assert len(conversions) == 1

    [kept] = cache_folder().glob("int8/*.npz")
    whole = kept.read_bytes()
    for count, damaged in (2, whole[:1000]), (3, whole[:9000] + bytes(500) + whole[9500:]):
        kept.write_bytes(damaged)
        LocalModel(SMALL_T5).score([f"Question {count}"], ANSWERS)
        assert len(conversions) == count


def test_a_network_that_int8_moves_too_far_stays_in_bf16(unconverted, monkeypatch):
    monkeypatch.setattr(int8, "LARGEST", 1)
    model, asked = LocalModel(SMALL_T5), prompts(20)
    moved = log_odds(model, asked) - log_odds(LocalModel(SMALL_T5, precision="fp32"), asked)
    assert not model._arithmetic.rough
    assert moved.abs().mean() < 0.1
