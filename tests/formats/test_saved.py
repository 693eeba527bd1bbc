"""`net.save` and `armnb.load`."""

import math
import sys
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
import pytest

import armnb
from armnb import layers
from armnb.formats.saved.container import VERSION
from armnb.graph import Layout, Origin
from armnb.runtime.samples import sample_inputs
from support import SHARED, conv_abs, shared, single
from support.saved_files import contents, put_together, taken_apart

KEPT = Path(__file__).with_name("saved")
REAL = sorted(
    f"{path.parent.name}/{path.name}"
    for folder in ("models", "cases")
    for path in SHARED.glob(f"{folder}/*")
    if path.suffix in (".onnx", ".tflite")
) or ["models"]  # without the folder, this one case skips and says why


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.armnb"


def reloaded(net, path, **options):
    net.save(path)
    return armnb.load(path, **options)


def test_every_layer_in_every_type_comes_back(path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda file: None)
    seen = set()
    for name in armnb.layertests.names():
        net = armnb.layertests.case(name).network
        assert contents(reloaded(net, path)) == contents(net), name
        seen |= {type(node.layer).__name__ for node in net.nodes}
    seen |= {type(node.layer).__name__ for node in first_version().nodes}
    assert seen >= set(layers.__all__) - {"Layer"}


@pytest.mark.parametrize("name", REAL)
def test_a_real_model_gives_identical_outputs(name, path):
    net = armnb.load(shared(name))
    loaded = reloaded(net, path)
    assert contents(loaded) == contents(net)
    if name.startswith("models"):
        before, after = (armnb.compile(each, threads=1).run(sample_inputs(net)) for each in (net, loaded))
        assert contents(list(after.items())) == contents(list(before.items()))
    optimized = armnb.optimize(net).after
    assert contents(reloaded(optimized, path)) == contents(optimized)


def first_version():
    """What saved/version1.armnb holds: one of each thing that a file can say."""
    net = armnb.Network("first")
    info = armnb.TensorInfo(("batch", 2), np.dtype("int8"), armnb.Quantization(0.5, -1))
    x = net.attach(layers.Input(info, "alias", (3, 2)), (), "x", origin=Origin(("file:x",))).output
    weights = net.constant([[1.0, 0.0], [1.0, 2.0]], "w", quantization=armnb.Quantization([0.25, 0.5], axis=1))
    y = net.attach(
        layers.FullyConnected(),
        (x, weights),
        "dense",
        quantization=(0.25, -10),
        origin=Origin(("file:y",), 7, "other"),
        layout=Layout(("y",), (1, 0)),
        merged=("dense", "bias"),
    ).output
    y = net.add(layers.Activation("BoundedReLu", math.inf, 1), net.add(layers.Dequantize(), y), name="clamp")
    flipped = net.add(layers.ReverseV2(0), net.add(layers.Shape(), y))
    later = layers.Deferred(layers.Reshape(()), ("shape",), (y.reshaped((2, "batch")),))
    total = net.variable([[10.0], [20.0]], "total")
    new = net.add(layers.ElementwiseBinary("Add"), total, net.add(later, y, flipped))
    net.assign(total, new)
    net.attach(layers.Output("answer"), [new], "sum")
    net.add(layers.StandIn("MYSTERY", (info, info)), net.constant([1.5, -2], dtype="bfloat16"), net.constant(True))
    return net


def test_the_file_of_each_version_still_loads():
    assert sorted(file.name for file in KEPT.glob("*.armnb")) == [f"version{n + 1}.armnb" for n in range(VERSION)]
    net = armnb.load(KEPT / "version1.armnb")
    assert contents(net) == contents(first_version())
    model, x = armnb.compile(net), net.inputs[0].quantize([[-1.5, 2]])
    # x @ w is [0.5, 4], which the clamp makes [1, 4].
    assert [model.run({"alias": x})["answer"].tolist() for _ in range(2)] == [[[11], [24]], [[12], [28]]]


def test_the_names_in_saved_files_have_not_changed():
    def described(kind):
        hints = get_type_hints(kind)
        for name in (field.name for field in fields(kind) if field.init):
            yield f"{name}={'|'.join(get_args(hints[name]))}" if get_origin(hints[name]) is Literal else name

    kinds = [getattr(layers, name) for name in layers.__all__] + [Origin, Layout]
    assert [" ".join([kind.__name__, *described(kind)]) for kind in kinds] == (
        KEPT / "fields.txt"
    ).read_text().splitlines(), (
        "Saved files hold these names. Add a new layer, choice, or field with a default to fields.txt; "
        "anything else needs a new format version, whose reader translates the old names."
    )


def test_a_newer_version_is_refused_by_name(path):
    conv_abs()[0].save(path)
    path.write_bytes(put_together(*taken_apart(path.read_bytes()), version=VERSION + 1))
    with pytest.raises(armnb.FileError, match=rf"net.armnb: it has format version {VERSION + 1}.*upgrade armnb"):
        armnb.load(path)


