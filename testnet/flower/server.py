# mypy: disable-error-code="import-not-found"
"""Flower's side: FedAvg under SecAgg+, in its simulation runtime. compare.py starts it, cut off from the network."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from client import CLIPPING_RANGE, client_app
from flwr.app import Context, Message
from flwr.common import ndarrays_to_parameters, parameters_to_ndarrays
from flwr.common.serde import message_to_proto
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.serverapp import ServerApp
from flwr.simulation import run_simulation
from shares import SITES, first_weights, read_charter, read_share

OBJECT_STORE_BYTES = 200_000_000  # Ray would reserve a third of the machine


class CountingGrid:
    """A Grid that adds up each site's messages, both ways, as Protocol Buffers."""

    def __init__(self, grid: Any) -> None:
        self.grid = grid
        self.bytes: Counter[int] = Counter()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.grid, name)

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        messages = list(messages)
        for message in messages:
            self.bytes[message.metadata.dst_node_id] += message_to_proto(message).ByteSize()
        replies = list(self.grid.send_and_receive(messages, timeout=timeout))
        for reply in replies:
            if reply.has_error():  # Flower would go on with fewer sites
                raise RuntimeError(f"a site failed: {reply.error.reason}")
            self.bytes[reply.metadata.src_node_id] += message_to_proto(reply).ByteSize()
        return replies


class Strategy(FedAvg):
    """FedAvg over every site, which notes each round's scores and traffic."""

    def __init__(self, folder: Path, grid: CountingGrid) -> None:
        with np.load(first_weights(folder)) as file:
            weights = list(file.values())
        super().__init__(
            min_fit_clients=SITES, min_evaluate_clients=SITES, min_available_clients=SITES,
            initial_parameters=ndarrays_to_parameters(weights), on_fit_config_fn=lambda number: {"round": number},
        )
        self.grid, self.rounds = grid, read_charter(folder)["rounds"]
        self.result: dict[str, Any] = {"dense_bytes": sum(values.nbytes for values in weights), "history": []}

    def aggregate_fit(self, server_round: int, results: list[Any], failures: list[Any]) -> tuple[Any, dict[str, Any]]:
        if server_round > 1:
            self.note(server_round - 1, summed(results))
        self.result["train_counts"] = sorted(reply.num_examples for _, reply in results)
        # SecAgg+ puts the one mean in every result, as float64, which would double the download.
        mean = parameters_to_ndarrays(results[0][1].parameters)
        return ndarrays_to_parameters([values.astype(np.float32) for values in mean]), {}

    def configure_evaluate(self, server_round: int, parameters: Any, client_manager: Any) -> list[Any]:
        return super().configure_evaluate(server_round, parameters, client_manager) if server_round == self.rounds else []

    def aggregate_evaluate(self, server_round: int, results: list[Any], failures: list[Any]) -> tuple[None, dict[str, Any]]:
        scores = summed(results)
        self.note(server_round, scores)
        self.result["test"] = {"accuracy": scores["test_right"] / scores["test_count"], "count": scores["test_count"]}
        return None, {}

    def note(self, number: int, scores: Counter[str]) -> None:
        accuracy = scores["val_right"] / scores["val_count"]
        self.result["history"].append({"round": number, "validation": {"accuracy": accuracy, "count": scores["val_count"]}, "site_bytes": max(self.grid.bytes.values())})
        print(f"round {number}/{self.rounds}  validation accuracy {accuracy:.3f}", file=sys.stderr, flush=True)


def summed(results: list[Any]) -> Counter[str]:
    return sum((Counter(reply.metrics) for _, reply in results), Counter())


def federate(folder: Path, workers: int) -> None:
    server = ServerApp()

    @server.main()
    def main(grid: Any, context: Context) -> None:
        counting: Any = CountingGrid(grid)
        strategy = Strategy(folder, counting)
        secure_sum = SecAggPlusWorkflow(
            num_shares=SITES, reconstruction_threshold=SITES // 2 + 1, clipping_range=CLIPPING_RANGE,
            max_weight=sum(len(read_share(folder, site, "train")[1]) for site in range(1, SITES + 1)),
            quantization_range=2 ** (32 - SITES.bit_length()),  # the finest whose sum cannot wrap
        )
        DefaultWorkflow(fit_workflow=secure_sum)(counting, LegacyContext(context, ServerConfig(num_rounds=strategy.rounds), strategy))
        (folder / "flower.json").write_text(json.dumps(strategy.result))

    threads = int(os.environ["OMP_NUM_THREADS"])
    run_simulation(server, client_app(folder), SITES, backend_config={
        "init_args": {"num_cpus": workers * threads, "num_gpus": 0, "object_store_memory": OBJECT_STORE_BYTES},
        "client_resources": {"num_cpus": threads, "num_gpus": 0},
    })


if __name__ == "__main__":
    federate(Path(sys.argv[1]), int(sys.argv[2]))
