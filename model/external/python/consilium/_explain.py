"""Grad-CAM and its deletion scores, as the node defines them for its own models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ._items import image_of
from ._maps import feature_maps, last_that_counts
from ._random import PCG

STEPS = 8
KEPT_SHARE = 0.2
METHODS = ("gradcam", "gradcam++")

Grid = NDArray[np.float32]


@dataclass
class HeatMap:
    """A map of the predicted class, from 0 to 1 at the layer's resolution, and its scores."""

    cells: Grid
    class_index: int
    probability: float
    deletion_auc: float = 1.0  # a blank map gets the worst
    faithfulness: float = 0.0
    increase_in_confidence: float = 0.0


def _as_input(model: nn.Module, images: Tensor) -> Tensor:
    like = next(p for p in model.parameters() if p.is_floating_point())
    return images.to(like.device, like.dtype)


def _logits(model: nn.Module, inputs: Tensor) -> Tensor:
    """A single logit is that of the second of two classes."""
    logits: Tensor = model(inputs).float().reshape(len(inputs), -1)
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits


def predict(model: nn.Module, images: Tensor) -> Tensor:
    with torch.no_grad():
        return _logits(model, _as_input(model, images)).softmax(1).cpu()


def _cam(model: nn.Module, image: Tensor, class_index: int, layer: nn.Module | None, method: str) -> Grid | None:
    with torch.enable_grad(), feature_maps(model, layer) as maps:
        logit = _logits(model, _as_input(model, image[None]).detach().requires_grad_())[0, class_index]
    found = last_that_counts(maps, logit)
    if found is None and layer is not None:
        name = next((name for name, module in model.named_modules() if module is layer), "that is not in this model")
        cause = "has no say in the class, which a class token decides" if maps else "gives no feature map"
        raise ValueError(f"the layer {name} {cause}; leave out layer=, or name one whose output has a cell for each part of the image")
    if found is None:
        return None
    features, gradients = (values.cpu().double() for values in found)
    if method == "gradcam++":
        g = gradients.clamp(min=0)
        gradients = g**3 / (2 * g**2 + features.sum((1, 2), keepdim=True) * g**3 + 1e-6)
    heat = (gradients.sum((1, 2), keepdim=True) * features).sum(0)
    hottest = float(heat.max())
    return (heat.clamp(min=0) / hottest if 0 < hottest < float("inf") else torch.zeros_like(heat)).float().numpy()


def _enlarge_rows(cells: Grid, pixels: int) -> Grid:
    """A cubic B-spline."""
    position = (np.arange(pixels) + 0.5) * len(cells) / pixels - 0.5
    before = np.floor(position)
    t = (position - before).astype(np.float32)[:, None]
    u = 1 - t
    weights = [u * u * u / 6, (4 - 6 * t * t + 3 * t * t * t) / 6, (4 - 6 * u * u + 3 * u * u * u) / 6, t * t * t / 6]
    enlarged = np.zeros((pixels, cells.shape[1]), dtype=np.float32)
    for i, weight in enumerate(weights):
        enlarged += weight * cells[np.clip(before.astype(int) - 1 + i, 0, len(cells) - 1)]
    return enlarged


def _ranks(cells: Grid, height: int, width: int, random: PCG) -> Tensor:
    """Each pixel's place, hottest first. Equal ones go cell by cell in a random order."""
    heat = _enlarge_rows(_enlarge_rows(cells, height).T, width).T
    cell_ranks = np.reshape(random.permutation(cells.size), cells.shape)
    ties = cell_ranks[np.ix_(np.arange(height) * cells.shape[0] // height, np.arange(width) * cells.shape[1] // width)]
    return torch.from_numpy(np.lexsort((ties.ravel(), -heat.ravel())).argsort().reshape(height, width))


def _blurred(image: Tensor) -> Tensor:
    """Three box blurs each way, which stand in for removed pixels."""
    down, across = image.shape[1] // 8, image.shape[2] // 8
    for rows, columns in [(0, across), (down, 0)] * 3:
        image = nn.functional.avg_pool2d(image, (2 * rows + 1, 2 * columns + 1), 1, (rows, columns), count_include_pad=False)
    return image


def examine(model: nn.Module, image: Tensor, layer: nn.Module | None, method: str, random: PCG, class_index: int | None = None) -> HeatMap | None:
    """None for an input that is no 2-D image, a model with no feature maps, or an output that is not a number."""
    if image.ndim != 3:
        return None
    image = image.detach().float().cpu()
    removed, (_, height, width) = _blurred(image), image.shape
    ends = predict(model, torch.stack([image, removed]))
    class_index = int(ends[0].argmax()) if class_index is None else class_index
    cells = _cam(model, image, class_index, layer, method) if ends.isfinite().all() else None
    if cells is None:
        return None
    whole, gone = ends[:, class_index].tolist()
    if cells.min() == cells.max():
        return HeatMap(cells, class_index, whole)
    ranks = _ranks(cells, height, width, random)
    control = _ranks(cells.ravel()[random.permutation(cells.size)].reshape(cells.shape), height, width, random)
    steps = [torch.where(r < step * height * width // STEPS, removed, image) for r in (ranks, control) for step in range(1, STEPS)]
    kept = torch.where(ranks < int(KEPT_SHARE * (height * width)), image, removed)
    curve = predict(model, torch.stack([*steps, kept]))[:, class_index].double()
    if not curve.isfinite().all():
        return None
    area, control_area = ((curve[:-1].view(2, -1).sum(1) + (whole + gone) / 2) / STEPS).tolist()
    return HeatMap(cells, class_index, whole, area, control_area - area, float(curve[-1]) - gone)


def explain(model: nn.Module, image: Tensor | Mapping[str, Any], *, layer: nn.Module | None = None, method: str = "gradcam") -> HeatMap:
    """Maps and scores one [channels, height, width] image, or a dictionary's. The layer is by default the last that gives feature maps."""
    if method not in METHODS:
        raise ValueError(f"there is no method {method!r}; choose gradcam or gradcam++")
    heat_map = examine(model.eval(), image_of(image), layer, method, PCG(0, 0))
    if heat_map is None:
        raise ValueError("there is no heat map; it needs a [channels, height, width] image, a layer that gives feature maps, and a finite output")
    return heat_map


def pick(labels: list[int], classes: int, count: int, seed: int) -> list[int]:
    """Takes an image from each class in turn."""
    random = PCG(seed, 0)
    by_class: list[list[int]] = [[] for _ in range(classes)]
    for i in random.permutation(len(labels)):
        by_class[labels[i]].append(i)
    turns = [by_class[c] for c in random.permutation(classes)]
    return [images[depth] for depth in range(count) for images in turns if depth < len(images)][:count]
