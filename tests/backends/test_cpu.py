import math

import pytest

import armnb
from armnb._native import ffi
from armnb.backends.native import cpu
from armnb.backends.native.kernels import kernels_for
from support import conv_abs


def test_the_best_instruction_set_is_the_default(monkeypatch):
    monkeypatch.delenv("ARMNB_ISA", raising=False)
    cpu = armnb.cpu()
    assert (cpu.available[0], cpu.available[-1]) == ("generic", cpu.isa)
    assert cpu.cores >= 1


def test_the_variable_forces_an_instruction_set(isa):
    kernels = armnb.compile(conv_abs()[0]).workloads.kernel
    assert armnb.cpu().isa == isa
    assert kernels.str.endswith(isa.removesuffix("-dotprod")).all()


def test_an_instruction_set_that_the_cpu_lacks(monkeypatch):
    monkeypatch.setenv("ARMNB_ISA", "sve9")
    with pytest.raises(armnb.Error, match=r"ARMNB_ISA is 'sve9', .* only generic"):
        armnb.compile(conv_abs()[0])


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000", "cpu.max": "400000 100000"}, 2.5),
        ("0::/elsewhere", {"cpu.max": "50000 100000"}, 0.5),
        (
            "3:cpuset:/x\n2:cpu,cpuacct:/job",
            {"cpu/job/cpu.cfs_quota_us": "300000", "cpu/job/cpu.cfs_period_us": "100000"},
            3,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_a_containers_quota_limits_the_default_threads(tmp_path, monkeypatch, groups, files, cores):
    for name, text in {
        "proc/self/cgroup": groups,
        **{f"sys/fs/cgroup/{name}": text for name, text in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu._quota(tmp_path) == cores
    monkeypatch.setattr(cpu, "_quota", lambda: cores)
    monkeypatch.setattr(cpu, "allowed_cores", lambda: set(range(8)))
    assert armnb.compile(armnb.examples.digits()).threads == {2.5: 2, 0.5: 1, 3: 3, math.inf: 8}[cores]


def test_the_peak_kernel_does_the_arithmetic_that_it_is_credited_with(isa):
    (kernel,) = kernels_for(isa)["peak"]
    memory = ffi.new("float[]", [1.0] * kernel.rows * kernel.lanes)
    kernel.run(ffi.new("armnb_work *", {"output": memory}), 0, 10)
    assert set(memory) == {2.0**10}


@pytest.mark.parametrize(("allowed", "kibibytes"), [({0}, 128), ({1}, 512), ({0, 1}, 512)])
def test_the_caches_are_those_of_the_fastest_allowed_core(tmp_path, monkeypatch, allowed, kibibytes):
    for core, (capacity, size) in enumerate([(414, 128), (1024, 512)]):
        folder = tmp_path / f"sys/devices/system/cpu/cpu{core}"
        (cache := folder / "cache/index2").mkdir(parents=True)
        (folder / "cpu_capacity").write_text(f"{capacity}\n")
        for name, text in {"type": "Unified", "level": "2", "size": f"{size}K"}.items():
            (cache / name).write_text(f"{text}\n")
    monkeypatch.setattr(cpu, "_is_macos", lambda: False)
    monkeypatch.setattr(cpu, "allowed_cores", lambda: allowed)
    assert cpu._caches(tmp_path) == {"L2": kibibytes * 1024}
