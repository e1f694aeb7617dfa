"""Runs a command cut off from the network, and watches its output, traffic and memory."""

import contextlib
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

# The PID namespace takes every process of a side down with it, however the run ends.
ISOLATE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
SAMPLE_SECONDS = 1  # reading PSS walks the page tables, on the cores that are being timed


@dataclass
class Line:
    text: str
    seconds: float
    loopback_bytes: int


@dataclass
class Watched:
    output: str = ""
    lines: list[Line] = field(default_factory=list)  # of standard error
    seconds: float = 0
    peak_bytes: int = 0


def tree_pss(pid: int) -> int:
    """The memory of a process and its descendants, with each shared page split among its users."""
    total = 0
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        total = sum(1024 * int(line.split()[1]) for line in rollup if line.startswith("Pss:"))
    return total + sum(tree_pss(child) for child in children(pid))


def children(pid: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                found += map(int, (thread / "children").read_text().split())
    return found


def loopback_bytes(pid: int) -> int:
    """What has crossed loopback in a process's namespace, or 0 once the process has gone."""
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{pid}/net/dev").read_text().splitlines():
            name, _, counts = line.partition(":")
            if name.strip() == "lo":
                return int(counts.split()[0])
    return 0


def watch(command: list[str], environment: dict[str, str] | None = None) -> Watched:
    """Runs a command to its end, and passes its standard error on with the time of each line."""
    watched, ended = Watched(), threading.Event()

    def sample(pid: int) -> None:
        while not ended.wait(SAMPLE_SECONDS):
            watched.peak_bytes = max(watched.peak_bytes, tree_pss(pid))

    with tempfile.TemporaryFile("w+") as output:
        started, crossed = time.monotonic(), 0
        process = subprocess.Popen([*ISOLATE, *WITH_LOOPBACK, *command], env=environment, stdout=output, stderr=subprocess.PIPE, text=True)
        sampler = threading.Thread(target=sample, args=[process.pid])
        sampler.start()
        try:
            for text in process.stderr or []:
                crossed = max(crossed, loopback_bytes(process.pid))
                line = Line(text.rstrip(), time.monotonic() - started, crossed)
                watched.lines.append(line)
                print(f"{line.seconds:6.1f} s  {line.text}", file=sys.stderr)
            if process.wait():
                sys.exit(f"{' '.join(command[:2])} failed with status {process.returncode}; its cause is above")
        finally:
            process.kill()
            ended.set()
            sampler.join()
        watched.seconds = time.monotonic() - started
        output.seek(0)
        watched.output = output.read()
    return watched
