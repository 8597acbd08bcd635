import numpy as np
import pytest
import torch
from scripted import SMALL_CHAT, SMALL_T5, TASK

from unstick.data.load import load_dataset
from unstick.folders import cache_folder
from unstick.models.local import int8, precision
from unstick.models.local.hardware import best_device, best_precision
from unstick.models.local.model import LocalModel
from unstick.programs.handwritten import hand_written
from unstick.programs.rule import Rule

pytestmark = pytest.mark.skipif(
    best_precision(best_device()) != "mixed", reason="This processor has no int8 and bf16."
)


def log_odds(model, count, rule=None):
    program = hand_written(TASK, model).with_rule(rule or Rule())
    margins = program.rule.margins(program.score(load_dataset(None).rows[:count]).probabilities)
    return margins[:, 0] - margins[:, 1]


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
def test_mixed_precision_gives_the_labels_of_fp32_wherever_the_rule_cuts(name):
    model = LocalModel(name)
    exact = log_odds(model.unrounded, 100)
    assert 0.001 < np.abs(log_odds(model, 100) - exact).mean() < model.rounding
    assert model._arithmetic.int8_layers

    # The cut goes where the texts lie thickest, which is where rounding would decide the most.
    cut = np.median(exact)
    settled = log_odds(model, 100, Rule(shifts=(-cut, 0.0)))
    assert ((settled > 0) == (exact > cut)).mean() >= 0.99
    close = np.abs(settled) < 0.1
    assert close.any()
    assert settled[close] == pytest.approx(exact[close] - cut, abs=1e-3)
    assert model.usage.calls == 100


def test_a_conversion_is_made_once_and_again_if_it_is_damaged(unconverted, monkeypatch):
    made, convert = [], precision._convert
    monkeypatch.setattr(precision, "_convert", lambda *given: made.append(1) or convert(*given))
    for count in 1, 2:
        log_odds(LocalModel(SMALL_T5), count)
    assert len(made) == 1

    [kept] = cache_folder().glob("int8/*.npz")
    whole = kept.read_bytes()
    for count, damaged in (3, whole[:1000]), (4, whole[:9000] + bytes(500) + whole[9500:]):
        kept.write_bytes(damaged)
        log_odds(LocalModel(SMALL_T5), count)
        assert len(made) == count - 1


def test_a_network_that_int8_moves_too_far_stays_in_bf16(unconverted, monkeypatch):
    monkeypatch.setattr(int8, "LARGEST", 1)
    model = LocalModel(SMALL_T5)
    assert np.abs(log_odds(model, 20) - log_odds(model.unrounded, 20)).mean() < 0.1
    assert not model._arithmetic.int8_layers
