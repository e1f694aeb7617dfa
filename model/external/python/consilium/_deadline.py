"""Ends a training loop in time for its round, and goes on through the data in the next."""

import math
import os
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sized
from contextlib import ExitStack

from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils.data import RandomSampler

from ._team import team


class TimeUp(BaseException):
    """Unwinds a training loop, past any `except Exception`."""


class Deadline(ExitStack):
    """Raises TimeUp at the first forward pass after the last step that there is time for.

    By then the loop has finished that step, with whatever follows it, such as a GradScaler's update.
    """

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._started, self._seconds = time.monotonic(), seconds
        self._loop = os.getpid(), threading.get_ident()
        self._overdue = False

    def stepped(self, steps: int) -> None:
        spent = time.monotonic() - self._started
        if not self._overdue and team().first(spent + spent / steps > self._seconds):
            self._overdue = True
            self.enter_context(register_module_forward_pre_hook(self._stop))

    def _stop(self, *_: object) -> None:
        if (os.getpid(), threading.get_ident()) == self._loop:  # a loader's workers run modules too
            raise TimeUp


class ResumingSampler(RandomSampler):
    """Shuffles as `shuffle=True` does, but starts with the cases that a deadline left out. Make it once, outside `train`.

    Under torchrun it deals the cases among the processes, and repeats a few so that all get as many.
    """

    def __init__(self, dataset: Sized) -> None:
        super().__init__(dataset)
        self._visits: Counter[int] = Counter()

    def __len__(self) -> int:
        return math.ceil(super().__len__() / team().size)

    def __iter__(self) -> Iterator[int]:
        order, size = team().first(sorted(super().__iter__(), key=self._visits.__getitem__)), team().size
        for first in range(0, len(order), size):
            self._visits.update(order[first : first + size])
            yield order[(first + team().rank) % len(order)]
