import numpy as np
import pytest
import torch
from consilium._tensors import Weights
from torch import nn


class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(2, 2).requires_grad_(False)
        self.conv = nn.Conv2d(1, 2, 3).to(memory_format=torch.channels_last)
        self.norm = nn.BatchNorm2d(2)
        self.embed, self.head = nn.Embedding(3, 2), nn.Linear(2, 3, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))
        self.register_buffer("positions", torch.arange(3))
        self.register_buffer("nothing", torch.empty(0))


def floats(payload):
    return np.frombuffer(payload, "<f4")


def test_each_tensor_gets_its_kind():
    kinds = {entry["name"]: entry.get("same_as", entry["kind"]) for entry in Weights(Awkward()).table}
    assert kinds == {
        "conv.bias": "trained", "conv.weight": "trained", "embed.weight": "trained", "head.weight": "embed.weight",
        "frozen.bias": "fixed", "frozen.weight": "fixed", "mask": "fixed", "nothing": "fixed", "positions": "fixed",
        "norm.bias": "trained", "norm.weight": "trained", "norm.num_batches_tracked": "counter",
        "norm.running_mean": "statistic", "norm.running_var": "statistic",
    }


def test_one_model_becomes_another():
    first, second = Awkward(), Awkward()
    first.norm(torch.randn(4, 2, 3, 3))
    source, target = Weights(first), Weights(second)
    target.fix(bytearray(source.fixed()))
    target.load(source.shared())
    target.check_fixed()
    assert all(torch.equal(tensor, second.state_dict()[name]) for name, tensor in first.state_dict().items())
    assert second.norm.num_batches_tracked.dtype == torch.int64 and second.head.weight is second.embed.weight


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_rounding_to_half_precision_is_no_update(dtype):
    model = nn.Linear(2, 1, bias=False).to(dtype)
    weights, shared = Weights(model), np.array([0.1234567, 1.0001], "<f4")
    weights.load(bytearray(shared.tobytes()))
    with torch.no_grad():
        model.weight[0, 1] += 0.5
    assert floats(weights.shared()) == pytest.approx(shared + [0, 0.5], abs=1e-7)


def test_a_change_that_cannot_be_shared_is_named():
    model = Awkward()
    weights = Weights(model)
    weights.fix(bytearray(weights.fixed()))
    model.frozen.bias.data += 1
    with pytest.raises(RuntimeError, match="training changed frozen.bias"):
        weights.check_fixed()
    model.conv = nn.Conv2d(1, 3, 3)
    with pytest.raises(RuntimeError, match=r"conv.bias was \[2\] and is now \[3\]"):
        weights.shared()
