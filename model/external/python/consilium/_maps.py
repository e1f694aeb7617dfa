"""Finds which outputs of a model's layers are feature maps, and how each is laid out."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

# Class, distillation and register tokens stand before the patches.
MOST_EXTRA_TOKENS = 8


@dataclass
class FeatureMap:
    layer: nn.Module
    output: Tensor
    arrange: Callable[[Tensor], Tensor]  # takes the output, or its gradient, to [channels, height, width]


class _Layouts:
    """Follows a forward pass of one image. A shape alone cannot tell a map from attention's weights, nor where its channels are."""

    def __init__(self) -> None:
        self._convolved: tuple[int, ...] = ()  # the last convolution's channels, height and width
        self._width = 0  # the channels of the last layer since then that works along the last axis
        self._given_tokens: list[bool] = []  # for each module that is running

    def enter(self, _module: nn.Module, inputs: tuple[object, ...]) -> None:
        self._given_tokens.append(bool(inputs) and isinstance(inputs[0], Tensor) and inputs[0].ndim == 3)

    def leave(self, module: nn.Module, output: object) -> Callable[[Tensor], Tensor] | None:
        self._given_tokens.pop()
        if not isinstance(output, Tensor) or output.ndim not in (3, 4) or not output.requires_grad:
            return None
        shape = tuple(output.shape[1:])
        along_last = isinstance(module, nn.Linear) or isinstance(module, nn.LayerNorm) and module.normalized_shape == shape[-1:]
        if isinstance(module, nn.Conv2d):
            self._convolved, self._width = shape, 0
        elif along_last:
            self._width = shape[-1]
        if len(output) != 1:  # Swin's windows
            return None
        if output.ndim == 3:
            return self._tokens(shape[0])
        if not isinstance(module, nn.Conv2d) and (any(self._given_tokens) or _is_attention(output)):
            return None
        moved = shape != self._convolved and shape == self._convolved[1:] + self._convolved[:1]
        if shape[2] != self._width and not moved:
            return (lambda x: x[0]) if shape[1] * shape[2] > 1 else None
        if len(set(shape)) == 1 and type(module) not in (nn.Linear, nn.LayerNorm):  # Swin's block or ConvNeXt's: either could be
            return None
        return (lambda x: x[0].permute(2, 0, 1)) if shape[0] * shape[1] > 1 else None

    def _tokens(self, count: int) -> Callable[[Tensor], Tensor] | None:
        """The patches lie row by row, on the grid of the convolution that embedded them or on a merged one."""
        if len(self._convolved) != 3:
            return None
        _, height, width = self._convolved
        while height * width > count:
            height, width = (height + 1) // 2, (width + 1) // 2
        extra = count - height * width
        if height * width < 2 or extra > (MOST_EXTRA_TOKENS if (height, width) == self._convolved[1:] else 0):
            return None
        return lambda x: x[0, extra:].T.reshape(-1, height, width)


def _is_attention(output: Tensor) -> bool:
    return output.shape[2] == output.shape[3] and bool((output >= 0).all()) and bool(((output.float().sum(3) - 1).abs() < 1e-2).all())


@contextmanager
def feature_maps(model: nn.Module, layer: nn.Module | None) -> Iterator[list[FeatureMap]]:
    """Collects the maps of a forward pass, in order: those of one layer, or of all."""
    layouts = _Layouts()
    found: list[FeatureMap] = []

    def keep(module: nn.Module, _inputs: object, output: object) -> Tensor | None:
        arrange = layouts.leave(module, output)
        if arrange is None or not isinstance(output, Tensor) or layer not in (None, module):
            return None
        found.append(FeatureMap(module, output, arrange))
        return output.clone()  # a later step may work in place

    with ExitStack() as hooks:
        for module in model.modules():
            hooks.enter_context(module.register_forward_pre_hook(layouts.enter))
            hooks.enter_context(module.register_forward_hook(keep))
        yield found


def last_that_counts(maps: list[FeatureMap], logit: Tensor) -> tuple[Tensor, Tensor] | None:
    """The last map and the logit's gradient on it, each as [channels, height, width].

    Where a class token decides, the last patches have no say, and those that enter the last attention are taken.
    """
    norms = [m for m in maps[:-1] if m.output.ndim == 3 and isinstance(m.layer, nn.LayerNorm)]
    for m in reversed(norms + maps[-1:]):
        (gradient,) = torch.autograd.grad(logit, m.output, retain_graph=True, allow_unused=True)
        if gradient is not None and (m.arrange(gradient).any() or m is maps[-1] and not gradient.any()):
            return m.arrange(m.output.detach()), m.arrange(gradient)
    return None
