"""Each kind of layer and network comes back from both formats, and their own runtimes agree."""

import numpy as np
import onnx
import pytest

import armnb
from armnb import layers
from armnb.formats.tflite.schema import File
from armnb.layertests import catalog
from armnb.writers.onnx import file as onnx_file
from armnb.writers.tflite import file as tflite_file
from support import control, conv_abs, decoder, shared
from support.peer import pixels
from support.round_trips import ENGINES, round_trip, saved


@pytest.fixture(params=list(ENGINES))
def suffix(request):
    return request.param


def assert_agrees(net, folder, suffix, *feeds, tolerance=1e-4):
    """The feeds follow each other, so that any state is compared too."""
    back = saved(net, folder, suffix)
    assert [t.name for t in (*back.inputs, *back.outputs)] == [t.name for t in (*net.inputs, *net.outputs)]
    ours, others = armnb.compile(net, "CpuRef"), [armnb.compile(back), armnb.compile(back, engine=ENGINES[suffix])]
    for feed in feeds:
        expected = ours.run(feed)
        for other in others:
            for name, actual in other.run(feed).items():
                assert (actual.shape, actual.dtype) == (expected[name].shape, expected[name].dtype)
                np.testing.assert_allclose(actual, expected[name], rtol=1e-4, atol=tolerance, err_msg=f"{other} {name}")


def codes(path):
    if path.suffix == ".onnx":
        return [node.op_type for node in onnx.load(path).graph.node]
    return [operator.code for operator in File(path.read_bytes(), path).operators]


def test_the_layer_tests(tmp_path, suffix):
    """Those in float32, and every fifth of the others. `make engines` runs them all."""
    names = [name for place, (name, _, dtype) in enumerate(catalog.listing()) if dtype == "float32" or place % 5 == 0]
    outcomes = {name: round_trip(name, tmp_path, suffix) for name in names}
    assert {name: outcome for name, outcome in outcomes.items() if outcome not in ("passed", "refused")} == {}
    assert list(outcomes.values()).count("passed") > 0.9 * len(names)


def test_free_dimensions_stay_free(tmp_path, suffix):
    feeds = decoder.decoder_inputs(1, 3, 2), decoder.decoder_inputs(2, 5, 1)
    assert_agrees(decoder.decoder(), tmp_path, suffix, *feeds)


@pytest.mark.parametrize("options", [{}, {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 3}], ids=str)
@pytest.mark.parametrize("is_packed", [False, True])
def test_group_query_attention_stays_one_node(f, tmp_path, options, is_packed):
    parts = [f.input(2, "new", 128), "", ""] if is_packed else [f.input(2, "new", width) for width in (64, 32, 32)]
    pasts = [f.input(2, 2, "past", 16) for _ in range(2)]
    lengths = f.input(2, dtype="int32", name="last"), f.input(dtype="int32", name="total")
    tables = [f.weights(20, 8), f.weights(20, 8)] if options else []
    options = options | {"num_heads": 4, "kv_num_heads": 2, "domain": "com.microsoft"}
    net = armnb.load(f.save(*f.GroupQueryAttention(*parts, *pasts, *lengths, *tables, outputs=3, **options)))
    feeds = []
    for sizes, last in ({"new": 6, "past": 0}, [5, 5]), ({"new": 1, "past": 7}, [7, 4]):
        feeds.append({x.name: np.float32(f.weights(*(sizes.get(dim, dim) for dim in x.shape))) for x in net.inputs})
        feeds[-1] |= {"last": np.int32(last), "total": np.int32(sum(sizes.values()))}
    (folder := tmp_path / "written").mkdir()
    assert_agrees(net, folder, "onnx", *feeds)
    assert set(codes(folder / "model.onnx")) <= {"GroupQueryAttention", "Reshape", "Identity"}


def test_a_spectrogram_that_reshapes_complex_numbers(tmp_path, suffix):
    net = armnb.Network()
    spectrum = net.add(layers.Fourier(axes=(-1,), onesided=True), net.input("x", (3, 1, 32)))
    net.output(net.add(layers.ComplexPart("Abs"), net.add(layers.Reshape((3, 17)), spectrum)), "y")
    assert_agrees(net, tmp_path, suffix, np.random.default_rng(0).normal(size=(3, 1, 32)).astype(np.float32))


def test_branches(tmp_path, suffix):
    x = np.arange(3, dtype=np.float32)
    net = control.twice_or_tail()
    assert_agrees(net, tmp_path, suffix, *({"flag": np.array(flag), "x": x} for flag in (True, False)))


def test_a_loop_with_a_branch_and_scanned_values(tmp_path, suffix):
    feeds = ({"start": np.array(start), "most": np.array(most)} for start, most in ((6, 100), (27, 5), (6, 0)))
    assert_agrees(control.collatz(), tmp_path, suffix, *feeds)


