"""Measures how near large products come to the CPU's limit, and what calls, imports and large graphs cost."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import executed_operations, in_fresh_process, in_turns, median_seconds

import armnb
from armnb.backends import CpuAcc
from armnb.backends.native.peak import peak_flops
from armnb.layers import Convolution2d
from support.onnx_files import OnnxFile
from support.peer import onnxruntime

CONVOLUTIONS = {  # side of the image, channels in and out, side of the window, Winograd
    "Matrix product, 1024³": (32, 1024, 1024, 1, False),
    "Matrix product, 512³": (23, 512, 512, 1, False),
    "1x1 convolution, 14x14, 1024 to 256": (14, 1024, 256, 1, False),
    "3x3 convolution, 28x28, 256 to 256, direct": (28, 256, 256, 3, False),
    "3x3 convolution, 28x28, 256 to 256, Winograd": (28, 256, 256, 3, True),
    "3x3 convolution, 56x56, 64 to 64, Winograd": (56, 64, 64, 3, True),
}


def shares_of_peak(side: int, inputs: int, outputs: int, window: int, winograd: bool) -> list[float]:
    """Return the share of the CPU's peak that a layer reaches, as the median and as the best tenth of the turns.

    The best tenth matters because another thread on the same core slows a product more than it slows the peak.
    """
    rng, net = np.random.default_rng(0), armnb.Network()
    x, weights = (
        net.input("x", (1, side, side, inputs)),
        net.constant(rng.normal(size=(outputs, window, window, inputs))),
    )
    net.output(net.add(Convolution2d(padding="same"), x, weights))
    model, image = armnb.compile(net, CpuAcc(winograd=winograd), threads=1), rng.normal(size=x.shape).astype(np.float32)
    operations, turns, deadline = executed_operations(model), [], time.perf_counter() + 4
    while time.perf_counter() < deadline:
        start = time.perf_counter()
        model(image)
        turns.append((operations / (time.perf_counter() - start), peak_flops(tries=1)))
    return [ours / peak for ours, peak in np.percentile(turns, [50, 90], axis=0)]


def chain(folder: Path, count: int) -> Path:
    file = OnnxFile(folder)
    y = file.input(1, 8, 6, 6)
    for number in range(count):
        y = file.Conv(y, file.weights(8, 8, 1, 1)) if number % 2 else file.Relu(y)
    return file.save(y)


def load_seconds(path: Path) -> float:
    start = time.perf_counter()
    armnb.compile(armnb.load(path))
    return time.perf_counter() - start


def import_seconds(module: str) -> float:
    return in_fresh_process(f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)")[0]


def process_seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-P", *arguments], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def main() -> None:
    print("| Layer, on one thread | Share of peak, median | Best tenth |\n|---|--:|--:|")
    for name, sizes in CONVOLUTIONS.items():
        print(f"| {name} | {' | '.join(f'{share:.0%}' for share in shares_of_peak(*sizes))} |", flush=True)

    print("\n| Cost | armnb | Ratio |\n|---|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        path, feed = chain(Path(folder), 1), {"x": np.ones((1, 8, 6, 6), np.float32)}
        ours, theirs = armnb.compile(armnb.load(path)).run, onnxruntime(path)[1]
        seconds, ratio = in_turns(
            lambda: median_seconds(lambda: ours(feed)), lambda: median_seconds(lambda: theirs(feed)), 7
        )
        print(f"| A call of a one-layer model | {seconds * 1e6:.1f} µs | {ratio:.2f} of ONNX Runtime's |")
        for module in "armnb", "armnb.runtime":
            seconds, ratio = in_turns(lambda module=module: import_seconds(module), lambda: import_seconds("numpy"), 7)
            print(f"| `import {module}` | {seconds * 1e3:.0f} ms | {ratio:.2f} of numpy's |")
        seconds, ratio = in_turns(
            lambda: process_seconds("-m", "armnb", "--help"), lambda: process_seconds("-c", "import numpy"), 7
        )
        print(f"| `armnb --help` | {seconds * 1e3:.0f} ms | {ratio:.2f} of a Python that imports numpy |")
        small, large = (
            statistics.median(map(load_seconds, [chain(Path(folder), count)] * 3)) for count in (1000, 10000)
        )
        print(f"| Loading and compiling 10,000 layers | {large:.1f} s | {large / small:.1f} of 1,000 layers' |")


if __name__ == "__main__":
    main()
