"""Trains a MONAI U-Net to segment balls in noisy 3-D volumes, which it generates.

consilium simulate --sites 3 --rounds 12 --set train.batch=4 --set train.lr=0.01 --set model.name=external --trainer "python examples/segment.py"
"""

import consilium
import numpy as np
import torch
from monai.data.synthetic import create_test_image_3d
from monai.losses.dice import DiceLoss
from monai.metrics.meandice import compute_dice
from monai.networks.nets.unet import UNet
from torch.utils.data import DataLoader, TensorDataset

SIDE = 32
NOISE = 0.5

site = consilium.connect()
device = "cuda" if torch.cuda.is_available() else "cpu"


def generate(first: int, count: int) -> TensorDataset:
    """Each volume has a seed of its own, so no two sets or sites share one."""
    volumes, masks = [], []
    for i in site.part(count):
        random = np.random.RandomState(first + i)
        volume, mask = create_test_image_3d(SIDE, SIDE, SIDE, num_objs=3, rad_min=3, rad_max=7, num_seg_classes=1, random_state=random)[:2]
        volumes.append(volume + random.normal(0, NOISE, volume.shape))
        masks.append(mask)
    return TensorDataset(*(torch.from_numpy(np.stack(arrays)).float()[:, None] for arrays in (volumes, masks)))


sets = {"train": generate(0, 144), "validation": generate(1000, 24), "test": generate(2000, 48)}
model = UNet(spatial_dims=3, in_channels=1, out_channels=1, channels=(8, 16, 32), strides=(2, 2), num_res_units=1, norm="batch").to(device)
dice_loss = DiceLoss(sigmoid=True)


def train(round: consilium.Round) -> float:
    optimiser = torch.optim.Adam(model.parameters(), round.lr)
    losses = []
    for _ in range(round.epochs):
        for volumes, masks in DataLoader(sets["train"], round.batch, shuffle=True):
            loss = dice_loss(model(volumes.to(device)), masks.to(device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
    return float(np.mean(losses))


def score(split: str) -> dict[str, list[float]]:
    return {"dice": [float(compute_dice(model(volume.to(device)).cpu() > 0, mask)) for volume, mask in DataLoader(sets[split])]}


site.serve(model, train=train, score=score, count=len(sets["train"]), means={"dice": (0, 1)})
