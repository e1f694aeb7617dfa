"""What Opacus computes, for the Go tests to compare with. serve.py runs its jobs."""

import json
import statistics
import time
from pathlib import Path
from typing import Any

import timm
import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional


class CNN(nn.Module):
    def __init__(self, small: bool, size: int, channels: int, classes: int) -> None:
        super().__init__()
        self.small, self.blocks = small, []
        for i, width in enumerate([16, 32] if small else [32, 64, 128, 256], 1):
            self.blocks.append((f"conv{i}", f"norm{i}" if small else f"bn{i}"))
            self.add_module(self.blocks[-1][0], nn.Conv2d(channels, width, 3, padding=1, bias=False))
            self.add_module(self.blocks[-1][1], nn.GroupNorm(8, width))
            channels, size = width, size // 2
        while size > 8:
            size //= 2
        if small:
            self.fc = nn.Linear(size * size * channels, classes)
        else:
            self.fc1, self.fc2 = nn.Linear(channels, 128), nn.Linear(128, classes)

    def forward(self, x: Tensor) -> Any:
        for conv, norm in self.blocks:
            x = functional.max_pool2d(self.get_submodule(norm)(self.get_submodule(conv)(x)).relu(), 2)
        if not self.small:
            return self.fc2(self.fc1(x.mean((2, 3))).relu())
        while x.shape[-1] > 8:
            x = functional.avg_pool2d(x, 2)
        return self.fc(x.permute(0, 2, 3, 1).flatten(1))


def exported(path: Path) -> Any:
    with safe_open(path, "pt") as file:
        meta = file.metadata()
    name, size, channels, classes = meta["architecture"], int(meta["size"]), int(meta["channels"]), len(json.loads(meta["classes"]))
    model: Any
    if name.startswith("cnn"):
        model = CNN(name == "cnn_small", size, channels, classes)
    else:
        model = timm.create_model(name, in_chans=channels, num_classes=classes, img_size=size)
    model.load_state_dict(load_file(path), strict=True)
    return model


def clipped(folder: Path) -> None:
    """The sum of each image's gradient, clipped to the batch's "clip", with no noise."""
    for path in folder.glob("*.model"):
        model = exported(path).double()
        batch = json.loads(path.with_suffix(".json").read_text())
        images = torch.tensor(batch["images"]).reshape(batch["shape"]).permute(0, 3, 1, 2).double()
        images = images.clone(memory_format=torch.contiguous_format)  # Opacus unfolds by strides that assume it
        wrapped = GradSampleModule(model, loss_reduction="sum")
        sgd = torch.optim.SGD(model.parameters())
        optimiser = DPOptimizer(sgd, noise_multiplier=0, max_grad_norm=batch["clip"], expected_batch_size=None, loss_reduction="sum")
        functional.cross_entropy(wrapped(images), torch.tensor(batch["labels"]), reduction="sum").backward()
        optimiser.pre_step()
        save_file({name: p.grad.float().contiguous() for name, p in model.named_parameters()}, path.with_suffix(".expected"))


def speed(folder: Path) -> None:
    """Images a second at a batch of 128 on two threads, with Opacus's hooks and with its ghost clipping."""
    from opacus import PrivacyEngine

    torch.set_num_threads(2)
    for path in folder.glob("*.model"):
        rates = []
        for mode in ("hooks", "ghost"):
            model = exported(path)
            with safe_open(path, "pt") as file:
                size, channels = (int(file.metadata()[key]) for key in ("size", "channels"))
            images, labels = torch.randn(128, channels, size, size), torch.randint(2, (128,))
            loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(images, labels), batch_size=128)
            model, optimiser, *rest = PrivacyEngine().make_private(
                module=model, optimizer=torch.optim.SGD(model.parameters(), 0.01), criterion=nn.CrossEntropyLoss(), data_loader=loader,
                noise_multiplier=1, max_grad_norm=1, grad_sample_mode=mode, poisson_sampling=False,
            )
            criterion = rest[0] if mode == "ghost" else nn.CrossEntropyLoss()
            times: list[float] = []
            while len(times) < 3 or sum(times) < 3:
                start = time.perf_counter()
                optimiser.zero_grad()
                criterion(model(images), labels).backward()
                optimiser.step()
                times.append(time.perf_counter() - start)
            rates.append(128 / statistics.median(times))
        path.with_suffix(".speed").write_text(str(max(rates)))
