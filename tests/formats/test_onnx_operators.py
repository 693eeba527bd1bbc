"""What the standard's node cases leave out: options in combination, old opsets and free dimensions."""

import numpy as np
import onnx
import pytest
from onnx import helper

from support.draw import Draw


@pytest.mark.parametrize("seed", range(40))
def test_convolutions(f, seed):
    draw, transposed = Draw(seed, "float32"), seed % 2
    rank, groups = draw.integer(1, 3 - transposed), draw.choice([1, 2, 3])

    def sizes(low, high, count=rank):
        return [draw.integer(low, high) for _ in range(count)]

    inner, outer, strides = draw.choice([1, 2]), draw.choice([1, 3]), sizes(1, 3)
    options = {"group": groups, "strides": strides}
    if draw.chance(0.3):
        options["auto_pad"] = draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    else:
        options |= {"pads": sizes(0, 2, 2 * rank), "dilations": sizes(1, 2)}
        options |= {"output_padding": [draw.integer(0, stride - 1) for stride in strides]} if transposed else {}
    weights = f.weights(*((inner * groups, outer) if transposed else (outer * groups, inner)), *sizes(3, 4))
    x = f.input("n", inner * groups, *sizes(7, 9))
    y = (f.ConvTranspose if transposed else f.Conv)(x, weights, f.weights(outer * groups), **options)
    assert set(f.check(f.Relu(y), feeds=[{"n": 2}]).workloads.backend) == {"CpuAcc"} or (rank == 3 and groups > 1)


@pytest.mark.parametrize("seed", range(40))
def test_pooling(f, seed):
    draw, rank = Draw(seed, "float32"), 1 + seed % 3
    kernel = [draw.integer(2, 4) for _ in range(rank)]
    options = {"kernel_shape": kernel, "strides": [draw.integer(1, 3) for _ in kernel], "ceil_mode": draw.integer(0, 1)}
    options["pads"] = [draw.integer(0, size - 1) for size in kernel * 2]
    x, f.opset = f.input(2, 3, *(draw.integer(4, 9) for _ in kernel)), 22
    f.check(f.MaxPool(x, **options), *(f.AveragePool(x, count_include_pad=flag, **options) for flag in (0, 1)))


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 13, 18])
def test_settings_as_attributes_and_as_operands(f, opset):
    def node(code, x, since, **settings):
        return getattr(f, code)(x, *settings.values()) if opset >= since else getattr(f, code)(x, **settings)

    x, f.opset = f.input(2, 3, 4, 1), opset
    scales = [1.0, 1.0, 1.5, 3.0]
    f.check(
        *(node("Squeeze", x, 13, axes=[3]), node("Unsqueeze", x, 13, axes=[4, 0]), node("ReduceSum", x, 13, axes=[1])),
        node("ReduceMean", x, 18, axes=[1, 3]),
        node("Slice", x, 10, starts=[1, -3], ends=[2**63 - 1, -1], axes=[1, 2]),
        node("Pad", x, 11, pads=[0, 1, 0, 0, 0, 0, 2, 0], value=0.5),
        node("Clip", x, 11, min=-0.3, max=0.2),
        *(f.Softmax(x), f.Softmax(x, axis=2), f.LogSoftmax(x, axis=1)),
        node("Upsample", x, 9, scales=scales) if opset < 10 else f.Resize(x, *[np.zeros(0)] * (opset > 10), scales),
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"])
def test_resize_of_a_free_image(f, mode, coordinates):
    x, options = f.input("n", 3, "h", "w"), {"mode": mode, "coordinate_transformation_mode": coordinates}
    shape = f.Shape(x)
    sizes = f.Concat(f.Slice(shape, [0], [2]), f.Add(f.Slice(shape, [2], [4]), [3, -2]), axis=0)
    outputs = f.Resize(x, "", [1.0, 1.0, 2.0, 0.75], **options), f.Resize(x, "", "", sizes, **options)
    f.check(*outputs, feeds=[{"n": 1, "h": 4, "w": 8}, {"n": 2, "h": 5, "w": 7}])


def test_attention_takes_any_batch_and_length(f):
    ids, mask = (f.input("batch", "length", dtype="int64", name=name) for name in ("ids", "mask"))
    batch, length = (f.Unsqueeze(f.Gather(f.Shape(ids), axis), [0]) for axis in (0, 1))
    x = f.Add(f.Gather(f.weights(256, 8), ids), f.Slice(f.weights(1, 40, 8), [0], length, [1]))
    heads = f.Concat(batch, length, [2, -1], axis=0)
    q, k, v = (f.Reshape(f.Add(f.weights(8), f.MatMul(x, f.weights(8, 8))), heads) for _ in range(3))
    scores = f.MatMul(f.Transpose(q, perm=[0, 2, 1, 3]), f.Transpose(k, perm=[0, 2, 3, 1]))
    positions = f.Range(0, f.Squeeze(length), 1)
    visible = f.And(f.LessOrEqual(positions, f.Unsqueeze(positions, [1])), f.Cast(f.Unsqueeze(mask, [1, 2]), to=9))
    weights = f.Softmax(f.Where(f.Expand(visible, f.Shape(scores)), f.Div(scores, 2.0), -1e9))
    mixed = f.Transpose(f.MatMul(weights, f.Transpose(v, perm=[0, 2, 1, 3])), perm=[0, 2, 1, 3])
    y = f.LayerNormalization(f.Add(f.Reshape(mixed, [0, 0, -1]), x), f.weights(8), f.weights(8))
    model = f.check(y, feeds=[{"batch": 1, "length": 3}, {"batch": 2, "length": 9, "mask": np.tri(2, 9, 5)}])
    assert set(model.workloads.backend) == {"CpuAcc"}
    assert "Shape" not in model.workloads.type.tolist()


def test_other_sizes_that_follow_from_shapes(f):
    x = f.input("n", "m", 2)
    n, m = (f.Slice(f.Shape(x), [axis], [axis + 1]) for axis in (0, 1))
    half = f.Cast(f.Floor(f.Mul(f.Cast(m, to=1), 0.5)), to=7)
    outputs = [
        *f.Split(x, f.Concat(half, f.Sub(m, half), axis=0), axis=1, outputs=2),
        *f.Split(x, axis=1, num_outputs=2, outputs=2),
        *f.TopK(x, half, axis=1, outputs=2),
        f.Tile(x, f.Concat([1, 1], n, axis=0)),
        f.Pad(x, f.Concat([0], half, [0, 0], n, [0], axis=0), mode="edge"),
        f.Trilu(f.ConstantOfShape(f.Concat(m, m, axis=0), value=helper.make_tensor("", 1, [1], [2]))),
        f.Flatten(x, axis=2),
        f.Sigmoid(f.Squeeze(x)),
    ]
    f.check(*outputs, feeds=[{"n": 1, "m": 5}, {"n": 3, "m": 4}])


def test_weights_that_follow_from_shapes_are_packed_for_each_shape(f):
    x = f.input("n", 4)
    weights = f.Mul(f.weights(4, 4), f.Cast(f.Gather(f.Shape(x), 0), to=1))
    f.check(f.MatMul(x, weights), feeds=[{"n": 2}, {"n": 3}, {"n": 2}])


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("code", "gates", "options", "extras"),
    [
        ("LSTM", 4, {}, ""),
        ("LSTM", 4, {}, "state"),
        ("LSTM", 4, {}, "state lengths peephole"),
        ("GRU", 3, {"linear_before_reset": 1}, "state"),
        ("GRU", 3, {}, "lengths"),
        ("RNN", 1, {"activations": ["Relu"]}, ""),
    ],
)
def test_recurrent(f, direction, code, gates, options, extras):
    ways, states = 1 + (direction == "bidirectional"), 1 + (code == "LSTM")
    operands = [
        f.input("time", "batch", 3),
        f.weights(ways, gates * 5, 3),
        f.weights(ways, gates * 5, 5),
        f.weights(ways, gates * 10),
    ]
    operands.append(f.input("batch", dtype="int32", name="lengths") if "lengths" in extras else "")
    operands += [f.input(ways, "batch", 5) if "state" in extras else "" for _ in range(states)]
    operands += [f.weights(ways, 15)] if "peephole" in extras else []
    options = {name: value * ways if isinstance(value, list) else value for name, value in options.items()}
    outputs = getattr(f, code)(*operands, hidden_size=5, direction=direction, outputs=1 + states, **options)
    f.check(*outputs, feeds=[{"time": 4, "batch": 2, "lengths": [4, 2]}, {"time": 1, "batch": 1, "lengths": [1]}])


