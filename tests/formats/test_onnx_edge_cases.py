"""ONNX files at the edges of their operators' definitions: empty axes, extreme values, old opsets and odd types."""

import sys
from pathlib import Path

import numpy as np
import pytest

import armnb


def all_models(path):
    net = armnb.load(path)
    return [armnb.compile(net, backends, optimize=on) for backends in (["CpuAcc", "CpuRef"], "CpuRef") for on in (1, 0)]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("shape", [(1, "h", "w", 3), ("n", "h", 5, 3), ("n", 4, "w", 3)])
def test_resize_changes_a_free_leading_axis(f, shape, mode):
    y = f.Resize(f.input(*shape), "", "", [1, 4, 4, 3], mode=mode)
    f.check(y, feeds=[{"n": 1, "h": 8, "w": 8}, {"n": 1, "h": 4, "w": 2}])


@pytest.mark.parametrize("scale", [0.6, 0.35, 1.7])
def test_nearest_resize_of_opset_10(f, scale):
    f.opset = 10
    f.check(f.Resize(f.input(1, 1, 10, 10), [1, 1, scale, 1.5], mode="nearest"))


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_linear_resize_of_integers(f, dtype):
    f.check(f.Resize(f.input(1, 2, 3, 3, dtype=dtype), "", [1.0, 1, 2, 2], mode="linear"))


@pytest.mark.parametrize("size", [4, "n"])
@pytest.mark.parametrize(("start", "end", "step"), [(-5, -100, -1), (-9, -100, -2), (-5, 2, -1), (-4, -100, -1)])
def test_slice_backwards_from_before_the_axis(f, size, start, end, step):
    f.check(f.Slice(f.input(size), [start], [end], [0], [step]), feeds=[{"n": 4}, {"n": 7}])


def test_a_float_bias_that_is_finer_than_the_sums(f):
    x = f.DequantizeLinear(f.input(1, 2, dtype="int8"), 1.0, np.int8(0))
    y = f.Gemm(x, f.DequantizeLinear(np.eye(2, dtype=np.int8), 1.0, np.int8(0)), [0.4, 0.3])
    f.check(f.DequantizeLinear(f.QuantizeLinear(y, 0.01, np.uint8(0)), 0.01, np.uint8(0)), feeds=[{"x": [[1, 1]]}])


@pytest.mark.parametrize("outlier", [1e5, 1e7, -1e30])
def test_one_huge_pixel_spoils_only_the_windows_that_hold_it(f, outlier):
    x = f.rng.uniform(0.5, 1.5, (1, 32, 24, 24))
    x[0, 3, 9, 10] = outlier
    model = f.check(f.Conv(f.input(*x.shape), f.weights(32, 32, 3, 3), pads=[1] * 4), feeds=[{"x": x}], tolerance=2e-3)
    assert model.workloads.kernel.str.contains("winograd").any()


@pytest.mark.parametrize("factor", [np.finfo(np.float32).min, 1e38])
def test_a_huge_factor_behind_a_product(f, factor):
    y = f.Mul(f.MatMul(f.input(1, 2), [[4.0], [-4.004]]), np.float32(factor))
    x = np.float32([[1, 1]])
    for model in all_models(f.save(y)):
        np.testing.assert_allclose(model(x), (np.float32(4) - np.float32(4.004)) * factor, 1e-6)


@pytest.mark.parametrize("code", ["HardSwish", "Gelu"])
def test_an_activation_of_a_huge_value_is_that_value(f, code):
    f.opset, x = 20, np.float32([1e38, 3e38])
    for model in all_models(f.save(getattr(f, code)(f.input(2)))):
        np.testing.assert_allclose(model(x), x, 1e-6)


@pytest.mark.parametrize("unit", [1e-20, 1e-30, 1, 1e25])
def test_a_norm_needs_more_range_than_its_values(f, unit):
    for model in all_models(f.save(f.LpNormalization(f.input(2, 2)))):
        np.testing.assert_allclose(model(np.float32([[3, 4], [0, 0]]) * np.float32(unit)), [[0.6, 0.8], [0, 0]], 1e-6)


def test_float16_keeps_float32_between_nodes(f):
    x = f.input(2, 8, dtype="float16")
    mean_square = f.ReduceMean(f.Reshape(f.Pow(x, np.float16(2)), [2, 8]), [-1])
    values = f.rng.uniform(280, 320, (2, 8)).astype(np.float16)
    exact = values / np.sqrt(np.mean(values.astype(float) ** 2, axis=1, keepdims=True))
    for model in all_models(f.save(f.Div(x, f.Sqrt(mean_square)))):
        np.testing.assert_allclose(model(values), exact.astype(np.float16), 1e-3, strict=True)


def test_a_cast_to_float16_still_rounds(f):
    narrow = f.Cast(f.input(1), to=10)
    for model in all_models(f.save(f.Cast(f.Neg(narrow), to=1))):
        assert model(np.float32([2049])) == -2048


