import os
import subprocess
import sys

import numpy as np
import pytest

import armnb
from armnb.profiling import Comparison, Conditions, conditions
from armnb.profiling.conditions import Watch
from support import single
from support.profiles import made_up


def drifting(rng, rounds, slowdown):
    """Times with a long tail, on a machine whose speed wanders by far more than the difference sought."""
    speed = np.exp(rng.normal(0, 0.05, (rounds, 1)).cumsum(axis=0))
    a, b = (speed * size * (1 + rng.exponential(0.04, (rounds, 1))) for size in (100, 100 * slowdown))
    return Comparison(made_up(a, "a"), made_up(b, "a"), rounds)


def test_turns_cancel_drift():
    rng = np.random.default_rng(0)
    assert sum(drifting(rng, 60, 1).verdict == "same" for _ in range(40)) >= 38
    assert sum(drifting(rng, 60, 1.05).verdict == "slower" for _ in range(20)) >= 18


def test_few_rounds_still_hold_the_truth():
    rng, truth = np.random.default_rng(0), 2
    pairs = ([made_up(size * rng.lognormal(0, 0.3, (8, 1)), "a") for size in (100, 100 * truth)] for _ in range(100))
    assert sum(low <= truth <= high for low, high in (Comparison(*pair, 8).interval for pair in pairs)) >= 93


def test_a_profile_that_drifts_in_itself_gives_a_wide_interval():
    steady, drifts = made_up(np.full((100, 1), 100), "a"), made_up(np.linspace(90, 130, 100)[:, None], "a")
    assert armnb.compare(steady, made_up(np.full((100, 1), 110), "a")).verdict == "slower"
    assert armnb.compare(steady, drifts).ratio == pytest.approx(1.1, abs=1e-4)
    assert armnb.compare(steady, drifts).verdict == "same"
    assert armnb.compare(made_up([[1]], "a"), made_up([[9]], "a")).interval == (0, np.inf)


def test_layers_are_matched_through_fusion_and_the_rest_is_shown():
    a = made_up([[10, 5, 2]] * 5, ["conv", "relu", "old"])
    b = made_up([[12, 1]] * 5, ["conv", "new"], fused=[("relu",), ()])
    comparison = armnb.compare(a, b)
    assert comparison.layers[["layer", "match", "difference_us", "a_workloads"]].values.tolist() == [
        ["conv", "both", -3, ("conv", "relu")],
        ["old", "only a", -2, ("old",)],
        ["new", "only b", 1, ()],
    ]
    assert comparison.layers.ratio.tolist() == pytest.approx([0.8, np.nan, np.nan], nan_ok=True)
    assert (comparison.ratio, comparison.verdict) == (pytest.approx(13 / 17), "faster")
    assert "Nothing in a matches 1 workload of b, with 1 µs." in comparison.notes


@pytest.mark.parametrize("options", [{"optimize": False}, {"backends": "CpuRef"}, {"threads": 2}])
def test_two_models_run_in_turns(options):
    net = armnb.examples.digits()
    comparison = armnb.compare(armnb.compile(net, threads=1), armnb.compile(net, **options), seconds=0)
    assert set(comparison.layers.query("match == 'both'").layer) == {"conv1", "conv2", "pool", "dense", "softmax"}
    assert set(comparison.layers.query("match != 'both'").type) <= {"Input", "Constant", "Output"}
    assert comparison.interval[0] < comparison.ratio < comparison.interval[1]


def test_the_same_floats_serve_a_quantized_input():
    floats = np.ones((2, 3), np.float32)
    a, b = (single(armnb.layers.Softmax(), x)[0] for x in (floats, (floats.astype(np.int8), (0.1, 0))))
    assert armnb.compare(armnb.compile(a), armnb.compile(b), floats, seconds=0).layers.match.tolist() == ["both"]


def test_a_busy_machine_overrules_a_tight_interval():
    busy = Conditions(wall_s=1, cpu_s=1.2, waiting_s=0.7, preemptions=300, load=3, cores=2)
    comparison = armnb.compare(made_up([[10]] * 20, "a"), made_up([[20]] * 20, "a", conditions=busy))
    assert comparison.interval[0] > 1
    assert comparison.headline.startswith("Too busy to judge")
    assert "waited for a core for 0.70 s" in comparison._repr_html_()
    assert not Conditions(wall_s=1, cpu_s=2, waiting_s=0.7, preemptions=300, load=3, cores=2).is_busy


@pytest.mark.skipif(sys.platform != "linux", reason="pins processes")
def test_a_busy_neighbour_is_noticed():
    core = min(os.sched_getaffinity(0))
    model = armnb.compile(armnb.examples.digits(), cores=[core])
    spin = f"import os; os.sched_setaffinity(0, [{core}]); print(flush=True)\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE) as neighbour:
        try:
            neighbour.stdout.readline()
            comparison = armnb.compare(model, model, armnb.examples.digit_images()[0], seconds=0.5)
        finally:
            neighbour.kill()
    assert comparison.verdict == "busy"
    assert comparison.a.conditions.preemptions > 0


def test_a_wait_that_began_earlier_does_not_make_a_short_profile_busy(monkeypatch):
    monkeypatch.setattr(conditions, "_waits", iter([{"a": 0, "b": 0}, {"a": 10**12, "b": 10**12}]).__next__)
    seen = Watch().read(running_s=0)
    assert seen.waiting_s == seen.wall_s


def test_sleeping_between_calls_is_not_waiting():
    watch = Watch()
    subprocess.run(["sleep", "0.3"], check=True)
    assert not watch.read(running_s=0).is_busy


def test_bad_arguments():
    profile = made_up([[1, 1, 1]])
    with pytest.raises(armnb.Error, match="not Network"):
        armnb.compare(armnb.examples.digits(), profile)
    with pytest.raises(armnb.Error, match="inputs= is only for models"):
        armnb.compare(profile, profile, [1])
