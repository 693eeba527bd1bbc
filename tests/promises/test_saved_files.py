"""What a release has saved opens, whole. The files here were written by that release, and are never written again."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import armnb

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))
JUDGEMENTS = {"of_limit", "bound"}  # worked out when a profile is read, by rules that may improve


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


def calls_in(path):
    """For each call in turn, its "inputs" and its "expected" outputs."""
    calls = {}
    with np.load(path) as arrays:
        for key, array in arrays.items():
            number, side, tensor = key.split("/", 2)
            calls.setdefault(int(number), {"inputs": {}, "expected": {}})[side][tensor] = array
    return [calls[number] for number in sorted(calls)]


@pytest.mark.parametrize("backends", [["CpuAcc", "CpuRef"], ["CpuRef"]], ids="+".join)
def test_networks_load_and_give_their_results(release, backends, tmp_path):
    with zipfile.ZipFile(release / "networks.zip") as archive:
        archive.extractall(tmp_path)
    paths = sorted(tmp_path.glob("*.armnb"))
    assert {"state", "quantized", "free", "AddSimpleInt8Test"} <= {path.stem for path in paths}
    for path in paths:
        net = armnb.load(path)
        model = armnb.compile(net, backends)
        for call in calls_in(path.with_suffix(".npz")):
            results = model.run(call["inputs"])
            assert list(results) == list(call["expected"]), path.stem
            for tensor in net.outputs:
                result, expected = results[tensor.name], call["expected"][tensor.name]
                assert (result.dtype, result.shape) == (expected.dtype, expected.shape), path.stem
                allowed = 1 if tensor.quantization else 1e-4
                np.testing.assert_allclose(result.astype(float), expected.astype(float), 1e-4, allowed, True, path.stem)


def test_a_profile_has_the_frames_that_it_had(release, tmp_path):
    profile = armnb.load_profile(release / "profile.json")
    profile.save(tmp_path / "again.json")
    for each in profile, armnb.load_profile(tmp_path / "again.json"):
        for name, columns in json.loads((release / "profile-frames.json").read_text()).items():
            frame = getattr(each.timeline if hasattr(each.timeline, name) else each, name)
            now = json.loads(frame.to_json(double_precision=15))
            for column in columns.keys() - JUDGEMENTS:
                values = list(now[column].values())
                assert values == columns[column] or values == pytest.approx(columns[column]), f"{name}.{column}"
        assert (each.name, each.thread_count, each.machine.host) == ("recorded", 2, "example")
        assert each.conditions.wall_s > 0


def test_a_profile_can_be_shown(release):
    profile = armnb.load_profile(release / "profile.json")
    assert "dense" in profile._repr_html_()
    for plot in profile.plot, profile.plot_top, profile.plot_spread, profile.plot_arena, profile.roofline:
        assert plot().axes[0].get_title("left").startswith("recorded")
    assert set(armnb.compare(profile, profile).layers.match) == {"both"}
