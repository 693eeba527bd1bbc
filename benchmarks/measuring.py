"""These helpers time two engines in turns, and measure in a fresh process. All the benchmarks use them."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import armnb

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.append(str(TESTS))  # the peers, and the rule by which outputs agree, are those of the tests

BLOCK_SECONDS = 0.12
SETTLE_SECONDS = 0.06  # lets the other engine's spinning threads fall asleep
LOAD = """
import sys, time
sys.path.append(sys.path[-1] + "/support")  # as a part of its package, it would import armnb
import peer
path, is_ours = sys.argv[1], sys.argv[2] == "armnb"
before, start = peer.resident_bytes(), time.perf_counter()
if is_ours:
    import armnb
engine = armnb.compile(armnb.load(path), threads=1) if is_ours else peer.peer(path)
print(time.perf_counter() - start, peer.resident_bytes(peak=True) - before)
"""


def median_seconds(call: Callable[[], object]) -> float:
    time.sleep(SETTLE_SECONDS)
    call()
    times: list[float] = []
    deadline = time.perf_counter() + BLOCK_SECONDS
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def in_turns(ours: Callable[[], float], theirs: Callable[[], float], rounds: int) -> tuple[float, float]:
    """Return the median of armnb's figure, and the median of its ratio to the peer's.

    The two take turns, so that other programs on the machine slow both alike.
    """
    turns = [(ours(), theirs()) for _ in range(rounds)]
    return statistics.median(a for a, _ in turns), statistics.median(a / b for a, b in turns)


def in_fresh_process(code: str, *arguments: object) -> list[float]:
    prelude = f"import sys; sys.path.append({str(TESTS)!r})\n"
    command = [sys.executable, "-P", "-c", prelude + code, *map(str, arguments)]
    return [float(word) for word in subprocess.check_output(command, stderr=subprocess.DEVNULL).split()]


def load_cost(path: Path, engine: str) -> list[float]:
    """Return the seconds and the peak bytes needed to get a file ready to run, with all imports but numpy's."""
    return in_fresh_process(LOAD, path, engine)


def executed_operations(model: armnb.Model) -> int:
    """Return how many operations one run really does. Winograd does fewer than the layer's formula says."""
    return int(model.profile(runs=1, warmup=0).workloads.operations.sum())
