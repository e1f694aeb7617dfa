"""Frames on the node's socket."""

import json
import os
import queue
import socket
import struct
import threading
import time
from dataclasses import dataclass
from typing import Any

LENGTHS = struct.Struct("<II")
# Seconds for the script to end by itself once the node has gone.
GRACE = 1.5


@dataclass
class Request:
    id: int
    ask: str
    settings: dict[str, Any]
    payload: bytearray


class Wire:
    """Reads in a thread of its own, so that a busy trainer still learns that its work or its node is gone."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        self._cancelled = 0.0  # the newest request that was called off
        threading.Thread(target=self._listen, daemon=True).start()

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            count = self._connection.recv_into(rest)
            if count == 0:
                raise ConnectionResetError
            rest = rest[count:]
        return data

    def _listen(self) -> None:
        try:
            while True:
                json_size, payload_size = LENGTHS.unpack(self._read(LENGTHS.size))
                body = json.loads(self._read(json_size))
                request = Request(body["id"], body["ask"], body.get("with", {}), self._read(payload_size))
                if request.ask == "cancel":
                    self._cancelled = request.id
                else:
                    self._requests.put(request)
        except OSError:
            self._cancelled = float("inf")
            self._requests.put(None)
            time.sleep(GRACE)
            os._exit(0)

    def next(self) -> Request | None:
        """Waits for a request. None means that the node has gone."""
        return self._requests.get()

    def cancelled(self, request: Request) -> bool:
        return request.id <= self._cancelled

    def send(self, request: Request, body: dict[str, Any], payload: bytes | bytearray = b"") -> None:
        encoded = json.dumps({"id": request.id, **body}, allow_nan=False).encode()
        try:
            self._connection.sendall(LENGTHS.pack(len(encoded), len(payload)) + encoded)
            self._connection.sendall(payload)
        except ConnectionError:
            pass  # the reading thread ends the script