def test_constants_on_the_left_shared_tensors_and_outputs_that_are_read_again(f):
    y = f.Conv(f.input("n", 2, 4, 4), f.weights(3, 2, 1, 1))
    normed = f.BatchNormalization(y, *(abs(f.weights(3)) for _ in range(4)))
    relu = f.Relu(f.Add(f.Sub(f.weights(3, 1, 1), normed), f.Mul(y, y)))
    pooled = f.MaxPool(f.Pad(f.Sub(y, 9.0), [0, 0, 1, 1] * 2), kernel_shape=[2, 2])
    head = f.Gemm(
        f.Flatten(f.Concat(relu, relu, axis=1)), f.weights(5, 96), f.weights(1, 5), alpha=0.5, beta=2.0, transB=1
    )
    f.check(y, relu, pooled, head, f.Gather(relu, -1, axis=1), f.Pow(2.0, y), feeds=[{"n": 3}])


def test_operators_of_onnx_runtime(f):
    x, bias, own = f.input(2, 3, 4), f.weights(4), {"domain": "com.microsoft"}
    outputs = f.Gelu(x, **own), f.BiasGelu(x, bias, **own), f.FastGelu(x, bias, **own), f.QuickGelu(x, **own)
    f.check(*outputs, f.SkipLayerNormalization(x, outputs[0], bias, bias * 2, bias * 3, **own))


def test_a_function_of_the_model(f):
    leaky = helper.make_node("LeakyRelu", ["a"], ["b"])
    leaky.attribute.append(onnx.AttributeProto(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT))
    body = [leaky, helper.make_node("Mul", ["b", "a"], ["c"])]
    f.functions.append(
        helper.make_function("mine", "Block", ["a"], ["c"], body, [helper.make_opsetid("", 18)], ["slope"])
    )
    f.check(f.Block(f.Block(f.input(5), domain="mine", slope=-0.5), domain="mine"))


@pytest.mark.parametrize("size", [1, 2])
def test_an_if_that_known_sizes_decide(f, size):
    x, axes = f.input("n", size, 1), f.constant([size])

    def branch(code, *operands):
        return helper.make_graph(
            [helper.make_node(code, operands, [code])], code, [], [helper.make_empty_tensor_value_info(code)]
        )

    y = f.If(
        f.Equal(f.Gather(f.Shape(x), [1]), [1]),
        then_branch=branch("Squeeze", x, axes),
        else_branch=branch("Identity", x),
    )
    f.check(f.Neg(y), feeds=[{"n": 3}])
