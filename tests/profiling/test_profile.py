import copy
import pickle
import time

import numpy as np
import pandas as pd
import pytest

import armnb
from armnb import layers
from armnb.profiling import Conditions
from support import conv_abs, single
from support.profiles import made_up

LABELS = ["inference", "workload", "layer", "type", "backend", "kernel"]
TIMES = ["start_us", "end_us", "duration_us"]


@pytest.fixture
def known():
    return made_up([[1, 10, 4], [3, 20, 4], [2, 90, 4]], type=["X", "Y", "X"], reason=["", "", "why"])


def test_executions(known):
    assert list(known.executions) == [*LABELS, *TIMES, "parent", "repeats"]
    assert known.executions[LABELS + TIMES].iloc[4].tolist() == [1, "b", "b", "Y", "B", "k", 1003, 1023, 20]


def test_summary(known):
    assert known.summary()[["layer", "median_us", "min_us", "max_us", "iqr_us", "total_us"]].values.tolist() == [
        ["b", 20, 10, 90, 55 - 15, 120],
        ["c", 4, 4, 4, 0, 12],
        ["a", 2, 1, 3, 1, 6],
    ]
    assert known.summary("type")[["type", "workloads", "median_us", "share"]].values.tolist() == [
        ["Y", 1, 20, 20 / 26],
        ["X", 2, 6, 6 / 26],
    ]
    assert known.headline == "known: 27 µs an inference (median of 3), threads=1, 3 workloads, 1 fell back"


def test_rates_and_limits():
    """The machine does 100 Gop/s in float and 200 in int8, and reads 50 GB/s from cache and 10 from memory."""
    work = {"operations": [800_000, 1000, 800_000, 1000], "bytes": [1000, 2_000_000, 1000, 1000]}
    work |= {"dtype": ["float32", "float32", "int8", "float32"], "threads": [1, 1, 2, 1]}
    frame = made_up([[10, 400, 10, 10]], "abcd", **work).workloads
    assert frame.gops.tolist() == [80, 0.0025, 80, 0.1]
    assert frame.gb_per_s.tolist() == [0.1, 5, 0.1, 0.1]
    assert frame.of_limit.tolist() == pytest.approx([0.8, 0.5, 0.2, 0.002])
    assert frame.bound.tolist() == ["compute", "memory", "neither", "neither"]


def test_weights_come_from_where_those_of_the_whole_model_fit():
    frame = made_up([[100, 100]], "ab", bytes=[600_000] * 2, constant_bytes=[600_000] * 2).workloads
    assert frame.of_limit.tolist() == pytest.approx([0.6, 0.6])


def test_a_workload_is_described_by_its_formulas():
    (conv, _) = armnb.compile(conv_abs()[0]).profile().workloads.itertuples()
    assert (conv.input_shapes, conv.output_shapes) == (((1, 5, 5, 2), (3, 3, 3, 2), (3,)), ((1, 5, 5, 3),))
    assert (conv.parameters, conv.operations, conv.bytes) == (54 + 3, 2 * 75 * 18, 4 * (50 + 57 + 75))
    assert "padding='same'" in conv.settings


def test_a_gather_is_not_charged_with_its_whole_table():
    net, arrays = single(layers.Gather(), np.zeros((1000, 4), np.float32), np.array([1, 2], np.int32))
    assert armnb.compile(net).profile(arrays).workloads.bytes.tolist() == [32 + 8 + 32]


@pytest.mark.parametrize("optimize", [True, False])
def test_timestamps_are_ordered_and_on_the_real_clock(backend, optimize):
    model = armnb.compile(armnb.examples.digits(), backend, optimize=optimize)
    start = time.monotonic_ns()
    profile = model.profile(runs=4, warmup=3)
    elapsed_us = (time.monotonic_ns() - start) / 1e3
    assert len(profile.executions) == 4 * len(model.workloads)
    assert profile.warmup.inference.tolist() == np.repeat([-3, -2, -1], len(model.workloads)).tolist()
    assert (np.diff(pd.concat([profile.warmup, profile.executions])[TIMES[:2]].to_numpy().ravel()) >= 0).all()
    spans = profile.executions.groupby("inference").agg({"start_us": "min", "end_us": "max"})
    assert (profile.inferences.start_us <= spans.start_us).all()
    assert (spans.end_us <= profile.inferences.end_us).all()
    assert 0 < profile.executions.duration_us.sum() <= profile.inferences.end_us.max() <= elapsed_us
    assert 0 < profile.conditions.wall_s * 1e6 <= elapsed_us


