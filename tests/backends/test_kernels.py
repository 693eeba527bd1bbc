"""Every native kernel against CpuRef, on random layers and on each instruction set that this CPU has."""

import numpy as np
import pytest

import armnb
from armnb._native import ffi
from armnb.backends.native import convolution, depthwise, direct, winograd
from armnb.backends.native.kernels import kernels_for
from armnb.layertests.errors import distances
from armnb.runtime import plan, sharing
from support.guarded import guarded, guarded_empty
from support.random_layers import GENERATORS, random_cases

pytestmark = pytest.mark.portable

DTYPES = ["float32", "int8", "uint8"]
CASES = 42
WITHOUT_SUMS = ("binary", "unary", "conversion", "resize", "movement", "gather", "integers")
THROUGH_FUNCTIONS = ("softmax", "normalization", "recurrent", "gelu")  # the others are exact when quantized


@pytest.fixture(autouse=True)
def _strict_execution(monkeypatch):
    """Small layers use every thread, and all memory that a kernel writes is guarded."""
    monkeypatch.setattr(sharing, "PER_THREAD", 1e-6)
    monkeypatch.setattr(sharing, "PER_MOVED_BYTE", 0)
    monkeypatch.setattr(plan, "aligned_empty", guarded_empty)
    monkeypatch.setattr(plan.Plan, "_new_outputs", lambda self: [guarded_empty(*kind) for kind in self._output_types])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("family", GENERATORS)
def test_kernel_agrees_with_reference(family, dtype, isa, on_host, monkeypatch):
    for seed, case in enumerate(on_host(random_cases, family, dtype, CASES)):
        if seed == CASES // 2:  # from here on, small layers are cut into blocks as large ones are
            monkeypatch.setattr(convolution, "SMALL_BLOCK", 512)
            monkeypatch.setattr(direct, "LARGEST_BAND", 4096)
            monkeypatch.setattr(winograd, "LEAST_BLOCK", 4)
            monkeypatch.setattr(depthwise, "RING_BYTES", 1)
            monkeypatch.setattr(depthwise, "LEAST_BLOCK_BYTES", 1)
        results = armnb.compile(case.net, "CpuAcc", case.threads).run([guarded(array) for array in case.inputs])
        context = f"seed {seed}, {case.threads} threads: {case.net} {[node.layer for node in case.net.nodes]}"
        for name, expected in case.expected.items():
            assert (results[name].shape, results[name].dtype) == (expected.shape, expected.dtype), context
            if family == "sixteen_bits":
                assert not distances(results[name], expected).any(), context
            elif expected.dtype.kind == "f":
                atol = 1e-37 if family in WITHOUT_SUMS else 1e-4 if family in ("matmul", "reduction") else 3e-5
                np.testing.assert_allclose(results[name], expected, 2e-5, atol, err_msg=context)
            else:
                assert distances(results[name], expected).max(initial=0) <= (family in THROUGH_FUNCTIONS), context


def test_the_cases_reach_every_kernel(isa, on_host):
    unreached = {
        kernel for name, kernels in kernels_for(isa).items() for kernel in kernels if not name.startswith("peak")
    }
    unreached = {kernel for kernel in unreached if ffi.string(kernel.isa).decode() == isa}
    for family in GENERATORS:
        for case in on_host(random_cases, family, "float32", CASES) + on_host(random_cases, family, "int8", CASES):
            for workload in armnb.compile(case.net, "CpuAcc")._prepare(case.inputs)[0].schedule.workloads:
                for step in workload.steps:
                    products = [step.params, *(getattr(step.params, part, None) for part in ("image", "product"))]
                    unreached -= {step.kernel, *(getattr(product, "gemm", None) for product in products)}
    assert [ffi.string(kernel.name) for kernel in unreached] == []
