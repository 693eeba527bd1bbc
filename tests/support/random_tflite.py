"""Random TFLite files, for `peer_graphs`."""

from contextlib import suppress

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from support.peer_graphs import RandomFile, Unfit
from support.tflite_files import TFLiteFile

FUNCTIONS = ["RELU", "RELU6", "LOGISTIC", "TANH", "ABS", "NEG", "HARD_SWISH", "ELU", "SQUARE"]
OPERATORS = []


def operator(function):
    OPERATORS.append(function)
    return function


class RandomTFLite(RandomFile):
    channel_axis = 3
    operators = OPERATORS

    def add_input(self, shape):
        self.file, self.reals, self.steps = TFLiteFile(), {}, {}
        x = self.file.input(shape)
        self.file.graph.tensors[x].shapeSignature = [-1 if i in self.free_axes else n for i, n in enumerate(shape)]
        return x

    def earlier(self):
        """LiteRT rounds a quantized layer in another way, so the result of one is read by no other."""
        x = super().earlier()
        return self.tensors[0] if x in self.steps else x

    def real(self, *shape, low=-1.0):
        index = self.file.constant(values := self.rng.uniform(low, 1, shape).astype(np.float32), "float32")
        self.reals[self.file.graph.tensors[index].buffer] = values
        return index

    def add(self, code, inputs, options=None, dtype="float32", **fields):
        return self.file.inner(code, inputs, dtype, options, **fields)

    def weighted(self, code, x, shape, axis, options, **fields):
        if self.kind != "quantized":
            return self.add(code, [x, self.real(*shape), self.real(shape[axis])], options, **fields)
        x_scale, scales = np.float32(0.0237), self.rng.uniform(0.004, 0.008, shape[axis]).astype(np.float32)
        stored, y = self.file.tensor("int8", (x_scale, self.integer(-9, 9))), self.file.tensor("int8", (0.061, -3))
        weights = self.file.constant(self.rng.integers(-127, 128, shape), "int8", (scales, 0, axis))
        bias = self.file.constant(self.rng.integers(-4000, 4000, shape[axis]), "int32", (scales * x_scale, 0))
        self.file.operator("QUANTIZE", [x], [stored])
        self.file.operator(code, [stored, weights, bias], [y], options, **fields)
        self.steps[result := self.add("DEQUANTIZE", [y])] = 0.0611
        return result

    def allowed_steps(self, tensor):
        return self.steps.get(tensor, 0)

    def mark(self):
        return len(self.file.graph.operators)

    def undo(self, mark):
        del self.file.graph.operators[mark:]

    def save(self, outputs):
        self.file.graph.outputs = list(outputs)
        return self.file.save(self.folder)

    def peer(self, outputs, shake=0):
        for buffer, values in self.reals.items() if shake else ():
            self.file.model.buffers[buffer].data = np.frombuffer(self.shaken(values).tobytes(), np.uint8)
        self.file.graph.outputs = list(outputs)
        content = self.file.content()
        for buffer, values in self.reals.items() if shake else ():
            self.file.model.buffers[buffer].data = np.frombuffer(values.tobytes(), np.uint8)

        def results(x):
            with suppress(RuntimeError, ValueError):
                engine = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
                engine.resize_tensor_input(self.tensors[0], x.shape)
                engine.allocate_tensors()
                engine.set_tensor(self.tensors[0], x)
                engine.invoke()
                return [engine.get_tensor(index) for index in outputs]

        return results


def activation(g):
    return {"fusedActivationFunction": g.choice([0, 0, 1, 3])}


def window(g):
    return {"strideH": g.integer(1, 2), "strideW": g.integer(1, 2), "padding": g.choice([0, 0, 1]), **activation(g)}


@operator
def function(g, x):
    return g.add(g.choice(FUNCTIONS), [x])


@operator
def floor(g, x):
    """The shift keeps the step away from 0 and 1, where other functions saturate and the last bit would decide."""
    return g.add("FLOOR", [g.add("ADD", [x, g.real(low=0.1)], "Add")])


@operator
def arithmetic(g, x):
    name, other = g.choice(["Add", "Add", "Sub", "Mul"]), g.earlier() if g.chance() else g.real(*g.broadcasting(x))
    return g.add(name.upper(), [x, other][:: g.choice([1, -1])], name, **activation(g))


