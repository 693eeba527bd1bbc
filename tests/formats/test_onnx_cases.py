"""The node cases that ship in the onnx package: most pass, and the others are refused. None gives a wrong answer."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import armnb

LEFT_OUT = ("bernoulli", "random", "training_dropout", "_expanded")
LEAST_PASSED = 1150


@pytest.fixture(scope="module")
def cases():
    def is_plain(case):
        values = [value for side in case.data_sets[0] for value in side]
        return all(isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf" for value in values)

    with warnings.catch_warnings(action="ignore"):
        return [c for c in collect_testcases(None) if is_plain(c) and not any(word in c.name for word in LEFT_OUT)]


def results_of(case, backends, path):
    """Exporters write shapes, axes and weights as constants. So the second try has all inputs but the first as such."""
    feed = {
        value.name: np.asarray(array) for value, array in zip(case.model.graph.input, case.data_sets[0][0], strict=True)
    }
    for constants in [], list(feed)[1:]:
        model = onnx.ModelProto.FromString(case.model.SerializeToString())
        model.graph.initializer.extend(onnx.numpy_helper.from_array(feed.pop(name), name) for name in constants)
        onnx.save(model, path)
        try:
            return list(armnb.compile(armnb.load(path), backends).run(feed).values())
        except armnb.Error:
            continue
    return None


@pytest.mark.parametrize("backends", [["CpuAcc", "CpuRef"], ["CpuRef"]], ids=["CpuAcc", "CpuRef"])
def test_node_cases(cases, backends, tmp_path):
    passed = 0
    for case in cases:
        if results := results_of(case, backends, tmp_path / "case.onnx"):
            for result, expected in zip(results, map(np.asarray, case.data_sets[0][1]), strict=True):
                allowed = {"f": (1e-2, 1e-3) if expected.itemsize == 2 else (case.rtol, max(case.atol, 1e-5))}
                tolerances = allowed.get(expected.dtype.kind, (0, 0))
                np.testing.assert_allclose(result, expected, *tolerances, err_msg=case.name, strict=True)
            passed += 1
    assert passed >= LEAST_PASSED
