"""A trainer with 100 MB of convolutions, which does no training."""

import consilium
from torch import nn

site = consilium.connect()
site.serve(nn.Sequential(*(nn.Conv2d(527, 528, 3) for _ in range(10))), train=lambda _: 0, score=lambda _: {}, count=1, classes=2)
