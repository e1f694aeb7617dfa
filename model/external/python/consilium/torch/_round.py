"""One round's steps, as model/train.go takes them. However many processes divide a batch, the step is that of the whole."""

import math
import struct
from collections import defaultdict
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional as F

from .._team import team
from ._hardware import floats_of, pieces, to_bytes
from ._network import Network, own_part

# The optimiser's rule and its steps so far, which come before its moments.
HEADER = struct.Struct("<dd")
MOMENTS = ("exp_avg", "exp_avg_sq")


class Pool:
    """The largest of each feature over a case's slices, and the slices that have one."""

    def __init__(self) -> None:
        self.features, self.slices, self.source = torch.empty(0), torch.empty(0), torch.empty(0, dtype=torch.long)

    def add(self, slices: Tensor, features: Tensor) -> None:
        best, source = features.max(0)
        if len(self.slices):
            kept = (self.features >= best) | self.features.isnan()
            best, source = torch.where(kept, self.features, best), torch.where(kept, self.source, source + len(self.slices))
            slices = torch.cat([self.slices, slices])
        winners, self.source = source.unique(return_inverse=True)
        self.features, self.slices = best, slices[winners.cpu()]


class Round:
    def __init__(self, network: Network, lesson: dict[str, Any], payload: bytearray, scaler: torch.amp.GradScaler) -> None:
        self._network, self._lesson, self._scaler = network, lesson, scaler
        self._state = list(network.tensors.values())
        self._trained = [t for t in self._state if t.requires_grad]
        self._priors = torch.tensor(lesson["log_priors"], device=network.device)
        self._shared = [t.detach().clone() for t in self._trained] if lesson["mu"] else []
        self._pools: defaultdict[int, Pool] = defaultdict(Pool)
        for tensor in self._trained:
            tensor.grad = torch.zeros_like(tensor)

        groups = [
            {"params": [t for t in self._trained if t.ndim in (2, 4)], "weight_decay": lesson["weight_decay"]},
            {"params": [t for t in self._trained if t.ndim not in (2, 4)], "weight_decay": 0},
        ]
        self._optimiser = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam, "sgd": torch.optim.SGD}[lesson["optimiser"]](groups, lesson["lr"])
        self._moments = MOMENTS if lesson["optimiser"] != "sgd" else ()
        self._rule, self._steps = HEADER.unpack_from(payload)
        rest, size = floats_of(payload, HEADER.size), sum(t.numel() for t in self._trained)
        for name in self._moments:
            for tensor, moment in zip(self._trained, pieces(rest[:size], self._trained), strict=True):
                self._optimiser.state[tensor] |= {name: moment.to(network.device), "step": torch.tensor(self._steps)}
            rest = rest[size:]
        self._correction = pieces(rest.to(network.device), self._state) if len(rest) else []

    def moments(self) -> bytearray:
        state = self._optimiser.state
        steps = float(state[self._trained[0]]["step"]) if self._moments else self._steps
        return to_bytes([state[t][name] for name in self._moments for t in self._trained], HEADER.pack(self._rule, steps))

    def pool(self, case: int, slices: Tensor) -> None:
        self._pools[case].add(slices, self._network.encode(slices))

    def step(self, targets: Tensor, payload: Tensor) -> float:
        """The payload has the images and then dropout's factors, or nothing after `pool`. It returns the mean loss."""
        self._optimiser.zero_grad(set_to_none=False)
        loss = self._learn_images(targets, payload) if len(payload) else self._learn_cases(targets)
        if team().size > 1:
            gradients = [t.grad for t in self._trained if t.grad is not None] + [loss]
            total = torch.cat([g.flatten() for g in gradients])
            dist.all_reduce(total)
            torch._foreach_copy_(gradients, pieces(total, gradients))
        self._descend()
        return float(loss) / (targets.shape[1] if targets.ndim == 2 else 1)

    def _learn_images(self, targets: Tensor, payload: Tensor) -> Tensor:
        """Returns this process's share of the loss."""
        network, count = self._network, len(targets)
        part = own_part(count)
        sizes = [count * size for size in (math.prod(network.shape), *network.dropouts)]
        images, *factors = (values.view(count, -1)[part] for values in payload.split(sizes))
        divided = len(images) < count
        features = network.features(network.images(images), iter(factors), count if divided else 0)
        return self._backward(features, targets[part], count if divided else count * team().size)

    def _learn_cases(self, targets: Tensor) -> Tensor:
        """The gradient goes back through the slices that have a feature's largest value, a few at a time."""
        pools = [self._pools.pop(case) for case in range(len(targets))]
        features = torch.stack([pool.features for pool in pools]).requires_grad_()
        loss = self._backward(features, targets, len(targets) * team().size)
        if len(self._trained) == 2 or features.grad is None:  # the last layer alone trains
            return loss
        for pool, gradient in zip(pools, features.grad * team().size, strict=True):
            for part in torch.arange(len(pool.slices))[team().rank :: team().size].split(self._lesson["slices_at_once"]):
                if len(part):
                    won = pool.source == part.to(pool.source.device)[:, None]
                    self._network.features(pool.slices[part]).backward(gradient * won)
        return loss

    def _backward(self, features: Tensor, targets: Tensor, samples: int) -> Tensor:
        logits = self._network.logits(features) + self._priors
        if targets.ndim == 2:  # each known finding is a choice between two classes
            known = targets >= 0
            logits, targets = F.pad(logits[known][:, None], (1, 0)), targets[known]
        classes, smoothing, log_p = logits.shape[1], self._lesson["smoothing"], logits.log_softmax(1)
        terms = ((targets[:, None] == torch.arange(classes, device=targets.device)) * (1 - smoothing) + smoothing / classes) * log_p
        if self._lesson["focal"]:
            terms = terms * (1 - log_p.exp()).square()
        loss = -terms.sum() / samples
        self._scaler.scale(loss).backward()
        return loss.detach()

    @torch.no_grad()
    def _descend(self) -> None:
        self._scaler.unscale_(self._optimiser)
        if self._shared:
            gradients = [t.grad for t in self._trained if t.grad is not None]
            torch._foreach_add_(gradients, torch._foreach_sub(self._trained, self._shared), alpha=self._lesson["mu"])
        self._scaler.step(self._optimiser)
        self._scaler.update()
        if self._correction:
            torch._foreach_add_(self._state, self._correction, alpha=self._lesson["correction_scale"])
