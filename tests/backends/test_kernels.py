"""Every native kernel against CpuRef, on random layers and on each instruction set that this CPU has."""

import numpy as np
import pytest

import armnb
from armnb._native import ffi
from armnb.backends.native import chains, depthwise, direct, gemm, winograd
from armnb.backends.native.kernels import kernels_for
from armnb.backends.steps import Inner
from armnb.layertests.errors import distances
from support.free import with_free_dimensions
from support.guarded import guarded
from support.random_layers import GENERATORS, random_cases

pytestmark = [pytest.mark.portable, pytest.mark.usefixtures("strict_execution")]

DTYPES = ["float32", "int8", "uint8"]
CASES = 42
WITHOUT_SUMS = ("binary", "unary", "conversion", "resize", "movement", "gather", "integers")
THROUGH_FUNCTIONS = ("softmax", "normalization", "recurrent", "gelu")  # the others are exact when quantized


@pytest.fixture(autouse=True)
def small_chains(monkeypatch):
    monkeypatch.setattr(chains, "LEAST_SAVED_BYTES", 0)


@pytest.mark.parametrize("sizes", ["fixed", "free"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("family", GENERATORS)
def test_kernel_agrees_with_reference(family, dtype, sizes, isa, on_host, monkeypatch):
    for seed, case in enumerate(on_host(random_cases, family, dtype, CASES)):
        if seed == CASES // 2:  # from here on, small layers are cut into blocks as large ones are
            monkeypatch.setattr(gemm, "SMALL_BLOCK", 512)
            monkeypatch.setattr(gemm, "PANEL_SLICE", 2048)
            monkeypatch.setattr(gemm, "SLICED_BLOCK_ROWS", 18)
            monkeypatch.setattr(direct, "LARGEST_BAND", 4096)
            monkeypatch.setattr(winograd, "LEAST_BLOCK", 4)
            monkeypatch.setattr(depthwise, "RING_BYTES", 1)
            monkeypatch.setattr(depthwise, "LEAST_BLOCK_BYTES", 1)
        if sizes == "free" and seed % 3 != DTYPES.index(dtype):  # each takes much longer to compile
            continue
        net = with_free_dimensions(case.net, seed) if sizes == "free" else case.net
        results = armnb.compile(net, "CpuAcc", case.threads).run([guarded(array) for array in case.inputs])
        context = f"seed {seed}, {case.threads} threads: {net} {[node.layer for node in case.net.nodes]}"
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
    unreached -= set(kernels_for(isa)["count"])  # only symbolic sizes need it; tests/runtime/test_sizes.py has those
    unreached -= set(kernels_for(isa)["non_zero"])  # its workload calls it without a step
    unreached = {kernel for kernel in unreached if ffi.string(kernel.isa).decode() == isa}
    for family in GENERATORS:
        for case in on_host(random_cases, family, "float32", CASES) + on_host(random_cases, family, "int8", CASES):
            for workload in armnb.compile(case.net, "CpuAcc").plan(case.inputs).program.schedule.workloads:
                inner = [
                    value.step
                    for step in workload.steps
                    for _, value in step.params.open_fields
                    if isinstance(value, Inner)
                ]
                for step in *workload.steps, *inner:
                    params = step.params.data
                    products = [params, *(getattr(params, part, None) for part in ("image", "product"))]
                    unreached -= {step.kernel, *(getattr(product, "gemm", None) for product in products)}
                    unreached -= {follower.kernel for follower in step.followers}
    assert [ffi.string(kernel.name) for kernel in unreached] == []
