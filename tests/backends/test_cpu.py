import pytest

import armnb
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
