"""Takes the training and encoding steps of a Consilium node's built-in model, on a GPU or the CPU."""

import argparse
from typing import Any

import torch

from .._scores import finite_or_none
from .._team import PROTOCOL, Node, team, unknown
from .._wire import Request
from ._hardware import PRECISIONS, Hardware, floats_of, to_bytes
from ._network import Network
from ._round import Round


class Server:
    """Answers the requests of docs/trainer-protocol.md. Each `build` starts afresh."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self._network: Network
        self._round: Round
        # Outlives a round, so that the scale is found once.
        self._scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == "float16")

    def answer(self, request: Request) -> tuple[dict[str, Any], bytearray]:
        asked, device = request.settings, self._hardware.device
        body, payload = {}, bytearray()
        match request.ask:
            case "build":
                for name in "_round", "_network":  # frees the device's memory first
                    vars(self).pop(name, None)
                self._network = Network(asked, floats_of(request.payload), self._hardware)
            case "encode":
                payload = to_bytes([self._network.encode(self._network.images(floats_of(request.payload)))])
            case "begin":
                self._round = Round(self._network, asked, request.payload, self._scaler)
            case "pool":
                self._round.pool(asked["case"], self._network.images(floats_of(request.payload)))
            case "step":
                targets = torch.tensor(asked.get("marks") or asked["labels"], device=device)
                body = {"loss": finite_or_none(self._round.step(targets, floats_of(request.payload)))}
            case "weights":
                payload = to_bytes(list(self._network.tensors.values()))
            case "moments":
                payload = self._round.moments()
            case _:
                raise unknown(request)
        return body, payload


def main() -> None:
    parser = argparse.ArgumentParser("python -m consilium.torch", description=__doc__)
    parser.add_argument("--device", help="cuda, cuda:N, mps or cpu (default: the first of those that is present)")
    parser.add_argument("--precision", choices=PRECISIONS, help="of the products (default: the fastest on a GPU, and float32 on the CPU)")
    arguments = parser.parse_args()
    hardware = Hardware(arguments.device, arguments.precision)
    node, server = Node('--trainer "python -m consilium.torch"'), Server(hardware)
    name = hardware.name if team().size == 1 else f"{hardware.name}, as {team().size} processes,"
    node.send(node.hello(), {"protocol": PROTOCOL, "device": name, "precision": hardware.precision})
    while request := node.next():
        try:
            node.send(request, *server.answer(request))
        except torch.OutOfMemoryError as error:
            raise SystemExit(f"{error}\n{hardware.name} has too little free memory; free some, use more GPUs under torchrun, or lower train.batch.") from None


if __name__ == "__main__":
    main()