@operator
def with_constant(g, x):
    return g.add(g.choice(["MAXIMUM", "DIV", "SQUARED_DIFFERENCE"]), [x, g.real(*g.broadcasting(x), low=0.2)])


@operator
def convolution(g, x):
    shape = g.choice([1, 3, 9]), g.integer(1, 3), g.integer(1, 3), g.image(x)[3]
    return g.weighted("CONV_2D", x, shape, 0, "Conv2D", dilationHFactor=g.choice([1, 1, 2]), **window(g))


@operator
def depthwise(g, x):
    multiplier = g.choice([1, 1, 2])
    shape = 1, g.integer(1, 3), g.integer(1, 3), g.image(x)[3] * multiplier
    return g.weighted("DEPTHWISE_CONV_2D", x, shape, 3, "DepthwiseConv2D", depthMultiplier=multiplier, **window(g))


@operator
def dense(g, x):
    shape = g.choice([1, 4, 19]), g.shapes[x][-1]
    return g.weighted("FULLY_CONNECTED", x, shape, 0, "FullyConnected", keepNumDims=g.chance(), **activation(g))


@operator
def product(g, x):
    if len(g.shapes[x]) < 2:
        raise Unfit
    return g.add("BATCH_MATMUL", [x, x], "BatchMatMul", **{g.choice(["adjX", "adjY"]): True})


@operator
def pooling(g, x):
    g.image(x)
    size = {"filterHeight": g.integer(1, 3), "filterWidth": g.integer(1, 3)}
    return g.add(g.choice(["MAX_POOL_2D", "AVERAGE_POOL_2D"]), [x], "Pool2D", **size, **window(g))


@operator
def softmax(g, x):
    return g.add("SOFTMAX", [x], "Softmax", beta=g.choice([1.0, 0.5]))


@operator
def reduction(g, x):
    code, axes = g.choice(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"]), g.file.constant([g.axis(x), g.axis(x)])
    return g.add(code, [x, axes], "Reducer", keepDims=g.chance())


@operator
def transpose(g, x):
    return g.add("TRANSPOSE", [x, g.file.constant(g.rng.permutation(len(g.shapes[x])))])


@operator
def reshape(g, x):
    axes = g.file.constant(g.rng.permutation(len(g.shapes[x]))[: g.integer(1, 3)])
    sizes = g.add("GATHER", [g.add("SHAPE", [x], "Shape", "int32", outType=2), axes], "Gather", "int32")
    parts = [sizes, g.file.constant([-1])][:: g.choice([1, -1])]
    return g.add("RESHAPE", [x, g.add("CONCATENATION", parts, "Concatenation", "int32")])


@operator
def concat(g, x):
    return g.add("CONCATENATION", [x, g.earlier()], "Concatenation", axis=g.axis(x))


@operator
def cut(g, x):
    rank = len(g.shapes[x])
    bounds = [g.file.constant(g.rng.integers(-7, 8, rank)) for _ in range(2)]
    strides = g.file.constant(g.rng.choice([1, 1, 1, 2, -1], rank))
    begin_mask, end_mask = (g.integer(0, 15) | g.integer(0, 15) for _ in range(2))
    return g.add("STRIDED_SLICE", [x, *bounds, strides], "StridedSlice", beginMask=begin_mask, endMask=end_mask)


@operator
def pad(g, x):
    return g.add("PAD", [x, g.file.constant(g.rng.choice([0, 0, 1, 2], (len(g.shapes[x]), 2)))])


@operator
def repeat(g, x):
    return g.add("TILE", [x, g.file.constant([g.choice([1, 1, 2]) for _ in g.shapes[x]])])


@operator
def select(g, x):
    y = g.add("SELECT_V2", [g.add("LESS", [x, g.real()], dtype="bool"), x, g.real(*g.broadcasting(x))])
    g.file.graph.tensors[y].shape = list(g.shapes[x])  # LiteRT keeps the declared shape of a single element
    return y


@operator
def resize(g, x):
    g.image(x)
    if g.free_axes and (g.kind == "empty" or x != g.tensors[0]):
        raise Unfit  # the image could become empty, and then LiteRT crashes
    size, option = g.file.constant([g.integer(1, 7), g.integer(1, 7)]), g.choice(["alignCorners", "halfPixelCenters"])
    return g.add("RESIZE_BILINEAR", [x, size], "ResizeBilinear", **{option: g.chance()})
