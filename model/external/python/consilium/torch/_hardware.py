"""The device, its precision, and floats on their way to and from it."""

import os
from collections.abc import Sequence

import torch
from torch import Tensor

from .._team import team

PRECISIONS = ("float32", "bfloat16", "float16")


class Hardware:
    """Ends the program, with the cause, if the device is missing or cannot work in that precision."""

    def __init__(self, device: str | None, precision: str | None) -> None:
        if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 5):
            raise SystemExit(f"PyTorch is at {torch.__version__}; install 2.5 or later.")
        self.device = _find(device or ("cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"))
        self.name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type.upper()
        self.precision: str = team().first(precision or _fastest(self.device))
        torch.backends.cudnn.allow_tf32 = False  # or float32 would not be that
        try:
            with self.mixed():
                ones = torch.ones(1, 1, 1, 1, device=self.device)
                torch.conv2d(ones, ones).item()
        except RuntimeError as error:
            raise SystemExit(f"{error}\n{self.name} cannot work in {self.precision}; choose another --precision or --device.") from None

    def mixed(self) -> torch.autocast:
        exact = self.precision == "float32"
        return torch.autocast(self.device.type, None if exact else getattr(torch, self.precision), enabled=not exact)


def _find(name: str) -> torch.device:
    kind, _, number = name.partition(":")
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if kind not in present or not (number or "0").isdecimal():
        raise SystemExit(f"There is no device {name!r}; choose cuda, cuda:N, mps or cpu.")
    if not present[kind]:
        cause = "this PyTorch was built without it" if not getattr(torch.backends, kind).is_built() else "PyTorch finds no GPU for it"
        raise SystemExit(f"The device {kind} is missing: {cause}. Check the install and the driver, or leave out --device.")
    if team().size > 1 and kind != "cpu":
        processes = int(os.environ["LOCAL_WORLD_SIZE"])
        if kind == "mps" or number or processes > present[kind]:
            raise SystemExit(f"Under torchrun each process takes a CUDA device of its own, and there are {present['cuda']} for {processes}; "
                             "lower --nproc-per-node, and choose the devices with CUDA_VISIBLE_DEVICES.")
        number = os.environ["LOCAL_RANK"]
    if int(number or 0) >= present[kind]:
        raise SystemExit(f"There is no {name}; choose a number from 0 to {present[kind] - 1}.")
    if kind == "cuda":
        torch.cuda.set_device(int(number or 0))
    return torch.device(kind)


def _fastest(device: torch.device) -> str:
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return "bfloat16" if major >= 8 else "float16" if major == 7 else "float32"
    return "bfloat16" if device.type == "mps" and torch.backends.mps.is_macos_or_newer(14, 0) else "float32"


def floats_of(payload: bytearray, offset: int = 0) -> Tensor:
    return torch.frombuffer(payload, dtype=torch.float32, offset=offset) if len(payload) > offset else torch.empty(0)


def pieces(values: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """Cuts flat values into views with the shapes of some tensors."""
    return [piece.view(t.shape) for piece, t in zip(values.split([t.numel() for t in like]), like, strict=True)]


def to_bytes(tensors: Sequence[Tensor], header: bytes = b"") -> bytearray:
    payload = bytearray(len(header) + 4 * sum(t.numel() for t in tensors))
    payload[: len(header)] = header
    if tensors:
        for piece, tensor in zip(pieces(floats_of(payload, len(header)), tensors), tensors, strict=True):
            piece.copy_(tensor.detach())
    return payload
