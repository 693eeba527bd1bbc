import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armnb
from armnb.layers import ElementwiseBinary

IMAGES = armnb.examples.digit_images()[0]


def test_only_the_calls_inside_the_block_count():
    model = armnb.compile(armnb.examples.digits())
    expected = model(IMAGES[:1])
    with model.record(warmup=1) as outer:
        model(IMAGES[:1])
        with model.record() as inner:
            np.testing.assert_array_equal(model(IMAGES[:1]), expected)
        assert len(outer.profile.inferences) == 1
        model.run({"image": IMAGES[:1]})
    model(IMAGES[:1])
    assert (len(outer.profile.inferences), len(inner.profile.inferences)) == (2, 1)
    assert set(outer.profile.warmup.inference) == {-1}


def test_calls_from_several_threads_and_of_several_shapes():
    model, together = armnb.compile(armnb.examples.digits(), threads=2), threading.Barrier(3)

    def call(batch):
        together.wait()
        for _ in range(10):
            model(IMAGES[:batch])

    with model.record() as recording, ThreadPoolExecutor(3) as pool:
        list(pool.map(call, [1, 1, 64]))
    profile = recording.profile
    assert profile.inferences.thread.value_counts().to_dict() == {0: 10, 2: 10, 4: 10}
    (formula,) = profile.workloads.query("layer == 'pool'").shape_formula
    assert formula == "[batch, 8, 8, 32] -> [batch, 4, 4, 32]"
    assert len(profile.summary()) == 5
    spans = profile.threads.merge(profile.inferences, on="inference", suffixes=("", "_call"))
    assert len(profile.executions) == 30 * 5
    assert ((spans.start_us_call <= spans.start_us) & (spans.end_us <= spans.end_us_call)).all()
    assert (spans.thread // 2 * 2 == spans.thread_call).all()
    for picture in profile.plot(by="thread"), profile.plot_spread(), profile.plot_arena():
        assert picture._repr_png_()


def test_state_advances_and_a_failed_call_is_left_out():
    net = armnb.Network()
    total = net.variable(np.array([64], np.int32))
    net.assign(total, result := net.add(ElementwiseBinary("Div"), total, net.input("x", (1,), "int32")))
    net.output(result)
    model = armnb.compile(net)
    with model.record() as recording:
        model([2])
        with pytest.raises(armnb.Error):
            model([0])
        assert model([2]) == 16
    assert len(recording.profile.inferences) == 2
