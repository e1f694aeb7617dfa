"""Consilium's cnn and its local training, in PyTorch. As a program, it writes the first weights."""

import math
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from shares import Arrays, first_weights, read_charter, read_share
from torch import Tensor, nn

SCORING_BATCH = 64


def cnn(charter: dict[str, Any]) -> nn.Module:
    layers: list[nn.Module] = []
    channels = charter["model"]["channels"]
    for width in (32, 64, 128, 256):
        # Pooling before the ReLU gives the same values for a quarter of the ReLU's work.
        layers += [nn.Conv2d(channels, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.MaxPool2d(2), nn.ReLU(inplace=True)]
        channels = width
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 128), nn.ReLU(), nn.Dropout(0.3), nn.Linear(128, len(charter["classes"]))]
    model: Any = nn.Sequential(*layers, *head)
    return model.to(memory_format=torch.channels_last)


def shared_state(model: nn.Module) -> list[Tensor]:
    """The tensors that travel: all but BatchNorm's unused counters."""
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]


def log_priors(labels: Tensor, classes: int) -> Tensor:
    """For logit adjustment: a site's own class shares are given, so that the shared model does not learn them."""
    return ((labels.bincount(minlength=classes) + 1) / (len(labels) + 1)).log()


class Site:
    """One site's model and optimiser, for one message."""

    def __init__(self, folder: Path, number: int, weights: Arrays) -> None:
        self.folder, self.number, self.charter = folder, number, read_charter(folder)
        self.model = cnn(self.charter)
        for tensor, values in zip(shared_state(self.model), weights, strict=True):
            tensor.copy_(torch.from_numpy(values))

    def weights(self) -> Arrays:
        return [tensor.contiguous().numpy() for tensor in shared_state(self.model)]

    def images(self, part: str) -> tuple[Tensor, Tensor]:
        pixels, labels = read_share(self.folder, self.number, part)
        mean, deviation = map(float, self.charter["preprocess"]["normalise"].split("/"))
        return (torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255 - mean) / deviation, torch.from_numpy(labels)

    def score(self, part: str) -> dict[str, int]:
        images, labels = self.images(part)
        self.model.eval()
        with torch.inference_mode():
            guesses = torch.cat([self.model(batch).argmax(1) for batch in images.split(SCORING_BATCH)])
        return {f"{part}_right": int((guesses == labels).sum()), f"{part}_count": len(labels)}

    def train(self, round_number: int, moments: Arrays) -> tuple[int, Arrays]:
        """Trains for a round from the optimiser's earlier moments. Returns the number of images and the new moments."""
        settings = self.charter["train"]
        rate = settings["lr"] * (1 + math.cos(math.pi * (round_number - 1) / self.charter["rounds"])) / 2
        parameters = list(self.model.parameters())
        decaying, others = [p for p in parameters if p.dim() > 1], [p for p in parameters if p.dim() == 1]
        groups: list[dict[str, Any]] = [{"params": decaying}, {"params": others, "weight_decay": 0}]
        optimiser = torch.optim.AdamW(groups, rate, weight_decay=settings["weight_decay"], fused=True)
        for parameter in parameters:
            # The fused step needs moments in their parameter's layout, which zeros_like keeps.
            optimiser.state[parameter] = {"step": torch.zeros(()), "exp_avg": torch.zeros_like(parameter), "exp_avg_sq": torch.zeros_like(parameter)}
        state = [tensor for parameter in parameters for tensor in optimiser.state[parameter].values()]
        for tensor, values in zip(state, moments, strict=bool(moments)):
            tensor.copy_(torch.from_numpy(values))

        torch.manual_seed(hash((self.charter["seed"], self.number, round_number)))
        images, labels = self.images("train")
        priors = log_priors(labels, len(self.charter["classes"]))
        self.model.train()
        for _ in range(settings["epochs"]):
            for batch in torch.randperm(len(labels)).tensor_split(math.ceil(len(labels) / settings["batch"])):
                optimiser.zero_grad()
                logits = self.model(images[batch].contiguous(memory_format=torch.channels_last))
                nn.functional.cross_entropy(logits + priors, labels[batch]).backward()
                optimiser.step()
        return len(labels), [tensor.contiguous().numpy() for tensor in state]


def write_first_weights(folder: Path) -> None:
    charter = read_charter(folder)
    torch.manual_seed(charter["seed"])
    np.savez(first_weights(folder), *(tensor.contiguous().numpy() for tensor in shared_state(cnn(charter))))


if __name__ == "__main__":
    write_first_weights(Path(sys.argv[1]))
