"""Random ONNX files, for `peer_graphs`."""

from contextlib import suppress

import numpy as np
import onnx
from onnx import numpy_helper

from support.onnx_files import OnnxFile
from support.peer import onnxruntime
from support.peer_graphs import RandomFile, Unfit

FUNCTIONS = ["Relu", "Sigmoid", "Tanh", "Abs", "Neg", "Erf", "HardSwish", "LeakyRelu", "Softplus", "Elu"]
OPERATORS = []


def operator(function):
    OPERATORS.append(function)
    return function


class RandomOnnx(RandomFile):
    channel_axis = 1
    operators = OPERATORS

    def add_input(self, shape):
        self.f, self.reals, self.nudges = OnnxFile(self.folder), set(), {}
        return self.f.input(*(f"size{axis}" if axis in self.free_axes else n for axis, n in enumerate(shape)))

    def real(self, *shape, low=-1.0):
        self.reals.add(name := self.f.constant(self.rng.uniform(low, 1, shape)))
        return name

    def weights(self, *shape):
        if self.kind != "quantized":
            return self.real(*shape)
        return self.f.DequantizeLinear(self.rng.integers(-127, 128, shape, np.int8), self.choice([0.004, 0.01]))

    def rounded(self, x):
        """In a quantized file, x passes through 8 bits. A shaken copy rounds near ties the other way."""
        if self.kind != "quantized" or self.chance(0.1):
            return x
        scale, zero_point = self.rng.uniform(0.02, 0.08), np.uint8(self.integer(100, 150))
        stored = self.f.QuantizeLinear(x, scale, zero_point)
        self.nudges[stored] = scale / 12
        return self.f.DequantizeLinear(stored, scale, zero_point)

    def size(self, x, axis):
        return self.f.Gather(self.f.Shape(x), [axis])

    def mark(self):
        return len(self.f.graph.node)

    def undo(self, mark):
        del self.f.graph.node[mark:]

    def save(self, outputs):
        del self.f.graph.output[:]
        return self.f.save(*outputs)

    def peer(self, outputs, shake=0):
        model, run = onnx.load(self.save(outputs)), None
        if shake:
            self.shake(model.graph, 1 if shake % 2 else -1)
        with suppress(Exception):  # ONNX Runtime's errors have no base class of their own
            run = onnxruntime(model.SerializeToString(), plain=True)[1]

        def results(x):
            with suppress(Exception):
                return list(run({"x": x}).values())

        return results

    def shake(self, graph, sign):
        for tensor in graph.initializer:
            if tensor.name in self.reals:
                tensor.CopyFrom(numpy_helper.from_array(self.shaken(numpy_helper.to_array(tensor)), tensor.name))
        for position, node in reversed(list(enumerate(graph.node))):
            if node.op_type == "QuantizeLinear":
                name, nudge = f"nudge{position}", sign * self.choice([1, 1, 0]) * self.nudges[node.output[0]]
                graph.initializer.append(numpy_helper.from_array(np.float32(nudge), name))
                added = onnx.helper.make_node("Add", [node.input[0], name], [f"{name}d"])
                node.input[0] = f"{name}d"
                graph.node.insert(position, added)


@operator
def function(g, x):
    return g.rounded(getattr(g.f, g.choice(FUNCTIONS))(x))


@operator
def floor(g, x):
    """The shift keeps the step away from 0 and 1, where other functions saturate and the last bit would decide."""
    return g.f.Floor(g.f.Add(x, g.real(low=0.1)))


@operator
def clip(g, x):
    return g.rounded(g.f.Clip(x, g.choice([0.0, -0.5]), g.choice([6.0, 0.7])))


@operator
def arithmetic(g, x):
    other = g.earlier() if g.chance() else g.rounded(g.real(*g.broadcasting(x)))
    return g.rounded(getattr(g.f, g.choice(["Add", "Add", "Sub", "Mul", "Max"]))(*[x, other][:: g.choice([1, -1])]))


@operator
def division(g, x):
    return g.f.Div(x, g.real(*g.broadcasting(x), low=0.2))


