"""The table of kernels: `model.choices`, and `kernels=`."""

import numpy as np
import pytest

import armnb
from armnb import layers
from support.free import with_free_dimensions
from support.random_layers import random_cases

KERNELS = ["depthwise_in_place", "depthwise", "winograd_4", "winograd_2", "winograd_integer", "direct", "gemm"]


def two_convolutions():
    net, rng = armnb.Network(), np.random.default_rng(0)
    x = net.input("x", (1, 32, 32, 16))
    x = net.add(layers.Convolution2d(), x, net.constant(rng.normal(size=(32, 3, 3, 16))), name="conv_a")
    x = net.add(layers.Convolution2d(stride=2), x, net.constant(rng.normal(size=(96, 3, 3, 32))), name="conv_b")
    net.output(net.add(layers.Softmax(), x, name="softmax"))
    return net


def test_every_kernel_that_was_considered_has_a_reason():
    choices = armnb.compile(two_convolutions()).choices
    assert list(choices) == ["workload", "kernel", "chosen", "reason"]
    assert (choices.groupby("workload").chosen.sum() == 1).all()
    second = choices.query("workload == 'conv_b'").set_index("kernel")
    assert second.index.tolist() == KERNELS
    assert second.chosen["gemm"]
    assert "stride" in second.reason["winograd_4"]
    assert "more than 64 output channels" in second.reason["direct"]


def test_a_kernel_can_be_forced_and_the_last_pattern_wins():
    model = armnb.compile(two_convolutions(), kernels={"conv*": "direct", "conv_a": "winograd_2"})
    assert model.choices.query("chosen").kernel.tolist()[:2] == ["winograd_2", "direct"]
    assert [kernel.split("_")[1] for kernel in model.workloads.kernel] == ["winograd", "direct", "softmax"]


@pytest.mark.parametrize(
    ("kernels", "message"),
    [
        ({"conv*": "winograd_4"}, "'conv_b'.*cannot take the kernel 'winograd_4': it takes only a 3x3 window, with a"),
        ({"conv_a": "fft"}, "no such kernel; choose from depthwise_in_place, depthwise, winograd_4"),
        ({"softmax": "gemm"}, "'softmax'.*its only kernel is float32_softmax"),
        ({"dense*": "gemm"}, "matches no layer"),
        ("direct", "maps patterns of layer names to kernels"),
    ],
)
def test_a_kernel_that_cannot_be_forced_says_why(kernels, message):
    with pytest.raises(armnb.Error, match=message):
        armnb.compile(two_convolutions(), kernels=kernels)


@pytest.mark.portable
@pytest.mark.parametrize("family", ["convolution", "winograd", "pointwise", "depthwise"])
def test_every_kernel_that_can_take_a_layer_is_right(family, on_host, strict_execution):
    forced = set()
    for seed, case in enumerate(on_host(random_cases, family, "float32", 42)):
        net = with_free_dimensions(case.net, seed) if seed % 2 else case.net
        model = armnb.compile(net, "CpuAcc")
        able = model.choices[model.choices.kernel.isin(KERNELS) & ~model.choices.reason.str.startswith("it cannot")]
        for workload, kernel in zip(able.workload, able.kernel, strict=True):
            forced.add(kernel)
            layer = model.workloads.set_index("workload").layer[workload]
            results = armnb.compile(net, "CpuAcc", case.threads, kernels={layer: kernel}).run(case.inputs)
            for name, expected in case.expected.items():
                np.testing.assert_allclose(results[name], expected, 1e-4, 1e-4, err_msg=f"seed {seed}, {kernel}")
    assert forced >= {"depthwise" if family == "depthwise" else "gemm"}
