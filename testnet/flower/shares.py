"""The folder that `consilium testnet init` writes, as Flower's side reads it."""

import tomllib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

SITES = 5
Arrays = list[NDArray[Any]]


def read_charter(folder: Path) -> dict[str, Any]:
    return tomllib.loads((folder / "charter.toml").read_text())


def first_weights(folder: Path) -> Path:
    return folder / "first-weights.npz"


def read_share(folder: Path, site: int, part: str) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """A site's pixels, as [image, row, column, channel], and their labels."""
    with np.load(folder / f"site-{site}" / f"{part}.npz") as share:
        return share["pixels"], share["labels"]


def pack_shares(folder: Path) -> None:
    """Decodes each site's PNG files once, so that Flower is not timed on that."""
    from PIL import Image  # here, to keep it out of the memory that is measured

    charter = read_charter(folder)
    size, channels = charter["model"]["size"], charter["model"]["channels"]
    for site in range(1, SITES + 1):
        home = folder / f"site-{site}"
        for part in ("train", "val", "test"):
            files = [(path, label) for label, name in enumerate(charter["classes"]) for path in sorted((home / "data" / part / name).rglob("*.png"))]
            pixels = np.array([np.asarray(Image.open(path).convert("L" if channels == 1 else "RGB")) for path, _ in files], np.uint8)
            np.savez(home / f"{part}.npz", pixels=pixels.reshape(-1, size, size, channels), labels=np.array([label for _, label in files], np.int64))
