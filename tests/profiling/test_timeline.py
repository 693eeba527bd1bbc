"""Arm NN's own structure test, on both backends."""

import pytest

import armnb
from support import conv_abs

ORDER = ["Input", "Weights", "Bias", "Conv2d", "Abs", "Output"]


def related(timeline, kind, head, tail):
    """The pairs of GUIDs that have this kind of relationship, between entities of these types."""
    types, links = timeline.entities.set_index("guid").type, timeline.relationships
    chosen = links[(links.kind == kind) & (links["head"].map(types) == head) & (links["tail"].map(types) == tail)]
    return list(zip(chosen["head"], chosen["tail"], strict=True))


def names(timeline, pairs):
    name = timeline.entities.set_index("guid").name
    return [(name[head], name[tail]) for head, tail in pairs]


@pytest.fixture
def timeline(backend):
    return armnb.compile(conv_abs()[0], backend, optimize=False).profile(runs=3).timeline


def test_structure(timeline, backend):
    entities = timeline.entities
    assert list(entities) == ["guid", "type", "name", "backend"]
    assert entities.guid.is_unique
    counts = {"network": 1, "layer": 6, "workload": 6, "inference": 3, "workload_execution": 18}
    assert entities.type.value_counts().to_dict() == counts
    assert set(entities.query("type == 'workload'").backend) == {backend}
    assert {*timeline.relationships["head"], *timeline.relationships["tail"]} == set(entities.guid)
    assert sorted(names(timeline, related(timeline, "child", "network", "layer"))) == [
        ("conv_abs", n) for n in sorted(ORDER)
    ]
    assert names(timeline, related(timeline, "child", "layer", "workload")) == [(name, name) for name in ORDER]
    assert set(names(timeline, related(timeline, "connection", "layer", "layer"))) == {
        ("Input", "Conv2d"), ("Weights", "Conv2d"), ("Bias", "Conv2d"), ("Conv2d", "Abs"), ("Abs", "Output"),
    }  # fmt: skip


def test_each_inference_executes_the_six_workloads_in_order(timeline):
    workload_of = {tail: head for head, tail in related(timeline, "execution_of", "workload", "workload_execution")}
    name, events = timeline.entities.set_index("guid").name, timeline.events
    assert list(events) == ["entity", "event", "time_us", "thread"]
    assert events.time_us.is_monotonic_increasing
    expected = []
    for _, inference in related(timeline, "execution_of", "network", "inference"):
        children = [
            tail for head, tail in related(timeline, "child", "inference", "workload_execution") if head == inference
        ]
        assert [name[workload_of[child]] for child in children] == ORDER
        inner = [(child, event) for child in children for event in ("start_of_life", "end_of_life")]
        expected += [(inference, "start_of_life"), *inner, (inference, "end_of_life")]
    assert list(zip(events.entity, events.event, strict=True)) == expected
    assert len(expected) == 3 * 14


def test_a_fused_workload_is_the_child_of_each_of_its_layers():
    timeline = armnb.compile(armnb.examples.digits()).profile(runs=1).timeline
    children = names(timeline, related(timeline, "child", "layer", "workload"))
    assert children[:2] == [("conv1", "conv1+relu1"), ("relu1", "conv1+relu1")]
    assert ("conv1", "relu1") in names(timeline, related(timeline, "connection", "layer", "layer"))