def window(g, side):
    pads = [g.integer(0, side - 1) for _ in range(4)]
    return {"strides": [g.integer(1, 2), g.integer(1, 2)], "pads": pads if g.chance(0.7) else [side // 2] * 4}


@operator
def convolution(g, x):
    channels, side = g.image(x)[1], g.integer(1, 3)
    groups = g.choice([1, 1, channels])
    outputs = groups * g.choice([1, 2] if groups > 1 else [1, 3, 9])
    operands = [g.rounded(x), g.weights(outputs, channels // groups, side, side), *[g.real(outputs)][: g.chance()]]
    return g.rounded(g.f.Conv(*operands, group=groups, dilations=[g.choice([1, 1, 2])] * 2, **window(g, side)))


@operator
def transposed_convolution(g, x):
    side = g.integer(2, 3)
    return g.f.ConvTranspose(x, g.real(g.image(x)[1], g.integer(1, 3), side, side), **window(g, side - 1))


@operator
def pooling(g, x):
    sizes = g.image(x)[2:]
    side, options = g.integer(1, 3), {"count_include_pad": int(g.chance())} if g.chance() else {}
    pool = g.f.AveragePool if options else g.f.MaxPool
    options |= window(g, side)
    if any(size + sum(options["pads"][axis::2]) < side for axis, size in enumerate(sizes)):
        raise Unfit  # ONNX Runtime takes some of these windows, and armnb refuses them, as docs/onnx.md says
    return g.rounded(pool(x, kernel_shape=[side, side], **options))


@operator
def product(g, x):
    if g.chance(0.4):
        rank = len(g.shapes[x])
        return g.f.MatMul(x, g.f.Transpose(x, perm=[*range(rank - 2), rank - 1, rank - 2]))
    y = g.f.MatMul(g.rounded(x), g.weights(g.shapes[x][-1], columns := g.choice([1, 4, 19])))
    return g.rounded(g.f.Add(y, g.real(columns)) if g.chance() else y)


@operator
def normalization(g, x):
    if g.chance() or len(g.shapes[x]) < 2:
        held = g.f.Clip(x, -1e18, 1e18) if g.kind == "extreme" else x  # beyond that, float32 cannot hold the squares
        return g.f.LayerNormalization(held, g.real(g.shapes[x][-1]), g.real(g.shapes[x][-1]))
    channels = g.shapes[x][1]
    return g.f.BatchNormalization(x, g.real(channels), g.real(channels), g.real(channels), g.real(channels, low=0.2))


@operator
def softmax(g, x):
    held = g.f.Clip(x, -1e3, 1e3) if g.kind == "extreme" else x  # one rounding of a larger logit changes the result
    return g.rounded(g.f.Softmax(held, axis=g.axis(x)))


@operator
def reduction(g, x):
    axes = sorted({g.axis(x) % len(g.shapes[x]) for _ in range(2)})
    code = g.choice(["ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL1"])
    return g.rounded(getattr(g.f, code)(x, axes, keepdims=int(g.chance())))


@operator
def running_sum(g, x):
    return g.f.CumSum(x, np.int64(g.axis(x)), reverse=int(g.chance()), exclusive=int(g.chance()))


@operator
def transpose(g, x):
    return g.f.Transpose(x, perm=g.rng.permutation(len(g.shapes[x])).tolist())


@operator
def reshape(g, x):
    parts = [g.size(x, axis) for axis in g.rng.permutation(len(g.shapes[x]))[: g.integer(0, 3)]]
    parts.insert(g.integer(0, len(parts)), [-1])
    return g.f.Reshape(x, g.f.Concat(*parts, axis=0)) if g.chance(0.7) else g.f.Flatten(x, axis=g.axis(x))


@operator
def new_axis(g, x):
    if len(g.shapes[x]) > 4:
        raise Unfit
    return g.f.Unsqueeze(x, [g.axis(x)])


@operator
def concat(g, x):
    return g.rounded(g.f.Concat(x, g.earlier(), axis=g.axis(x)))


@operator
def cut(g, x):
    axis, step = g.axis(x), g.choice([1, 1, 2, -1, -2])
    half = g.f.Div(g.size(x, axis), [2])
    start, end = (g.choice([half, [g.integer(-7, 7)], [far]]) for far in ((0, 99) if step > 0 else (-1, -99)))
    return g.f.Slice(x, start, end, [axis], [step])


@operator
def pad(g, x):
    pads = [g.choice([0, 0, 1, 2]) for _ in range(2 * len(g.shapes[x]))]
    return g.f.Pad(x, pads, g.choice([0.0, 0.5]), mode=g.choice(["constant", "constant", "edge"]))


@operator
def gather(g, x):
    return g.f.Gather(x, g.rng.integers(-1, 2, g.choice([(), (3,)])), axis=g.axis(x))


@operator
def repeat(g, x):
    if g.chance():
        return g.f.Tile(x, [g.choice([1, 1, 2]) for _ in g.shapes[x]])
    return g.f.Expand(x, g.f.Shape(g.earlier()))


@operator
def mask(g, x):
    positions = g.f.Range(np.int64(0), g.f.Squeeze(g.size(x, -1)), np.int64(1))
    return g.f.Where(g.f.Less(positions, np.int64(g.integer(0, 4))), x, g.real())


@operator
def resize(g, x):
    g.image(x)
    scales = np.float32([1, 1, g.choice([0.5, 2, 3]), g.choice([1, 2])])
    places = g.choice(["half_pixel", "asymmetric"])
    return g.f.Resize(x, "", scales, mode=g.choice(["nearest", "linear"]), coordinate_transformation_mode=places)
