"""Races armnb against LiteRT (XNNPACK) on TFLite files, and prints a Markdown table. Run it with `make race`.

Timed is what a Python user pays: arrays in, arrays out. The engines take turns, and a ratio (armnb / LiteRT) is the
median over the rounds, so that a noisy neighbour hits both alike. A model whose outputs disagree gets no ratio.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import armnb
from support.peer import Judge, litert

BLOCK_SECONDS = 0.12
SETTLE_SECONDS = 0.06  # lets the other engine's spinning threads fall asleep


def median_seconds(run: Callable[[Any], Any], feed: Any) -> float:
    time.sleep(SETTLE_SECONDS)
    run(feed)
    times: list[float] = []
    deadline = time.perf_counter() + BLOCK_SECONDS
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        run(feed)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def race(path: Path, judge: Judge, threads: int, rounds: int) -> tuple[float, float]:
    """armnb's median time in seconds, and its ratio to LiteRT's."""
    ours, theirs = armnb.compile(armnb.load(path), threads=threads).run, litert(path, threads=threads)[1]
    if problem := judge.disagreement(ours):
        raise armnb.Error(problem)
    turns = [[median_seconds(run, judge.feeds[0]) for run in (ours, theirs)] for _ in range(rounds)]
    return statistics.median(a for a, _ in turns), statistics.median(a / b for a, b in turns)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()

    print(f"{armnb.cpu().name}, {armnb.cpu().isa}\n")
    print("| Model |" + "".join(f" ms, threads={threads} | ratio |" for threads in arguments.threads))
    print("|---|" + "--:|--:|" * len(arguments.threads))
    finished = []
    for path in arguments.models:
        try:
            armnb.load(path)
            judge = Judge(path)
            results = [race(path, judge, threads, arguments.rounds) for threads in arguments.threads]
        except armnb.Error as error:
            print(f"| {path.stem} | {error} |")
            continue
        finished.append([ratio for _, ratio in results])
        print(f"| {path.stem} |" + "".join(f" {seconds * 1e3:.3g} | {ratio:.2f} |" for seconds, ratio in results))
    means = map(statistics.geometric_mean, zip(*finished, strict=True))
    print("| **Geometric mean** |" + "".join(f" | **{mean:.2f}** |" for mean in means))
    return int(len(finished) < len(arguments.models))


if __name__ == "__main__":
    sys.exit(main())
