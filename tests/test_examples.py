import itertools

import numpy as np
import pytest
from safetensors.numpy import save_file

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


def test_resnet18_is_built_from_its_file(tmp_path):
    """He et al. give 1.8 billion multiply-adds, and torchvision's model has 11,689,512 trained parameters."""
    shapes = {"conv1.weight": (64, 3, 7, 7), "fc.weight": (1000, 512), "fc.bias": (1000,)}
    norms = {"bn1": 64}
    for stage, block in itertools.product(range(1, 5), range(2)):
        name, width = f"layer{stage}.{block}", 32 << stage
        inputs = width // 2 if stage > 1 and not block else width
        shapes |= {f"{name}.conv1.weight": (width, inputs, 3, 3), f"{name}.conv2.weight": (width, width, 3, 3)}
        norms |= dict.fromkeys([f"{name}.bn1", f"{name}.bn2"], width)
        if inputs < width:
            shapes[f"{name}.downsample.0.weight"], norms[f"{name}.downsample.1"] = (width, inputs, 1, 1), width
    shapes |= {
        f"{n}.{part}": (w,) for n, w in norms.items() for part in ("running_mean", "running_var", "bias", "weight")
    }
    save_file({name: np.ones(shape, np.float32) for name, shape in shapes.items()}, tmp_path / "weights")

    summary = armnb.examples.resnet18(tmp_path / "weights").summary().set_index("layer")
    assert summary.parameters.drop("normalize").sum() - 2 * sum(norms.values()) == 11_689_512
    assert summary.query("type == 'Convolution2d'").operations.sum() / 2 == pytest.approx(1.8e9, rel=0.01)
    with pytest.raises(armnb.Error, match="cannot get the weights"):
        armnb.examples.resnet18(tmp_path / "lost")
