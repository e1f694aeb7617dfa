"""The grad-cam package's maps, and rollout worked out directly, for the exported models in a folder."""

import json
import sys
from pathlib import Path
from typing import Any

import timm
import torch
from builtin import cnn
from pytorch_grad_cam import GradCAM, GradCAMPlusPlus
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from safetensors.torch import load_file
from torch import Tensor


def rollout(model: Any, image: Tensor) -> Tensor:
    layers: list[Tensor] = []
    for block in model.blocks:
        block.attn.fused_attn = False
        block.attn.attn_drop.register_forward_hook(lambda _, __, weights: layers.append(weights[0].mean(0)))
    model(image)
    identity = result = torch.eye(len(layers[0]))
    for weights in layers:
        result = (weights + identity) / 2 @ result
    return result[0, 1:] / result[0, 1:].max()


def maps(name: str, weights: Path, image: Tensor, label: int, side: int) -> dict[str, Any]:
    options: dict[str, Any] = {} if name == "resnet18" else {"img_size": image.shape[-1]}
    model = cnn() if name == "cnn" else timm.create_model(name, in_chans=1, num_classes=3, **options)
    model.load_state_dict(load_file(weights), strict=True)
    model.eval()
    layer, reshape = {
        "cnn": ("relu4", None),
        "resnet18": ("layer4", None),
        "vit": ("blocks.11.norm1", lambda x: x[:, 1:].reshape(1, side, side, -1).permute(0, 3, 1, 2)),
        "swin": ("norm", lambda x: x.permute(0, 3, 1, 2)),
    }[name.split("_")[0]]
    found = {}
    for key, method in {"gradcam": GradCAM, "gradcam++": GradCAMPlusPlus}.items():
        with method(model, [model.get_submodule(layer)], reshape_transform=reshape) as cam:
            cam.get_target_width_height = lambda _: (side, side)  # the cells themselves, not enlarged
            found[key] = cam(image, [ClassifierOutputTarget(label)]).flatten().tolist()
    if name.startswith("vit"):
        found["rollout"] = rollout(model, image).tolist()
    return found


if __name__ == "__main__":
    torch.set_num_threads(1)  # a second would mostly spin
    for path in Path(sys.argv[1]).glob("*.json"):
        case = json.loads(path.read_text())
        pixels = (torch.tensor(case["pixels"]).reshape(1, 1, case["size"], case["size"]) - 0.5) / 0.25
        path.with_suffix(".expected").write_text(json.dumps(maps(path.stem, path.with_suffix(".model"), pixels, case["class"], case["side"])))
