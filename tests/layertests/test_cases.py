"""Every built-in layer test, on both backends and on each instruction set that this CPU has."""

from itertools import product

import pytest

import armnb
from armnb import layertests

pytestmark = pytest.mark.portable

NAMES = layertests.names()
OPERATIONS = ["Equal", "NotEqual", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"]
SHAPES = ["Simple", "Broadcast1Element", "Broadcast1dVector"]
COMPARISONS = ["".join(parts) + "Test" for parts in product(OPERATIONS, SHAPES, ["", "Float16", "Uint8"])]
ALWAYS_NATIVE = {"Comparison", "ElementwiseUnary", "ElementwiseBinary", "Gather", "GatherNd"}
GROUPS = 16


@pytest.mark.parametrize("group", range(GROUPS))
def test_cases_pass_on_the_reference(group):
    outcomes = {name: layertests.check(name, "CpuRef") for name in NAMES[group::GROUPS]}
    assert {name: outcome.reason for name, outcome in outcomes.items() if outcome.status != "passed"} == {}


@pytest.mark.parametrize("group", range(GROUPS))
def test_no_case_fails_on_the_kernels(group, isa, on_host):
    problems = {}
    for case in on_host(_cases, group):
        outcome = layertests.check(case, "CpuAcc")
        must_pass = case.layer in ALWAYS_NATIVE or case.name.startswith("Abs")
        if outcome.status == "failed" or (outcome.status == "unsupported" and (must_pass or not outcome.reason)):
            problems[case.name] = outcome.reason
    assert problems == {}


def _cases(group):
    return [layertests.case(name) for name in NAMES[group::GROUPS]]


@pytest.mark.parametrize("name", COMPARISONS)
def test_a_comparison_of_arm_nn_has_rank_4_and_both_results(name):
    case = layertests.case(name)
    (expected,) = case.expected.values()
    assert [array.ndim for array in (*case.inputs.values(), expected)] == [4, 4, 4]
    assert set(expected.ravel().tolist()) == {False, True}


def test_every_layer_has_cases():
    ends = {"Layer", "Input", "Constant", "Output", "Variable", "Assign", "StandIn", "Deferred"}
    assert {layertests.case(name).layer for name in NAMES} == set(armnb.layers.__all__) - ends