def running_total():
    net = armnb.Network()
    total = net.variable([10.0, 20.0], "total")
    new = net.add(layers.ElementwiseBinary("Add"), total, net.input("x", (2,)))
    net.assign(total, new)
    net.output(new, "y")
    return net


def test_state(tmp_path, suffix):
    assert_agrees(running_total(), tmp_path, suffix, *[np.float32([1, 2])] * 3)


def test_onnx_has_state_as_inputs_and_outputs_and_says_so(tmp_path):
    with pytest.warns(UserWarning, match="'total'.*ONNX has no state"):
        running_total().save(tmp_path / "m.onnx")
    graph = onnx.load(tmp_path / "m.onnx").graph
    assert [[value.name for value in side] for side in (graph.input, graph.output)] == [
        ["x", "total"],
        ["y", "total.next"],
    ]


def test_an_integer_lstm_stays_exact_from_call_to_call(tmp_path, suffix):
    net, rng = armnb.load(shared("models/more/dtln_lstm_int8.tflite")), np.random.default_rng(0)
    assert_agrees(net, tmp_path, suffix, *rng.integers(-128, 128, (4, 1, 1, 257), np.int8), tolerance=1)


@pytest.mark.parametrize("mode", ["static", "dynamic", "int4"])
def test_quantized_networks(tmp_path, suffix, mode):
    images = armnb.examples.digit_images()[0][:20]
    net = armnb.quantize(armnb.examples.digits(), [images] if mode == "static" else None, mode=mode)
    assert_agrees(net, tmp_path, suffix, images, tolerance=0.02 * np.abs(armnb.compile(net)(images)).max())


def test_an_extracted_part(tmp_path, suffix):
    part = conv_abs()[0].extract("Conv2d")
    assert_agrees(part, tmp_path, suffix, np.random.default_rng(0).normal(size=(1, 5, 5, 2)).astype(np.float32))


def test_onnx_has_no_transposes_between_layers(tmp_path):
    armnb.examples.mobilenet_v2(32).save(path := tmp_path / "m.onnx")
    assert [place for place, code in enumerate(codes(path)) if code == "Transpose"] == [0]


def test_tflite_has_its_clamps_inside_its_convolutions(tmp_path):
    armnb.examples.mobilenet_v2(32).save(path := tmp_path / "m.tflite")
    assert {"CONV_2D", "DEPTHWISE_CONV_2D", "ADD"} <= set(codes(path))
    assert not {"RELU6", "MINIMUM", "MUL", "TRANSPOSE"} & set(codes(path))


@pytest.mark.parametrize(
    ("model", "suffix"), [("squeezenet_qdq_int8.onnx", "tflite"), ("mobilenet_v2_224_int8.tflite", "onnx")]
)
def test_real_models_see_the_parrot_on_the_other_runtimes_integer_kernels(tmp_path, suffix, model):
    net, photo = armnb.load(shared(f"models/{model}")), shared("models/parrot.jpg")
    if model.endswith("onnx"):
        image, macaw = pixels(photo, 224, 224).transpose(0, 3, 1, 2) / 127.5 - 1, 88
    else:
        image, macaw = pixels(photo, 224, 224).astype(np.uint8), 89
    peer = armnb.compile(saved(net, tmp_path, suffix), engine=ENGINES[suffix])
    assert peer(image).argmax() == macaw
    kernels = peer.workloads.kernel[peer.workloads.kernel.str.contains("Conv(?:$|olution)|CONV")]
    assert len(kernels) > 8
    assert kernels.str.contains("QLinear|Q[CSU]8").all()


def test_weights_too_large_for_one_message_lie_outside_it(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(onnx_file, "LARGEST_MESSAGE", 0)
    monkeypatch.setattr(tflite_file, "LARGEST_FLATBUFFER", 0)
    images = armnb.examples.digit_images()[0][:2]
    assert_agrees(armnb.examples.digits(), tmp_path, suffix, images)
    assert (tmp_path / "model.onnx.data").exists() == (suffix == "onnx")
    peer = armnb.compile(armnb.load(tmp_path / f"model.{suffix}"), engine=ENGINES[suffix])
    assert peer.workloads.layer.notna().all()


def test_a_refusal_names_every_layer_and_leaves_no_file(tmp_path, suffix):
    class Mine(layers.Floor):
        pass

    net = armnb.Network()
    x = net.add(Mine(), net.input("x", (4,)), name="first")
    net.output(net.add(layers.ConcatSequence(), x, net.input("sizes", (2, 1), "int64"), name="second"))
    (path := tmp_path / f"m.{suffix}").write_bytes(b"old")
    with pytest.raises(armnb.UnsupportedError, match=r"(?s)'first'.*of your own.*'second' \(ConcatSequence\)"):
        net.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
