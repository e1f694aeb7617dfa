"""Federations with consilium.torch, and with a trainer under torchrun. torch_test.go compares single steps with the node's."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

pytestmark = pytest.mark.skipif(not shutil.which("consilium"), reason="these tests need consilium on the PATH")
ALONE = [sys.executable]
# Its processes meet through files, so that nothing listens beyond loopback.
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
ON_CPU = ["-m", "consilium.torch", "--device=cpu"]


@pytest.fixture
def run(tmp_path):
    random, arrays = np.random.default_rng(1), {}
    for split, count in ("train", 120), ("val", 60), ("test", 30):
        labels = np.arange(count)[:, None] % 2
        stripes = np.stack([np.indices((28, 28))[label] // 3 % 2 for label in labels[:, 0]])
        arrays |= {f"{split}_images": (150 * stripes + random.integers(100, size=(count, 28, 28))).astype(np.uint8), f"{split}_labels": labels}
    np.savez(tmp_path / "stripes.npz", **arrays)

    def consilium(*words, trainer=None, status=0):
        command = ["consilium", *words, *(["--trainer", shlex.join(trainer)] if trainer else [])]
        result = subprocess.run(command, cwd=tmp_path, env=os.environ | {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr
        return result

    return consilium


def simulate(run, trainer, *flags, rounds=3):
    done = run("simulate", "--json", "--sites=3", f"--rounds={rounds}", "--data=stripes.npz", "--set=train.batch=8", *flags, trainer=trainer)
    result = json.loads(done.stdout)
    assert len({site["state_hash"] for site in result["sites"]}) == 1
    return result, done.stderr


def losses(result):
    return [entry["train_loss"] for entry in result["history"]]


@pytest.mark.parametrize("launcher", [ALONE, TORCHRUN], ids=["alone", "torchrun"])
def test_one_site_with_pytorch_follows_three_without(run, launcher):
    plain, _ = simulate(run, None)
    result, log = simulate(run, launcher + ON_CPU, "--trainer-at=1")
    first, *others = result["sites"]
    assert first["trainer"]["images"] == 4 * first["train_count"]  # three rounds, and the features for the head
    assert first["trainer"]["restarts"] == 0 and not any("trainer" in site for site in others)
    assert losses(result) == pytest.approx(losses(plain), rel=0.05) and result["test"]["accuracy"] == plain["test"]["accuracy"] == 1
    assert "site-1's trainer runs on CPU" in log


DYING = """
import os, runpy, consilium.torch._round as r
r.Round.step = lambda *_: os._exit(3)
runpy.run_module("consilium.torch", run_name="__main__")
"""


def test_the_node_trains_while_its_trainer_dies(run):
    plain, _ = simulate(run, None, rounds=1)
    result, log = simulate(run, [*ALONE, "-c", DYING, "--device=cpu"], "--trainer-at=1", rounds=1)
    assert losses(result) == losses(plain) and result["sites"][0]["trainer"]["restarts"] == 1
    assert "At site-1, the trainer ended (exit status 3). Until it works again, the node takes its steps on the CPU." in log


def test_under_privacy_the_site_is_told_that_the_node_trains(run):
    result, log = simulate(run, [*ALONE, "-c", DYING, "--device=cpu"], "--trainer-at=1", "--set=privacy.epsilon=8", rounds=1)
    assert result["sites"][0]["trainer"]["restarts"] == 0 and "under privacy the node trains" in log


def test_a_device_that_is_missing_is_named(run):
    missing = f"cuda:{torch.cuda.device_count()}"
    assert "cuda" in run("simulate", trainer=[*ALONE, "-m", "consilium.torch", "--device", missing], status=1).stderr.splitlines()[-1]


def test_each_kind_of_trainer_says_which_it_is(run):
    assert "It will run the charter's built-in model, on CPU in float32." in run("init", "--home=north", "--name=north", trainer=ALONE + ON_CPU).stderr
    own = [*ALONE, "-c", "import consilium; consilium.connect(); raise RuntimeError('it went on to read its data')"]
    assert "add --set model.name=external" in run("simulate", trainer=own, status=2).stderr


def test_the_classifier_example_learns_under_torchrun(run):
    example = str(Path(__file__).parents[1] / "examples/classify.py")
    result, _ = simulate(run, [*TORCHRUN, example], "--set=model.name=external", "--set=train.epochs=3")
    assert result["test"]["auc"] > 0.95 and sum(site["train_count"] for site in result["sites"]) == 120
