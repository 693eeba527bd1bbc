"""Checks the roofline: how well the measured limits repeat, and how near any workload comes to its limit."""

import argparse
import multiprocessing
import time
from pathlib import Path

import pandas as pd

import armnb
from armnb.profiling.machine import this_machine


def limits_of_this_process(_: int) -> dict[str, float]:
    start = time.perf_counter()
    machine = this_machine()
    seconds = time.perf_counter() - start
    reading = {f"reading {size // 1024:,} KiB, GB/s": rate for size, rate in machine.reading[::3]}
    return {"float32, Gop/s": machine.float_gops, "8-bit, Gop/s": machine.quantized_gops, **reading, "seconds": seconds}


def print_limits(processes: int) -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        limits = pd.DataFrame(pool.map(limits_of_this_process, range(processes), chunksize=1))
    print(f"| Over {processes} fresh processes | Median | Lowest | Highest |\n|---|--:|--:|--:|")
    for name, values in limits.items():
        median = values.median()
        print(f"| {name} | {median:.3g} | {values.min() / median - 1:+.0%} | {values.max() / median - 1:+.0%} |")


def print_highest_shares(folder: Path) -> None:
    print("\n| Model | Threads | Highest `of_limit` | In |\n|---|--:|--:|---|")
    for path in sorted([*folder.glob("*.tflite"), *folder.glob("*.onnx")]):
        try:
            net = armnb.load(path)
            profiles = [armnb.compile(net, threads=threads).profile() for threads in (1, 2)]
        except armnb.Error as error:
            print(f"| {path.name} | | | {type(error).__name__} |")
            continue
        workloads = pd.concat([each.workloads.assign(thread_count=each.thread_count) for each in profiles])
        top = workloads.nlargest(1, "of_limit").iloc[0]
        print(f"| {path.name} | {top.thread_count} | {top.of_limit:.2f} | {top.type}, bound by {top.bound} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="folders of .tflite and .onnx files")
    parser.add_argument("--processes", type=int, default=20)
    arguments = parser.parse_args()
    print_limits(arguments.processes)
    for models in arguments.models:
        print_highest_shares(models)
