"""The processes of one trainer under torchrun. Only rank 0 talks to the node, and it passes each request on."""

import atexit
import json
import os
import socket
import sys
import threading
import time
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from ._wire import Request, Wire

PROTOCOL = 1
# The others wait for rank 0's next request for as long as the federation pauses.
FOREVER = timedelta(days=3650)


class Team:
    """Without torchrun it is one process, and needs no network."""

    def __init__(self) -> None:
        launched = "TORCHELASTIC_RUN_ID" in os.environ
        self.rank, self.size = (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) if launched else (0, 1)
        if launched:
            threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
        if self.size > 1:
            # Images and weights pass between the processes, so on one machine they listen on loopback alone.
            if together := int(os.environ["LOCAL_WORLD_SIZE"]) == self.size:
                for name in "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME":
                    os.environ.setdefault(name, "lo0" if sys.platform == "darwin" else "lo")
            if not dist.is_initialized():
                _start_group(self.rank, self.size, together)
            self._group = dist.new_group(backend="gloo", timeout=FOREVER)

    def first(self, value: Any) -> Any:
        """Gives every process rank 0's value, which JSON must be able to carry."""
        return json.loads(self.first_bytes(bytearray(json.dumps(value).encode()))) if self.size > 1 else value

    def first_bytes(self, data: bytearray) -> bytearray:
        if self.size == 1:
            return data
        length = torch.tensor(len(data))
        dist.broadcast(length, 0, self._group)
        if self.rank > 0:
            data = bytearray(int(length))
        if data:
            dist.broadcast(torch.frombuffer(data, dtype=torch.uint8), 0, self._group)
        return data

    def mean(self, value: float) -> float:
        total = torch.tensor(value, dtype=torch.float64)
        if self.size > 1:
            dist.all_reduce(total, group=self._group)
        return float(total) / self.size


@cache
def team() -> Team:
    return Team()


def _start_group(rank: int, size: int, together: bool) -> None:
    backend, meeting = "gloo", "env://"
    if torch.cuda.is_available() and dist.is_nccl_available():
        backend = "cpu:gloo,cuda:nccl"
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    if together and (own_file := os.environ.get("TORCHELASTIC_ERROR_FILE")):  # they meet in torchrun's own folder
        meeting = f"file://{Path(own_file).absolute().parents[1] / f'meeting-{os.getppid()}'}"
    dist.init_process_group(backend, meeting, rank=rank, world_size=size)
    atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())


def _end_with(parent: int) -> None:
    """torchrun gives each process a session of its own, which the node's signal to end does not reach."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


class Node:
    """The node as any process sees it: all get each request, and rank 0's answer counts."""

    def __init__(self, example: str) -> None:
        self._wire: Wire | None = None
        path = os.environ.get("CONSILIUM_SOCKET")
        if team().rank > 0:
            return
        if not path:
            where = ", with rank 0 on its own machine" if team().size > 1 else ""
            raise SystemExit(f"This program is a trainer, which a node starts{where}. Try: consilium simulate {example}")
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(path)
        self._wire = Wire(connection)

    def hello(self) -> Request:
        if request := self.next():
            return request
        raise SystemExit("The node has stopped.")

    def next(self) -> Request | None:
        """Waits for a request. None means that the node has gone."""
        request = self._wire.next() if self._wire else None
        if not (head := team().first(request and (request.id, request.ask, request.settings))):
            return None
        number, ask, settings = head
        return Request(number, ask, settings, team().first_bytes(request.payload if request else bytearray()))

    def cancelled(self, request: Request) -> bool:
        """Only rank 0 can tell."""
        return self._wire is not None and self._wire.cancelled(request)

    def send(self, request: Request, body: dict[str, Any], payload: bytes | bytearray = b"") -> None:
        if self._wire:
            self._wire.send(request, body, payload)


def unknown(request: Request) -> RuntimeError:
    return RuntimeError(f"the node asks to {request.ask}, which this package cannot; install the package of the node's release")
