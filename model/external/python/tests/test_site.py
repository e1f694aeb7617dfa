import json
import re
import socket
import struct
import subprocess
import sys

import pytest
from test_torch import TORCHRUN

TRAINER = """
import consilium, torch
site = consilium.connect()
model = torch.nn.Linear(1, 1)
def train(round):
    optimiser = torch.optim.SGD(model.parameters(), 0)
    while round.number == 1:
        try:
            optimiser.step()
        except Exception:
            pass
    return torch.tensor(float("nan") if round.number == 3 else 0.25, requires_grad=True)
site.serve(model, train=train, score=lambda split: {}, count=len(site.part(10)), classes=2)
print("served")
"""


def send(node, number, ask, settings):
    body = json.dumps({"id": number, "ask": ask, "with": settings}).encode()
    node.write(struct.pack("<II", len(body), 0) + body)
    node.flush()


def receive(node):
    sizes = struct.unpack("<II", node.read(8))
    body, _ = json.loads(node.read(sizes[0])), node.read(sizes[1])
    return body


def answer(node):
    while "progress" in (body := receive(node)):
        pass
    return body


def test_work_can_be_called_off_and_the_script_ends_with_its_node(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    monkeypatch.setenv("CONSILIUM_SOCKET", "socket")
    with socket.create_server("socket", family=socket.AF_UNIX) as listener, subprocess.Popen([sys.executable, "-c", TRAINER], stdout=subprocess.PIPE) as trainer:
        with listener.accept()[0] as connection, connection.makefile("rwb") as node:
            send(node, 1, "describe", {"site": "north", "data": "", "seed": 2**40, "share": 1, "shares": 4})
            described = receive(node)
            assert (described["count"], described["classes"]) == (3, ["0", "1"])
            settings = {"rounds": 3, "epochs": 1, "batch": 1, "lr": 0.1, "seed": 1}
            send(node, 2, "train", {"round": 1, **settings})
            assert receive(node) == {"id": 2, "progress": pytest.approx(1 / 3)}
            send(node, 2, "cancel", {})
            send(node, 3, "train", {"round": 2, **settings})
            assert answer(node) == {"id": 3, "loss": 0.25}
            send(node, 4, "train", {"round": 3, **settings})
            assert answer(node) == {"id": 4, "loss": None}
        trainer.communicate(timeout=60)
        assert trainer.returncode == 0


def test_a_trainer_run_by_hand_is_told_how_to_start():
    result = subprocess.run([sys.executable, "-c", TRAINER], capture_output=True, text=True, check=False)
    assert result.returncode == 1 and "--trainer" in result.stderr


SLOW_TRAINER = """
import consilium, torch
site = consilium.connect()
model, sampler = torch.nn.Linear(1, 1), consilium.ResumingSampler(range(6))
def train(round):
    optimiser = torch.optim.SGD(model.parameters(), 0)
    for cases in torch.utils.data.DataLoader(range(6), 1, sampler=sampler):
        model(torch.ones(1)).backward()
        optimiser.step()
        print(int(cases))
    return 0.25
site.serve(model, train=train, score=lambda split: {}, count=6, classes=2)
"""


def test_a_round_ends_by_its_deadline_between_two_steps_and_the_next_goes_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CONSILIUM_SOCKET", "socket")
    with socket.create_server("socket", family=socket.AF_UNIX) as listener, subprocess.Popen([sys.executable, "-c", SLOW_TRAINER], stdout=subprocess.PIPE) as trainer:
        with listener.accept()[0] as connection, connection.makefile("rwb") as node:
            send(node, 1, "describe", {"site": "north", "data": "", "seed": 1, "share": 0, "shares": 1})
            receive(node)
            settings = {"round": 1, "rounds": 4, "epochs": 1, "batch": 1, "lr": 0.1, "seed": 1}
            for number in (2, 3, 4):
                send(node, number, "train", {**settings, "seconds": 0})
                assert answer(node) == {"id": number, "cut": True}
            send(node, 5, "train", {**settings, "seconds": 1000})
            assert answer(node) == {"id": 5, "loss": 0.25}
        cases = trainer.communicate(timeout=60)[0].split()
    assert len(cases) == 3 + 6 and len(set(cases[:3])) == 3


TEAM = """
import consilium, os, torch
site = consilium.connect()
model, sampler = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1)), consilium.ResumingSampler(range(9))
def train(round):
    optimiser = torch.optim.SGD(model.parameters(), 0)
    for _ in range(round.epochs):
        for cases in torch.utils.data.DataLoader(range(9), 1, sampler=sampler):
            model(torch.ones(1)).backward()
            optimiser.step()
            os.write(1, f"<{round.number}:{int(cases)}>".encode())
    return site.rank
site.serve(model, train=train, score=lambda split: {}, count=9, classes=2)
"""


def test_two_processes_share_the_cases_and_leave_a_round_together(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CONSILIUM_SOCKET", "socket")
    monkeypatch.setenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")
    (tmp_path / "team.py").write_text(TEAM)
    with socket.create_server("socket", family=socket.AF_UNIX) as listener, subprocess.Popen([*TORCHRUN, "team.py"], stdout=subprocess.PIPE, text=True) as trainer:
        with listener.accept()[0] as connection, connection.makefile("rwb") as node:
            send(node, 1, "describe", {"site": "north", "data": "", "seed": 1, "share": 0, "shares": 1})
            assert [tensor["name"] for tensor in receive(node)["tensors"]] == ["bias", "weight"]
            settings = {"rounds": 4, "epochs": 1, "batch": 2, "lr": 0.1, "seed": 1}
            for number in 1, 2:
                send(node, 1 + number, "train", {**settings, "round": number, "seconds": 0})
                assert answer(node) == {"id": 1 + number, "cut": True}
            send(node, 4, "train", {**settings, "round": 3, "epochs": 10**9})
            assert "progress" in receive(node)
            send(node, 4, "cancel", {})
            send(node, 5, "train", {**settings, "round": 4})
            assert answer(node) == {"id": 5, "loss": 0.5}
        seen = trainer.communicate(timeout=60)[0]
    cut, whole = re.findall(r"<[12]:(.)>", seen), re.findall(r"<4:(.)>", seen)
    assert len(cut) == len(set(cut)) == 4 and len(whole) == 10 and set(whole) == set("012345678")
