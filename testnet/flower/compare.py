"""Trains one federation with Consilium and then with Flower under SecAgg+, and compares what they cost."""

import argparse
import importlib.metadata
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from measure import ISOLATE, WITH_LOOPBACK, Line, Watched, watch
from shares import SITES, pack_shares

HERE = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))
# What training.py does, with no augmentation and no rollback on either side.
SETTINGS = [
    "model.name=cnn", "train.optimiser=adamw", "train.schedule=cosine", "strategy.name=fedavg",
    "augment.turn=0", "augment.shift=0", "augment.brightness=0", "augment.contrast=0", "trust.on_accuracy=warn",
]
# A side touches its best score once, by luck, so the target lies a little below.
TARGET_MARGIN = 0.01


@dataclass
class Round:
    """A model's validation accuracy, and what had been spent when that became known."""

    round: int
    accuracy: float
    seconds: float
    site_bytes: int


@dataclass
class Side:
    history: list[Round]
    test_accuracy: float
    seconds: float
    peak_bytes: int
    federation: dict[str, Any]  # what must be the same on both sides


def round_lines(watched: Watched) -> dict[int, Line]:
    return {int(found[1]): line for line in watched.lines if (found := re.match(r"round (\d+)/", line.text))}


def describe(watched: Watched, result: dict[str, Any], train_counts: list[int], site_bytes: dict[int, int]) -> Side:
    lines = round_lines(watched)
    history = [Round(r["round"], r["validation"]["accuracy"], lines[r["round"]].seconds, site_bytes[r["round"]]) for r in result["history"]]
    federation = {
        "rounds": len(history), "dense_bytes": result["dense_bytes"], "train_counts": sorted(train_counts),
        "validation_count": result["history"][-1]["validation"]["count"], "test_count": result["test"]["count"],
    }
    return Side(history, result["test"]["accuracy"], watched.seconds, watched.peak_bytes, federation)


