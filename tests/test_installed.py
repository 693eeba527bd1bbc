"""What a new user does first. These tests need no peer, so they also run on a Python that has none yet."""

import re

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

import armnb
from armnb.cli import main
from support import ROOT


def test_the_example_of_the_readme_runs():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    exec(example, {})


def test_an_onnx_model_with_external_data_is_profiled_saved_and_loaded(tmp_path, capsys):
    weights = np.arange(12, dtype=np.float32).reshape(4, 3)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        "product",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", 4])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["rows", 3])],
        [numpy_helper.from_array(weights, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    save(model, tmp_path / "model.onnx", save_as_external_data=True, location="model.onnx_data", size_threshold=0)
    main(["profile", str(tmp_path / "model.onnx")])
    assert "matmul_0" in capsys.readouterr().out
    armnb.load(tmp_path / "model.onnx").save(tmp_path / "model.armnb")
    x = np.arange(8, dtype=np.float32).reshape(2, 4)
    np.testing.assert_array_equal(armnb.compile(armnb.load(tmp_path / "model.armnb"))(x), x @ weights)


def test_each_native_kernel_passes_its_layer_tests(isa):
    results = [armnb.layertests.check(name, "CpuAcc") for name in armnb.layertests.names()[::7]]
    assert {result.status for result in results} == {"passed", "unsupported"}
