"""Races armnb against LiteRT on .tflite files and ONNX Runtime on .onnx files, and prints a Markdown table.

Timed is what a Python user pays: arrays in, arrays out. A ratio is armnb's figure over the peer's, so lower is better.
A model whose outputs disagree gets no ratio.
"""

import argparse
import re
import statistics
import sys
from pathlib import Path

from measuring import executed_operations, in_turns, load_cost, median_seconds

import armnb
from armnb.backends.native.peak import peak_flops
from support.peer import Judge, peer

SUFFIXES = (".onnx", ".tflite")
MARKED = re.compile(r"(?<=<!-- race -->\n).*(?=<!-- end of race -->)", re.DOTALL)


def race(path: Path, judge: Judge, threads: int, rounds: int) -> tuple[float, float, float]:
    """armnb's median time in seconds, its ratio to the peer's, and its share of these cores' float peak."""
    model, theirs, feed = (
        armnb.compile(armnb.load(path), threads=threads),
        peer(path, threads=threads)[1],
        judge.feeds[0],
    )
    if problem := judge.disagreement(model.run):
        raise armnb.Error(problem)
    seconds, ratio = in_turns(
        lambda: median_seconds(lambda: model.run(feed)), lambda: median_seconds(lambda: theirs(feed)), rounds
    )
    return seconds, ratio, executed_operations(model) / seconds / (threads * peak_flops())


def row(path: Path, thread_counts: list[int], rounds: int) -> tuple[list[str], list[float]]:
    armnb.load(path)
    judge = Judge(path)
    results = [race(path, judge, threads, rounds) for threads in thread_counts]
    cells = [text for seconds, ratio, _ in results for text in (f"{seconds * 1e3:.3g}", f"{ratio:.2f}")]
    loads = [[load_cost(path, engine) for engine in ("armnb", "peer")] for _ in range(3)]
    ours, theirs = ([statistics.median(turn[side][i] for turn in loads) for i in range(2)] for side in range(2))
    cells += [
        f"{results[0][2]:.0%}",
        f"{ours[0] * 1e3:.0f} / {theirs[0] * 1e3:.0f}",
        f"{ours[1] / 1e6:.0f} / {theirs[1] / 1e6:.0f}",
    ]
    return cells, [ratio for _, ratio, _ in results]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="files, or folders of them")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--write", type=Path, metavar="PAGE", help="also put the table between this page's race marks")
    arguments = parser.parse_args()
    found = (file for path in arguments.models for file in (sorted(path.iterdir()) if path.is_dir() else [path]))
    if not (paths := [path for path in found if path.suffix.lower() in SUFFIXES]):
        parser.error("there is no .tflite or .onnx file there")

    lines: list[str] = []

    def say(*cells: str) -> None:
        lines.append(f"| {' | '.join(cells)} |" if cells[1:] else cells[0])
        print(lines[-1], flush=True)

    say(f"{armnb.cpu().name}, {armnb.cpu().isa}; one core's float peak is {peak_flops() / 1e9:.0f} GFLOP/s.\n")
    heads = [text for threads in arguments.threads for text in (f"ms, threads={threads}", "ratio")]
    heads += ["of peak", "load ms, ours / peer's", "load MB, ours / peer's"]
    say("Model", *heads)
    say("---", *["--:"] * len(heads))
    finished = []
    for path in paths:
        try:
            cells, ratios = row(path, arguments.threads, arguments.rounds)
            finished.append(ratios)
        except Exception as error:  # the peers raise classes of their own, and the other models should still run
            cells = [" ".join(str(error).split())[:200]]
        say(path.name, *cells)
    means = map(statistics.geometric_mean, zip(*finished, strict=True))
    say("**Geometric mean**", *(text for mean in means for text in ("", f"**{mean:.2f}**")), "", "", "")
    if page := arguments.write:
        page.write_text(
            MARKED.sub(lambda _: "\n".join(lines) + "\n", page.read_text(encoding="utf-8")), encoding="utf-8"
        )
    return int(len(finished) < len(paths))


if __name__ == "__main__":
    sys.exit(main())
