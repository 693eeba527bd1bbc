"""Each pass: what it changes, and what it has to leave alone. The results are held to those without any pass."""

import math

import numpy as np
import pytest

import armnb
from armnb import layers
from armnb.layers import Activation, Cast, Dequantize, Pad, Pooling2d, Quantize, Reshape, Transpose
from support.peer import noise

TO_NHWC, TO_NCHW = Transpose((0, 2, 3, 1)), Transpose((0, 3, 1, 2))
RELU = Activation("ReLu")


class Graph:
    """Short ways to write a network."""

    def __init__(self):
        self.net, self.rng = armnb.Network(), np.random.default_rng(0)
        self.x = self.net.input("x", (2, 6, 6, 4))

    def __call__(self, layer, *operands, **options):
        if isinstance(layer, str):
            layer = (layers.ElementwiseBinary if len(operands) == 2 else layers.ElementwiseUnary)(layer)
        tensors = (x if isinstance(x, armnb.Tensor) else self.net.constant(np.float32(x)) for x in operands)
        return self.net.add(layer, *tensors, **options)

    def random(self, *shape):
        return self.rng.uniform(0.5, 1.5, shape) * self.rng.choice([-1, 1], shape)

    def conv(self, x, padding="same", **options):
        return self(layers.Convolution2d(padding=padding), x, self.random(4, 3, 3, x.shape[3]) / 4, **options)

    def nchw_conv(self, x):
        return self(TO_NCHW, self.conv(self(TO_NHWC, x)))

    def norm(self, x, axis=-1, **options):
        statistics = [abs(self.random(x.shape[axis])) for _ in range(4)]
        return self(layers.BatchNormalization(axis=axis), x, *statistics, **options)

    def optimized(self, *outputs, steps=0):
        """The kinds of the layers that are left."""
        for number, tensor in enumerate(outputs):
            self.net.output(tensor, f"y{number}")
        feed = noise([(tensor.name, tensor.shape, tensor.dtype) for tensor in self.net.inputs])
        expected = armnb.compile(self.net, "CpuRef", optimize=False).run(feed)
        for backends in ["CpuAcc", "CpuRef"], ["CpuRef"]:
            for name, result in armnb.compile(self.net, backends).run(feed).items():
                np.testing.assert_allclose(result, expected[name], 1e-4, steps or 2e-5, strict=True)
        after = armnb.optimize(self.net).after.nodes
        return [n.layer.variant or n.layer.type for n in after if n.inputs and not isinstance(n.layer, layers.Output)]


@pytest.fixture
def g():
    return Graph()


def test_changes_before_and_after(g):
    g("Neg", g.x, name="unused")
    y = g.conv(g(Pad((0, 1, 1, 0)), g.x, name="pad"), "valid", name="conv")
    g.net.output(g(RELU, g("Add", g.norm(y, name="norm"), g.x, name="add"), name="relu"))
    count = len(g.net.nodes)
    model = armnb.compile(g.net)
    assert model.optimization.changes[["pass_name", "layers"]].values.tolist() == [
        ["remove_dead_layers", ("unused",)],
        ["fold_padding", ("pad", "conv")],
        ["fold_batch_norm", ("pad", "conv", "norm")],
        ["fuse_residual", ("pad", "conv", "norm", "add")],
        ["fuse_activation", ("pad", "conv", "norm", "add", "relu")],
    ]
    assert model.workloads[["workload", "layer", "fused"]].values.tolist() == [
        ["pad+conv+norm+add+relu", "conv", ("pad", "norm", "add", "relu")]
    ]
    assert len(model.optimization.before.nodes) == len(g.net.nodes) == count > len(model.optimization.after.nodes)
    assert armnb.compile(g.net, optimize=False).optimization.changes.empty

    for name, workloads in {
        "remove_dead_layers": ["unused", "pad+conv+norm+add+relu"],
        "fold_padding": ["pad", "conv+norm+add+relu"],
        "fold_batch_norm": ["pad+conv", "norm", "add+relu"],
        "fuse_residual": ["pad+conv+norm", "add+relu"],
        "fuse_activation": ["pad+conv+norm+add", "relu"],
    }.items():
        assert armnb.compile(g.net, skip=name).workloads.workload.tolist() == workloads
    with pytest.raises(armnb.Error, match=r"no pass 'fold_bn'.*fold_batch_norm"):
        armnb.compile(g.net, skip=["fold_bn"])