def test_saving_is_repeatable_and_stores_shared_weights_once(path):
    net = armnb.Network()
    first = net.constant(np.zeros(10_000, np.float32))
    net.output(net.add(layers.Concat(), first, net.attach(net.nodes[0].layer, ()).output))
    net.save(path)
    content = path.read_bytes()
    assert 40_000 < len(content) < 42_000
    armnb.load(path).save(path)
    assert path.read_bytes() == content


def test_loaded_constants_are_read_only(path):
    for node in reloaded(conv_abs()[0], path).nodes[1:3]:
        with pytest.raises(ValueError, match="read-only"):
            node.output.value[...] = 0


def test_numpy_numbers_and_truth_values_in_our_layers_are_saved(path):
    net = single(layers.Pad([(np.int8(1), 0)], np.float32(0.5)), [1.0])[0]
    net.output(net.add(layers.CumSum(0, exclusive=1, reverse=np.False_), net.nodes[1].output))
    assert [y.tolist() for y in armnb.compile(reloaded(net, path))([2.0])] == [[0.5, 2], [0, 0.5]]


def define_shift(by_default=1.0, module=__name__):
    @dataclass(frozen=True)
    class Shift(armnb.Layer):
        __module__ = module
        extra: Any = None

        def infer(self, x):
            return x

    armnb.computes(Shift)(lambda layer, x: x + by_default)
    return Shift


def test_a_users_layer_is_saved_with_any_plain_field(path):
    extra = [None, True, -3, -math.inf, "é\udc80", (1, [2.5]), {(1, 2): "a"}, np.float16(2), np.eye(2, 3).T]
    extra += [np.dtype("int8"), armnb.Quantization(2, 1), armnb.TensorInfo((None,), np.dtype(bool)), layers.Floor()]
    net = single(define_shift()(extra), [1.0])[0]
    loaded = reloaded(net, path)
    assert contents(loaded) == contents(net)
    assert list(map(type, loaded.nodes[1].layer.extra)) == list(map(type, extra))
    assert armnb.compile(loaded)([1.0]).tolist() == [2]


def test_a_class_that_was_defined_again_is_found_in_its_latest_form(path):
    net = single(define_shift(1)(), [1.0])[0]
    define_shift(5)
    assert armnb.compile(reloaded(net, path))([1.0]).tolist() == [6]


def rewritten(path, **changes):
    description, data = taken_apart(path.read_bytes())
    description["layers"][1]["layer"] |= changes
    path.write_bytes(put_together(description, data))
    return path


def test_a_class_that_has_moved_is_found_unless_there_are_two(path):
    single(define_shift(3)(), [1.0])[0].save(path)
    assert armnb.compile(armnb.load(rewritten(path, module="__main__")))([1.0]).tolist() == [4]
    other = define_shift(module="elsewhere")
    try:
        with pytest.raises(armnb.FileError, match=r"was __main__\.Shift, which could now be the one in elsewhere or"):
            armnb.load(path)
    finally:
        other.__name__ = "Retired"


@pytest.mark.parametrize(("module", "name"), [("trap", "Trap"), ("os", "system"), ("armnb.graph", "Network")])
def test_a_file_imports_and_calls_nothing(path, monkeypatch, module, name):
    path.with_name("trap.py").write_text("import armnb\nclass Trap(armnb.Layer): pass")
    monkeypatch.syspath_prepend(path.parent)
    single(define_shift()(), [1.0])[0].save(path)
    with pytest.raises(armnb.UnsupportedError, match=f"not defined here: {name}. .*strict=False"):
        armnb.load(rewritten(path, module=module, type=name))
    stand_in = armnb.load(path, strict=False).nodes[1]
    assert (stand_in.layer.type, stand_in.layer.operator, stand_in.output.shape) == ("StandIn", name, (1,))
    assert "trap" not in sys.modules


def test_a_class_whose_fields_have_changed_is_named(path):
    single(define_shift()(), [1.0])[0].save(path)
    with pytest.raises(armnb.FileError, match=r"Shift does not take the saved fields.*'amount'"):
        armnb.load(rewritten(path, fields={"amount": 1}))


def test_what_a_file_cannot_hold_is_refused_and_nothing_is_written(path):
    class Plain(armnb.Layer):
        def __init__(self):
            self.amount = 2

        def infer(self, x):
            return x

    for layer, message in [(define_shift()(len), "field extra: it holds a builtin_f"), (Plain(), "amount is not one")]:
        with pytest.raises(armnb.UnsupportedError, match=f"cannot save layer 'layer'.*{message}"):
            single(layer, [1.0])[0].save(path)
    assert not list(path.parent.iterdir())
