"""Real, trained models against their peers and against what their photos show."""

import numpy as np
import pytest

import armnb
from support import SHARED, shared
from support.peer import Judge, noise, peer, pixels

SMALL = [
    "anomaly_autoencoder_int8",
    "blazeface_float16",
    "kws_dscnn_int8",
    "mobilenet_v1_025_128_uint8",
    "mnist_float32",
    "resnet8_float32",
    "resnet8_int8",
    "vww_mobilenet_int8",
]
LARGE = ["deeplabv3_513_uint8", "hand_landmark_float16", "mobilenet_v2_224_int8", "mobilenet_v2_224_uint8"]
LARGE += ["squeezenet_qdq_int8", "ultraface_rfb_320_float32"]
MODELS = [*SMALL, *(pytest.param(name, marks=pytest.mark.large) for name in LARGE)]
CASES = sorted(path.name for path in SHARED.glob("cases/*") if path.suffix in (".onnx", ".tflite"))
CASES += [
    "more/cast_saturates_to_uint8.tflite",
    "more/composite_rms_norm.tflite",
    "more/if_on_an_input.onnx",
    "more/non_max_suppression_tail.onnx",
    "more/slice_at_run_time_offset.tflite",
    "more/spectrogram_by_rfft2d.tflite",
    "more/while_stacks_its_steps.tflite",
    "more/one_huge_pixel.onnx",
    "more/qdq_with_a_fine_float_bias.onnx",
    "more/resize_a_free_second_axis.onnx",
    "more/signed_table_marked_uint8.tflite",
    "more/slice_backwards_from_before_the_axis.onnx",
    "more/strided_slice_offset.tflite",
]
WITHOUT_KERNELS = ("more/non_max_suppression_tail.onnx", "more/spectrogram_by_rfft2d.tflite")


def path_of(name):
    return next(shared("models").glob(f"{name}.*"))


@pytest.mark.portable
@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_its_peer_without_fallback(name, isa, on_host):
    model = armnb.compile(on_host(armnb.load, path_of(name)), "CpuAcc", threads=2)
    assert on_host(Judge, path_of(name)).disagreement(model.run) == ""


@pytest.mark.parametrize("name", MODELS)
def test_reference_agrees_with_its_peer(name, on_host):
    model = armnb.compile(armnb.load(path_of(name)), "CpuRef")
    assert on_host(Judge, path_of(name)).disagreement(model.run) == ""


@pytest.mark.parametrize("name", MODELS)
def test_unoptimized_agrees_with_its_peer(name, on_host):
    backends = ["CpuAcc", "CpuRef"] if "qdq" in name else ["CpuAcc"]  # its weights are decoded in every run
    model = armnb.compile(armnb.load(path_of(name)), backends, optimize=False)
    assert on_host(Judge, path_of(name)).disagreement(model.run) == ""


@pytest.mark.parametrize("name", [name for name in SMALL + LARGE if "int8" in name])
def test_quantized_inner_tensors_are_the_same_on_both_backends(name, on_host):
    net, feed = armnb.load(path_of(name)), on_host(Judge, path_of(name)).feeds[-1]
    native, reference = (armnb.compile(net, backend).inspect(feed) for backend in ("CpuAcc", "CpuRef"))
    after_softmax = {tensor.name for tensor in net.outputs}
    after_softmax |= {node.output.name for node in net.nodes if node.layer.type == "Softmax"}
    assert len(native) > 9
    for tensor in native.keys() - after_softmax:
        np.testing.assert_array_equal(native[tensor], reference[tensor], tensor)


