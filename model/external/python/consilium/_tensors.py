"""A module's state_dict as the node sees it: a table, shared float32 values, and fixed bytes."""

import zlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

SHARED = ("trained", "statistic", "counter")
# The secure sum carries a statistic up to this size.
STATISTIC_SPAN = 2**20
DTYPES = {
    torch.bool: "BOOL", torch.uint8: "U8", torch.int8: "I8", torch.int16: "I16", torch.int32: "I32", torch.int64: "I64",
    torch.float16: "F16", torch.bfloat16: "BF16", torch.float32: "F32", torch.float64: "F64",
}


def _kind(tensor: Tensor) -> str:
    if tensor.numel() == 0:
        return "fixed"
    if isinstance(tensor, nn.Parameter):
        return "trained" if tensor.requires_grad else "fixed"
    if tensor.is_floating_point():  # an attention mask holds infinities, and is no statistic
        return "statistic" if float(tensor.abs().max()) <= STATISTIC_SPAN else "fixed"
    return "counter" if tensor.numel() == 1 and tensor.dtype in (torch.int32, torch.int64) else "fixed"


def _raw(tensor: Tensor) -> bytes:
    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes() if tensor.numel() else b""


class Weights:
    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self.table: list[dict[str, Any]] = []
        first_at: dict[object, dict[str, Any]] = {}
        for name, tensor in sorted(model.state_dict(keep_vars=True).items()):
            if not isinstance(tensor, Tensor) or tensor.dtype not in DTYPES or tensor.layout != torch.strided:
                raise TypeError(f"{name} in the model's state_dict is not a dense tensor of real numbers; keep it out of the state_dict")
            kind = _kind(tensor)
            dtype = "F32" if kind in ("trained", "statistic") else DTYPES[tensor.dtype]
            entry = {"name": name, "shape": list(tensor.shape), "dtype": dtype, "kind": kind}
            first = first_at.setdefault((tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()), entry)
            if first is not entry and tensor.numel():
                entry.update(dtype=first["dtype"], kind="tied", same_as=first["name"])
            self.table.append(entry)
        self._count = sum(tensor.numel() for _, tensor in self._each(*SHARED))
        self._loaded = torch.empty(0)
        self._checksums: dict[str, int] = {}

    def _each(self, *kinds: str) -> Iterator[tuple[str, Tensor]]:
        """Asks the model anew, since a move to another device replaces its buffers."""
        state = self._model.state_dict()
        for entry in self.table:
            if entry["kind"] not in kinds:
                continue
            name = entry["name"]
            shape = list(state[name].shape) if name in state else "gone"
            if shape != entry["shape"]:
                raise RuntimeError(f"the tensor {name} was {entry['shape']} and is now {shape}; a shared model must keep its shapes")
            yield name, state[name]

    def _each_shared(self) -> Iterator[tuple[Tensor, slice]]:
        offset = 0
        for _, tensor in self._each(*SHARED):
            yield tensor, slice(offset, offset + tensor.numel())
            offset += tensor.numel()

    def load(self, payload: bytearray) -> None:
        self._loaded = torch.frombuffer(payload, dtype=torch.float32)
        for tensor, span in self._each_shared():
            tensor.copy_(self._loaded[span].view(tensor.shape))

    def shared(self) -> bytearray:
        payload = bytearray(4 * self._count)
        values = torch.frombuffer(payload, dtype=torch.float32)
        for tensor, span in self._each_shared():
            values[span].view(tensor.shape).copy_(tensor)
            if tensor.dtype in (torch.float16, torch.bfloat16) and self._loaded.numel():
                # Give back what loading rounded away, or that would count as this site's update.
                values[span] += self._loaded[span] - self._loaded[span].to(tensor.dtype).float()
        return payload

    def fixed(self) -> bytes:
        return b"".join(_raw(tensor) for _, tensor in self._each("fixed"))

    def fix(self, payload: bytearray) -> None:
        offset = 0
        for name, tensor in self._each("fixed"):
            raw = payload[offset : offset + tensor.numel() * tensor.element_size()]
            offset += len(raw)
            if raw:
                tensor.copy_(torch.frombuffer(raw, dtype=tensor.dtype).view(tensor.shape))
            self._checksums[name] = zlib.crc32(raw)

    def check_fixed(self) -> None:
        for name, tensor in self._each("fixed"):
            if zlib.crc32(_raw(tensor)) != self._checksums[name]:
                raise RuntimeError(
                    f"training changed {name}, which was frozen or not a float when serve began, and so is not shared; "
                    "leave it alone, or let it require a gradient from the start"
                )
