"""Races armnb against LiteRT on .tflite files and ONNX Runtime on .onnx files, and prints a Markdown table.

Timed is what a Python user pays: arrays in, arrays out. A ratio is armnb's figure over the peer's, so lower is better.
A model whose outputs disagree gets no ratio.
"""

import argparse
import re
import statistics
import sys
from pathlib import Path

from measuring import in_turns, load_cost, median_seconds
from peers import Run, fastest, openvino

import armnb
from armnb.backends.native.peak import peak_flops
from support.peer import Judge

SUFFIXES = (".onnx", ".tflite")


def timed_against(model: armnb.Model, theirs: Run, feed: dict, rounds: int) -> tuple[float, float]:
    """Return armnb's median time in seconds, and its ratio to the other engine's."""
    return in_turns(
        lambda: median_seconds(lambda: model.run(feed)), lambda: median_seconds(lambda: theirs(feed)), rounds
    )


def against_openvino(path: Path, model: armnb.Model, judge: Judge, rounds: int) -> str:
    """Return the ratio, or nothing if OpenVINO is not installed, refuses the file, or gives other answers."""
    try:
        theirs = openvino(path, model.threads, judge.feeds[0])
        if judge.disagreement(theirs):
            return ""
    except (ImportError, RuntimeError):
        return ""
    return f"{timed_against(model, theirs, judge.feeds[0], rounds)[1]:.2f}"


def row(path: Path, thread_counts: list[int], rounds: int) -> tuple[list[str], list[float]]:
    net, judge = armnb.load(path), Judge(path)
    models = [armnb.compile(net, threads=threads) for threads in thread_counts]
    for model in models:
        if problem := judge.disagreement(model.run):
            raise armnb.Error(problem)
    results = [timed_against(model, fastest(path, model.threads), judge.feeds[0], rounds) for model in models]
    cells = [text for seconds, ratio in results for text in (f"{seconds * 1e3:.3g}", f"{ratio:.2f}")]
    ours, theirs = (load_cost(path, engine) for engine in ("armnb", "peer"))
    cells += [
        against_openvino(path, models[0], judge, rounds),
        f"{ours[0] * 1e3:.0f} / {theirs[0] * 1e3:.0f}",
        f"{ours[1] / 1e6:.0f} / {theirs[1] / 1e6:.0f}",
    ]
    return cells, [ratio for _, ratio in results]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="files, or folders of them")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--write", type=Path, metavar="PAGE", help="also put the table between this page's marks")
    parser.add_argument("--mark", default="race", help="the name in those marks (default: %(default)s)")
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
    heads += [f"over OpenVINO, threads={arguments.threads[0]}", "load ms, ours / peer's", "load MB, ours / peer's"]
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
        marked = re.compile(rf"(?<=<!-- {arguments.mark} -->\n).*?(?=<!-- end of {arguments.mark} -->)", re.DOTALL)
        page.write_text(
            marked.sub(lambda _: "\n".join(lines) + "\n", page.read_text(encoding="utf-8")), encoding="utf-8"
        )
    return int(len(finished) < len(paths))


if __name__ == "__main__":
    sys.exit(main())
