"""NaN, infinity and empty tensors give the same on both backends."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

import armnb
from armnb import layers
from armnb.graph import dtypes
from support.random_layers import GENERATORS, random_cases

SPECIALS = [[np.nan], [np.inf], [-np.inf], [np.inf, -np.inf, np.inf, np.nan]]


def spoiled(array, specials, rng):
    array = array.copy()
    if dtypes.is_float(array.dtype) and array.size:
        array.flat[rng.integers(0, array.size, len(specials))] = specials
    return array


def rebuilt(net, kind, change):
    twin, tensors = armnb.Network(), {}
    for node in net.nodes:
        layer = change(node.layer) if type(node.layer) is kind else node.layer
        added = twin.attach_like(node, layer, [tensors[tensor] for tensor in node.inputs])
        tensors.update(zip(node.outputs, added.outputs, strict=True))
    return twin


def outcome(net, backends, inputs):
    try:
        return armnb.compile(net, backends, 1).run(inputs)
    except armnb.InputError as error:
        return str(error)


def may_skip_values(net):
    """An Attention need not read the values that it hides, so a NaN among them may or may not show."""
    return any(
        isinstance(node.layer, layers.Attention) and (node.layer.causal or node.layer.window) for node in net.nodes
    )


def disagreement(net, inputs, tolerance):
    native, reference = (outcome(net, backends, inputs) for backends in (["CpuAcc", "CpuRef"], "CpuRef"))
    if isinstance(native, str) or isinstance(reference, str):
        return None if native == reference else f"{native} for {reference}"
    for name, expected in reference.items():
        result = native[name]
        if (result.shape, result.dtype) != (expected.shape, expected.dtype):
            return f"{result.shape} for {expected.shape}"
        with np.errstate(invalid="ignore"):  # a signalling NaN
            result, expected = result.astype(complex), expected.astype(complex)
        steps = int(any(tensor.quantization for tensor in net.outputs))
        if (wrong := ~np.isclose(result, expected, tolerance, tolerance + steps, equal_nan=True)).any():
            return f"{result[wrong][:3]} for {expected[wrong][:3]}"
    return None


@pytest.mark.parametrize("family", GENERATORS)
def test_nan_and_infinity_in_random_layers(family, isa, on_host):
    rng, found = np.random.default_rng(0), []
    for seed, case in enumerate(on_host(random_cases, family, "float32", 42)):
        net, specials = case.net, SPECIALS[rng.integers(len(SPECIALS))]
        inputs = [spoiled(array, specials, rng) for array in case.inputs]
        if may_skip_values(net):
            inputs[2] = case.inputs[2]
        if rng.random() < 0.3:
            net = rebuilt(net, layers.Constant, lambda c, s=specials: replace(c, value=spoiled(c.value, s, rng)))
        if fault := disagreement(net, inputs, 1e-2 if family == "sixteen_bits" else 1e-3):
            found.append(f"seed {seed}, {[n.layer for n in case.net.nodes if n.inputs][:-1]}: {fault}")
    assert not found, "\n".join(found)


def test_nan_and_infinity_in_every_layer_test():
    rng, found = np.random.default_rng(0), []
    cases = [case for case in map(armnb.layertests.case, armnb.layertests.names()) if case.dtype == "float32"]
    assert len(cases) > 100
    for case in cases:
        for specials in SPECIALS:
            inputs = [spoiled(array, specials, rng) for array in case.inputs.values()]
            if may_skip_values(case.network):
                inputs[2] = case.inputs["input2"]
            if fault := disagreement(case.network, inputs, 1e-2):
                found.append(f"{case.name} with {specials}: {fault}")
    assert not found, "\n".join(found)


def emptied(net, size):
    """The network with 0 for each input dimension of this size."""
    return rebuilt(
        net, layers.Input, lambda x: replace(x, info=x.info.reshaped(tuple(n * (n != size) for n in x.info.shape)))
    )


def test_empty_tensors_in_every_layer_test():
    found, tried = [], set()
    names = [name for name in armnb.layertests.names() if not re.search("(16|Uint8|Int32|Int64|Bool)Test", name)]
    for case in map(armnb.layertests.case, names):
        for size in {size for array in case.inputs.values() for size in array.shape}:
            net = None
            with suppress(armnb.GraphError):
                net = emptied(case.network, size)
            if net:
                inputs = [np.ones(tensor.shape, tensor.dtype) for tensor in net.inputs]
                tried.add(case.layer)
                if fault := disagreement(net, inputs, 1e-2):
                    found.append(f"{case.name} without {size}: {fault}")
    assert not found, "\n".join(found)
    assert len(tried) > 50
