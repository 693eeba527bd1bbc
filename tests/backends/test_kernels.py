"""Every native kernel against CpuRef, on random layers and on each instruction set that this CPU has."""

import numpy as np
import pytest

import armnb
from armnb._native import ffi
from armnb.backends.native import convolution, depthwise
from armnb.backends.native.kernels import kernels_for
from armnb.runtime import plan
from support.guarded import guarded, guarded_empty
from support.random_layers import GENERATORS, random_cases

pytestmark = pytest.mark.portable

DTYPES = ["float32", "int8", "uint8"]
CASES = 42


@pytest.fixture(autouse=True)
def _strict_execution(monkeypatch):
    """Small layers use every thread, and all memory that a kernel writes is guarded."""
    monkeypatch.setattr(plan, "CYCLES_PER_THREAD", 1e-3)
    monkeypatch.setattr(plan, "aligned_empty", guarded_empty)
    monkeypatch.setattr(plan.Plan, "_new_outputs", lambda self: [guarded_empty(*kind) for kind in self._output_types])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("family", GENERATORS)
def test_kernel_agrees_with_reference(family, dtype, isa, on_host, monkeypatch):
    for seed, case in enumerate(on_host(random_cases, family, dtype, CASES)):
        if seed == CASES // 2:  # from here on, small layers are cut into blocks as large ones are
            monkeypatch.setattr(convolution, "SMALL_BLOCK", 512)
            monkeypatch.setattr(depthwise, "RING_BYTES", 1)
            monkeypatch.setattr(depthwise, "LEAST_BLOCK_BYTES", 1)
        results = armnb.compile(case.net, "CpuAcc", case.threads).run([guarded(array) for array in case.inputs])
        context = f"seed {seed}, {case.threads} threads: {case.net} {[node.layer for node in case.net.nodes]}"
        for name, expected in case.expected.items():
            assert (results[name].shape, results[name].dtype) == (expected.shape, expected.dtype), context
            if expected.dtype.kind == "f":
                sums = family in ("convolution", "pointwise", "fully_connected", "depthwise", "pooling", "reduction")
                np.testing.assert_allclose(results[name], expected, 2e-5, 3e-5 if sums else 1e-37, err_msg=context)
            else:  # integers are exact, but for the exponential inside softmax
                np.testing.assert_allclose(results[name], expected, 0, int(family == "softmax"), err_msg=context)


def test_the_cases_reach_every_kernel(isa, on_host):
    unreached = {kernel for kernels in kernels_for(isa).values() for kernel in kernels}
    for family in GENERATORS:
        for case in on_host(random_cases, family, "float32", CASES) + on_host(random_cases, family, "int8", CASES)[:12]:
            for workload in armnb.compile(case.net, "CpuAcc")._prepare(case.inputs)[0].schedule.workloads:
                for step in workload.steps:
                    unreached -= {step.kernel, getattr(step.params, "gemm", None)}
    assert [ffi.string(kernel.name) for kernel in unreached] == []
