"""The layers of the node's networks. Each takes its values, which are [images, height, width, channels], then its tensors and its settings."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.distributed.nn.functional import all_reduce
from torch.nn import functional as F

MOMENTUM = 0.1


def _planes(x: Tensor) -> Tensor:
    """No value moves: to PyTorch this is its channels-last format."""
    return x.permute(0, 3, 1, 2)


def _pixels(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, stride: int, pad: int) -> Tensor:
    return _pixels(F.conv2d(_planes(x), _planes(weight), bias, stride, pad, groups=x.shape[3] // weight.shape[3]))


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, *, epsilon: float, measures: bool, whole: int = 0) -> Tensor:
    """whole, unless zero, is the size of a batch that several processes have divided."""
    count = (whole or len(x)) * x.shape[1] * x.shape[2]
    if not measures or count == 1:  # a compressed update can take a variance below zero
        return _pixels(F.batch_norm(_planes(x), mean, variance.clamp(min=0), weight, bias, False, 0, epsilon))
    if not whole:
        return _pixels(F.batch_norm(_planes(x), mean, variance, weight, bias, True, MOMENTUM, epsilon))
    # SyncBatchNorm, which PyTorch has only for CUDA.
    centre = all_reduce(x.float().sum((0, 1, 2))) / count
    centred = x - centre
    spread = all_reduce(centred.square().sum((0, 1, 2))) / count
    mean.lerp_(centre.detach(), MOMENTUM)
    variance.lerp_(spread.detach() * count / (count - 1), MOMENTUM)
    return torch.addcmul(bias, centred, weight * (spread + epsilon).rsqrt()).to(x.dtype)


def gather(x: Tensor, *, shape: list[int], pixels: Tensor) -> Tensor:
    """Pixel -1 is zeros."""
    return F.pad(x.flatten(1, 2), (0, 0, 1, 0)).index_select(1, pixels + 1).reshape(len(x), *shape)


def tokens(x: Tensor, first: Tensor, places: Tensor) -> Tensor:
    return (torch.cat([first.expand(len(x), 1, -1), x.flatten(1, 2)], 1) + places)[:, None]


def attention(qkv: Tensor, table: Tensor | None = None, *, heads: int, entries: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
    """Each row of qkv is a window."""
    images, windows, count, _ = qkv.shape
    query, key, value = qkv.unflatten(3, (3, heads, -1)).permute(3, 0, 1, 4, 2, 5).flatten(2, 3)
    bias = None
    if table is not None:
        bias = table.flatten()[entries].view(heads, count, count).expand(windows, -1, -1, -1)
        bias = (bias if mask is None else bias + mask.view(windows, 1, count, count)).flatten(0, 1)[None]
    attended = F.scaled_dot_product_attention(query, key, value, bias)
    return attended.unflatten(1, (windows, heads)).transpose(2, 3).reshape(images, windows, count, -1)


LAYERS: dict[str, Callable[..., Tensor]] = {
    "conv": conv, "linear": F.linear, "batch_norm": batch_norm, "gather": gather, "tokens": tokens, "attention": attention,
    "relu": F.relu, "sigmoid": torch.sigmoid, "silu": F.silu, "hardsigmoid": F.hardsigmoid, "hardswish": F.hardswish, "gelu": F.gelu,
    "add": torch.add, "scale": torch.mul,
    "dropout": lambda x, factors=None: x if factors is None else x * factors.view_as(x),
    "concat": lambda *inputs: torch.cat(inputs, 3),
    "group_norm": lambda x, weight, bias, groups, epsilon: _pixels(F.group_norm(_planes(x), groups, weight, bias, epsilon)),
    "layer_norm": lambda x, weight, bias, epsilon: F.layer_norm(x, weight.shape, weight, bias, epsilon),
    "max_pool": lambda x, size, pad: _pixels(F.max_pool2d(_planes(x), size, 2, pad)),
    "mean_pool": lambda x, size: _pixels(F.avg_pool2d(_planes(x), size, 2)),
    "average_pool": lambda x: x.mean((1, 2), keepdim=True),
}
