"""The trainer's side of the conversation with its node."""

import math
import random
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, SupportsFloat

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data import DataLoader, Dataset

from ._deadline import Deadline, TimeUp
from ._explain import examine, pick, predict
from ._findings import collate_findings, detect, examine_finding, pick_findings
from ._items import collate, image_of, pair
from ._random import PCG
from ._scores import Cases, Probed, Scores, encode, finite_or_none
from ._team import PROTOCOL, Node, team, unknown
from ._tensors import Weights
from ._wire import Request

SECONDS_BETWEEN_REPORTS = 0.2


@dataclass(frozen=True)
class Round:
    """What the charter asks of one round. lr has followed its schedule."""

    number: int
    rounds: int
    epochs: int
    batch: int
    lr: float


class _CalledOff(BaseException):
    """Unwinds work that the node no longer wants, past any `except Exception`."""


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def _names(named: int | Iterable[object]) -> list[str]:
    return [str(name) for name in (named if isinstance(named, Iterable) else range(named))]


def _bare(model: nn.Module) -> nn.Module:
    """A wrapper would put "module." before each name, which other sites lack, and has no gradient for a heat map."""
    return model.module if isinstance(model, DistributedDataParallel) else model


class Site:
    """One site's node, as its trainer sees it. `connect` makes it. Under torchrun, this process is number `rank`, from 0, of `ranks`."""

    def __init__(self, node: Node, hello: Request) -> None:
        self.name: str = hello.settings["site"]
        self.data: str = hello.settings["data"]
        self.seed: int = hello.settings["seed"]
        self.rank, self.ranks = team().rank, team().size
        self._share, self._shares = hello.settings["share"], hello.settings["shares"]
        self._node, self._request = node, hello
        self._reported = -math.inf
        self._findings = 0  # how many, if the model is multi-label

    def part(self, count: int) -> range:
        """This site's indices into `count` cases: all of them, unless a simulation gave every site the same data."""
        return range(self._share, count, self._shares)

    def progress(self, done: float) -> None:
        """Says that work goes on, and what share is done. Each step of an optimiser, and `classify`, call it for you."""
        # One process of several may not leave the others, so they agree on that at each step.
        if self.ranks == 1 and self._request.ask in ("train", "score", "predict") and self._node.cancelled(self._request):
            raise _CalledOff
        if time.monotonic() - self._reported >= SECONDS_BETWEEN_REPORTS:
            self._reported = time.monotonic()
            self._node.send(self._request, {"progress": float(done)})

    def classify(
        self, model: nn.Module, dataset: Dataset[Any], *, layer: nn.Module | None = None, batch: int = 64, patients: Iterable[object] | None = None
    ) -> Scores:
        """Scores a model that gives logits on (image, label) pairs or MONAI's dictionaries, with as many heat maps as the charter asks for.

        The maps are of `layer`, which is by default the last that gives 2-D feature maps.
        `patients` has each item's id. By default that is a dictionary's "patient".
        If `serve` was given findings, a label has 1, 0, or -1 for unknown, for each.
        """
        model = _bare(model)
        if self._findings:
            return self._detect(model, dataset, layer, batch, patients)
        loader, labels, ids, rows = DataLoader(dataset, batch, collate_fn=collate), [], [], []
        for images, truth, named in loader:
            labels += truth
            ids += named
            rows.append(predict(model, images))
            self.progress(len(rows) / len(loader))
        if not rows:
            return Scores()
        scores = Scores(labels, torch.cat(rows).numpy(), patients=ids if patients is None else patients)
        asked, classes = self._request.settings, rows[0].shape[1]
        if min(labels) < 0 or max(labels) >= classes:
            raise ValueError(f"the labels run from {min(labels)} to {max(labels)}, and the model has {classes} outputs; number the classes from 0")
        seed = int(asked.get("seed", 0))
        for i in pick(labels, classes, asked.get("probe", 0), seed):
            image = pair(dataset[i])[0]
            if heat_map := examine(model, image, layer, asked["method"], PCG(seed, i + 1)):
                scores._probed.append(Probed(i, labels[i], image, heat_map))
            self.progress(1)
        return scores

    def _detect(self, model: nn.Module, dataset: Dataset[Any], layer: nn.Module | None, batch: int, patients: Iterable[object] | None) -> Scores:
        loader, labels, ids, rows = DataLoader(dataset, batch, collate_fn=lambda items: collate_findings(items, self._findings)), [], [], []
        for images, truth, named in loader:
            labels.append(truth)
            ids += named
            rows.append(detect(model, images, self._findings))
            self.progress(len(rows) / len(loader))
        if not rows:
            return Scores()
        marks, asked = torch.cat(labels), self._request.settings
        scores, seed = Scores(marks.numpy(), torch.cat(rows).numpy(), patients=ids if patients is None else patients), int(asked.get("seed", 0))
        for i, finding in pick_findings(marks, asked.get("probe", 0), seed):
            image = collate_findings([dataset[i]], self._findings)[0][0]
            if heat_map := examine_finding(model, image, finding, layer, asked["method"], PCG(seed, i + 1)):
                scores._probed.append(Probed(i, finding, image, heat_map))
            self.progress(1)
        return scores

    def serve(
        self,
        model: nn.Module,
        *,
        train: Callable[[Round], SupportsFloat],
        score: Callable[[str], Scores | Cases],
        count: int,
        classes: int | Sequence[str] = (),
        findings: int | Sequence[str] = (),
        means: Mapping[str, tuple[float, float]] | None = None,
        read: Callable[[str], Any] | None = None,
    ) -> None:
        """Trains and scores `model` whenever the node asks, and returns when the node stops.

        train gets a Round, trains in place, and returns its mean loss. score gets "validation" or "test", and
        returns Scores, or each case's value of each mean. count is the number of training cases, which weighs
        this site's update. classes is their number, or their names. means gives each mean's (worst, best).
        findings stands in the place of classes, for a model that gives a logit for each of several.
        read gets a file's path, and returns its image as the model takes one. `consilium predict` needs it.
        """
        model = _bare(model)
        weights, ranges = Weights(model), dict(means or {})
        names, detected = _names(classes), _names(findings)
        if names and detected:
            raise ValueError("serve was given both classes and findings; give classes if a case has one, and findings if it may have several")
        names, self._findings = names or detected, len(detected)
        self._node.send(self._request, {
            "protocol": PROTOCOL, "tensors": weights.table, "count": int(count),
            "classes": names, "multilabel": bool(detected), "predicts": read is not None,
            "means": [{"name": name, "worst": float(worst), "best": float(best)} for name, (worst, best) in ranges.items()],
        })
        while request := self._node.next():
            self._request, self._reported = request, -math.inf
            body: dict[str, Any] = {}
            payload: bytes | bytearray = b""
            try:
                if request.ask == "dump":
                    payload = weights.shared() + weights.fixed()
                elif request.ask == "fix":
                    weights.fix(request.payload)
                elif request.ask == "load":
                    weights.load(request.payload)
                elif request.ask == "train":
                    model.train()
                    body = self._train(train, count)
                    weights.check_fixed()
                    payload = weights.shared()
                elif request.ask == "score":
                    model.eval()
                    with torch.no_grad():
                        scores = score(request.settings["split"])
                    body, payload = encode(scores if isinstance(scores, Scores) else Scores(means=scores), ranges, self._findings)
                elif request.ask == "predict" and read:
                    model.eval()
                    body, payload = self._predict(model, read, len(names))
                else:
                    raise unknown(request)
            except _CalledOff:
                continue
            self._node.send(request, body, payload)

    def _predict(self, model: nn.Module, read: Callable[[str], Any], classes: int) -> tuple[dict[str, Any], bytes]:
        """One file at a time, as they may differ in size."""
        paths = self._request.settings["paths"]
        rows, problems = np.zeros((len(paths), classes), dtype="<f4"), [""] * len(paths)
        for i, path in enumerate(paths):
            try:
                image = image_of(read(path))
            except Exception as error:  # noqa: BLE001 - a folder may hold anything, and the node lists what was skipped
                problems[i] = f"{type(error).__name__}: {error}"
            else:
                rows[i] = (detect(model, image[None], classes) if self._findings else predict(model, image[None]))[0].numpy()
            self.progress(i / len(paths))
        return {"problems": problems}, rows.tobytes()

    def _train(self, train: Callable[[Round], SupportsFloat], count: int) -> dict[str, Any]:
        asked = self._request.settings
        steps, expected = 0, asked["epochs"] * max(1, math.ceil(count / asked["batch"]))
        deadline = Deadline(asked.get("seconds", math.inf))

        def stepped(*_: object) -> None:
            nonlocal steps
            steps += 1
            self.progress(min(1, steps / expected))
            if team().first(self._node.cancelled(self._request)):
                raise _CalledOff
            deadline.stepped(steps)

        _seed(asked["seed"] + self.rank)
        try:
            with deadline, register_optimizer_step_post_hook(stepped):
                loss = train(Round(asked["round"], asked["rounds"], asked["epochs"], asked["batch"], asked["lr"]))
        except TimeUp:
            return {"cut": True}
        if not isinstance(loss, SupportsFloat):
            raise TypeError(f"train returned {loss!r}; return the round's mean loss")
        return {"loss": finite_or_none(team().mean(float(loss.detach() if isinstance(loss, torch.Tensor) else loss)))}


def connect() -> Site:
    """Meets the node that started this program, and seeds random, numpy and torch with the charter's seed.

    Under torchrun every process calls it. It starts the default process group, unless the program has.
    """
    node = Node('--set model.name=external --trainer "COMMAND"')
    hello = node.hello()
    if hello.settings.get("built_in"):  # before the program reads any data for nothing
        node.send(hello, {"protocol": PROTOCOL})
        node.next()
        raise SystemExit("This study's model is built in, and this trainer has one of its own.")
    site = Site(node, hello)
    _seed(site.seed)
    return site
