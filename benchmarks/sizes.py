"""Races armnb against ONNX Runtime on models whose input sizes change with every call.

    python benchmarks/sizes.py MODEL.onnx...

A decoder, which has `past_key_values.*` inputs, reads a prompt and then makes tokens one by one. Any other model is
taken for a text encoder, and gets texts of different lengths.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

import armnb
from armnb.runtime.samples import sample_inputs

PROMPT, TOKENS, TEXTS, PASSES = 32, 48, 40, 4
LEAST_SECONDS = 0.005  # of a call that counts for the cost of a new size
IDS = np.random.default_rng(0).integers(300, 1000, (1, 256))

Arrays = dict[str, np.ndarray]
Run = Callable[[Arrays], Arrays]


def peer(path: Path, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def calls(run: Run, net: armnb.Network, repeats: int = 1) -> Iterator[tuple[str, list[float], np.ndarray]]:
    """Yield each call's kind, the seconds of each time that it was made, and its answer for the last token."""
    samples = dict(zip([tensor.name for tensor in net.inputs], sample_inputs(net), strict=True))
    cache = {name: x[:, :, :0] for name, x in samples.items() if name.startswith("past_key_values")}
    if cache:
        spans = [(0, PROMPT), *((end - 1, end) for end in range(PROMPT + 1, PROMPT + TOKENS + 1))]
    else:
        spans = [(0, end) for end in np.random.default_rng(1).permutation(np.arange(8, 129))[:TEXTS]]
    for start, end in spans:
        text = {
            "input_ids": IDS[:, start:end].copy(),
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(start, end)[None],
            "token_type_ids": np.zeros((1, end - start), np.int64),
        }
        inputs, seconds = {name: (text | cache)[name] for name in samples}, []
        for _ in range(repeats):
            before = time.perf_counter()
            outputs = run(inputs)
            seconds.append(time.perf_counter() - before)
        kind = "token" if start else "prompt" if cache else "text"
        cache = {name: outputs[name.replace("past_key_values", "present")] for name in cache}
        yield kind, seconds, next(iter(outputs.values()))[0, -1].copy()


def race(path: Path, threads: int) -> Iterator[dict[str, object]]:
    net = armnb.load(path)
    model = armnb.compile(net, threads=threads)
    engines, rows, answers = {"peer": peer(path, threads), "armnb": model.run}, [], {}
    for number in range(PASSES):
        for engine, run in engines.items():
            time.sleep(0.1)  # lets the other engine's spinning threads fall asleep
            results = list(calls(run, net))
            rows += [(kind, number, engine, 1e3 * seconds[0]) for kind, seconds, _ in results]
            answers[engine] = np.stack([answer for _, _, answer in results]).astype(float)
    spread = np.linalg.norm(answers["peer"] - answers["peer"].mean(axis=1, keepdims=True))
    error = np.linalg.norm(answers["armnb"] - answers["peer"]) / spread
    means = pd.DataFrame(rows, columns=["call", "pass", "engine", "ms"]).pivot_table("ms", ["call", "pass"], "engine")

    twice = pd.DataFrame(
        [(kind, *seconds) for kind, seconds, _ in calls(model.run, net, 2)], columns=["call", "new", "old"]
    )
    twice = twice[twice.old >= LEAST_SECONDS]
    with model.record() as recording:
        wall_us = 1e6 * sum(seconds[0] for _, seconds, _ in calls(model.run, net))
    for kind, passes in means.groupby("call"):
        ratios = passes.armnb / passes.peer
        yield {
            "model": path.stem,
            "threads": threads,
            "call": kind,
            "ms": passes.armnb.median(),
            "ratio": ratios.iloc[1:].median(),
            "first pass": np.nan if kind == "prompt" else ratios.iloc[0],  # one cold call is mostly page faults
            "new size": np.nan if kind == "prompt" else (twice.new / twice.old)[twice.call == kind].median(),
            "recorded": recording.profile.inferences.duration_us.sum() / wall_us,
            "error": f"{error:.0e}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    arguments = parser.parse_args()
    rows = [row for path in arguments.models for threads in arguments.threads for row in race(path, threads)]
    print(pd.DataFrame(rows).to_string(index=False, float_format="%.3f", na_rep=""))


if __name__ == "__main__":
    main()