def answer(name, photo, backend):
    net = armnb.load(path_of(name))
    (image,) = net.inputs
    values = pixels(shared(f"models/{photo}.jpg"), *image.shape[1:3]) - 128 * (image.dtype.kind == "i")
    return armnb.compile(net, backend)(values.astype(image.dtype))


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("mobilenet_v1_025_128_uint8", {"parrot": [89], "cat": [286], "coffee": [968]}),
        ("mobilenet_v2_224_int8", {"parrot": [89], "cat": [286], "coffee": [968]}),
        ("mobilenet_v2_224_uint8", {"parrot": [89], "cat": [283, 286], "coffee": [968]}),
        ("resnet8_float32", {"parrot": [2], "cat": [3]}),
        ("resnet8_int8", {"parrot": [2], "cat": [3]}),
        ("vww_mobilenet_int8", {"parrot": [0], "cat": [0], "coffee": [0]}),
    ],
)
def test_classifier_names_the_photos(name, classes, backend):
    for photo, accepted in classes.items():
        assert answer(name, photo, backend).argmax() in accepted


def test_a_qdq_model_runs_on_the_integer_kernels_and_transposes_once():
    workloads = armnb.compile(armnb.load(path_of("squeezenet_qdq_int8"))).workloads
    kernels = workloads.query("type == 'Convolution2d'").kernel
    assert list(kernels.str.match("int8_(gemm|direct|winograd)")) == [True] * 26
    assert workloads.type.value_counts()[["Transpose", "Quantize", "Dequantize"]].tolist() == [1, 1, 1]


@pytest.mark.parametrize(("photo", "label", "share"), [("parrot", 3, 0.37), ("cat", 8, 0.97)])
def test_segmentation_finds_the_animal(photo, label, share):
    classes = answer("deeplabv3_513_uint8", photo, "CpuAcc")
    assert set(np.unique(classes)) == {0, label}
    assert np.mean(classes == label) == pytest.approx(share, abs=0.01)


def test_an_integer_lstm_stays_with_litert_from_call_to_call(backend):
    path = shared("models/more/dtln_lstm_int8.tflite")
    assert Judge(path).disagreement(armnb.compile(armnb.load(path), backend).run) == ""


@pytest.mark.parametrize("name", ["silero_vad.onnx", "captcha_ocr_bilstm.tflite"])
def test_a_model_with_control_flow_agrees_with_its_peer_after_saving(name, backend, tmp_path):
    path = shared(f"models/more/{name}")
    armnb.load(path).save(tmp_path / "model.armnb")
    model = armnb.compile(armnb.load(tmp_path / "model.armnb"), list(dict.fromkeys([backend, "CpuRef"])))
    feed = dict(np.load(path.with_suffix(".npz"))) if path.suffix == ".onnx" else noise(peer(path)[0])
    for output, expected in peer(path, plain=True)[1](feed).items():
        np.testing.assert_allclose(model.run(feed)[output], expected, atol=0.05 if path.suffix == ".tflite" else 1e-4)
    assert model.profile(feed, runs=1).executions.parent.notna().any()


def test_a_free_batch_gives_each_row_its_own_answer():
    net = armnb.load(path_of("kws_dscnn_int8"))
    assert net.inputs[0].shape == (None, 49, 10, 1)
    model, rows = armnb.compile(net), np.random.default_rng(0).integers(60, 100, (3, 49, 10, 1), np.int8)
    np.testing.assert_array_equal(model(rows), np.concatenate([model(row[None]) for row in rows]))


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_published_case(name, backend, optimize):
    arrays = np.load(shared(f"cases/{name}").with_suffix(".npz"))
    backends = [backend, "CpuRef"] if name in WITHOUT_KERNELS and backend != "CpuRef" else [backend]
    model = armnb.compile(armnb.load(shared(f"cases/{name}")), backends, optimize=optimize)
    results = model.run({key[3:]: arrays[key] for key in arrays if key.startswith("in:")})
    assert {f"out:{name}" for name in results} == {key for key in arrays if key.startswith("out:")}
    for output, result in results.items():
        tolerance = (1e-4, 1e-5) if result.dtype.kind == "f" else (0, 1)
        np.testing.assert_allclose(result, arrays[f"out:{output}"], *tolerance, strict=True)
