"""The built-in cnn in PyTorch. It stands apart so that the trainer starts without timm and grad-cam."""

from typing import Any

from torch import nn


def cnn() -> Any:
    model, channels = nn.Sequential(), 1
    for i, width in enumerate([32, 64, 128, 256], 1):
        block = {"conv": nn.Conv2d(channels, width, 3, padding=1, bias=False), "bn": nn.BatchNorm2d(width), "relu": nn.ReLU(), "pool": nn.MaxPool2d(2)}
        for name, layer in block.items():
            model.add_module(f"{name}{i}", layer)
        channels = width
    head = {"mean": nn.AdaptiveAvgPool2d(1), "flat": nn.Flatten(), "fc1": nn.Linear(256, 128), "relu": nn.ReLU(), "fc2": nn.Linear(128, 3)}
    for name, layer in head.items():
        model.add_module(name, layer)
    return model
