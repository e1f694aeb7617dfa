"""What a site reports of one set."""

import base64
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, SupportsFloat

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ._explain import HeatMap
from ._findings import marks

# The dashboard shows this many pictures, at no more than this side.
MOST_PICTURES = 64
PICTURE_SIDE = 256

Cases = Mapping[str, Iterable[SupportsFloat]]


@dataclass
class Probed:
    index: int
    label: int
    image: Tensor
    map: HeatMap


@dataclass
class Scores:
    """Each case's label and class probabilities, and each case's value of the named means. Only sums of them leave the site.

    With findings, a label is a row of 1, 0, and -1 or NaN for unknown.
    patients has each case's id, so that intervals go by patient. It stays at the site too.
    """

    labels: ArrayLike = ()
    probabilities: ArrayLike = ()
    means: Cases = field(default_factory=dict)
    patients: Iterable[object] = field(default=(), kw_only=True)
    _probed: list[Probed] = field(default_factory=list, repr=False)


def finite_or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _patient(patient: object) -> str:
    """Empty for None and NaN, as pandas reads a blank cell."""
    value = patient.item() if isinstance(patient, Tensor | np.generic) else patient
    return "" if value is None or isinstance(value, float) and math.isnan(value) else str(value)


def _picture(image: Tensor) -> dict[str, Any]:
    pixels = image.detach().float().cpu()
    pixels = pixels if len(pixels) == 3 else pixels[:1].expand(3, -1, -1)
    if max(pixels.shape[1:]) > PICTURE_SIDE:
        size = [max(1, side * PICTURE_SIDE // max(pixels.shape[1:])) for side in pixels.shape[1:]]
        pixels = torch.nn.functional.interpolate(pixels[None], size, mode="area")[0]
    pixels = 255 * (pixels - pixels.min()) / (pixels.max() - pixels.min()).clamp(min=1e-12)
    raw = pixels.round().byte().permute(1, 2, 0).contiguous().numpy().tobytes()
    return {"pixels": base64.b64encode(raw).decode(), "picture_width": pixels.shape[2]}


def encode(scores: Scores, ranges: Mapping[str, tuple[float, float]], findings: int = 0) -> tuple[dict[str, Any], bytes]:
    means = {}
    for name, cases in scores.means.items():
        if name not in ranges:
            raise ValueError(f"score gave the mean {name!r}; declare it with serve(..., means={{{name!r}: (worst, best)}})")
        if not isinstance(cases, Iterable):
            raise TypeError(f"score gave one number for {name!r}; give a list with a value for each case, so that sites are weighed fairly")
        values = np.clip(np.nan_to_num([float(value) for value in cases], nan=ranges[name][0]), min(ranges[name]), max(ranges[name]))
        if len(values):
            means[name] = {"mean": float(values.mean()), "count": len(values)}
    maps = [
        {
            "image": p.index, "label": p.label, "class": p.map.class_index, "probability": p.map.probability,
            "deletion_auc": p.map.deletion_auc, "faithfulness": p.map.faithfulness, "increase_in_confidence": p.map.increase_in_confidence,
            "width": p.map.cells.shape[1], "cells": p.map.cells.ravel().tolist(), **(_picture(p.image) if i < MOST_PICTURES else {}),
        }
        for i, p in enumerate(scores._probed)
    ]
    labels = (marks(scores.labels, findings) if findings else np.asarray(scores.labels, dtype=np.int64).ravel()).tolist()
    patients = [_patient(patient) for patient in scores.patients]
    if patients and len(patients) != len(labels):
        raise ValueError(f"score gave {len(patients)} patients for {len(labels)} labels; give one for each case, in the same order")
    return {"marks" if findings else "labels": labels, "patients": patients, "means": means, "maps": maps}, np.asarray(scores.probabilities, dtype="<f4").tobytes()


def _auc(scores: NDArray[np.float64], positive: NDArray[np.bool_]) -> float:
    negatives = np.sort(scores[~positive])
    wins = np.searchsorted(negatives, scores[positive], "left") + np.searchsorted(negatives, scores[positive], "right")
    return float(wins.mean() / 2 / len(negatives))


def metrics(labels: ArrayLike, probabilities: ArrayLike) -> dict[str, Any]:
    """The node's class metrics, under its JSON keys, for use outside a federation. A ratio with nothing to divide by is zero."""
    truth, scores = np.asarray(labels, dtype=np.int64).ravel(), np.array(probabilities, dtype=np.float64)
    if scores.ndim != 2 or len(scores) != len(truth) or len(truth) == 0:
        raise ValueError(f"{len(truth)} labels need as many rows of class probabilities, and at least one; these have the shape {scores.shape}")
    # float32 runs out of digits near 1, but the small probabilities beside it still have theirs.
    confident = scores > 0.999
    scores = np.where(confident, np.maximum(1 - (scores * ~confident).sum(1, keepdims=True), 0.999), scores)
    classes, count = scores.shape[1], len(truth)
    confusion = np.zeros((classes, classes), dtype=np.int64)
    np.add.at(confusion, (truth, scores.argmax(1)), 1)
    hits, actual, called = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    seen, f1 = actual + called > 0, 2 * hits / np.maximum(actual + called, 1)
    aucs = [_auc(scores[:, c], truth == c) for c in range(classes) if 0 < actual[c] < count]
    return {
        "accuracy": float(hits.sum() / count),
        "precision": float((hits / np.maximum(called, 1))[seen].mean()),
        "recall": float((hits / np.maximum(actual, 1))[seen].mean()),
        "macro_f1": float(f1[seen].mean()),
        "weighted_f1": float((f1 * actual).sum() / count),
        "auc": float(np.mean(aucs)) if aucs else 0.0,
        "loss": float(-np.log(np.maximum(scores[np.arange(count), truth], 1e-12)).mean()),
        "count": count,
        "confusion": confusion.tolist(),
        "majority_accuracy": float(actual.max() / count),
    }
