"""A trainer whose model is the built-in cnn. It also writes down what the package's own helpers make of it."""

import json
from pathlib import Path

import consilium
import torch
from builtin import cnn
from safetensors.torch import load_file
from torch.utils.data import TensorDataset

site = consilium.connect()
torch.set_num_threads(1)  # a second would mostly spin
folder = Path(site.data)
model = cnn()
model.load_state_dict(load_file(folder / "model"))
case = json.loads((folder / "case.json").read_text())
images = (torch.tensor(case["pixels"]).view(len(case["labels"]), 1, case["size"], case["size"]) - case["mean"]) / case["std"]


def score(_split: str) -> consilium.Scores:
    scores = site.classify(model, TensorDataset(images, torch.tensor(case["labels"])), layer=model.relu4)
    own = consilium.metrics(scores.labels, scores.probabilities) | {"deletion_auc": consilium.explain(model, images[0], layer=model.relu4).deletion_auc}
    (folder / "own.json").write_text(json.dumps(own))
    return scores


site.serve(model, train=lambda _: 0, score=score, count=0, classes=3)
