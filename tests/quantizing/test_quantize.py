import numpy as np
import pytest
from PIL import Image

import armnb
from armnb import layers
from support import shared
from support.profiles import HOSTILE

IMAGES, LABELS = armnb.examples.digit_images()


def kernels(net):
    workloads = armnb.compile(net).workloads
    return dict(zip(workloads.layer, workloads.kernel, strict=True))


def dense(weights, bias=None, name="dense"):
    net = armnb.Network()
    x, constants = net.input("x", (None, len(weights))), [net.constant(v) for v in (weights, bias) if v is not None]
    net.output(net.add(layers.FullyConnected(), x, *constants, name=name), "y")
    return net


@pytest.mark.parametrize("percentile", [100, 99.9])
def test_the_classifier_keeps_its_accuracy_on_integer_kernels(percentile):
    net = armnb.examples.digits()
    quantized = armnb.quantize(net, IMAGES[:40], percentile=percentile)
    assert [repr(t) for t in (*quantized.inputs, *quantized.outputs)] == [repr(t) for t in (*net.inputs, *net.outputs)]
    assert all(kernels(quantized)[name].startswith("int8") for name in ("conv1", "conv2", "pool", "dense"))
    assert (armnb.compile(quantized)(IMAGES[40:]).argmax(axis=1) == LABELS[40:]).mean() > 0.98


def test_scales_follow_the_formulas():
    quantized = armnb.quantize(dense([[1.0, -4.0], [2.0, 0.0]]), [np.array([[-1, 4]], np.float32)])
    x, weights = (node := next(node for node in quantized.nodes if node.name == "dense")).inputs
    assert x.quantization == armnb.Quantization(5 / 255, -128 + 51)
    assert weights.quantization == armnb.Quantization([2 / 127, 4 / 127], axis=1)
    assert weights.value.tolist() == [[64, -127], [127, 0]]
    assert node.output.quantization == armnb.Quantization(7 / 255, -128)


def test_a_dead_channel_keeps_its_bias():
    x = np.ones((1, 2), np.float32)
    quantized = armnb.quantize(dense([[0.0, 1.0], [0.0, 1.0]], [3.0, 0.0]), [x])
    np.testing.assert_allclose(armnb.compile(quantized)(x), [[3, 2]], atol=3 / 255)


def test_batch_normalization_is_folded_first_and_kept_by_its_own_name():
    rng, net = np.random.default_rng(0), armnb.Network()
    x = net.add(layers.Convolution2d(), net.input("x", (1, 4, 4, 3)), net.constant(rng.normal(size=(5, 1, 1, 3))))
    statistics = [net.constant(rng.uniform(0.5, 2, 5)) for _ in range(4)]
    net.output(net.add(layers.BatchNormalization(), x, *statistics, name="norm"), "y")
    samples = rng.normal(size=(6, 4, 4, 3)).astype(np.float32)
    assert armnb.compile(armnb.quantize(net, samples)).workloads.type.tolist() == [
        "Quantize",
        "Convolution2d",
        "Dequantize",
    ]
    assert armnb.compile(armnb.quantize(net, samples, keep="norm")).workloads.type.tolist() == ["Convolution2d"]


def test_kept_layers_stay_in_float():
    found = kernels(armnb.quantize(armnb.examples.digits(), IMAGES[:5], keep=["conv1", "FullyConnected"]))
    assert [found[name].split("_")[0] for name in ("conv1", "conv2", "dense")] == ["float32", "int8", "float32"]


def test_a_mask_that_the_samples_never_showed_still_masks():
    net = armnb.Network()
    scores = net.add(layers.FullyConnected(), net.input("x", (2, 3)), net.constant(np.eye(3)))
    masked = net.add(layers.ElementwiseBinary("Add"), scores, net.input("mask", (1, 3)))
    net.output(net.add(layers.Softmax(), net.add(layers.Reshape((2, 3)), masked)), "y")
    x = np.ones((2, 3), np.float32)
    model = armnb.compile(armnb.quantize(net, [[x, np.zeros((1, 3))]]))
    np.testing.assert_allclose(model(x, np.array([[0, -1e9, 0]])), [[0.5, 0, 0.5]] * 2)


