"""Trains a small CNN on a 2-D MedMNIST file.

consilium simulate --data pneumoniamnist.npz --set model.name=external --trainer "python examples/classify.py"
"""

import consilium
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

site = consilium.connect()
if not site.data.lower().endswith(".npz"):
    raise SystemExit("This trainer reads a MedMNIST file; name one with --data FILE.npz")
arrays = np.load(site.data)
if arrays["train_labels"].size != len(arrays["train_labels"]):
    raise SystemExit("This trainer takes one label for each image, and the file has several; use findings.py")
device = "cuda" if torch.cuda.is_available() else "cpu"


def read(split: str) -> TensorDataset:
    part = list(site.part(len(arrays[f"{split}_labels"])))
    images = torch.from_numpy(arrays[f"{split}_images"][part]).float() / 127.5 - 1
    images = images[:, None] if images.ndim == 3 else images.permute(0, 3, 1, 2)
    return TensorDataset(images, torch.from_numpy(arrays[f"{split}_labels"][part]).long().reshape(-1))


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


def shifted(images: Tensor) -> Tensor:
    height, width = images.shape[2:]
    top, left = torch.randint(5, (2,)).tolist()
    return nn.functional.pad(images, (2, 2, 2, 2), mode="replicate")[..., top : top + height, left : left + width]


sets = {"train": read("train"), "validation": read("val"), "test": read("test")}
# A site's own share may lack a class, so a file that was dealt out says how many there are.
classes = int(arrays["classes"]) if "classes" in arrays else int(arrays["train_labels"].max()) + 1
model = nn.Sequential(
    block(sets["train"].tensors[0].shape[1], 16), nn.MaxPool2d(2), block(16, 32), nn.MaxPool2d(2), block(32, 64), block(64, 64),
    nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes),
).to(device)
parallel = nn.parallel.DistributedDataParallel(model) if site.ranks > 1 else model  # under torchrun
sampler = consilium.ResumingSampler(sets["train"])


def train(round: consilium.Round) -> float:
    optimiser = torch.optim.AdamW(model.parameters(), round.lr)
    losses = []
    for _ in range(round.epochs):
        for images, labels in DataLoader(sets["train"], max(1, round.batch // site.ranks), sampler=sampler):
            loss = nn.functional.cross_entropy(parallel(shifted(images).to(device)), labels.to(device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
    return float(np.mean(losses))


def read_file(path: str) -> Tensor:
    from PIL import Image  # which only `consilium predict` needs

    channels, height, width = sets["train"].tensors[0].shape[1:]
    pixels = np.array(Image.open(path).convert("L" if channels == 1 else "RGB").resize((width, height)))
    return torch.from_numpy(pixels).reshape(height, width, channels).permute(2, 0, 1) / 127.5 - 1


site.serve(model, train=train, score=lambda split: site.classify(model, sets[split]), count=len(sets["train"]), classes=classes, read=read_file)
