import io
import time

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import armnb
from armnb import layers
from armnb.profiling import Profile
from support import conv_abs

HOSTILE = "<script>alert(1)</script> $\\frac{$ & 層\n\x00"


@pytest.fixture
def known():
    """Three workloads in three inferences, with durations in microseconds that are easy to add up."""
    durations = np.array([[1, 10, 4], [3, 20, 4], [2, 90, 4]]) * 1000
    spans = np.column_stack([starts := 7_000_000 + np.arange(3) * 100_000, starts + durations.sum(axis=1)])
    ends = starts[:, None] + durations.cumsum(axis=1)
    names = ["a", "b", "c"]
    columns = {"workload": names, "layer": names, "type": ["X", "Y", "X"], "backend": "B", "kernel": "k"}
    workloads = pd.DataFrame(columns | {"reason": ["", "", "why"]})
    return Profile("known", 1, workloads, np.stack([ends - durations, ends], axis=-1), spans)


def test_executions(known):
    frame = known.executions
    labels = ["inference", "workload", "layer", "type", "backend", "kernel"]
    assert list(frame) == [*labels, "start_us", "end_us", "duration_us"]
    assert frame.iloc[4].tolist() == [1, "b", "b", "Y", "B", "k", 103, 123, 20]


def test_summary(known):
    assert known.summary()[["layer", "median_us", "min_us", "max_us"]].values.tolist() == [
        ["b", 20, 10, 90],
        ["c", 4, 4, 4],
        ["a", 2, 1, 3],
    ]
    assert known.summary("type")[["type", "workloads", "median_us", "share"]].values.tolist() == [
        ["Y", 1, 20, 20 / 26],
        ["X", 2, 6, 6 / 26],
    ]
    assert known.headline == "known: 27.0 µs an inference (median of 3), threads=1, 3 workloads, 1 fell back"


def test_the_plot_has_a_bar_for_each_workload_of_the_median_inference(known):
    (ax,) = known.plot().axes
    bars = [path.get_extents().intervalx.tolist() for group in ax.collections for path in group.get_paths()]
    assert bars == [[0, 3], [3, 23], [23, 27]]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b", "c"]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["Y  74%", "X  26%", "fell back"]


def test_plot_on_given_axes(known):
    ax = (figure := Figure()).add_subplot()
    assert known.plot(-1, ax=ax) is figure
    assert ax.get_title("left") == "known, inference 2: 96 µs"


@pytest.mark.parametrize("optimize", [True, False])
def test_timestamps_are_ordered_and_on_the_real_clock(backend, optimize):
    model = armnb.compile(armnb.examples.digits(), backend, optimize=optimize)
    start = time.monotonic_ns()
    profile = model.profile(runs=4)
    elapsed_us = (time.monotonic_ns() - start) / 1e3
    assert len(profile.executions) == 4 * len(model.workloads)
    assert (np.diff(profile.executions[["start_us", "end_us"]].to_numpy().ravel()) >= 0).all()
    spans = profile.executions.groupby("inference").agg({"start_us": "min", "end_us": "max"})
    assert (profile.inferences.start_us <= spans.start_us).all()
    assert (spans.end_us <= profile.inferences.end_us).all()
    assert 0 < profile.executions.duration_us.sum() <= profile.inferences.end_us.max() <= elapsed_us


@pytest.mark.filterwarnings("ignore:Glyph")
def test_layer_names_stay_text():
    net = armnb.Network(HOSTILE)
    net.output(net.add(layers.Softmax(), net.input("x", (3,)), name=HOSTILE))
    profile = armnb.compile(net).profile()
    assert "<script>" not in profile._repr_html_()
    profile.plot().savefig(picture := io.BytesIO())
    assert picture.getvalue().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.profile(runs=0), "runs is a whole number"),
        (lambda model: model.profile(runs=2).summary("colour"), "a summary is by"),
        (lambda model: model.profile(runs=2).plot(2), "inferences 0 to 1"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(armnb.Error, match=message):
        call(armnb.compile(conv_abs()[0]))
