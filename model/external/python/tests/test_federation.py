"""Whole federations, through the program that `consilium` on the PATH names."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from test_tensors import Awkward

pytestmark = pytest.mark.skipif(not shutil.which("consilium"), reason="these tests need consilium on the PATH")
HERE = Path(__file__).parent

AWKWARD = f"""
import sys; sys.path.insert(0, {str(HERE)!r})
import consilium, torch
from test_tensors import Awkward
site = consilium.connect()
torch.manual_seed(sum(site.name.encode()))  # no two start alike
model = Awkward().to(torch.bfloat16)
def train(round):
    print("a print in the middle of a round")
    model.norm(torch.full((2, 2, 1, 1), float(site.name[-1]), dtype=torch.bfloat16))
    model.embed.weight.data += 0.125
    return 1
def score(split):  # the first mean rises, so that the last round is the best
    return {{"rounds": [model.norm.num_batches_tracked] * 1000, "frozen": [model.frozen.bias[0]] * 1000}}
site.serve(model, train=train, score=score, count=len(site.part(9)), means={{"rounds": (0, 2), "frozen": (-1, 1)}})
"""


def simulate(out, trainer, *flags):
    command = ["consilium", "simulate", "--json", "--sites=3", f"--out={out}", "--set=model.name=external", "--trainer", shlex.join([sys.executable, *map(str, trainer)])]
    result = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout), result.stderr


def test_an_awkward_model_comes_back_whole(tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    result, log = simulate(tmp_path, ["-c", AWKWARD], "--rounds=2")
    (start,) = [safetensors.load_file(path) for path in (tmp_path / "sites/site-1/weights").iterdir()]
    model = Awkward()
    model.load_state_dict(safetensors.load_file(tmp_path / "model.safetensors"), strict=True)
    assert model.norm.num_batches_tracked == 2
    assert model.norm.running_mean.tolist() == pytest.approx([2 * (1 - 0.9**2)] * 2, abs=0.01)  # the sites saw 1, 2 and 3
    assert torch.allclose(model.head.weight, start["embed.weight"] + 0.25, atol=0.02)
    assert model.mask[1] == -torch.inf and model.positions.tolist() == [0, 1, 2]
    assert result["history"][0]["validation"]["means"]["frozen"] == pytest.approx(float(start["frozen.bias"][0]), abs=0.005)  # each site adds noise
    assert "site-2's trainer: a print in the middle of a round" in log


def test_the_classifier_example_learns_stripes_in_colour(tmp_path):
    random, arrays = np.random.default_rng(1), {}
    for split, count in ("train", 300), ("val", 30), ("test", 30):
        labels = np.arange(count)[:, None] % 2
        stripes = np.stack([np.indices((28, 28))[label] // 3 % 2 for label in labels[:, 0]])
        arrays |= {f"{split}_images": (150 * stripes[..., None] + random.integers(100, size=(count, 28, 28, 3))).astype(np.uint8), f"{split}_labels": labels}
    np.savez(tmp_path / "stripes.npz", **arrays)
    result, _ = simulate(tmp_path / "run", [HERE.parent / "examples/classify.py"], "--rounds=3", "--set=train.batch=8", f"--data={tmp_path / 'stripes.npz'}", "--split=quantity:10")
    assert result["test"]["auc"] > 0.95 and result["test"]["count"] == 30
    assert 0 <= result["history"][-1]["deletion_auc"] <= 1
    assert len(list((tmp_path / "run/heatmaps").glob("*.png"))) == 8

    image = pytest.importorskip("PIL.Image")
    for label in 0, 1:
        image.fromarray(arrays["test_images"][label]).save(tmp_path / f"{label}.png")
    command = ["consilium", "predict", "--json", "--weights=run/model.safetensors", "--home=run/sites/site-1", "0.png", "1.png", "stripes.npz"]
    answer = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)
    first, second = (p["probabilities"]["1"] for p in answer["predictions"])
    assert first < second and [file["path"] for file in answer["skipped"]] == ["stripes.npz"]


def test_the_findings_example_learns_two_bars(tmp_path):
    random, arrays = np.random.default_rng(1), {}
    for split, count in ("train", 300), ("val", 60), ("test", 40):
        labels, images = np.stack([np.arange(count) % 2, np.arange(count) // 2 % 3 == 0], 1), random.integers(100, size=(count, 28, 28), dtype=np.uint8)
        images[labels[:, 0] == 1, 4:8] += 150
        images[labels[:, 1] == 1, 10:, 20:24] += 150
        labels[::5, 1] = -1
        arrays |= {f"{split}_images": images, f"{split}_labels": labels}
    np.savez(tmp_path / "bars.npz", **arrays)
    trainer, data = HERE.parent / "examples/findings.py", f"--data={tmp_path / 'bars.npz'}"
    result, _ = simulate(tmp_path / "run", [trainer], "--rounds=3", "--set=train.batch=8", data, "--split=quantity:10", "--set=decision.rule=balanced")
    first, second = result["test"]["classes"]
    assert result["setup"]["task"] == "multilabel" and result["test"]["auc"] > 0.95 and result["warnings"] == []
    assert (first["present"], second["present"] + second["absent"]) == (20, 32) and 0.25 < second["threshold"] < 0.4
    assert len(list((tmp_path / "run/heatmaps").glob("*.png"))) >= 4
    command = ["consilium", "evaluate", "--json", f"--weights={tmp_path / 'run/model.safetensors'}", data, "--trainer", shlex.join([sys.executable, str(trainer)])]
    again = json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    assert [row["confusion"] for row in again["classes"]] == [first["confusion"], second["confusion"]]


def test_the_segmentation_example_gains_dice(tmp_path):
    pytest.importorskip("monai")
    result, _ = simulate(tmp_path, [HERE.parent / "examples/segment.py"], "--rounds=5", "--set=train.batch=4", "--set=train.lr=0.01")
    assert result["test"]["means"]["dice"] > 0.5 and result["test"]["count"] == 48
    assert [site["train_count"] for site in result["sites"]] == [48] * 3
