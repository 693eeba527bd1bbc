"""LiteRT and ONNX Runtime, which models are held against, and the rule by which armnb agrees with them."""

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


def onnxruntime(model, plain=False, threads=1):
    """As `litert`. `plain` turns its graph optimizations off. A free first dimension is 1, and any other 128."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    if plain:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    engine = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names, specs = [output.name for output in engine.get_outputs()], []
    for tensor in engine.get_inputs():
        shape = tuple(size if isinstance(size, int) else 128 if axis else 1 for axis, size in enumerate(tensor.shape))
        kind = tensor.type.removeprefix("tensor(").removesuffix(")")
        specs.append((tensor.name, shape, np.dtype("float32" if kind == "float" else kind)))
    return specs, lambda feed: dict(zip(names, engine.run(names, feed), strict=True))


def peer(path, plain=False, threads=1):
    return (onnxruntime if Path(path).suffix.lower() == ".onnx" else litert)(path, plain, threads)


def resident_bytes(peak=False):
    """This process's memory. `getrusage` would count that of the process which started it too."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("VmHWM" if peak else "VmRSS"))


def noise(specs, seed=0):
    rng = np.random.default_rng(seed)

    def sample(name, shape, dtype):
        if dtype.kind == "f":
            return rng.uniform(-1, 1, shape).astype(dtype)
        if dtype.kind == "b":
            return rng.random(shape) < 0.5
        if "mask" in name or "type" in name:  # of a transformer
            return np.full(shape, "mask" in name, dtype)
        if name.endswith("ids"):
            return rng.integers(0, 256, shape, dtype)
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    return {name: sample(name, shape, dtype) for name, shape, dtype in specs}


def pixels(photo, height, width):
    from PIL import Image

    return np.asarray(Image.open(photo).convert("RGB").resize((width, height), Image.BILINEAR), np.float32)[None]


def _rounds_inner_tensors(path):
    if path.suffix == ".onnx":
        content = path.read_bytes()
        return b"QuantizeLinear" in content or b"MatMulNBits" in content
    from ai_edge_litert.interpreter import Interpreter

    return any(tensor["dtype"] in (np.int8, np.uint8) for tensor in Interpreter(str(path)).get_tensor_details())


class Judge:
    """Holds answers against the peer's: on noise and the photos beside the model, or on a .npz of its name.

    Correct engines round differently, and quantized networks amplify that, so the allowance grows with the
    distance between the peer's own two modes.
    """

    def __init__(self, path):
        specs, tuned = peer(path)
        self.feeds = [noise(specs, seed) for seed in range(4)]
        name, shape, dtype = specs[0]
        if (stored := Path(path).with_suffix(".npz")).exists():  # where noise would not do
            given = dict(np.load(stored))
            self.feeds = [
                {key: np.roll(x, 5 * turn) if x.size > 16 else x for key, x in given.items()} for turn in range(4)
            ]
        elif len(shape) == 4 and 3 in (shape[1], shape[3]):
            for photo in sorted(Path(path).parent.glob("*.jpg")):
                image = pixels(photo, *shape[1:3]) if shape[3] == 3 else pixels(photo, *shape[2:]).transpose(0, 3, 1, 2)
                image = image / 127.5 - 1 if dtype.kind == "f" else image - 128 * (dtype.kind == "i")
                self.feeds.append(noise(specs) | {name: np.ascontiguousarray(image, dtype)})
        self.is_quantized_inside = _rounds_inner_tensors(Path(path))
        self.tuned, self.plain = self.answers(tuned), self.answers(peer(path, plain=True)[1])

    def answers(self, run):
        results = [run(feed) for feed in self.feeds]
        return {name: np.stack([result[name] for result in results]) for name in results[0]}

    def disagreement(self, run):
        """How the engine differs from the peer, or "" if it agrees."""
        ours = self.answers(run)
        for name, expected in self.tuned.items():
            if name not in ours or (ours[name].shape, ours[name].dtype) != (expected.shape, expected.dtype):
                return f"{name}: missing, or of another shape or type"
            if not (excess := self.excess(name, ours[name])) <= 1:
                return f"{name}: off by {excess:.3g} times the allowance"
        return ""

    def excess(self, name, actual):
        """The error as a share of what is allowed."""
        ours, tuned, plain = (array.astype(np.float64) for array in (actual, self.tuned[name], self.plain[name]))

        def share(size, *floors):
            return min(size(ours - tuned), size(ours - plain)) / max(2 * size(tuned - plain), *floors, 1e-30)

        def largest(array):
            return np.abs(array).max(initial=0)

        if actual.dtype.kind == "f" and not self.is_quantized_inside:
            return share(largest, 1e-4 * largest(tuned), 1e-6)
        if actual.dtype.kind != "f" and actual.itemsize > 2:  # indices: near ties may fall either way
            return share(np.count_nonzero, 0.002 * ours.size)
        overall = share(np.linalg.norm, 0.03 * np.linalg.norm(tuned - tuned.mean(0)), 0.001 * np.linalg.norm(tuned))
        return min(overall, 1.0) if actual.dtype.kind != "f" and largest(ours - tuned) <= 2 else overall
