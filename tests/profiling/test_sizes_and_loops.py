"""Profiles of calls whose sizes change, and of workloads that run inside others."""

import time

import numpy as np
import pandas as pd
import pytest

import armnb
from armnb.runtime import calls, planner
from support.control import collatz
from support.decoder import WIDTH, decoder, decoder_inputs

LENGTHS = [(0, 9), *((past, 1) for past in range(9, 14)), (13, 1)]


@pytest.fixture(scope="module")
def generation():
    model = armnb.compile(decoder(), threads=1)
    with model.record() as recording:
        for past, new in LENGTHS:
            model.run(decoder_inputs(1, past, new))
    return recording.profile


def test_each_inference_tells_its_sizes_and_its_planning(generation):
    inferences = generation.inferences
    assert [(sizes["past"], sizes["sequence"]) for sizes in inferences.sizes] == LENGTHS
    assert (inferences.plan_us > 0).tolist() == [True] * 6 + [False]
    working = generation.executions.groupby("inference").duration_us.sum()
    assert (inferences.plan_us + working <= inferences.duration_us).all()
    assert {"planning", "sizes"} <= set(generation.findings.kind) or generation.is_busy


def test_slow_planning_is_part_of_the_inference_and_a_finding(monkeypatch):
    model, usual = armnb.compile(decoder()), planner.Plan
    monkeypatch.setattr(planner, "Plan", lambda *arguments: time.sleep(0.05) or usual(*arguments))
    with model.record() as recording:
        model.run(decoder_inputs(1, 2, 3))
    (inference,) = recording.profile.inferences.itertuples()
    assert inference.duration_us > inference.plan_us >= 50_000
    assert "Planning for new sizes takes" in recording.profile.findings.set_index("kind").text["planning"]


def test_a_workload_is_counted_once_with_the_work_of_each_call(generation):
    assert generation.workloads.workload.is_unique
    prompt, tokens = generation.select(sequence=9), generation.select(seq=1)
    assert (len(prompt.inferences), len(tokens.inferences)) == (1, 6)
    for profile, rows in (prompt, 9), (tokens, 1):
        for frame in profile.summary(), profile.workloads:
            assert frame.set_index("layer").operations["query_0"] == 2 * rows * WIDTH * WIDTH
    assert tokens.workloads.set_index("layer").output_shapes["<scores>"] == ((1, 1, 14),)
    assert prompt.workloads.set_index("layer").output_shapes["<scores>"] is None
    assert prompt.workloads.set_index("layer").shape_formula["<scores>"].endswith("[1, sequence, past + sequence]")
    with pytest.raises(armnb.Error, match=r"no inference had.*sequence was \[1, 9\]"):
        generation.select(sequence=2)


def loop_profile(iterations, start=0):
    return armnb.compile(collatz(), threads=1).profile([np.array(iterations), np.array(start)], runs=2, warmup=1)


def test_children_lie_inside_their_parent_and_each_microsecond_counts_once():
    profile = loop_profile(100, start=6)
    first = profile.executions.query("inference == 0")
    (loop,) = first.query("workload == 'loop'").itertuples()
    assert pd.isna(loop.parent)
    assert first.query("workload == 'loop/body/if'").parent.tolist() == ["loop"] * 8
    assert first.query("workload == 'loop/body/if/else_branch/triple'").parent.tolist() == ["loop/body/if"] * 2
    children = first[first.parent.notna()]
    assert ((children.start_us >= loop.start_us) & (children.end_us <= loop.end_us)).all()
    outermost = profile.executions[profile.executions.parent.isna()].duration_us.sum()
    assert profile.summary().total_us.sum() == pytest.approx(outermost)


def test_a_long_loop_takes_bounded_memory_and_still_adds_up():
    short, long = loop_profile(2000), loop_profile(8000)
    assert len(long.executions) == len(short.executions) < 2 * 5 * calls.MOST_EVENTS
    first = long.executions.query("inference == 0")
    assert first.groupby("workload").repeats.sum()["loop/body/if/then_branch/half"] == 8000
    assert first.end_us[first.parent.notna()].max() <= first.end_us[first.workload == "loop"].item()
    assert long.summary().set_index("layer").operations["loop/body/if/then_branch/half"] == 8000


def test_such_profiles_are_saved_whole_and_drawn(generation, tmp_path):
    for profile in generation, generation.select(past=0), loop_profile(600):
        profile.save(tmp_path / "profile.json")
        loaded = armnb.load_profile(tmp_path / "profile.json")
        for frame in "executions", "inferences", "workloads":
            pd.testing.assert_frame_equal(getattr(loaded, frame), getattr(profile, frame))
        for picture in loaded.plot(), loaded.plot(by="thread"), loaded.roofline(), loaded.plot_spread():
            assert picture._repr_png_()
        assert "loop" in loaded._repr_html_() or "query_0" in loaded._repr_html_()


def test_a_sweep_takes_sizes_or_inputs():
    rows = armnb.sweep(decoder(), 1, sizes=[{"past": 4, "sequence": 1}, {"nonsense": 1}], runs=2, progress=False)
    assert rows.sizes[0] == {"batch": 1, "sequence": 1, "past": 4, "total": 5}
    assert "names no size" in rows.error[1]
    assert armnb.sweep(decoder(), 1, inputs=decoder_inputs(2, 3, 1), runs=2, progress=False).sizes[0]["batch"] == 2
