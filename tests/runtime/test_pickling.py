"""Networks and Models are pickled and copied."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import armnb
from armnb import layers
from armnb.backends import CpuAcc
from support import conv_abs
from support.saved_files import contents

X = np.linspace(-1, 1, 50, dtype=np.float32).reshape(1, 5, 5, 2)
WAYS = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle 4": lambda value: pickle.loads(pickle.dumps(value, 4)),
    "pickle 5": lambda value: pickle.loads(pickle.dumps(value, 5)),
}


@pytest.fixture(params=WAYS)
def duplicate(request):
    return WAYS[request.param]


def running_total():
    net = armnb.Network()
    total = net.variable([0.0])
    net.assign(total, new := net.add(layers.ElementwiseBinary("Add"), total, net.input("x", (1,))))
    net.output(new)
    return net


def test_a_network_is_the_same_and_grows_by_itself(duplicate):
    net = conv_abs()[0]
    twin = duplicate(net)
    assert contents(twin) == contents(net)
    twin.output(twin.add(layers.Floor(), twin.inputs[0]))
    assert (len(net.outputs), len(twin.outputs)) == (1, 2)
    assert twin.inputs[0].dtype is X.dtype


def test_constants_stay_read_only(duplicate):
    weights, variable = duplicate(conv_abs()[0]).nodes[1], duplicate(running_total()).nodes[0]
    assert weights.output.value is weights.layer.value
    assert not weights.layer.value.flags.writeable
    assert not variable.layer.initial.flags.writeable


def test_a_long_network_does_not_recurse(duplicate):
    net = armnb.Network()
    x = net.input("x", (1,))
    for _ in range(sys.getrecursionlimit()):
        x = net.add(layers.Floor(), x)
    assert len(duplicate(net).nodes) == len(net.nodes)


@pytest.mark.parametrize(
    "options", [{}, {"backends": "CpuRef"}, {"optimize": False, "threads": 3}, {"backends": CpuAcc("generic")}]
)
def test_a_model_keeps_its_options(duplicate, options):
    model = armnb.compile(conv_abs()[0], **options)
    twin = duplicate(model)
    assert twin.workloads.equals(model.workloads)
    assert twin.threads == model.threads
    assert twin(X).tobytes() == model(X).tobytes()


def test_a_model_takes_its_state_along_and_then_goes_its_own_way(duplicate):
    model = armnb.compile(running_total())
    model([5.0])
    twin = duplicate(model)
    assert [twin([1.0]).item(), twin([1.0]).item(), model([2.0]).item()] == [6, 7, 7]
    twin.reset()
    assert twin([1.0]).item() == 1


def test_a_model_is_compiled_for_the_cpu_that_it_arrives_on(monkeypatch):
    sent = pickle.dumps(armnb.compile(conv_abs()[0]))
    monkeypatch.setenv("ARMNB_ISA", "generic")
    script = """
import os, pickle, sys
os.sched_getaffinity = lambda process: {0}
model = pickle.load(sys.stdin.buffer)
print(model.threads, model.program.schedule.workloads[0].kernel.split("_")[-1])
"""
    assert subprocess.check_output([sys.executable, "-P", "-c", script], input=sent).split() == [b"1", b"generic"]