def test_a_folded_layer_is_not_inspected_under_the_name_of_its_first(g):
    g.net.output(g("Neg", g.norm(g.conv(g.x, name="conv"), name="norm")))
    values = armnb.compile(g.net).inspect(np.ones(g.x.shape))
    assert ("conv" in values, "norm" in values) == (False, True)


def test_the_display_escapes_names(g):
    g("Neg", g.x, name="<script>")
    g.net.output(g.x)
    html = armnb.optimize(g.net)._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


def test_constants_fold_also_into_several_outputs(g):
    first, _, last = g(layers.Splitter(3), g("Neg", np.arange(12)))
    assert g.optimized(g("Mul", g("Sub", g.x, first), last), g(layers.Shape(), g.x)) == ["Sub", "Mul"]


def test_duplicates_merge_unless_they_differ(g):
    same, again, other = (g("Exp", g("Mul", g.x, factor)) for factor in (2, 2, 3))
    scales = [g(Quantize(), g.x, quantization=(scale, 0)) for scale in (0.1, 0.2)]
    assert g.optimized(same, again, other, *scales) == ["Mul", "Exp", "Mul", "Exp", "Quantize", "Quantize"]


@pytest.mark.parametrize(
    ("layer", "weights"),
    [
        (layers.Convolution2d(groups=2), (6, 3, 3, 2)),
        (layers.DepthwiseConvolution2d(), (1, 3, 3, 8)),
        (layers.TransposeConvolution2d(2), (5, 3, 3, 4)),
        (layers.FullyConnected(keep_dims=True), (4, 4)),
        (layers.FullyConnected(transpose_weights=True), (5, 24)),
    ],
)
def test_batch_norm_scale_and_bias_fold(g, layer, weights):
    y = g(layer, g.x, g.random(*weights))
    y = g("Sub", g("Div", g.norm(g("Add", g.random(y.shape[-1]), y)), 2), g.random(1, y.shape[-1]))
    assert g.optimized(y) == [layer.type]


@pytest.mark.parametrize(
    "follow",
    [
        lambda g, y: g("Add", g.norm(y), y),
        lambda g, y: g.norm(y, axis=1),
        lambda g, y: g("Sub", 1, y),
        lambda g, y: g("Div", g.random(4), g("Exp", y)),
        lambda g, y: g("Mul", y, g.random(6, 1)),
        lambda g, y: g("Mul", y, g.random(1, 1, 1, 1, 4)),
        lambda g, y: g("Div", y, [0, 1, 2, 3]),
    ],
)
def test_what_is_no_scale_for_each_channel_stays(g, follow):
    assert len(g.optimized(follow(g, g.conv(g.x)))) > 1


@pytest.mark.parametrize(
    ("pad", "layer", "folds"),
    [
        (Pad((0, (1, 2), (0, 1), 0)), layers.Convolution2d(2, "same"), True),
        (Pad((0, 1, 1, 0), 0.5), layers.Convolution2d(), False),
        (Pad((0, 1, 1, 0), mode="Reflect"), layers.Convolution2d(), False),
        (Pad((1, 1, 1, 0)), layers.Convolution2d(), False),
        (Pad((0, 1, 1, 0)), layers.TransposeConvolution2d(), False),
        (Pad((0, 3, 1, 0)), Pooling2d("Average", 3, 2), True),
        (Pad((0, 1, 1, 0)), Pooling2d("Average", 3, 1, "same"), False),
        (Pad((0, 1, 1, 0)), Pooling2d("Average", 3, 3, rounding="Ceiling"), False),
        (Pad((0, 1, 1, 0)), Pooling2d("Average"), False),
        (Pad((0, 1, 1, 0)), Pooling2d("Max", 2), False),
        (Pad((0, 1, 1, 0), -math.inf), Pooling2d("Max", 2), True),
        (Pad((0, 2, 1, 0), -math.inf), Pooling2d("Max", 2), False),
    ],
)
def test_padding_folds_where_the_values_stay(g, pad, layer, folds):
    weights = [] if isinstance(layer, Pooling2d) else [g.random(4, 3, 3, 4)]
    assert ("Pad" not in g.optimized(g(layer, g(pad, g.x), *weights))) == folds


