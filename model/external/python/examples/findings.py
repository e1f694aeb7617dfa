"""Trains a small CNN on a multi-label MedMNIST file, in which a negative label is unknown.

consilium simulate --data chestmnist.npz --set model.name=external --trainer "python examples/findings.py"
"""

import consilium
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

site = consilium.connect()
if not site.data.lower().endswith(".npz"):
    raise SystemExit("This trainer reads a MedMNIST file; name one with --data FILE.npz")
arrays = np.load(site.data)


def read(split: str) -> TensorDataset:
    part = list(site.part(len(arrays[f"{split}_labels"])))
    images = torch.from_numpy(arrays[f"{split}_images"][part]).float() / 127.5 - 1
    images = images[:, None] if images.ndim == 3 else images.permute(0, 3, 1, 2)
    return TensorDataset(images, torch.from_numpy(arrays[f"{split}_labels"][part]).float())


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


sets = {"train": read("train"), "validation": read("val"), "test": read("test")}
channels, findings = (tensor.shape[1] for tensor in sets["train"].tensors)
model = nn.Sequential(
    block(channels, 16), nn.MaxPool2d(2), block(16, 32), nn.MaxPool2d(2), block(32, 64), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, findings)
)
sampler = consilium.ResumingSampler(sets["train"])


def train(round: consilium.Round) -> float:
    optimiser = torch.optim.AdamW(model.parameters(), round.lr)
    losses = []
    for _ in range(round.epochs):
        for images, labels in DataLoader(sets["train"], round.batch, sampler=sampler):
            loss = nn.functional.binary_cross_entropy_with_logits(model(images), labels.clamp(min=0), weight=(labels >= 0).float())
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
    return float(np.mean(losses))


site.serve(model, train=train, score=lambda split: site.classify(model, sets[split]), count=len(sets["train"]), findings=findings)
