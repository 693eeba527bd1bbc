"""Seeded random graphs give the same results with any passes as with none."""

import numpy as np
import pytest

import armnb
from armnb.optimizer import PASSES
from support.random_graphs import random_graph


@pytest.mark.parametrize("seed", range(300))
def test_results_stay(seed):
    draw = random_graph(seed)
    expected = armnb.compile(draw.net, "CpuRef", optimize=False).inspect(draw.inputs)
    for skip in (), [name for name in PASSES if draw.chance(0.3)]:
        model = armnb.compile(draw.net, skip=skip)
        results = model.inspect(draw.inputs)
        assert {tensor.name for tensor in draw.net.outputs} <= set(results)
        for name in results.keys() & expected.keys():
            atol = 1e-5 * max(1, abs(expected[name]).max(initial=0))
            np.testing.assert_allclose(results[name], expected[name], 1e-4, atol, err_msg=name, strict=True)
        rebuilt = armnb.Network()  # the passes do not infer shapes anew, so this does
        for node in model.network.nodes:
            inputs = [rebuilt._tensors[tensor.name] for tensor in node.inputs]
            copy = rebuilt.attach(node.layer, inputs, node.name, tensor_names=[t.name for t in node.outputs])
            assert [t.shape for t in copy.outputs] == [t.shape for t in node.outputs]
