import pytest

import armnb


def files(kernel):
    return [line.split()[2] for line in armnb.kernel_source(kernel).splitlines() if line.startswith("// ==== ")]


def test_every_kernel_that_a_layer_test_reaches_has_a_source():
    names = {(layer, dtype): name for name, layer, dtype in armnb.layertests.catalog.listing()}.values()
    networks = [armnb.layertests.case(name).network for name in names] + [armnb.examples.mobilenet_v2(32)]
    workloads = (w for net in networks for w in armnb.compile(net).program.schedule.workloads)
    sources = {each.main.layer.type if each.kernel == "numpy" else each.kernel for each in workloads if each.kernel}
    assert len(sources) > 100
    assert all(map(armnb.kernel_source, sources))


@pytest.mark.parametrize(
    ("kernel", "first"),
    [
        ("int8_gemm_6x16c4_neon-dotprod", "isa/neon_dotprod/gemm.c"),
        ("float32_gemm_6x16_neon", "isa/neon/gemm.c"),
        ("int8_gemm_6x64c4_avx512", "isa/avx512_vnni/gemm.c"),
        ("float32_direct_6x16_avx2", "isa/avx2/gemm.c"),
        ("float32_winograd_4x4_avx2", "ops/winograd.c"),
        ("int8_depthwise_w3s2_neon", "ops/depthwise.c"),
        ("float32_add_generic", "ops/elementwise.c"),
        ("int64_add_avx2", "ops/integers.c"),
        ("uint8_lookup_avx2", "ops/movement.c"),
    ],
)
def test_a_kernel_of_any_cpu_is_found(kernel, first):
    assert files(kernel)[0] == f"native/{first}"


def test_the_reference_and_what_does_not_exist():
    assert "np.exp" in armnb.kernel_source("Softmax")
    for kernel in "numpy", "float32_magic_avx2":
        with pytest.raises(armnb.Error, match="there is no kernel"):
            armnb.kernel_source(kernel)