def test_zeros_fold_into_a_max_pool_behind_a_relu_and_through_the_edge_of_an_nchw_model(g):
    pooled = g(Pooling2d("Max", 3, 2), g(Pad((0, 1, 1, 0)), g(RELU, g.x)))
    convolved = g.conv(g(TO_NHWC, g(Pad((0, 0, (2, 1), 1)), g.x)), "valid")
    assert g.optimized(pooled, convolved) == ["ReLu", "Max", "Transpose", "Convolution2d"]


def test_reshapes_merge_or_vanish(g):
    chain = g(layers.ExpandDims(0), g(Reshape((8, -1)), g(Reshape(-1), g.x)))
    assert g.optimized(chain, g("Neg", g(Reshape(g.x.shape), g(layers.Flatten(), g.x)))) == ["Reshape", "Neg"]


def test_only_a_lossless_conversion_cancels(g):
    half, stored = g(Cast("float16"), g.x), g(Quantize(), g.x, quantization=(0.1, 0))
    again = [
        g(Cast("float16"), g(Cast("float32"), half)),
        g(Quantize(), g(Dequantize(), stored), quantization=(0.1, 0)),
    ]
    lossy = [g(Cast("float32"), half), g(Dequantize(), stored), g(Cast("float32"), g(Cast("int32"), g.x))]
    assert sorted(g.optimized(*again, *lossy)) == ["Cast"] * 4 + ["Dequantize", "Quantize"]


def shuffled(g, x):
    parts = g(Transpose((0, 2, 1, 3, 4)), g(Reshape((2, 2, 2, *x.shape[2:])), x))
    return g(Reshape(x.shape), parts)


@pytest.mark.parametrize(
    ("between", "inner"),
    [
        (lambda g, y: g(RELU, g.norm(y, axis=1)), 0),
        (lambda g, y: g("Add", y, g.x), 0),
        (lambda g, y: g("Sub", g.random(4, 1, 1), g("Mul", y, g.random(4))), 0),
        (lambda g, y: g("Mul", y, g.nchw_conv(g(layers.Mean((2, 3), True), y))), 0),
        (lambda g, y: g(layers.Concat(1), *g(layers.Splitter((1, 3), 1), y)[::-1], y), 0),
        (lambda g, y: g(layers.StridedSlice((0, 1, 0), (2, 4, 4), (1, 2, 1)), g(Pad((0, 1, 2, 0), 1), y)), 0),
        (lambda g, y: g(layers.Softmax(axis=1), g(layers.Interpolate((2, 3), (5, 7)), y)), 0),
        (lambda g, y: g(Reshape(y.shape), g(layers.Softmax(axis=2), g(Reshape((2, 4, -1)), y))), 0),
        (shuffled, 1),
    ],
)
def test_an_nchw_model_transposes_only_at_its_edges(g, between, inner):
    g.x = g.net.input("image", (2, 4, 6, 4))
    assert g.optimized(g.nchw_conv(between(g, g.nchw_conv(g.x)))).count("Transpose") == 2 + inner


@pytest.mark.parametrize(
    "head",
    [
        lambda g, y: g(layers.FullyConnected(), g(layers.Flatten(), y), g.random(96, 3) / 9),
        lambda g, y: g(layers.Mean((2, 3)), y),
        lambda g, y: g(Transpose((0, 2, 1)), g(Reshape((2, 4, -1)), y)),
    ],
)
def test_a_head_needs_no_transpose_back(g, head):
    g.x = g.net.input("image", (2, 4, 6, 4))
    assert g.optimized(head(g, g.nchw_conv(g.x))).count("Transpose") == 1


def test_inspect_gives_moved_tensors_in_their_first_layout(g):
    y = g.nchw_conv(g("Exp", g("Neg", g.nchw_conv(g.x), name="neg"), name="exp"))
    g.net.output(y)
    image = g.random(*g.x.shape)
    moved, plain = (armnb.compile(g.net, optimize=optimize).inspect(image) for optimize in (True, False))
    for name in "neg", "exp":
        np.testing.assert_allclose(moved[name], plain[name], 1e-5, strict=True)


