import pytest

import armnb
from armnb import layers


def add(layer, *shapes):
    net = armnb.Network()
    return net.add(layer, *(net.input(f"x{i}", shape) for i, shape in enumerate(shapes)), name="mine")


@pytest.mark.parametrize(
    ("layer", "shapes", "expected"),
    [
        (layers.Convolution2d(2, "same"), [("n", 7, None, 3), (8, 3, 3, 3)], ("n", 4, None, 8)),
        (layers.Convolution2d(1, 1, dilation=2), [(1, 7, 9, 3), (8, 3, 3, 3)], (1, 5, 7, 8)),
        (layers.DepthwiseConvolution2d((1, 2)), [(1, 7, 9, None), (1, 3, 3, 6)], (1, 5, 4, 6)),
        (layers.FullyConnected(), [("n", 2, 3), (6, 4)], ("n", 4)),
        (layers.FullyConnected(), [("n", 2, 3), (3, 4)], (None, 4)),
        (layers.FullyConnected(True, keep_dims=True), [("n", 2, 3), (4, 3)], ("n", 2, 4)),
        (layers.Pooling2d("max", 2), [(1, 5, 5, 3)], (1, 2, 2, 3)),
        (layers.Pooling2d("max", 2, rounding="ceiling"), [(1, 5, 4, 3)], (1, 3, 2, 3)),
        (layers.Pooling2d("max", 2, 2, 1, "Ceiling"), [(1, 5, 5, 3)], (1, 3, 3, 3)),
        (layers.Pooling2d("average"), [("n", None, None, 3)], ("n", 1, 1, 3)),
        (layers.ElementwiseBinary("add"), [("n", 1, None, "a"), (4, 5, "b")], ("n", 4, 5, None)),
        (layers.Reshape((-1, 6)), [("n", 2, 3)], ("n", 6)),
        (layers.Reshape((-1, 3)), [("n", 2, 3)], (None, 3)),
        (layers.Concat(1), [("n", 2), (3, 5)], (3, 7)),
        (layers.Concat(0), [("n", 2), (3, 2)], (None, 2)),
        (layers.Pad([0, (1, 2), 1]), [("n", 2, "t")], ("n", 5, None)),
        (layers.Mean((1, -1), keep_dims=True), [("n", 2, 3, None)], ("n", 1, 3, 1)),
        (layers.StridedSlice((0, 1), (None, None)), [("n", 4, 2)], ("n", 3, 2)),
        (layers.Resize((4, 6)), [("n", None, None, 2)], ("n", 4, 6, 2)),
    ],
)
def test_inferred_shape(layer, shapes, expected):
    assert add(layer, *shapes).shape == expected


@pytest.mark.parametrize(
    ("layer", "shapes", "message"),
    [
        (layers.Convolution2d(), [(1, 3, 8, 8), (4, 3, 3, 3)], "has 8 channels, but the weights .* take 3"),
        (layers.Convolution2d(), [(8, 8, 3), (4, 3, 3, 3)], r"\[batch, height, width, channels\]"),
        (layers.Convolution2d(), [(1, 2, 8, 3), (4, 3, 3, 3)], "spans 3, but the input's height is 2"),
        (layers.Convolution2d(), [(1, 8, 8, 3), (4, 3, 3, 3), (3,)], r"bias must have shape \[4\]"),
        (layers.Convolution2d(groups=2), [(1, 8, 8, 6), (3, 1, 1, 3)], "do not divide into 2 groups"),
        (layers.DepthwiseConvolution2d(), [(1, 8, 8, 3), (1, 3, 3, 4)], "a multiple of 3"),
        (layers.FullyConnected(), [(1, 10), (4, 10)], "transpose_weights=True"),
        (layers.FullyConnected(), [(2, 6), (4, 6)], "transpose_weights=True"),
        (layers.Pooling2d(), [(1, 0, 4, 2)], "empty"),
        (layers.ElementwiseBinary("Mul"), [(2, 3), (2,)], "3 meets 2"),
        (layers.Reshape((5, -1)), [(2, 3)], "do not fill"),
        (layers.Transpose((0, 0)), [(2, 3)], "each axis"),
        (layers.Concat(0), [(2, 3), (2, 4)], "may differ only on axis 0"),
        (layers.Splitter(2), [(2, 3)], "does not split"),
        (layers.Pad([(3, 0)], mode="Reflect"), [(3,)], "too short"),
        (layers.Softmax(axis=2), [(2, 3)], "axis 2 is out of range"),
        (layers.Gather(), [(2, 3), (2,)], "int32 or int64"),
    ],
)
def test_a_wrong_shape_names_the_layer(layer, shapes, message):
    with pytest.raises(armnb.GraphError, match=rf"layer 'mine' \({layer.type}.*{message}"):
        add(layer, *shapes)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.Activation("squish"), "one of Sigmoid, TanH"),
        (lambda: layers.Activation("BoundedReLu", 0, 6), "upper bound"),
        (lambda: layers.Convolution2d(stride=0), "at least 1"),
        (lambda: layers.Convolution2d(padding="full"), "same, valid"),
        (lambda: layers.Convolution2d(dilation=(1, 2, 3)), "one integer or two"),
        (lambda: layers.Convolution2d(stride=2**70), "at most"),
        (lambda: layers.Resize(4, align_corners=True, half_pixel_centers=True), "not both"),
        (lambda: layers.Reshape((-1, -1)), "several"),
        (lambda: layers.StridedSlice((0,), (1,), (0,)), "other than 0"),
    ],
)
def test_a_wrong_parameter(make, message):
    with pytest.raises(armnb.GraphError, match=message):
        make()


@pytest.mark.parametrize("value", [300, 0.5, float("inf")])
def test_a_padding_value_must_fit_a_plain_integer(value):
    net = armnb.Network()
    with pytest.raises(armnb.GraphError, match="uint8 cannot hold"):
        net.add(layers.Pad([1], value), net.input("x", (2,), "uint8"))


def test_spellings_of_one_layer_are_equal():
    assert layers.Activation("relu") == layers.Activation("ReLu")
    assert {layers.Convolution2d(2, "SAME"), layers.Convolution2d([2, 2], "same")} == {layers.Convolution2d(2, "same")}