def run_consilium(program: str, flags: list[str]) -> Side:
    watched = watch([program, "simulate", "--json", *flags])
    result, lines = json.loads(watched.output), round_lines(watched)
    # libp2p's counts come only at the end. Loopback's tell what share had passed by each round.
    total = max(site["bytes_sent"] + site["bytes_received"] for site in result["sites"])
    crossed = lines[max(lines)].loopback_bytes
    site_bytes = {number: total * line.loopback_bytes // crossed for number, line in lines.items()}
    return describe(watched, result, [site["train_count"] for site in result["sites"]], site_bytes)


def run_flower(folder: Path, workers: int) -> Side:
    # Without this file Ray asks the clouds' metadata services where it runs, even with its statistics off.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    environment = os.environ | {
        "HOME": str(folder), "RAY_TMPDIR": str(folder), "OMP_NUM_THREADS": str(max(1, CORES // workers)),
        "FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1", "FLWR_LOG_LEVEL": "ERROR", "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps Ray on loopback
    }
    watched = watch([sys.executable, str(HERE / "server.py"), str(folder), str(workers)], environment)
    result = json.loads((folder / "flower.json").read_text())
    return describe(watched, result, result["train_counts"], {r["round"]: r["site_bytes"] for r in result["history"]})


def summarise(side: Side, target: float) -> dict[str, Any]:
    reached = next(r for r in side.history if r.accuracy >= target)
    # The last score comes with no training, so its gap is left out.
    gaps = [later.seconds - earlier.seconds for earlier, later in zip(side.history, side.history[1:-1], strict=False)]
    return {
        "rounds_to_target": reached.round, "seconds_to_target": reached.seconds, "site_bytes_to_target": reached.site_bytes,
        "seconds_a_round": statistics.median(gaps), "site_bytes": side.history[-1].site_bytes,
    } | asdict(side)


# Each row's key, heading, unit and decimals, and whether it is a cost.
ROWS = [
    ("rounds_to_target", "Rounds to the target", 1, 0, True),
    ("seconds_to_target", "Seconds to the target", 1, 1, True),
    ("site_bytes_to_target", "MB for a site to the target", 1e6, 1, True),
    ("peak_bytes", "Peak memory, MB", 1e6, 0, True),
    ("seconds_a_round", "Seconds a round", 1, 2, True),
    ("site_bytes", "MB for a site in all rounds", 1e6, 1, True),
    ("test_accuracy", "Test accuracy after all rounds", 1, 3, False),
]


def compare(consilium: Side, flower: Side) -> dict[str, Any]:
    if consilium.federation != flower.federation:
        sys.exit(f"the sides trained different federations, {consilium.federation} and {flower.federation}; bring training.py and shares.py up to date")
    target = min(max(r.accuracy for r in side.history) for side in (consilium, flower)) - TARGET_MARGIN
    ours, theirs = summarise(consilium, target), summarise(flower, target)
    return {"target": target, "consilium": ours, "flower": theirs, "ratios": {key: theirs[key] / ours[key] for key, *_, is_cost in ROWS if is_cost}}


def table(result: dict[str, Any]) -> str:
    lines = [f"| Target: validation accuracy {result['target']:.3f} | Consilium | Flower | Flower ÷ Consilium |", "|---|---|---|---|"]
    for key, heading, unit, decimals, is_cost in ROWS:
        ours, theirs = (f"{result[side][key] / unit:,.{decimals}f}" for side in ("consilium", "flower"))
        ratio = f"{result['ratios'][key]:.2f}" if is_cost else ""
        lines.append(f"| {heading} | {ours} | {theirs} | {ratio} |")
    return "\n".join(lines)


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the images, as consilium simulate takes them")
    parser.add_argument("--split", default="dirichlet:1", help="how patients are dealt to sites (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=20, help="the number of rounds (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="seeds the deal and the training (default: %(default)s)")
    parser.add_argument("--set", action="append", default=[], metavar="exchange.KEY=VALUE", help="how Consilium sends its updates; may be repeated")
    parser.add_argument("--workers", type=int, choices=range(1, SITES + 1), default=min(CORES, SITES), help="Flower's processes, which share the cores (default: %(default)s)")
    parser.add_argument("--consilium", default="consilium", metavar="PROGRAM", help="the program (default: the one on PATH)")
    parser.add_argument("--out", type=Path, metavar="FILE", help="also write the figures and every round's score as JSON")
    arguments = parser.parse_args()
    if arguments.rounds < 3:
        parser.error("timing a round takes three of them; give --rounds 3 or more")
    for assignment in arguments.set:
        if not assignment.startswith("exchange.") or assignment.startswith("exchange.participation"):
            parser.error(f"Flower's side would not follow {assignment}; set only exchange keys, other than participation")
    if not shutil.which(arguments.consilium):
        parser.error(f"there is no program {arguments.consilium}; build it with 'go build ./cmd/consilium' and name it with --consilium")
    if arguments.out and (arguments.out.is_dir() or not os.access(arguments.out.parent, os.W_OK)):
        parser.error(f"{arguments.out} cannot be written; give --out a file in a folder that exists")
    return arguments


def main() -> None:
    arguments = read_arguments()
    try:
        versions = {name: importlib.metadata.version(name) for name in ("flwr", "ray", "torch")}
    except importlib.metadata.PackageNotFoundError as missing:
        sys.exit(f"{missing.name} is not installed; run 'pip install -r {HERE / 'requirements.txt'}'")
    if not shutil.which("unshare") or subprocess.run([*ISOLATE, *WITH_LOOPBACK, "true"], check=False).returncode:
        sys.exit("no network namespace could be made; install util-linux and iproute2, and allow user namespaces or run as root")
    flags = [f"--data={arguments.data}", f"--sites={SITES}", f"--split={arguments.split}", f"--rounds={arguments.rounds}", f"--seed={arguments.seed}"]
    flags += [f"--set={assignment}" for assignment in SETTINGS + arguments.set]
    with tempfile.TemporaryDirectory(prefix="") as scratch:  # short, since Ray puts sockets in it
        folder = Path(scratch)
        if subprocess.run([arguments.consilium, "testnet", "init", f"--dir={folder}", *flags], stdout=subprocess.DEVNULL, check=False).returncode:
            sys.exit("the images could not be dealt; the cause is above")
        pack_shares(folder)
        # In a process of its own, or this one would take a share of PyTorch's pages out of Flower's PSS.
        subprocess.run([sys.executable, HERE / "training.py", folder], check=True)
        print("Consilium:", file=sys.stderr)
        consilium = run_consilium(arguments.consilium, flags)
        print("Flower:", file=sys.stderr)
        flower = run_flower(folder, arguments.workers)
    result = {"format": 1, "flags": flags, "cores": CORES, "workers": arguments.workers, "versions": versions} | compare(consilium, flower)
    print(table(result))
    if arguments.out:
        arguments.out.write_text(json.dumps(result, indent=2) + "\n")


if __name__ == "__main__":
    main()
