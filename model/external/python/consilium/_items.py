"""A data set's items: (image, label) pairs, or MONAI's dictionaries."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor


def _under(item: Mapping[str, Any], *keys: str) -> Any:
    for key in keys:
        if key in item:
            return item[key]
    raise ValueError(f"an item has the keys {list(item)}, and no {keys[0]!r}; give (image, label) pairs, or dictionaries with 'image' and 'label'")


def image_of(item: Any) -> Tensor:
    """A plain tensor, since MONAI's would carry its metadata through every layer."""
    image = _under(item, "image", "img") if isinstance(item, Mapping) else item
    return torch.as_tensor(image).as_subclass(Tensor)


def pair(item: Any) -> tuple[Tensor, int]:
    image, label = (item, _under(item, "label")) if isinstance(item, Mapping) else item[:2]
    values = torch.as_tensor(label).flatten().tolist()
    if len(values) == 1:
        return image_of(image), int(values[0])
    if values.count(1) != 1 or values.count(0) != len(values) - 1:
        raise ValueError(f"a label is {values[:20]}; give each image one class, as its number or one-hot, or give serve findings in the place of classes")
    return image_of(image), values.index(1)


def collate(items: Sequence[Any]) -> tuple[Tensor, list[int], list[object]]:
    pairs = [pair(item) for item in items]
    patients = [item.get("patient") if isinstance(item, Mapping) else None for item in items]
    return torch.stack([image for image, _ in pairs]), [label for _, label in pairs], patients
