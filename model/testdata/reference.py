"""What PyTorch computes, for the Go tests to compare with. serve.py runs its jobs."""

import json
import re
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from timm.layers import HybridEmbed, resample_abs_pos_embed
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

DINOV2 = "vit_small_patch14_dinov2"
PAIRS = {
    "hvr18": ("vit_base_patch16_224", "resnet18"),
    "hsd121": ("swin_tiny_patch4_window7_224", "densenet121"),
}


def mlp(width: int, classes: int) -> nn.Module:
    # No dropout, whose random numbers could not match.
    return nn.Sequential(nn.Linear(width, 512), nn.ReLU(), nn.Identity(), nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, classes))


def backbone(name: str, size: int, patch: int, channels: int, classes: int) -> Any:
    options: dict[str, Any] = {"in_chans": channels, "num_classes": classes}
    if name.startswith("vit"):
        options |= {"img_size": size, "patch_size": patch}
    if name.startswith("swin"):
        options |= {"img_size": size, "drop_path_rate": 0}
    return timm.create_model(name, **options)


class Pair(nn.Module):
    def __init__(self, name: str, size: int, patch: int, channels: int, classes: int) -> None:
        super().__init__()
        self.transformer = backbone(PAIRS[name][0], size, patch, 3, 0)
        self.cnn = backbone(PAIRS[name][1], size, patch, channels, 0)
        self.head = mlp(self.transformer.num_features + self.cnn.num_features, classes)

    def forward(self, x: Tensor) -> Any:
        return self.head(torch.cat([self.transformer(x.expand(-1, 3, -1, -1)), self.cnn(x)], 1))


def class_and_mean(tokens: Tensor) -> Tensor:
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)


def exported(path: Path) -> Any:
    with safe_open(path, "pt") as file:
        meta = file.metadata()
    name, classes = meta["architecture"], len(json.loads(meta["classes"]))
    size, patch, channels = (int(meta[key]) for key in ("size", "patch", "channels"))
    model: Any
    if name in PAIRS:
        model = Pair(name, size, patch, channels, classes)
    elif name == "hybrid_vit":
        model = backbone("vit_tiny_patch16_224", size, 16, channels, classes)
        trunk = timm.create_model("resnet18", in_chans=channels, features_only=True, out_indices=[3])
        model.patch_embed = HybridEmbed(trunk, img_size=size, in_chans=channels, embed_dim=192)
    else:
        model = backbone(name, size, patch, channels, classes)
    if name == DINOV2:
        model.head, model.pool = nn.Linear(768, classes), class_and_mean
    if meta["head"] == "mlp":
        model.set_submodule(model.pretrained_cfg["classifier"], mlp(model.get_classifier().in_features, classes))
    model.load_state_dict(load_file(path), strict=True)
    return model