def test_an_opset_from_the_future_is_read_with_a_warning(f):
    f.opset = 99
    with pytest.warns(UserWarning, match="opset is 99"):
        armnb.load(f.save(f.Relu(f.input(2))))


@pytest.mark.parametrize("code", ["ReduceL2", "ReduceLogSum"])
def test_roots_and_logarithms_of_integers(f, code):
    f.check(getattr(f, code)(f.input(2, 3, dtype="int32"), [1]), feeds=[{"x": [[3, 4, 12], [1, 20, 7]]}])


@pytest.mark.parametrize("size", [0, "n"])
@pytest.mark.parametrize("code", ["ReduceMean", "ReduceMax", "ReduceMin", "ReduceLogSumExp"])
def test_a_reduction_over_an_empty_axis(f, code, size):
    f.check(getattr(f, code)(f.input(2, size), [1]), feeds=[{"n": 0}])


def test_scatter_with_a_mean_counts_the_old_value_once(f):
    y = f.ScatterElements(f.input(3), [1, 1], [4.0, 6.0], reduction="mean")
    for model in all_models(f.save(y)):
        np.testing.assert_array_equal(model(np.float32([1, 2, 3])), [1, 4, 3])


def test_an_operator_that_does_not_fit_its_layer_becomes_a_stand_in(f):
    path = f.save(f.Softmax(f.input(2, dtype="int32")))
    assert [node.layer.type for node in armnb.load(path, strict=False).nodes] == ["Input", "StandIn", "Output"]


@pytest.fixture
def large_model(f):
    """A model with 32 MB of weights in a file of their own, and those weights."""
    weights = np.random.default_rng(0).normal(size=(2048, 4096)).astype(np.float32)
    y = f.MatMul(f.input(1, 2048), weights)
    return f.save(y, save_as_external_data=True, location="large.data", size_threshold=0), weights


def test_a_network_keeps_its_weights_when_their_large_file_is_overwritten(large_model, tmp_path):
    path, weights = large_model
    net = armnb.load(path)
    armnb.compile(net)
    (tmp_path / "large.data").write_bytes(b"")
    net.save(tmp_path / "kept.armnb")
    result = armnb.compile(armnb.load(tmp_path / "kept.armnb"))(np.eye(1, 2048, 5, np.float32))
    np.testing.assert_array_equal(result[0], weights[5])


def test_a_large_file_that_was_exported_again_is_read_again(large_model, tmp_path):
    path, weights = large_model
    first = armnb.load(path)
    (tmp_path / "large.data").unlink()
    (-weights).tofile(tmp_path / "large.data")
    x = np.eye(1, 2048, 5, np.float32)
    np.testing.assert_array_equal(armnb.compile(armnb.load(path))(x)[0], -weights[5])
    np.testing.assert_array_equal(armnb.compile(first)(x)[0], weights[5])


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_original_weights_of_a_large_file_leave_memory_once_they_are_packed(large_model):
    path, weights = large_model
    model = armnb.compile(armnb.load(path))
    (start,) = (node.output.value.ctypes.data for node in model.source.nodes if node.output.size == weights.size)
    mapping = Path("/proc/self/smaps").read_text().split(f"\n{start:x}-")[1]
    assert int(mapping.split("Rss:")[1].split()[0]) == 0


def test_a_large_file_without_room_for_its_copy_says_what_to_do(large_model, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with pytest.raises(armnb.FileError, match=r"large\.data.*TMPDIR"):
        armnb.load(large_model[0])


def test_external_data_in_a_download_cache(f, tmp_path):
    """Model and data are links into one folder, under other names."""
    weights = f.weights(64, 4).astype(np.float32)
    f.save(f.MatMul(f.input(1, 64), weights), save_as_external_data=True, location="model.onnx_data", size_threshold=0)
    (tmp_path / "blobs").mkdir()
    (snapshot := tmp_path / "snapshots/main").mkdir(parents=True)
    for name, blob in ("model.onnx", "a1"), ("model.onnx_data", "b2"):
        (tmp_path / name).rename(tmp_path / "blobs" / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    result = armnb.compile(armnb.load(snapshot / "model.onnx"))(np.ones((1, 64), np.float32))
    np.testing.assert_allclose(result[0], weights.sum(axis=0), atol=1e-5)

    (tmp_path / "blobs/b2").rename(tmp_path / "elsewhere")
    (tmp_path / "blobs/b2").symlink_to("../elsewhere")
    with pytest.raises(armnb.FileError, match="outside the model's folder"):
        armnb.load(snapshot / "model.onnx")


def test_a_size_of_zero_that_a_reshape_reads_as_copy_is_refused(f):
    """The loaded model counts on [4, n], but for n = 0 the standard gives [0, 1]."""
    x = f.input(4, 1, "n")
    y = f.Reshape(x, f.Concat([-1], f.Gather(f.Shape(x), [2]), axis=0))
    model = f.check(f.Shape(y), y, feeds=[{"n": 3}])
    with pytest.raises(armnb.InputError, match="the model counts on"):
        model(np.zeros((4, 1, 0), np.float32))