def test_each_threads_span_lies_inside_its_execution():
    profile = armnb.compile(armnb.examples.mobilenet_v2(96), threads=2).profile(runs=30)
    spans = profile.threads.merge(profile.executions, on=["inference", "workload"], suffixes=("", "_whole"))
    assert list(profile.threads) == [*LABELS, "thread", *TIMES, "parent"]
    assert set(spans.thread) == {0, 1}
    assert not spans.duplicated(["inference", "workload", "thread"]).any()
    assert len(spans.drop_duplicates(["inference", "workload"])) == len(profile.executions)
    assert ((spans.start_us_whole <= spans.start_us) & (spans.end_us <= spans.end_us_whole)).all()
    assert (spans.duration_us >= 0).all()


def test_the_phases_of_a_workload_add_up_to_it():
    net, arrays = single(layers.Concat(0), *np.ones((3, 4, 5), np.float32))
    profile = armnb.compile(net).profile(arrays, runs=2)
    assert profile.kernels.phase.tolist() == [0, 1, 2] * 2
    assert profile.kernels.kernel.str.startswith("float32_copy").all()
    sums = profile.kernels.groupby("inference").duration_us.sum()
    assert sums.tolist() == pytest.approx(profile.executions.duration_us.tolist())


def test_living_tensors_never_overlap_in_the_arena():
    tensors = armnb.compile(armnb.examples.mobilenet_v2(32)).profile(runs=1).tensors
    pairs = tensors.merge(tensors, how="cross").query("tensor_x != tensor_y and first_x <= first_y <= last_x")
    assert len(pairs) > 50
    assert not len(pairs.query("offset_x < offset_y + bytes_y and offset_y < offset_x + bytes_x"))


def test_findings_give_their_figures():
    work = {"bytes": [0, 400_000, 0], "reason": ["", "", "no kernel"], "fused": [("relu",), (), ()]}
    profile = made_up([[60, 10, 30]] * 9, thread_count=2, type=["X", "Quantize", "X"], **work)
    found = profile.findings.set_index("kind")
    expected = {
        "dominant": 0.6,
        "type": 0.9,
        "fallback": 0.3,
        "memory": 0.1,
        "conversion": 0.1,
        "idle": 0.5,
        "fusion": 1,
    }
    assert found.value.to_dict() == pytest.approx(expected)
    assert found.text["fallback"] == "1 workload fell back to B, taking 30% of the time (30 µs): c (30%). no kernel."
    page = profile._repr_html_()
    assert page.index("a is the slowest layer, with 60%") < page.index("<table")


def test_a_doubtful_measurement_is_the_first_finding():
    assert made_up([[10, 1, 1], [20, 1, 1]] * 5).findings.kind[0] == "noisy"
    busy = Conditions(wall_s=1, cpu_s=1.2, waiting_s=0.7, preemptions=300, load=3, cores=2)
    assert made_up([[10, 1, 1]] * 10, conditions=busy).findings.kind[0] == "busy"


def test_an_endless_profile_stops_before_it_fills_the_memory(monkeypatch):
    model = armnb.compile(conv_abs()[0])
    monkeypatch.setattr(armnb.limits, "total_bytes", 2**20)
    with pytest.raises(armnb.LimitError, match="a profile of 1,000,000,002 runs"):
        model.profile(runs=10**9)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda profile: pickle.loads(pickle.dumps(profile))])
def test_a_profile_can_be_copied_and_pickled(duplicate):
    profile = armnb.compile(conv_abs()[0]).profile()
    other = duplicate(profile)
    pd.testing.assert_frame_equal(other.executions, profile.executions)
    assert other.machine == profile.machine


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.profile(runs=0), "runs must be a whole number"),
        (lambda model: model.profile(runs=2).summary("colour"), "a summary can be by"),
        (lambda model: model.profile(runs=2).plot(2), "inferences 0 to 1"),
        (lambda model: model.profile(runs=2).plot(by="colour"), "a timeline can be by"),
        (lambda model: model.profile(runs=2).plot_top(0), "count must be a whole number"),
        (lambda model: model.record().profile, "no call was recorded"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(armnb.Error, match=message):
        call(armnb.compile(conv_abs()[0]))
