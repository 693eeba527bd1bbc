"""Helpers that several test modules share."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import armnb
from armnb.layers import Convolution2d, ElementwiseUnary

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
NEEDS_SHARED = "needs the real models and cases in ../shared"


def shared(path):
    """A file of the real models and cases, which are kept beside the checkout and not in it."""
    if not (found := SHARED / path).exists():
        pytest.skip(NEEDS_SHARED)
    return found


def run_script(script):
    """In a process of its own, which may be forked, signalled and counted."""
    prelude = (
        f"import os, signal, sys, threading, time; sys.path.append({str(ROOT / 'tests')!r}); import armnb, numpy\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # a background job inherits that it is ignored
    )
    result = subprocess.run([sys.executable, "-P", "-c", prelude + script], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def single(layer, *operands, **output):
    """A network of one layer. An operand is an array, or (array, quantization); all are inputs."""
    net, tensors, arrays = armnb.Network(), [], []
    for number, operand in enumerate(operands):
        array, quantization = operand if isinstance(operand, tuple) else (operand, None)
        arrays.append(array := np.asarray(array))
        tensors.append(net.input(f"x{number}", array.shape, array.dtype, quantization))
    for number, tensor in enumerate(net.attach(layer, tensors, "layer", **output).outputs):
        net.output(tensor, f"y{number or ''}")
    return net, arrays


def compute(layer, *operands, backends=("CpuRef",), **output):
    net, arrays = single(layer, *operands, **output)
    return armnb.compile(net, backends)(*arrays)


def conv_abs():
    """Input -> Convolution2d -> Abs -> Output, with its weights and bias."""
    rng, net = np.random.default_rng(0), armnb.Network("conv_abs")
    weights, bias = rng.normal(size=(3, 3, 3, 2)), rng.normal(size=3)
    x = net.input("Input", (1, 5, 5, 2))
    y = net.add(
        Convolution2d(stride=1, padding="same"),
        x,
        net.constant(weights, name="Weights"),
        net.constant(bias, name="Bias"),
        name="Conv2d",
    )
    net.output(net.add(ElementwiseUnary("Abs"), y, name="Abs"), "Output")
    return net, weights, bias
