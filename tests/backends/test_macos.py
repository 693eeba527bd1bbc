"""The description of a Mac's CPU, from `sysctl` answers that owners of those Macs have published."""

import os
import time

import pytest

import armnb
from armnb.backends.native import cpu, macos
from armnb.profiling import conditions

KIB, MIB = 2**10, 2**20
M1_PRO = """\
hw.ncpu: 10
hw.perflevel0.physicalcpu: 8
hw.perflevel0.logicalcpu: 8
hw.perflevel0.l1icachesize: 196608
hw.perflevel0.l1dcachesize: 131072
hw.perflevel0.l2cachesize: 12582912
hw.perflevel1.physicalcpu: 2
hw.perflevel1.logicalcpu: 2
hw.perflevel1.l1dcachesize: 65536
hw.perflevel1.l2cachesize: 4194304
hw.cacheconfig: 10 1 2 0 0 0 0 0 0 0
hw.cachelinesize: 128
hw.l1dcachesize: 65536
hw.l2cachesize: 4194304
machdep.cpu.brand_string: Apple M1 Pro
"""
M4 = """\
hw.perflevel0.logicalcpu: 4
hw.perflevel0.l1dcachesize: 131072
hw.perflevel0.l2cachesize: 16777216
hw.perflevel0.name: Performance
hw.perflevel1.logicalcpu: 6
hw.perflevel1.l1dcachesize: 65536
hw.perflevel1.l2cachesize: 4194304
hw.perflevel1.name: Efficiency
machdep.cpu.brand_string: Apple M4
"""
M5_MAX = """\
hw.nperflevels: 2
hw.perflevel0.logicalcpu: 6
hw.perflevel0.l1dcachesize: 131072
hw.perflevel0.l2cachesize: 16777216
hw.perflevel0.name: Super
hw.perflevel1.logicalcpu: 12
hw.perflevel1.l1dcachesize: 65536
hw.perflevel1.l2cachesize: 8388608
hw.perflevel1.name: Performance
machdep.cpu.brand_string: Apple M5 Max
"""
WITHOUT_LEVELS = "".join(line for line in M1_PRO.splitlines(keepends=True) if "perflevel" not in line)  # as macOS 11


@pytest.fixture
def mac(monkeypatch):
    """`mac(answers, cores)` makes this machine answer as that Mac does."""

    def pretend(answers, cores):
        monkeypatch.setattr(cpu, "_is_macos", lambda: True)
        monkeypatch.setattr(cpu, "_quota", lambda: float("inf"))
        monkeypatch.setattr(macos, "_ask_sysctl", lambda: answers)
        monkeypatch.setattr(os, "cpu_count", lambda: cores)
        for name in "sched_getaffinity", "sched_setaffinity":
            monkeypatch.delattr(os, name, raising=False)

    macos._answers.cache_clear()
    yield pretend
    macos._answers.cache_clear()


@pytest.mark.parametrize(
    ("answers", "all_cores", "name", "cores", "caches"),
    [
        (M1_PRO, 10, "Apple M1 Pro", 8, {"L1": 128 * KIB, "L2": 12 * MIB}),
        (M4, 10, "Apple M4", 4, {"L1": 128 * KIB, "L2": 16 * MIB}),
        (M5_MAX, 18, "Apple M5 Max", 18, {"L1": 128 * KIB, "L2": 16 * MIB}),
        (WITHOUT_LEVELS, 10, "Apple M1 Pro", 10, {"L1": 64 * KIB, "L2": 4 * MIB}),
    ],
    ids=["M1 Pro", "M4", "M5 Max", "macOS 11"],
)
def test_a_mac_is_described_by_its_fast_cores(mac, answers, all_cores, name, cores, caches):
    mac(answers, all_cores)
    described = armnb.cpu()
    assert (described.name, described.cores, described.caches) == (name, cores, caches)
    assert armnb.compile(armnb.examples.digits()).threads == cores


def test_a_mac_is_profiled_and_cannot_be_pinned(mac):
    mac(M4, 10)
    profile = armnb.compile(armnb.examples.digits(), threads=1).profile()
    assert (profile.machine.cpu, profile.conditions.cores) == ("Apple M4", 4)
    legend = [text.get_text().split(":")[0] for text in profile.roofline().axes[0].get_legend().get_texts()]
    assert legend[-3:] == ["L1", "L2", "memory"]
    with pytest.raises(armnb.Error, match="needs Linux"):
        armnb.compile(armnb.examples.digits(), cores=[0])


@pytest.mark.parametrize(("cpu_s", "waiting_s", "is_busy"), [(3.9, 0.025, False), (2.4, 0.4, True)])
def test_waiting_shows_in_the_time_that_threads_were_ready_to_run(mac, monkeypatch, cpu_s, waiting_s, is_busy):
    """Four threads are ready for a whole second. Together they get more than a second of CPU time even when starved."""
    mac(M1_PRO, 10)
    now = {"wall": 5.0, "cpu": 1.0, "runnable": 2.0}
    monkeypatch.setattr(time, "perf_counter", lambda: now["wall"])
    monkeypatch.setattr(time, "process_time", lambda: now["cpu"])
    monkeypatch.setattr(conditions, "_runnable_s", lambda: now["runnable"])
    monkeypatch.setattr(conditions, "_waits", dict)
    watch = conditions.Watch()
    now |= {"wall": 6.0, "cpu": 1.0 + cpu_s, "runnable": 6.0}
    measured = watch.read(running_s=1)
    assert (measured.waiting_s, measured.is_busy) == (pytest.approx(waiting_s), is_busy)