def test_the_report_finds_the_layer_that_errs():
    """The second layer's result has an outlier, which leaves no steps for the values that the third reads."""
    rng, net = np.random.default_rng(0), armnb.Network()
    x, spiky = net.input("x", (64, 8)), np.eye(8) * ([1000] + [1] * 7)
    for name, weights in zip(HOSTILE[:3], [np.eye(8), spiky, np.eye(8) * ([0] + [1] * 7)], strict=True):
        x = net.add(layers.FullyConnected(), x, net.constant(weights), name=name)
    net.output(x, "y")
    samples = [rng.uniform(-1, 1, (64, 8)).astype(np.float32)]
    report = armnb.quantization_report(net, quantized := armnb.quantize(net, samples), samples, seconds=0)
    exact, rounded = (armnb.compile(each, "CpuRef")(samples[0]) for each in (net, quantized))
    assert report.output_errors == {"y": pytest.approx(np.linalg.norm(rounded - exact) / np.linalg.norm(exact))}
    assert report.layers.own_error[0] == pytest.approx(1 / 255, rel=0.1)  # uniform noise of one step, over 255 steps
    assert report.layers.layer[report.layers.error.diff().idxmax()] == HOSTILE[2]
    assert report.layers.own_error.max() < 0.01  # the third layer only passes on what the second one's rounding left
    assert report.layers.own_error.iloc[-1] == 0  # Dequantize is exact
    assert ":int8" not in report._repr_html_()  # keep would refuse a conversion's name
    assert report.conversions_us == report.layers.median_us.iloc[[0, -1]].sum()
    assert "<img" not in report._repr_html_()
    assert report.plot()._repr_png_()
    better = armnb.quantize(net, samples, keep=HOSTILE[1:3])
    assert armnb.quantization_report(net, better, samples, seconds=0).output_errors["y"] < 0.01


def test_a_real_classifier_keeps_its_answers():
    photos = [Image.open(shared(f"models/{name}.jpg")).resize((32, 32), Image.BILINEAR) for name in ("parrot", "cat")]
    samples = np.array(photos, np.float32)
    model = armnb.compile(armnb.quantize(armnb.load(shared("models/resnet8_float32.tflite")), samples))
    assert [model(sample[None]).argmax() for sample in samples] == [2, 3]
    assert model.workloads.query("type == 'Convolution2d'").kernel.str.startswith("int8").all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "samples is empty"),
        (({"image": IMAGES},), "samples must be a list"),
        (([IMAGES[:1], IMAGES[0]],), "sample 1: .*batch dimension"),
        (([IMAGES[:1] * np.nan],), "sample 0: it holds NaN"),
        ((IMAGES[:1], "conv3"), "did you mean 'conv2'"),
        ((IMAGES[:1], (), 5), "percentile must be"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(armnb.Error, match=message):
        armnb.quantize(armnb.examples.digits(), *arguments)


def test_a_quantized_network_is_refused():
    with pytest.raises(armnb.Error, match="quantized already"):
        armnb.quantize(armnb.examples.digits("int8"), IMAGES[:1])


@pytest.mark.parametrize(
    ("where", "value", "count"),
    [(np.s_[3], 1e30, 50), (np.s_[3], 255, 50), (np.s_[3, 0, 0], -9999, 50), (np.s_[0, 4, 4], 1e30, 1)],
    ids=["a sample", "an unscaled sample", "a no-data mark", "in the only sample"],
)
def test_an_outlier_that_ruins_the_range_gets_a_warning(where, value, count):
    samples = armnb.examples.digit_images()[0][:count].copy()
    samples[where] = value
    with pytest.warns(UserWarning, match=f"in sample {np.ravel(where)[0]}, tensor 'image' reaches"):
        armnb.quantize(armnb.examples.digits(), samples)


@pytest.mark.filterwarnings("error")
def test_ordinary_and_blank_samples_get_no_warning():
    images, labels = armnb.examples.digit_images()
    int8 = armnb.quantize(armnb.examples.digits(), np.concatenate([images[:50], np.zeros_like(images[:60])]))
    assert (armnb.compile(int8)(images).argmax(axis=1) == labels).mean() > 0.98
