"""Scores and heat maps of a model that gives a logit for each finding."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ._explain import HeatMap, _as_input, examine
from ._items import _under, image_of
from ._random import PCG

UNKNOWN = -1


def marks(labels: ArrayLike | Tensor, findings: int) -> Tensor:
    """A row for each case, of 1 for present, 0 for absent and -1 for unknown."""
    values = torch.as_tensor(labels).as_subclass(Tensor).float().nan_to_num(UNKNOWN)
    if values.numel() and (values.shape[-1:] != (findings,) or not ((values == 1) | (values == 0) | (values < 0)).all()):
        raise ValueError(f"a label is {values.flatten()[:20].tolist()}; give one of 1, 0, or -1 for unknown, for each of the {findings} findings")
    return torch.where(values < 0, UNKNOWN, values).long().reshape(-1, findings)


def collate_findings(items: Sequence[Any], findings: int) -> tuple[Tensor, Tensor, list[object]]:
    pairs = [(item, _under(item, "label")) if isinstance(item, Mapping) else item[:2] for item in items]
    patients = [item.get("patient") if isinstance(item, Mapping) else None for item in items]
    return torch.stack([image_of(image) for image, _ in pairs]), torch.cat([marks(label, findings) for _, label in pairs]), patients


def detect(model: nn.Module, images: Tensor, findings: int) -> Tensor:
    with torch.no_grad():
        logits: Tensor = model(_as_input(model, images)).float().reshape(len(images), -1)
    if logits.shape[1] != findings:
        raise ValueError(f"the model has {logits.shape[1]} outputs for {findings} findings; give it one logit for each")
    return logits.sigmoid().cpu()


class _OneFinding(nn.Module):
    def __init__(self, model: nn.Module, finding: int) -> None:
        super().__init__()
        self.model, self.finding = model, finding

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.model(images)
        return logits.reshape(len(images), -1)[:, self.finding]


def examine_finding(model: nn.Module, image: Tensor, finding: int, layer: nn.Module | None, method: str, random: PCG) -> HeatMap | None:
    if heat_map := examine(_OneFinding(model, finding), image, layer, method, random, class_index=1):
        heat_map.class_index = finding
    return heat_map


def pick_findings(labels: Tensor, count: int, seed: int) -> list[tuple[int, int]]:
    """Takes an image with each finding in turn, and gives it with that finding."""
    random = PCG(seed, 0)
    order = random.permutation(len(labels))
    rows = labels.tolist()
    turns = [[(i, finding) for i in order if rows[i][finding] == 1] for finding in random.permutation(labels.shape[1])]
    picked: dict[int, int] = {}
    for i, finding in (images[depth] for depth in range(count) for images in turns if depth < len(images)):
        picked.setdefault(i, finding)
    return list(picked.items())[:count]
