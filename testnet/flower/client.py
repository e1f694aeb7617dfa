# mypy: disable-error-code="import-not-found"
"""A site on Flower's side."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from flwr.app import ArrayRecord, Context
from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from shares import Arrays

if TYPE_CHECKING:
    from training import Site

# SecAgg+ clips at 8 by default, which BatchNorm's variances can pass.
CLIPPING_RANGE = 1024.0


class Client(NumPyClient):
    def __init__(self, folder: Path, context: Context) -> None:
        self.folder, self.number, self.state = folder, 1 + int(context.node_config["partition-id"]), context.state

    def site(self, weights: Arrays) -> "Site":
        from training import Site  # here, so that the server does not load PyTorch

        return Site(self.folder, self.number, weights)

    def fit(self, parameters: Arrays, config: dict[str, Any]) -> tuple[Arrays, int, dict[str, Any]]:
        site, round_number = self.site(parameters), config["round"]
        # Scoring the last round's model now saves Flower from sending it twice.
        scores = site.score("val") if round_number > 1 else {}
        count, moments = site.train(round_number, self.state.array_records["moments"].to_numpy_ndarrays() if round_number > 1 else [])
        self.state["moments"] = ArrayRecord(moments)
        # In float32, quantising over so wide a range would round small steps away. The masked integers are the same size.
        weights: Arrays = [values.astype(np.float64) for values in site.weights()]
        if not all(np.abs(values).max() < CLIPPING_RANGE for values in weights):
            raise ValueError(f"a weight is beyond ±{CLIPPING_RANGE:g}, where SecAgg+ would clip it; raise CLIPPING_RANGE")
        return weights, count, scores

    def evaluate(self, parameters: Arrays, config: dict[str, Any]) -> tuple[float, int, dict[str, Any]]:
        site = self.site(parameters)
        scores = site.score("val") | site.score("test")
        return 0.0, scores["test_count"], scores


def client_app(folder: Path) -> ClientApp:
    return ClientApp(client_fn=lambda context: Client(folder, context).to_client(), mods=[secaggplus_mod])
