import io
from itertools import combinations

import numpy as np
import pytest
from matplotlib.figure import Figure

import armnb
from armnb import layers
from support.profiles import HOSTILE, made_up

PLOTS = {
    "timeline": lambda profile, **ax: profile.plot(**ax),
    "threads": lambda profile, **ax: profile.plot(by="thread", **ax),
    "top": lambda profile, **ax: profile.plot_top(**ax),
    "spread": lambda profile, **ax: profile.plot_spread(**ax),
    "roofline": lambda profile, **ax: profile.roofline(**ax),
    "arena": lambda profile, **ax: profile.plot_arena(**ax),
    "differences": lambda profile, **ax: armnb.compare(profile, profile).plot(**ax),
}


def chain(names):
    net = armnb.Network(names[0])
    x = net.input("x", (64,))
    for name in names:
        x = net.add(layers.Softmax(), x, name=name)
    net.output(x, "y")
    return armnb.compile(net).profile(runs=5)


def test_the_timeline_has_a_bar_for_each_workload_of_the_median_inference():
    profile = made_up([[1, 10, 4], [3, 20, 4], [2, 90, 4]], type=["X", "Y", "X"], reason=["", "", "why"])
    (ax,) = profile.plot().axes
    bars = [path.get_extents().intervalx.tolist() for group in ax.collections for path in group.get_paths()]
    assert bars == [[0, 3], [3, 23], [23, 27]]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b", "c"]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["Y  77%", "X  23%", "fell back"]
    assert profile.plot(-1).axes[0].get_title("left") == "known, inference 2: 96 µs"


def test_the_roofline_puts_a_workload_at_its_intensity_and_rate():
    (ax,) = made_up([[10, 1, 1]], operations=[800_000, 0, 0], bytes=[1000, 8, 8]).roofline().axes
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), [[800, 80]])
    assert [line.get_label() for line in ax.lines] == ["float32: 100 Gop/s", "L1: 50 GB/s", "memory: 10 GB/s"]


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("plot", PLOTS)
def test_layer_names_stay_text_on_given_axes(plot):
    figure = Figure()
    assert PLOTS[plot](chain(HOSTILE[1:] + HOSTILE[:1]), ax=figure.add_subplot()) is figure
    figure.savefig(io.BytesIO())  # broken TeX would raise here


def test_layer_names_stay_text_in_html():
    profile = chain(HOSTILE)
    for page in profile._repr_html_(), armnb.compare(profile, profile)._repr_html_():
        assert "<img" not in page
        assert "&lt;img" in page


@pytest.mark.parametrize("count", [1, 500])
def test_no_two_labels_collide(count):
    profile = chain([f"block_{number}/softmax" for number in range(count)])
    for name, plot in PLOTS.items():
        figure = plot(profile)
        figure.draw_without_rendering()
        boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels() if label.get_text()]
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2)), name
