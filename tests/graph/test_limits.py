"""What can never fit is refused before it is allocated."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
from onnx import helper

import armnb
from armnb import layers
from armnb.quotas import usable_memory
from support import compute, run_script, single
from support.onnx_files import OnnxFile
from support.saved_files import put_together, taken_apart
from support.tflite_files import TFLiteFile

MIB, TERABYTE = 2**20, (2**19, 2**19)


@pytest.fixture(autouse=True)
def _default_limits():
    yield
    armnb.limits.reset()


@contextmanager
def refused(message, within=MIB):
    """By a LimitError, with no more than so many bytes allocated on the way."""
    tracemalloc.start()
    try:
        with pytest.raises(armnb.LimitError, match=message):
            yield
        assert tracemalloc.get_traced_memory()[1] < within
    finally:
        tracemalloc.stop()


def tflite_input(folder, shape):
    file = TFLiteFile()
    file.graph.outputs.append(file.input(shape))
    return file.save(folder)


def tflite_state(folder, shape):
    file = TFLiteFile()
    file.graph.outputs.append(file.variable(shape))
    return file.save(folder)


def onnx_input(folder, shape):
    f = OnnxFile(folder)
    return f.save(f.Neg(f.input(*shape)))


def onnx_constant(folder, shape):
    f = OnnxFile(folder)
    return f.save(f.ConstantOfShape(list(shape)))


def onnx_external(folder, shape):
    f = OnnxFile(folder)
    (folder / "data").write_bytes(bytes(4))
    tensor = f.graph.initializer.add(name="w", dims=shape, data_type=1, data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="data")
    return f.save("w")


def saved_fill(folder, shape):
    single(layers.Fill((1, 1)))[0].save(path := folder / "model.armnb")
    description, data = taken_apart(path.read_bytes())
    description["layers"][0]["layer"]["fields"]["shape"] = shape
    path.write_bytes(put_together(description, data))
    return path


@pytest.mark.parametrize("write", [tflite_input, tflite_state, onnx_input, onnx_constant, onnx_external, saved_fill])
def test_a_small_file_that_declares_a_terabyte(tmp_path, write):
    assert armnb.load(write(tmp_path, (1, 1))).outputs[0].shape == (1, 1)
    path = write(tmp_path, TERABYTE)
    assert path.stat().st_size < (600 if write is saved_fill else 200)
    with refused(rf"{path.name}: .*float32 \[524288, 524288\] needs 1.0 TiB, and armnb.limits.tensor_bytes is 2.0 GiB"):
        armnb.load(path)


def test_a_tensor_is_refused_where_it_is_added_and_the_limit_can_be_raised():
    net = armnb.Network()
    x = net.input("x", (1, 1, 1, 8))
    with refused(r"layer 'huge' .* needs 32.0 TiB"):
        net.add(layers.Resize(2**20), x, name="huge")
    with refused("needs 1.0 TiB"):
        net.constant(np.broadcast_to(0.0, TERABYTE))
    with refused(r"\[0, 524288, 524288\]"):
        net.input("empty", (0, *TERABYTE))
    armnb.limits.tensor_bytes = 2**45
    net.output(net.add(layers.Resize(2**20), x, name="huge"))
    with pytest.raises(armnb.LimitError, match=r"limits\.operations"):
        armnb.compile(net)


def test_input_shapes_are_held_to_the_limits_and_the_model_still_works():
    net = armnb.Network()
    x = net.input("x", (None,) * 5)  # its example shape, of 128 on four axes, is too large
    net.output(net.add(layers.Tile((1, 1, 1, 1, 1000)), x, name="tile"))
    model = armnb.compile(net)
    for shape, culprit in [((1, 1, 1, 1000, 1000), "layer 'tile'"), ((1, 1, 1, *TERABYTE), "input 'x'")]:
        with refused(culprit, within=8 * MIB):
            model(np.broadcast_to(np.float32(0), shape))
    assert model(np.ones((1,) * 5)).sum() == 1000


def many(layer, count=40):
    """Layers of which each needs about a MiB."""
    net = armnb.Network()
    for number in range(count):
        net.output(layer(net, number))
    return net


def packing_the_same_weights(net, number):
    weights = net.nodes[0].output if number else net.constant(np.ones((512, 512)))
    return net.add(layers.FullyConnected(), net.input(f"x{number}", (1, 512)), weights)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda net, n: net.add(layers.Fill((MIB // 4,), n)), r"layer 'fill_\d+' .* beside 1\d.0 MiB"),
        (packing_the_same_weights, r"layer 'fullyconnected_\d+' .*packing it for CpuAcc needs 1.0 MiB beside"),
        (lambda net, n: net.add(layers.Floor(), net.input(f"x{n}", (MIB // 4,))), "one run of the model needs 40.0"),
        (lambda net, n: net.variable(np.zeros(MIB // 8)), "its state needs 60.0 MiB"),
    ],
    ids=["folding", "packing", "running", "state"],
)
def test_modest_allocations_may_not_add_up(layer, message):
    net = many(layer)
    armnb.compile(net)
    armnb.limits.total_bytes = 16 * MIB
    with refused(f"{message}.*total_bytes is 16.0 MiB", within=20 * MIB):
        armnb.compile(net)


def test_constants_that_double_while_a_file_loads(tmp_path):
    f = OnnxFile(tmp_path)
    x = f.constant(np.ones(1000))
    for _ in range(18):
        x = f.Concat(x, x, axis=0)
    path, armnb.limits.total_bytes = f.save(x), 16 * MIB
    with refused(r"node 11 \(Concat\).*total_bytes", within=20 * MIB):
        armnb.load(path)


def test_a_file_larger_than_the_memory_is_not_read(tmp_path):
    with (path := tflite_input(tmp_path, (1,))).open("ab") as file:
        file.truncate(64 * MIB)
    armnb.limits.total_bytes = 16 * MIB
    with refused("model.tflite: reading it needs"):
        armnb.load(path)


def test_the_layer_count(tmp_path):
    f, file, net = OnnxFile(tmp_path), TFLiteFile(), armnb.Network()
    a, b, c = f.input(1), file.input((1,)), net.input("x", (1,))
    for _ in range(20):
        a, b, c = f.Neg(a), file.result("NEG", [b]), net.add(layers.Floor(), c)
    net.save(tmp_path / "net.armnb")
    armnb.limits.layers = 10
    for path in f.save(a), file.save(tmp_path), tmp_path / "net.armnb":
        with pytest.raises(armnb.LimitError, match=r"at least 2[01] \w+, and armnb.limits.layers is 10"):
            armnb.load(path)
    with pytest.raises(armnb.LimitError, match="at least 22 layers"):
        net.add(layers.Floor(), c)
    with refused("at least 2,000,000,000 outputs"):
        layers.Splitter(2 * 10**9)


def test_functions_that_each_call_the_next_twice(tmp_path):
    f, opsets = OnnxFile(tmp_path), [helper.make_opsetid("", 18), helper.make_opsetid("mine", 1)]
    for level in range(30):
        code, domain = (f"F{level - 1}", "mine") if level else ("Identity", "")
        nodes = [helper.make_node(code, [a], [b], domain=domain) for a, b in ("ab", "bc")]
        f.functions.append(helper.make_function("mine", f"F{level}", ["a"], ["c"], nodes, opsets))
    armnb.limits.layers = 1000
    with pytest.raises(armnb.LimitError, match="1,001 operators, with those of its functions"):
        armnb.load(f.save(f.F29(f.input(1), domain="mine")))


def test_a_higher_rank_runs_on_the_reference():
    x = np.arange(2.0**9, dtype=np.float32).reshape((2,) * 9)
    with pytest.raises(armnb.LimitError, match=r"rank 9, and armnb\.limits\.rank is 8"):
        single(layers.Floor(), x)
    armnb.limits.rank = 9
    model = armnb.compile(single(layers.Transpose(tuple(range(9))[::-1]), x)[0])
    np.testing.assert_array_equal(model(x), x.T)
    assert model.workloads.reason[0] == "CpuAcc: its kernels take at most 8 axes"


@pytest.mark.parametrize("backends", [["CpuAcc", "CpuRef"], ["CpuRef"]])
def test_a_huge_window_costs_only_its_real_cells(backends):
    """A loop over every tap, or a padded image, would take hours or terabytes."""
    x, huge = np.arange(12, dtype=np.float32).reshape(1, 3, 4, 1), 2**24
    assert compute(layers.Pooling2d("Max", (huge, 999), 1, "same"), x, backends=backends).ravel().tolist() == [11] * 12
    normalized = compute(layers.Normalization(2**16, channel="Within"), x, backends=backends)
    np.testing.assert_allclose(normalized, x / np.sqrt(1 + 506), 1e-6)
    for kind in layers.Convolution2d, layers.DepthwiseConvolution2d, layers.TransposeConvolution2d:
        net = armnb.Network()
        operands = net.input("x", x.shape), net.constant(np.full((1, 3, 3, 1), 2.0))
        net.output(net.add(kind(1, "same", huge), *operands))  # only the middle tap meets the image
        model = armnb.compile(net, backends)
        np.testing.assert_array_equal(model(x), 2 * x)
        assert model.plan().region_plans[0].scratch_size < MIB
    with pytest.raises(armnb.LimitError, match=r"layer 'layer' .* takes 3,377,699,720,527,872 operations"):
        compute(layers.Pooling2d("Max", huge, 1, "same"), x, backends=backends)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("layer", 5, "no limit 'layer'"), ("layers", 0, "from 1"), ("layers", "9", "a number"), ("rank", 17, "8 to 16")],
)
def test_a_wrong_setting(name, value, message):
    with pytest.raises(armnb.Error, match=message):
        setattr(armnb.limits, name, value)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "5000000"}),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": "5000000"}),
    ],
)
def test_a_containers_memory_counts(tmp_path, groups, files):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_memory(tmp_path) == 5_000_000


def test_memory_that_the_system_refuses_is_an_armnb_error():
    script = """
import resource
from armnb.layers import BroadcastTo, Fill, Mean
def model(backend, *layers):
    net = armnb.Network()
    x = net.input("x", (1,))
    for layer in layers:
        x = net.add(layer) if isinstance(layer, Fill) else net.add(layer, x)
    net.output(x)
    return armnb.compile(net, backend, threads=1)([1.0])
model("CpuAcc", Mean())
armnb.limits.total_bytes = 2**40
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**28,) * 2)
big = BroadcastTo((2**28,))
in_numpy = "CpuRef", BroadcastTo((2**25,)), Mean()
for case in ("CpuAcc", big), ("CpuAcc", big, Mean()), in_numpy, ("CpuAcc", Fill(2**28)):
    try:
        model(*case)
    except armnb.LimitError as error:
        print("out of memory" in str(error))
"""
    assert run_script(script) == ["True"] * 4
