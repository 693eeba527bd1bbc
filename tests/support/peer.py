"""LiteRT, the runtime that TFLite models are held against, and the rule by which armnb agrees with it."""

from pathlib import Path

import numpy as np


def litert(model, plain=False, threads=1):
    """The inputs' (name, shape, dtype), and a function from inputs to outputs by name.

    `model` is a path or a file's bytes. `plain` picks the reference kernels in place of XNNPACK.
    """
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    engine = Interpreter(
        model_content=model if isinstance(model, bytes) else Path(model).read_bytes(),
        num_threads=threads,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF if plain else OpResolverType.AUTO,
    )
    engine.allocate_tensors()
    inputs, outputs = engine.get_input_details(), engine.get_output_details()

    def run(feed):
        for tensor in inputs:
            engine.set_tensor(tensor["index"], feed[tensor["name"]])
        engine.invoke()
        return {tensor["name"]: engine.get_tensor(tensor["index"]) for tensor in outputs}

    return [(tensor["name"], tuple(tensor["shape"]), np.dtype(tensor["dtype"])) for tensor in inputs], run


def noise(specs, seed=0):
    rng = np.random.default_rng(seed)

    def sample(shape, dtype):
        if dtype.kind == "f":
            return rng.uniform(-1, 1, shape).astype(dtype)
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    return {name: sample(shape, dtype) for name, shape, dtype in specs}


def pixels(photo, height, width):
    from PIL import Image

    return np.asarray(Image.open(photo).convert("RGB").resize((width, height), Image.BILINEAR), np.float32)[None]


class Judge:
    """Holds answers to noise, and to the photos beside the model, against LiteRT's.

    Correct engines round differently, and quantized networks amplify that, so the allowance grows with the
    distance between LiteRT's own two modes.
    """

    def __init__(self, path):
        specs, tuned = litert(path)
        self.feeds = [noise(specs, seed) for seed in range(4)]
        name, shape, dtype = specs[0]
        if len(shape) == 4 and shape[3] == 3:
            for photo in sorted(Path(path).parent.glob("*.jpg")):
                image = pixels(photo, *shape[1:3])
                image = image / 127.5 - 1 if dtype.kind == "f" else image - 128 * (dtype.kind == "i")
                self.feeds.append(noise(specs) | {name: image.astype(dtype)})
        self.tuned, self.plain = self.answers(tuned), self.answers(litert(path, plain=True)[1])

    def answers(self, run):
        results = [run(feed) for feed in self.feeds]
        return {name: np.stack([result[name] for result in results]) for name in results[0]}

    def disagreement(self, run):
        """How the engine differs from LiteRT, or "" if it agrees."""
        ours = self.answers(run)
        for name, expected in self.tuned.items():
            if name not in ours or (ours[name].shape, ours[name].dtype) != (expected.shape, expected.dtype):
                return f"{name}: missing, or of another shape or type"
            if not (excess := self.excess(name, ours[name])) <= 1:
                return f"{name}: off by {excess:.3g} times the allowance"
        return ""

    def excess(self, name, actual):
        """The error as a share of what is allowed. Float outputs are held to the standard of a float model."""
        ours, tuned, plain = (array.astype(np.float64) for array in (actual, self.tuned[name], self.plain[name]))

        def share(size, *floors):
            return min(size(ours - tuned), size(ours - plain)) / max(2 * size(tuned - plain), *floors, 1e-30)

        def largest(array):
            return np.abs(array).max(initial=0)

        if actual.dtype.kind == "f":
            return share(largest, 1e-4 * largest(tuned), 1e-6)
        if actual.itemsize > 2:  # indices: near ties may fall either way
            return share(np.count_nonzero, 0.002 * ours.size)
        overall = share(np.linalg.norm, 0.03 * np.linalg.norm(tuned - tuned.mean(0)), 0.001 * np.linalg.norm(tuned))
        return min(overall, 1.0) if largest(ours - tuned) <= 2 else overall
