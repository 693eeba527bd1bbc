"""The runner, registering cases and `diff`, with backends that are wrong on purpose."""

import numpy as np
import pytest

import armnb
from armnb import layers, layertests
from armnb.cli import main
from armnb.layertests import catalog
from support import conv_abs


class Careless(armnb.Backend):
    """Its Abs forgets the last element, its Neg raises, and it compares stored integers."""

    def declines(self, node):
        return None if node.layer.variant in ("Abs", "Neg", "Less") else "not my kind"

    def compute(self, node, x, *others):
        if node.layer.variant == "Less":
            return x < others[0]
        if node.layer.variant == "Neg":
            raise ZeroDivisionError("oops")
        y = np.abs(x)
        y.flat[-1] = -1
        return y


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(catalog, "_registered", {})


def test_the_frame():
    frame = layertests.run("less*1dvector*float16*", ["CpuAcc", "CpuRef"])
    assert list(frame.columns[:4]) == ["test", "backend", "status", "max_error"]
    assert frame.iloc[0, :4].tolist() == ["LessBroadcast1dVectorFloat16Test", "CpuAcc", "passed", 0]
    assert list(frame.backend) == ["CpuAcc", "CpuRef"] * 4


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("AbsTest", "failed", "output[0, 2, 4, 4] is -1.0, not"),
        ("AbsSpecialValuesTest", "failed", "1 of 5 values"),
        ("NegTest", "failed", "ZeroDivisionError: oops"),
        ("ExpTest", "unsupported", "not my kind"),
        ("LessSimpleUint8Test", "passed", ""),
        ("LessDifferentScalesUint8Test", "failed", "values are wrong"),
    ],
)
def test_a_backend_is_tested_alone(name, status, reason):
    (row,) = layertests.run(name, Careless).itertuples()
    assert (row.backend, row.status) == ("Careless", status)
    assert reason in row.reason


def test_every_case_fails_on_a_backend_that_gives_zeros():
    class Zeros(armnb.Backend):
        def declines(self, node):
            return None

        def compute(self, node, *operands):
            return [np.zeros(tensor.shape, tensor.dtype) for tensor in node.outputs]

    assert layertests.run("*", Zeros()).query("status != 'failed'").test.tolist() == []


def test_an_unknown_name_gets_a_suggestion():
    for call in layertests.case, layertests.run:
        with pytest.raises(armnb.Error, match="did you mean 'EqualSimpleTest'"):
            call("EqaulSimpleTest")


def test_changing_a_case_does_not_change_the_next():
    layertests.case("AbsTest").expected["output"][...] = 0
    assert layertests.check("AbsTest").status == "passed"


def test_a_registered_case_runs_with_the_others():
    net = armnb.Network()
    net.output(net.add(layers.ElementwiseUnary("Abs"), net.input("x", ("n",))), "y")
    layertests.register("Mine", net, np.array([-1.0, 2.0]), [1, 2])
    layertests.register("MineWrong", net, {"x": [-1.0]}, {"y": [1.5]})
    assert layertests.run("Mine*", "CpuAcc").iloc[:, 2:4].values.tolist() == [["passed", 0], ["failed", 0.5]]
    with pytest.raises(armnb.Error, match=r"case Bad: output 'y' is float32 \[1\]"):
        layertests.register("Bad", net, {"x": [1.0]}, np.ones(3))
    with pytest.raises(armnb.Error, match="no built-in one has"):
        layertests.register("AbsTest", net, {"x": [1.0]})


def test_a_case_from_a_layer_of_a_model_has_the_values_that_reach_it():
    net, image = conv_abs()[0], np.random.default_rng(0).normal(size=(1, 5, 5, 2))
    case = layertests.register_layer(net, "Abs", inputs=image, name="MyAbs")
    np.testing.assert_allclose(case.inputs["Conv2d"], armnb.compile(net, optimize=False).inspect(image)["Conv2d"])
    assert layertests.run("MyAbs", ["CpuAcc", Careless]).status.tolist() == ["passed", "failed"]


@pytest.mark.parametrize("optimize", [True, False])
def test_diff_finds_the_first_layer_that_parts(optimize):
    net = conv_abs()[0]
    net.output(net.add(layers.ElementwiseUnary("Exp"), net.nodes[-2].output, name="Exp"))
    good, bad = (armnb.compile(net, backends, optimize=optimize) for backends in ("CpuAcc", [Careless, "CpuRef"]))
    frame = armnb.diff(good, bad)
    assert frame.layer[:3].tolist() == ["Conv2d", "Abs", "Exp"]
    assert frame.differs[:3].tolist() == [False, True, True]
    assert frame.backend_b[:3].tolist() == ["CpuRef", "Careless", "CpuRef"]
    assert not armnb.diff(good, armnb.compile(net, "CpuRef", optimize=False)).differs.any()


def test_the_command(capsys, monkeypatch):
    assert main(["layertests", "CumProdTest"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "unsupported CpuAcc  CumProdTest  it has no kernel for CumProd",
        "passed      CpuRef  CumProdTest",
        "CpuAcc: 0 passed, 0 failed, 1 unsupported",
        "CpuRef: 1 passed, 0 failed, 0 unsupported",
    ]
    monkeypatch.setitem(armnb.backends.reference.elementwise.UNARY, "Abs", np.negative)
    assert main(["layertests", "AbsTest", "--backends", "CpuRef"]) == 1
    assert main(["layertests", "NoSuchThing"]) == 1


def test_the_listing_says_what_the_cases_are():
    for name, layer, dtype in armnb.layertests.catalog.listing()[::5]:
        assert (layer, dtype) == ((case := armnb.layertests.case(name)).layer, case.dtype)


def test_braces_give_choices():
    assert armnb.layertests.names("{equal,less}simple{,uint8}test") == [
        f"{operation}Simple{dtype}Test" for operation in ("Equal", "Less") for dtype in ("", "Uint8")
    ]
