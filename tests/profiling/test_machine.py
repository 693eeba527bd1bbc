"""The limits under a roofline, on a CPU whose rates are made up."""

import os
from itertools import count

import numpy as np
import pytest

import armnb
from armnb._native import ffi
from armnb.backends.native import peak
from armnb.backends.native.kernels import c_array, kernels_for
from armnb.profiling import log, machine


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    monkeypatch.setattr(machine, "_limits", {})
    monkeypatch.setattr(machine, "READ_SIZES", [2**14, 2**16])
    monkeypatch.setattr(log, "_remeasurements", count(1))


def test_a_slow_start_and_preempted_bursts_do_not_lower_the_limits(monkeypatch):
    bursts = count()

    def rate(loop):
        number = next(bursts)
        return 25e9 if number < 40 else 100e9 if number % 7 == 0 else 1e9

    monkeypatch.setattr(machine, "WARM_UP_S", 0)
    monkeypatch.setattr(peak.Loop, "rate", rate)
    assert machine.this_machine().float_gops == 100


def test_the_limits_are_measured_once(monkeypatch):
    first = machine.this_machine()
    monkeypatch.setattr(peak.Loop, "rate", pytest.fail)
    assert machine.this_machine() == first


def test_limits_that_a_workload_beats_are_measured_again(monkeypatch):
    rates = iter([1e-6, 1e6])
    monkeypatch.setattr(machine, "_measure", lambda isa: np.full(5, next(rates)))
    model = armnb.compile(armnb.examples.digits())
    assert [model.profile().machine.float_gops for _ in range(2)] == [1e6, 1e6]


if hasattr(os, "sched_getaffinity"):

    def test_a_pinned_model_gets_the_limits_of_its_own_cores(monkeypatch):
        before = os.sched_getaffinity(0)
        monkeypatch.setattr(machine, "_measure", lambda isa: np.full(5, 1e6 + sum(os.sched_getaffinity(0))))
        for core in min(before), max(before):
            assert armnb.compile(armnb.examples.digits(), cores=[core]).profile().machine.float_gops == 1e6 + core
        assert os.sched_getaffinity(0) == before


def test_the_reading_kernels_read_every_byte_that_they_are_credited_with(isa):
    for kernel in kernels_for(isa)["peak_reading"]:
        length = 3 * kernel.rows * kernel.lanes
        for marked in np.eye(length, dtype=np.int32):
            memory, seen = c_array(marked), ffi.new("int32_t[]", kernel.rows * kernel.lanes)
            params = ffi.new("armnb_rows *", {"length": length})
            kernel.run(ffi.new("armnb_work *", {"params": params, "inputs": [memory], "output": seen}), 0, 1)
            assert sum(seen) == 1
