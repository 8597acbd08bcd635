import numpy as np
import pytest
import torch
from scripted import SMALL_CHAT, SMALL_T5, TASK

from unstick.data.load import load_dataset
from unstick.folders import cache_folder
from unstick.models.local import conversion, int8
from unstick.models.local.hardware import best_device, best_precision
from unstick.models.local.linear import CastingLinear
from unstick.models.local.model import LocalModel
from unstick.programs.handwritten import hand_written

pytestmark = pytest.mark.skipif(
    best_precision(best_device()) != "int8", reason="int8 runs only on an x86 processor."
)


def log_odds(model, count):
    program = hand_written(TASK, model)
    margins = program.rule.margins(program.score(load_dataset(None).rows[:count]).probabilities)
    return margins[:, 0] - margins[:, 1]


def int8_layers(model):
    return [own for own in model._scorer.network.modules() if isinstance(own, int8.Int8Linear)]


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
    layer = torch.nn.Linear(128, 64).requires_grad_(False)
    layer.load_state_dict({"weight": weight, "bias": bias})
    parts = int8.quantize([CastingLinear(layer, torch.float32)], seen.mean(0), seen.std(0))
    [ours] = int8.int8_layers(parts)
    assert (ours(fresh) - exact).abs().mean() < 0.2 * (plain - exact).abs().mean()
    first, *_, packed = (ours(fresh[:50]) for _ in range(int8.PACK_AT_CALL + 1))
    assert ours._levels.is_mkldnn and torch.allclose(first, packed, atol=1e-4)


def test_the_products_do_not_overflow():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(2048, 512).requires_grad_(False), torch.randn(256, 2048)
    parts = int8.quantize([CastingLinear(layer, torch.float32)], inputs.mean(0), inputs.std(0))
    [ours] = int8.int8_layers(parts)
    levels, steps = ours._quantizer(inputs)
    exact = (levels.float() - int8.ZERO) @ parts["levels"].T.float() * parts["steps"] * steps
    *_, packed = (ours(inputs) - parts["bias"] for _ in range(int8.PACK_AT_CALL))
    # With the full range of inputs, a processor without VNNI is out by 0.01.
    assert (packed - exact).norm() < 0.003 * exact.norm()


@pytest.mark.parametrize(("name", "layers"), [(SMALL_T5, 8 * 7), (SMALL_CHAT, 30 * 7)])
@pytest.mark.slow
def test_int8_ranks_texts_as_fp32_does(name, layers, unconverted, monkeypatch):
    monkeypatch.setattr(conversion, "LARGEST_ERROR", 1)
    model = LocalModel(name)
    rough, exact = log_odds(model, 60), log_odds(LocalModel(name, precision="fp32"), 60)
    assert 0.001 < np.abs(rough - exact).mean() < 0.4
    assert np.corrcoef(rough, exact)[0, 1] > 0.95
    assert len(int8_layers(model)) == layers


@pytest.mark.slow
def test_a_conversion_is_made_once_and_again_if_it_is_damaged(unconverted, monkeypatch):
    made, convert = [], conversion._calibrate
    monkeypatch.setattr(conversion, "_calibrate", lambda *given: made.append(1) or convert(*given))
    for count in 1, 2:
        log_odds(LocalModel(SMALL_T5), count)
    assert len(made) == 1

    [kept] = cache_folder().glob("int8/*.npz")
    whole = kept.read_bytes()
    for count, damaged in (3, whole[:1000]), (4, whole[:9000] + bytes(500) + whole[9500:]):
        kept.write_bytes(damaged)
        log_odds(LocalModel(SMALL_T5), count)
        assert len(made) == count - 1


@pytest.mark.slow
def test_a_network_that_int8_moves_too_far_stays_as_it_was():
    model = LocalModel(SMALL_CHAT)
    exact = log_odds(LocalModel(SMALL_CHAT, precision="fp32"), 20)
    assert np.abs(log_odds(model, 20) - exact).mean() < 0.1
    assert not int8_layers(model)
