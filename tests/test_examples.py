import numpy as np
import pytest

import armnb


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_the_digit_classifier_reads_images_it_has_not_seen(dtype, backend):
    images, labels = armnb.examples.digit_images()
    model = armnb.compile(armnb.examples.digits(dtype), backend)
    assert np.mean(model(images).argmax(axis=1) == labels) > 0.98
    assert model.inspect(images[:1])["dense"].dtype == dtype


def test_mobilenet_has_the_published_size_and_says_that_it_is_random():
    net = armnb.examples.mobilenet_v2()
    summary = net.summary()
    assert "random" in net.name
    assert summary.parameters.sum() == pytest.approx(3.47e6, rel=0.01)
    assert summary.operations[summary.parameters > 0].sum() == pytest.approx(2 * 300e6, rel=0.01)


def test_mobilenet_runs_alike_on_both_backends():
    net, image = armnb.examples.mobilenet_v2(96), np.random.default_rng(0).uniform(-1, 1, (1, 96, 96, 3))
    native, reference = (armnb.compile(net, backend)(image) for backend in ("CpuAcc", "CpuRef"))
    np.testing.assert_allclose(native, reference, rtol=1e-3)
    assert reference.max() > 5 * reference.min()
