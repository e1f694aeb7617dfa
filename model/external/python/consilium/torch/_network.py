"""Runs the graph that the node describes."""

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .._team import team
from ._hardware import Hardware
from ._layers import LAYERS

INDEXED = ("pixels", "entries", "mask")


def own_part(count: int) -> slice:
    """This process's part of some images. If there are too few for all, each takes the whole."""
    rank, size = team().rank, team().size
    return slice(count * rank // size, count * (rank + 1) // size) if count >= size else slice(0, count)


class Network:
    def __init__(self, graph: dict[str, Any], state: Tensor, hardware: Hardware) -> None:
        self.device, self._hardware, self.shape = hardware.device, hardware, graph["input"]
        self.tensors: dict[str, Tensor] = {}
        for entry, values in zip(graph["tensors"], state.split([math.prod(t["shape"]) for t in graph["tensors"]]), strict=True):
            self.tensors[entry["name"]] = values.view(entry["shape"]).to(self.device, copy=True).requires_grad_(entry["kind"] == "trained")
        *self._layers, self._head = graph["layers"]
        self.dropouts: list[int] = graph["dropouts"] or []
        for layer in self._layers:
            if layer["op"] not in LAYERS:
                raise RuntimeError(f"the node's network has a layer {layer['op']}, which this package lacks; install the package of the node's release")
            settings = layer.setdefault("with", {})
            settings |= {name: torch.tensor(settings[name], device=self.device) for name in INDEXED if settings.get(name)}
        self._last_reader = {value: number for number, layer in enumerate(self._layers) for value in layer["in"]}

    def images(self, values: Tensor) -> Tensor:
        return values.view(-1, *self.shape)

    def features(self, images: Tensor, dropout: Iterator[Tensor] | None = None, whole: int = 0) -> Tensor:
        """With dropout's factors it is a training pass, in which BatchNorm measures. whole is as for that."""
        values = {0: images.to(self.device)}
        with self._hardware.mixed():
            for number, layer in enumerate(self._layers):
                inputs, settings = [values[value] for value in layer["in"]] + self._tensors_of(layer), layer["with"]
                if layer["op"] == "batch_norm":
                    settings = settings | {"measures": settings["measures"] and dropout is not None, "whole": whole}
                elif layer["op"] == "dropout" and dropout is not None:
                    inputs.append(next(dropout).to(self.device))
                values = {value: x for value, x in values.items() if self._last_reader[value] > number}
                values[number + 1] = LAYERS[layer["op"]](*inputs, **settings)
        return values[len(self._layers)].flatten(1).float()

    def logits(self, features: Tensor) -> Tensor:
        return LAYERS["linear"](features, *self._tensors_of(self._head))

    def _tensors_of(self, layer: dict[str, Any]) -> list[Tensor]:
        return [self.tensors[name] for name in layer.get("tensors", ())]

    @torch.no_grad()
    def encode(self, images: Tensor) -> Tensor:
        """Each process takes a part, and all get the whole. The parts are padded to one size, as that bears on the rounding."""
        count, size = len(images), team().size
        if size == 1:
            return self.features(images)
        images = torch.cat([images, images.new_zeros(-count % size, *images.shape[1:])])
        part = own_part(len(images))
        own = self.features(images[part])
        features = own.new_zeros(len(images), own.shape[1])
        features[part] = own
        dist.all_reduce(features)
        return features[:count]
