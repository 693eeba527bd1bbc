"""Measures what the profiler costs, and how far `compare` can be trusted. It needs three minutes on a quiet machine."""

import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

import armnb
from armnb.layers import Convolution2d, ElementwiseUnary
from armnb.runtime.samples import sample_inputs

TRIALS = 20


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def overhead(threads: int, rounds: int = 300) -> tuple[float, float]:
    """Return a recorded call's time over a plain one's, and the workloads' share of an inference."""
    model = armnb.compile(net := armnb.examples.mobilenet_v2(), threads=threads)
    (image,), ratios = sample_inputs(net), []

    def seconds(is_recorded: bool) -> float:
        with model.logging([]) if is_recorded else nullcontext():  # as inside `with model.record()`
            return timed(lambda: model(image))

    for turn in range(rounds):
        times = {is_recorded: seconds(is_recorded) for is_recorded in (True, False)[:: (-1) ** turn]}
        ratios.append(times[True] / times[False])
    profile = model.profile()
    return statistics.median(ratios), profile.executions.duration_us.sum() / profile.inferences.duration_us.sum()


def convolutions(count: int) -> armnb.Network:
    net, rng = armnb.Network(), np.random.default_rng(0)
    x = net.input("x", (1, 28, 28, 64))
    for _ in range(count):
        x = net.add(Convolution2d(), x, net.constant(rng.normal(0, 1 / 8, (64, 1, 1, 64))))
    net.output(x)
    return net


def verdicts(more_layers: int, threads: int, as_profiles: bool) -> list[armnb.profiling.Comparison]:
    """Return the results of repeated comparisons. Each trial compiles both sides anew."""
    results = []
    for _ in range(TRIALS):
        a, b = (armnb.compile(convolutions(count), threads=threads) for count in (20, 20 + more_layers))
        results.append(armnb.compare(a.profile(runs=100), b.profile(runs=100)) if as_profiles else armnb.compare(a, b))
    return results


def million_executions() -> tuple[float, float]:
    net = armnb.Network()
    x = net.input("x", (8,))
    for _ in range(500):
        x = net.add(ElementwiseUnary("Neg"), x)
    net.output(x)
    profile = armnb.compile(net).profile(runs=2000)
    return timed(profile.summary), timed(lambda: profile.plot()._repr_png_())


def main() -> None:
    for threads in 1, 2:
        ratio, share = overhead(threads)
        print(f"MobileNetV2, threads={threads}: profiled {ratio:.3f} of plain; workloads are {share:.2%} of it")
    print("A million executions: summary {:.2f} s, plot {:.2f} s".format(*million_executions()))
    for threads, as_profiles in (1, False), (2, False), (1, True):
        same, more = (verdicts(layers, threads, as_profiles) for layers in (0, 1))
        print(
            f"{'Profiles' if as_profiles else 'Models'}, threads={threads}, of {TRIALS}: "
            f"{sum(c.interval[0] <= 1 <= c.interval[1] for c in same)} intervals of equal ones hold 1; "
            f"5% more work is slower in {sum(c.verdict == 'slower' for c in more)}; "
            f"median width {statistics.median(c.interval[1] - c.interval[0] for c in same):.3f}; "
            f"{sum(c.is_busy for c in same + more)} of both were busy"
        )


if __name__ == "__main__":
    main()
