"""Puts a PyTorch training loop behind a Consilium node. See docs/pytorch.md in the checkout."""

from ._deadline import ResumingSampler
from ._explain import HeatMap, explain
from ._scores import Scores, metrics
from ._site import Round, Site, connect

__all__ = ["HeatMap", "ResumingSampler", "Round", "Scores", "Site", "connect", "explain", "metrics"]