class NoDraws(TorchFunctionMode):
    """Builds layers without drawing their weights, which takes longer than the step, for a file to fill them."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ in ("kaiming_uniform_", "uniform_", "normal_", "erfinv_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


def avoid_kinks(model: Any, images: Tensor) -> None:
    """Moves biases a little, so that no ReLU's input is within rounding of zero.

    There the gradient jumps, and one unit that rounds the other way changes all before it by a percent or so.
    """
    biases: list[Tensor] = []
    shifts = torch.linspace(-0.02, 0.02, 21, dtype=torch.double)

    def move(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        channels = inputs[0].transpose(0, 1).flatten(1)
        shift = shifts[(channels + shifts[:, None, None]).abs().amin(2).argmax(0)]
        biases[-1] += shift
        return (inputs[0].transpose(1, -1) + shift).transpose(1, -1)

    hooks = []
    for module in model.modules():
        if isinstance(module, nn.ReLU):
            hooks.append(module.register_forward_pre_hook(move))
        elif getattr(module, "bias", None) is not None:
            hooks.append(module.register_forward_pre_hook(lambda layer, _: biases.append(layer.bias)))
    statistics = [(b, b.clone()) for b in model.buffers()]
    with torch.no_grad():
        model(images)
        for buffer, before in statistics:
            buffer.copy_(before)
    for hook in hooks:
        hook.remove()


def gradients(path: Path) -> None:
    """One training step of an exported model, on the batch beside it, in double precision."""
    with NoDraws():
        model = exported(path)
    model.double().train()
    batch = json.loads(path.with_suffix(".json").read_text())
    images = torch.tensor(batch["images"]).reshape(batch["shape"]).permute(0, 3, 1, 2).double()
    avoid_kinks(model, images)
    result = {"moved." + name: p.detach() for name, p in model.named_parameters() if name.endswith(".bias")}
    with torch.no_grad():
        result["inference"] = model.eval()(images)
    result["training"] = model.train()(images)
    nn.functional.cross_entropy(result["training"], torch.tensor(batch["labels"])).backward()
    result |= {name: p.grad for name, p in model.named_parameters()}
    result |= {name: b for name, b in model.named_buffers() if "running" in name}
    save_file({name: t.float().contiguous() for name, t in result.items()}, path.with_suffix(".expected"))


def lively(model: Any) -> Any:
    """Moves every tensor off its starting value, so that two taken for each other would show."""
    with torch.no_grad():
        for t in model.parameters():
            t += torch.randn_like(t) * (0.1 if t.dim() == 1 else 0.01)
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1
        if any(isinstance(module, nn.BatchNorm2d) for module in model.modules()):
            model.train()(torch.randn(8, 3, 64, 64))
    return model.eval()


def write_case(path: Path, state: dict[str, Tensor], model: Any, head: Any, images: Tensor) -> None:
    save_file({name: t.contiguous() for name, t in state.items()}, path)
    with torch.no_grad():
        result = {"images": images[0].permute(1, 2, 0).contiguous(), "logits": model(images), "weight": head.weight, "bias": head.bias}
    save_file(result, path.with_suffix(".expected"))


def namings(folder: Path) -> None:
    """Files as others save them, named BACKBONE-SIZE-CHANNELS, with the logits that they should give."""
    torch.manual_seed(0)
    models = torchvision.models
    for name, size, model in [
        ("resnet18", 64, models.resnet18(num_classes=3)),
        ("densenet121", 64, models.densenet121(num_classes=3)),
        ("mobilenetv3_large_100", 64, models.mobilenet_v3_large(num_classes=3)),
        ("efficientnet_b0", 64, models.efficientnet_b0(num_classes=3)),
        ("vit_tiny_patch16_224", 64, models.VisionTransformer(64, 16, 12, 3, 192, 768, num_classes=3)),
        ("swin_tiny_patch4_window7_224", 224, models.swin_t(num_classes=3)),
    ]:
        head = [module for module in lively(model).modules() if isinstance(module, nn.Linear)][-1]
        write_case(folder / f"{name}-{size}-3.weights", model.state_dict(), model, head, torch.randn(1, 3, size, size))

    # Half precision, and grey images for a model of colour.
    for size, precision in [(40, torch.float16), (48, torch.bfloat16)]:
        model = lively(backbone("resnet18", size, 16, 3, 3)).to(precision)
        state = {name: t.clone() for name, t in model.state_dict().items()}
        model.float().register_forward_pre_hook(lambda _, x: x[0].expand(-1, 3, -1, -1))
        write_case(folder / f"resnet18-{size}-1.weights", state, model, model.fc, torch.randn(1, 1, size, size))

    # Position embeddings for fewer patches, and for more.
    state = lively(backbone("vit_tiny_patch16_224", 112, 16, 3, 3)).state_dict()
    for size in (48, 160):
        model = backbone("vit_tiny_patch16_224", size, 16, 3, 3).eval()
        model.load_state_dict(state | {"pos_embed": resample_abs_pos_embed(state["pos_embed"], [size // 16] * 2)})
        write_case(folder / f"vit_tiny_patch16_224-{size}-3.weights", state, model, model.head, torch.randn(1, 3, size, size))


def published(folder: Path) -> None:
    """The logits of downloaded models, by their makers' own code, for the batch beside each."""
    for path in folder.glob("*.safetensors"):
        batch = json.loads(path.with_suffix(".json").read_text())
        images = torch.tensor(batch["images"]).reshape(batch["shape"]).permute(0, 3, 1, 2)
        with torch.no_grad():
            if path.stem.startswith("vit"):
                from transformers import ViTConfig, ViTForImageClassification  # type: ignore[import-not-found]

                vit = ViTForImageClassification.from_pretrained(None, config=ViTConfig.from_dict({"num_labels": 1000}), state_dict=load_file(path))
                logits = vit.eval()((images - 0.5) / 0.5).logits
            else:
                model: Any = timm.create_model(path.stem, checkpoint_path=path).eval()
                logits = model(torchvision.transforms.functional.normalize(images, model.pretrained_cfg["mean"], model.pretrained_cfg["std"]))
        save_file({"logits": logits}, path.with_suffix(".expected"))


def dinov2(folder: Path) -> None:
    """Hugging Face's DINOv2 under timm's names, and timm's features of the batch with it."""
    state = {}
    for name, t in load_file(folder / "fetched.safetensors").items():
        for pattern, replacement in [
            ("embeddings.patch_embeddings.projection", "patch_embed.proj"), ("position_embeddings", "pos_embed"), ("embeddings.", ""),
            ("encoder.layer", "blocks"), ("layernorm", "norm"), ("attention.output.dense", "attn.proj"), (r"layer_scale(.).lambda1", r"ls\1.gamma"),
        ]:
            name = re.sub(pattern, replacement, name)
        state[name] = t
    for name in [name for name in state if ".query." in name]:
        parts = [state.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        state[name.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
    del state["mask_token"]
    save_file(state, folder / "timm.safetensors")
    batch = json.loads((folder / "batch.json").read_text())
    images = torch.tensor(batch["images"]).reshape(batch["shape"]).permute(0, 3, 1, 2)
    model: Any = timm.create_model(DINOV2, pretrained=True, pretrained_cfg_overlay={"file": str(folder / "timm.safetensors")}, img_size=images.shape[2]).eval()
    with torch.no_grad():
        tokens = model.forward_features(torchvision.transforms.functional.normalize(images, model.pretrained_cfg["mean"], model.pretrained_cfg["std"]))
    save_file({"features": class_and_mean(tokens)}, folder / "features.expected")
