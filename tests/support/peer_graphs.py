"""Seeded random model files of 2 to 10 operators, and the rule by which armnb's answers agree with the peer's.

A file is grown one operator at a time. The peer runs it after each, which gives the new tensor's shape and drops
any operator that does not fit.

Correct engines round differently, and a cancellation or a threshold can make that difference large. So the peer also
runs copies of the file whose numbers are moved by a rounding error, and its spread there widens the allowance.
"""

import numpy as np
import pytest

import armnb

SHAKES = 6
ROUNDING = 4e-6
EXTREMES = [0, 0, 1e-30, -1e-30, 1e7, -1e7, 1e18, -3e17]
LARGEST_TENSOR = 4000


class Unfit(Exception):
    """The operator that was drawn does not suit its operand."""


class RandomFile:
    """What the formats share. A subclass has `operators`, and the methods that write and run its format."""

    def __init__(self, seed, folder):
        self.rng, self.folder = np.random.default_rng(seed), folder
        self.kind = ["float", "quantized", "free", "empty", "extreme"][seed % 5]
        shape = [self.integer(1, 6) for _ in range(self.choice([2, 3, 4, 4, 4]))]
        if len(shape) == 4 and self.chance(0.3):
            shape[self.channel_axis] = self.choice([8, 17])
        is_free = self.kind in ("free", "empty") or self.chance(0.15)
        self.free_axes = [axis for axis in range(len(shape)) if is_free and self.chance()]
        self.example = self.data(shape)
        self.tensors = [self.add_input(shape)]
        self.shapes = {self.tensors[0]: tuple(shape)}
        self.grow(self.integer(2, 10))
        self.outputs = [tensor for tensor in self.tensors[1:-1] if self.chance(0.15)] + self.tensors[-1:]

    def integer(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def choice(self, options):
        return options[self.integer(0, len(options) - 1)]

    def axis(self, x):
        return self.integer(-len(self.shapes[x]), len(self.shapes[x]) - 1)

    def data(self, shape):
        return self.rng.uniform(-2, 2, shape).astype(np.float32)

    def earlier(self):
        return self.tensors[-min(len(self.tensors), self.choice([1, 1, 1, 2, 3]))]

    def broadcasting(self, x):
        shape = [size if self.chance(0.4) else 1 for size in self.shapes[x]]
        return shape[self.integer(0, len(shape)) :]

    def image(self, x):
        if len(self.shapes[x]) != 4:
            raise Unfit
        return self.shapes[x]

    def grow(self, count):
        while len(self.tensors) <= count:
            mark = self.mark()
            try:
                y = self.choice(self.operators)(self, self.earlier())
                (value,) = self.peer([y])(self.example) or [np.zeros(())]
                if not (value.ndim and 0 < value.size < LARGEST_TENSOR and np.abs(value).max() < 1e6):
                    raise Unfit
            except Unfit:
                self.undo(mark)
                continue
            self.tensors.append(y)
            self.shapes[y] = value.shape

    def inputs(self):
        """The example, then inputs of other sizes, of which some may not suit the graph."""
        yield self.example
        for _ in range(3 * bool(self.free_axes)):
            sizes = [0, 0, 1, 2] if self.kind == "empty" else [1, 1, 2, 3, 5, 9]
            shape = [self.choice(sizes) if axis in self.free_axes else n for axis, n in enumerate(self.example.shape)]
            yield self.data(shape)
        if self.kind == "extreme":
            places = self.rng.random(self.example.shape) < 0.15
            yield np.where(places, self.rng.choice(EXTREMES, places.shape), self.example).astype(np.float32)

    def shaken(self, values):
        return (values * (1 + ROUNDING * self.rng.uniform(-1, 1, np.shape(values)))).astype(np.float32)

    def compare(self):
        """Return how many results were compared, and what was wrong with each that differed."""
        everything, peer = self.peer(self.tensors[1:]), self.peer(self.outputs)
        net, compared, faults = armnb.load(self.save(self.outputs)), 0, []
        models = [armnb.compile(net, threads=self.integer(1, 2)), armnb.compile(net, "CpuRef", optimize=self.chance())]
        models += [armnb.compile(net, optimize=False)] if self.chance(0.3) else []
        for x in self.inputs():
            inner = everything(x)
            # Engines differ in what they make of an infinity or a NaN, and the formats do not say.
            # LiteRT holds some results to float32's range, so its largest value counts as an infinity.
            if inner is None or not all((np.abs(values) < np.finfo(np.float32).max).all() for values in inner):
                continue
            expected = peer(x)
            for model in models:
                try:
                    results = list(model.run(x).values())
                except armnb.InputError:
                    # The peers also take some sizes that do not fit, such as a window that is wider than its image.
                    with pytest.raises(armnb.GraphError):
                        net.specialized({net.inputs[0].name: x.shape})
                    continue
                compared += 1
                faults += [f"{model} on {x.shape}: {fault}" for fault in self.differences(x, results, expected)]
        return compared, faults

    def differences(self, x, results, expected):
        for position, (result, wanted) in enumerate(zip(results, expected, strict=True)):
            if (result.shape, result.dtype) != (wanted.shape, wanted.dtype):
                yield f"output {position} is {result.dtype} {result.shape}, not {wanted.dtype} {wanted.shape}"
                continue
            error = np.abs(result.astype(float) - wanted)
            allowed = 1e-4 * np.abs(wanted) + 1e-4 + self.allowed_steps(self.outputs[position])
            if not (error <= allowed).all():
                shaken = (self.peer(self.outputs, shake)(self.shaken(x)) for shake in range(1, 1 + SHAKES))
                spread = np.fmax.reduce([np.abs(outputs[position].astype(float) - wanted) for outputs in shaken])
                if not (is_close := error <= allowed + 4 * spread).all():
                    yield f"output {position} has {result[~is_close][:3]}, not {wanted[~is_close][:3]}"

    def allowed_steps(self, tensor):
        return 0