def by_erf(g, x, root=2**0.5):
    return g("Add", g("Erf", g("Div", x, root)), 1)


def by_tanh(g, x):
    inner = g("Mul", math.sqrt(2 / math.pi), g("Add", x, g("Mul", 0.044715, g("Power", x, 3))))
    return g("Add", 1, g(Activation("TanH"), inner))


@pytest.mark.parametrize(
    ("write", "kinds"),
    [
        (lambda g, x: g("Mul", g("Mul", x, by_erf(g, x)), 0.5), ["Gelu"]),
        (lambda g, x: g("Mul", g("Mul", 0.5, x), by_tanh(g, x)), ["GeluTanh"]),
        (lambda g, x: g("Mul", x, g("Mul", 0.5, by_erf(g, x))), ["Gelu"]),
        (lambda g, x: g("Mul", g(Activation("Sigmoid"), x), x), ["Swish"]),
        (lambda g, x: g("Div", g("Mul", x, g(Activation("BoundedReLu"), g("Add", x, 3))), 6), ["HardSwish"]),
        (lambda g, x: g("Mul", g("Mul", x, by_erf(g, x, 1.41)), 0.5), ["Div", "Erf", "Add", "Mul", "Mul"]),
        (lambda g, x: g("Mul", g(Activation("HardSigmoid", 0.2), x), x), ["HardSigmoid", "Mul"]),
        (lambda g, x: g("Mul", g(Activation("Sigmoid"), x), g("Neg", x)), ["Sigmoid", "Neg", "Mul"]),
    ],
)
def test_activations_are_recognised_by_their_constants(g, write, kinds):
    assert g.optimized(write(g, g.x)) == kinds


def spelled_norm(g, axes, center=True):
    mean = layers.Mean(axes, keep_dims=True)
    centred = g("Sub", g.x, g(mean, g.x)) if center else g.x
    return centred, g("Div", centred, g("Sqrt", g("Add", g(mean, g("Power", centred, 2)), 1e-3)))


@pytest.mark.parametrize(("axes", "center"), [(-1, True), ((2, 3), True), (3, False)])
def test_layer_norm_is_recognised_with_gamma_and_beta(g, axes, center):
    y = g("Add", g("Mul", g.random(4), spelled_norm(g, axes, center)[1]), g.random(1, 1, 4))
    assert g.optimized(y) == ["LayerNormalization"]


def test_layer_norm_is_recognised_as_keras_writes_it(g):
    mean = g(layers.Mean(-1, True), g.x)
    factor = g("Mul", g("Rsqrt", g("Add", g(layers.Mean(-1, True), g("SqDiff", g.x, mean)), 1e-3)), g.random(4))
    y = g("Add", g("Mul", g.x, factor), g("Sub", g.random(4), g("Mul", mean, factor)))
    assert g.optimized(y) == ["LayerNormalization"]


def test_a_norm_over_inner_axes_stays(g):
    assert "LayerNormalization" not in g.optimized(spelled_norm(g, 1)[1])


def test_the_part_of_a_norm_that_something_else_reads_stays(g):
    assert g.optimized(*spelled_norm(g, -1)) == ["Mean", "Sub", "LayerNormalization"]


@pytest.mark.parametrize("axis", [0, 3])
def test_a_layer_between_dequantize_and_quantize_runs_on_integers(g, axis):
    x = g(Dequantize(), g(Quantize("uint8"), g.x, quantization=(0.01, 128)))
    scales = armnb.Quantization([0.012, 0.02, 0.03, 0.04], axis=axis)
    weights = g(Dequantize(), g.net.constant(g.random(4, 3, 3, 4), quantization=scales))
    y = g(Quantize(), g(RELU, g(layers.Convolution2d(), x, weights, g.random(4))), quantization=(0.05, -20))
    in_float = ["Quantize", "Dequantize", "Convolution2d", "ReLu", "Quantize"]  # the sums have no one scale
    assert g.optimized(y, steps=1) == (in_float if axis else ["Quantize", "Convolution2d", "ReLu"])
