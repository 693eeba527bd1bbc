"""Checks the ONNX and TFLite writers and the other engines on real models, and prints a Markdown table.

Each model is saved in both formats. The format's runtime must agree with armnb on that file, and the file must load
back. In the model's own format, the written file is timed against the original, and the original is profiled. All of
that runs on one thread.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from measuring import in_turns, median_seconds

import armnb
from support.peer import Judge, noise, peer, pixels
from support.round_trips import ENGINES, round_trip, saved

IMAGENET_CLASSES = {"parrot.jpg": 88, "cat.jpg": 285, "coffee.jpg": 967}


class WrittenFile(Judge):
    """Compares answers with those that the format's own runtime gives for a written file, by the rule of the tests."""

    def __init__(self, net: armnb.Network, engine: str, feeds: list[dict[str, np.ndarray]]) -> None:
        self.feeds = feeds
        self.is_quantized_inside = any(
            node.output.quantization or node.layer.type.startswith("Quantized") for node in net.nodes
        )
        self.tuned, self.plain = (
            self.answers(armnb.compile(net, threads=1, optimize=optimize, engine=engine).run)
            for optimize in (True, False)
        )


def feeds_for(path: Path) -> list[dict[str, np.ndarray]]:
    """Return the inputs in NAME.npz if that file exists. Otherwise return noise, and the photos beside the model."""
    if path.with_suffix(".npz").exists():
        return [dict(np.load(path.with_suffix(".npz")))]
    specs = peer(path)[0]
    feeds, (name, shape, dtype) = [noise(specs, seed) for seed in range(2)], specs[0]
    for photo in sorted(path.parent.glob("*.jpg")) if len(shape) == 4 and 3 in (shape[1], shape[3]) else ():
        image = pixels(photo, *shape[1:3]) if shape[3] == 3 else pixels(photo, *shape[2:]).transpose(0, 3, 1, 2)
        image = image / 127.5 - 1 if dtype.kind == "f" else image - 128 * (dtype.kind == "i")
        feeds.append(noise(specs) | {name: np.ascontiguousarray(image, dtype)})
    return feeds


def row(path: Path, folder: Path, rounds: int) -> list[str]:
    net, feeds, own, cells = armnb.load(path), feeds_for(path), path.suffix[1:], [path.name]
    for suffix, engine in ENGINES.items():
        back = saved(net, folder, suffix)
        judge = WrittenFile(back, engine, feeds)
        problems = (judge.disagreement(armnb.compile(each, threads=1).run) for each in (net, back))
        cells.append(next(filter(None, problems), "agrees"))
    written, original = peer(folder / f"model.{own}")[1], peer(path)[1]
    _, ratio = in_turns(
        lambda: median_seconds(lambda: written(feeds[0])), lambda: median_seconds(lambda: original(feeds[0])), rounds
    )
    profile = armnb.compile(net, threads=1, engine=ENGINES[own]).profile(feeds[0], runs=10)
    times = profile.workloads.total_us
    covered, matched = times.sum() / profile.inferences.duration_us.sum(), times[profile.workloads.layer.notna()].sum()
    figures = f"{ratio:.2f}", f"{profile.latency_us / 1e3:.2f}", f"{covered:.0%}", f"{matched / (times.sum() or 1):.0%}"
    return [*cells, *figures]


def layer_tests(folder: Path) -> bool:
    """Print how many layer tests make the round trip, and return whether any went wrong."""
    has_failed = False
    for suffix in ENGINES:
        outcomes = {name: round_trip(name, folder, suffix) for name in armnb.layertests.names()}
        wrong = [name for name, outcome in outcomes.items() if outcome not in ("passed", "refused")]
        counts, has_failed = Counter(outcomes.values()), has_failed or bool(wrong)
        print(
            f"Layer tests as {suffix}: {counts['passed']} passed, {counts['refused']} refused, wrong: {wrong}",
            flush=True,
        )
    return has_failed


def quantized_resnet(photos: Path, folder: Path) -> bool:
    """Print what ResNet-18 in int8 sees in each runtime, and return whether any answer is wrong."""
    images = np.concatenate([pixels(photos / name, 224, 224) for name in IMAGENET_CLASSES])
    net, has_failed = armnb.quantize(armnb.examples.resnet18(), [images[:, :, ::-1].copy()]), False
    for suffix, engine in ENGINES.items():
        model = armnb.compile(saved(net, folder, suffix), threads=1, engine=engine)
        answers = [int(model(image[None]).argmax()) for image in images]
        profile = model.profile(images[:1], runs=5)
        kernels = Counter(profile.workloads.kernel[profile.workloads.type == "Convolution2d"])
        has_failed |= answers != list(IMAGENET_CLASSES.values())
        print(
            f"ResNet-18 in int8 on {engine}: {answers} in {profile.latency_us / 1e3:.1f} ms, by {dict(kernels)}",
            flush=True,
        )
    return has_failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="files, or folders to search")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each file gets (default: %(default)s)")
    parser.add_argument("--layer-tests", action="store_true", help="also take every layer test through both formats")
    parser.add_argument(
        "--resnet", type=Path, metavar="PHOTOS", help="also check ResNet-18 in int8 on this folder's photos"
    )
    arguments = parser.parse_args()
    found = (file for path in arguments.models for file in (sorted(path.rglob("*")) if path.is_dir() else [path]))
    with tempfile.TemporaryDirectory() as name:
        has_failed = arguments.layer_tests and layer_tests(Path(name))
        has_failed |= bool(arguments.resnet) and quantized_resnet(arguments.resnet, Path(name))
        print("| Model | As ONNX | As TFLite | Written over original | Profiled, ms | In workloads | Matched |")
        print("|---|---|---|---:|---:|---:|---:|")
        for path in (file for file in found if file.suffix[1:] in ENGINES):
            cells = row(path, Path(name), arguments.rounds)
            has_failed |= cells[1:3] != ["agrees", "agrees"]
            print(f"| {' | '.join(cells)} |", flush=True)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
