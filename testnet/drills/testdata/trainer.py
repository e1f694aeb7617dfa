"""A trainer whose rounds take a second, and which says when each begins."""

import os
import time

import consilium
import torch

site = consilium.connect()
model = torch.nn.Linear(4, 2)


def train(round: consilium.Round) -> float:
    print(f"process {os.getpid()} begins round {round.number}")
    time.sleep(1)
    model.bias.data += 0.01
    return 1


site.serve(model, train=train, score=lambda _: {"score": [0.5]}, count=10, means={"score": (0, 1)})
