"""Races single layers in awkward shapes against LiteRT and ONNX Runtime, on one thread, and lists the worst ratios.

A ratio is armnb's time over the peer's. Each side's time is its fastest call, in CPU time, so the list is usable on a
busy machine too. A case whose outputs disagree is named, and gets no ratio.
"""

import argparse
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from cliff_cases import cases

import armnb
from support.peer import noise, peer

LEAST_US = 20  # below this, the call from Python is most of the time
WORST_RATIO = 2
TURNS, TURN_SECONDS = 2, 0.003


def fastest_us(call: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < TURN_SECONDS:
        start = time.thread_time()
        call()
        times.append(time.thread_time() - start)
    return 1e6 * min(times)


def agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Return whether two results agree.

    Floats may differ by rounding. 8-bit results may differ by two steps, because LiteRT's can be that far off.
    """
    allowed = 2 if theirs.dtype.itemsize == 1 else 1e-3 * np.abs(theirs).max()
    return ours.shape == theirs.shape and np.abs(ours.astype(float) - theirs).max() <= allowed


def race(path: Path) -> dict[str, object]:
    model, (specs, theirs) = armnb.compile(armnb.load(path), threads=1), peer(path)
    feed = noise(specs)
    if not all(map(agree, model.run(feed).values(), theirs(feed).values())):
        return {"kernels": "the outputs disagree"}
    turns = [(fastest_us(lambda: model.run(feed)), fastest_us(lambda: theirs(feed))) for _ in range(TURNS)]
    ours_us, peer_us = map(min, zip(*turns, strict=True))
    return {"us": ours_us, "ratio": ours_us / peer_us, "kernels": " ".join(dict.fromkeys(model.workloads.kernel))}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="race only the cases whose name has this expression")
    parser.add_argument("--rows", type=int, default=20, help="how many of the worst to list")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        chosen = [(name, write) for name, write in cases() if re.search(arguments.pattern, name)]
        frame = pd.DataFrame(
            [{"case": name, "us": np.nan, "ratio": np.nan} | race(write(Path(folder))) for name, write in chosen]
        )
    counted = frame[~(frame.us <= LEAST_US)].sort_values("ratio", ascending=False, na_position="first")
    print(counted.head(arguments.rows).to_string(index=False, float_format="%.2f", na_rep=""))
    cliffs, mean = (~(counted.ratio <= WORST_RATIO)).sum(), statistics.geometric_mean(frame.ratio.dropna())
    print(
        f"{len(frame)} cases, geometric mean {mean:.2f}. Of those over {LEAST_US} µs, {cliffs} are above {WORST_RATIO}."
    )
    return int(cliffs > 0)


if __name__ == "__main__":
    sys.exit(main())
