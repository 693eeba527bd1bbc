"""Sizes that depend on values, spectra, sampling and noise, against ONNX Runtime or a formula."""

import numpy as np
import pytest
from onnx import TensorProto

import armnb


def test_what_follows_non_zero_is_sized_by_its_result(f):
    x = f.input("n", 4)
    picked = f.GatherND(x, f.Transpose(f.NonZero(f.Greater(x, f.input(name="limit")))))
    y = f.MatMul(f.Unsqueeze(picked, [1]), f.weights(1, 3))
    f.check(y, f.Shape(y), feeds=[{"n": 5, "limit": 0.3}, {"n": 5, "limit": 99}, {"n": 2, "limit": -99}])


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique_and_compress(f, axis, is_sorted):
    x, options = f.input(6, 3), {} if axis is None else {"axis": axis}
    distinct = f.Unique(f.Sign(x), sorted=is_sorted, outputs=4, **options)
    f.check(*distinct, f.Compress(x, f.input(3, dtype="bool", name="mask"), **options), feeds=[{"mask": [1, 0, 1]}])


def test_parameters_may_be_inputs(f):
    x, k = f.input(4, 6), f.input(1, dtype="int64", name="k")
    outputs = [*f.TopK(x, k, outputs=2), f.Reshape(x, f.Concat(k, [-1], axis=0)), f.Slice(x, k, [9], [1])]
    outputs += f.Expand(x, f.Concat(k, [1, 1], axis=0)), f.Pad(x, f.Concat(k, [0, 1], k, axis=0))
    f.check(*outputs, f.Range(f.Squeeze(k), 7, 2), f.Tile(x, f.Concat(k, k, axis=0)), feeds=[{"k": [2]}, {"k": [3]}])


@pytest.mark.parametrize("mode", ["constant", "edge"])
def test_pads_that_are_inputs_may_crop(f, mode):
    y = f.Pad(f.input(4, 6), f.input(4, dtype="int64", name="pads"), mode=mode)
    f.check(y, feeds=[{"pads": pads} for pads in ([1, 0, 2, 1], [-1, 2, 1, -3])])


def test_a_slice_takes_steps_that_are_an_input(f):
    steps = f.input(1, dtype="int64", name="steps")
    begin, end = (f.input(1, dtype="int64", name=name) for name in ("begin", "end"))
    cuts = ([1], [9], [2]), ([-2], [-99], [-1]), ([-99], [-99], [-1]), ([-99], [3], [1])
    feeds = [dict(zip(("begin", "end", "steps"), cut, strict=True)) for cut in cuts]
    f.check(f.Slice(f.input(2, 6), begin, end, [1], steps), feeds=feeds)


@pytest.mark.parametrize("center", [0, 1])
def test_suppression_of_many_boxes(f, center):
    boxes, scores = f.Abs(f.input(2, "n", 4)), f.input(2, 3, "n")
    most = f.input(1, dtype="int64", name="most")
    y = f.NonMaxSuppression(boxes, scores, most, [0.3], [-0.2], center_point_box=center)
    f.check(y, feeds=[{"n": 200, "most": [50]}, {"n": 30, "most": [2]}, {"n": 5, "most": [0]}])


@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("places", ["half_pixel", "output_half_pixel"])
def test_regions_that_overhang_or_are_tiny(f, samples, mode, places):
    regions = [[1.0, 2, 9, 11], [-6, -3, 5, 4], [10, 8, 25, 19], [3, 3, 3.2, 3.1], [5, 5, 5, 5]]
    options = {"coordinate_transformation_mode": places, "sampling_ratio": samples, "spatial_scale": 0.5, "mode": mode}
    f.check(f.RoiAlign(f.input(2, 3, 7, 8), regions, [0, 1, 1, 0, 1], output_height=3, output_width=2, **options))


def test_deformable_convolution_in_groups(f):
    f.opset = 19
    x, offsets, mask = f.input("n", 4, 6, 5), f.Mul(f.input("n", 24, 3, 4), 2.0), f.input("n", 12, 3, 4)
    options = {"group": 2, "offset_group": 2, "strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    f.check(f.DeformConv(x, f.weights(6, 2, 3, 2), offsets, f.weights(6), mask, **options), feeds=[{"n": 2}])


def test_blocks_fold_into_an_image_of_a_free_size(f):
    size = f.Shape(f.input("h", "w"))
    y = f.Col2Im(f.input(2, 12, "blocks"), size, [2, 3], strides=[2, 1], pads=[0, 1, 0, 1])
    f.check(y, feeds=[{"h": 4, "w": 3, "blocks": 6}, {"h": 7, "w": 5, "blocks": 15}])


@pytest.mark.parametrize("onesided", [0, 1])
def test_transforms_of_a_free_or_a_great_length(f, onesided):
    x, long = f.input(2, "n", 1), f.input(1, 5000, 1)
    spectrum = f.DFT(x, onesided=onesided)
    outputs = spectrum, f.DFT(spectrum, inverse=1), f.DFT(long, 8192, onesided=onesided)
    f.check(*outputs, feeds=[{"n": 16}, {"n": 7}], tolerance=2e-3)


def test_a_short_time_transform_with_a_long_window(f):
    f.check(f.STFT(f.input(2, "n", 1), 500, f.HannWindow(2048)), feeds=[{"n": 3100}], tolerance=2e-3)


def test_mel_weights(f):
    f.check(f.MatMul(f.input(2, 257), f.MelWeightMatrix(40, 512, 16000, 60.0, 7600.0)))


def test_noise_has_its_distribution_and_repeats_after_a_reset(f):
    x = f.input("n")
    outputs = f.RandomNormalLike(x, mean=3.0, scale=2.0), f.RandomUniformLike(x, low=-1.0, high=4.0, seed=1.0)
    net = armnb.load(f.save(*outputs, f.RandomNormalLike(x), f.Bernoulli(x), f.RandomUniform(shape=[2, 3])))
    model, chances = armnb.compile(net), np.full(100_000, 0.2, np.float32)
    normal, uniform, other, coins, small = first = model(chances)
    np.testing.assert_allclose([normal.mean(), normal.std(), np.mean(normal > 7)], [3, 2, 0.02275], rtol=0.06)
    assert (uniform.min(), uniform.max(), uniform.mean()) == pytest.approx((-1, 4, 1.5), abs=0.02)
    assert abs(np.corrcoef(normal, other)[0, 1]) < 0.02
    assert (coins.mean(), small.shape) == (pytest.approx(0.2, abs=0.01), (2, 3))
    assert not any(map(np.array_equal, first, model(chances)))
    model.reset()
    for again in model, armnb.compile(net, "CpuRef"):
        np.testing.assert_allclose(again(chances)[0], normal, atol=1e-5)


def test_classes_are_drawn_by_their_softmax_and_anew_in_each_iteration(f):
    logits = f.input(1, 4)

    def draw(i, condition):
        return f.Identity(condition), f.Multinomial(logits, sample_size=5000, dtype=TensorProto.INT64)

    model = armnb.compile(armnb.load(f.save(f.Loop(4, True, body=f.loop_body(draw)))))
    classes = model(np.float32([[np.log(0.1), -np.inf, np.log(0.6), np.log(0.3)]]))
    np.testing.assert_allclose(np.bincount(classes.ravel()) / classes.size, [0.1, 0, 0.6, 0.3], rtol=0.06)
    assert len({row.tobytes() for row in classes}) == 4


@pytest.mark.parametrize("threshold", [0.5, 99.0])
def test_a_detectors_second_stage_also_runs_when_nothing_is_found(f, threshold):
    boxes = f.Mul(f.Abs(f.input(1, 20, 4)), 5.0)
    kept = f.NonMaxSuppression(boxes, f.input(1, 1, 20), [9], [0.4], [threshold])
    regions = f.Gather(f.Squeeze(boxes, [0]), f.Gather(kept, 2, axis=1))
    cells = f.RoiAlign(f.input(1, 3, 8, 8), regions, f.Gather(kept, 0, axis=1), output_height=3, output_width=3)
    scores = f.Softmax(f.Gemm(f.Flatten(f.Relu(f.Conv(cells, f.weights(4, 3, 3, 3)))), f.weights(4, 2)))
    f.check(scores, f.NonZero(f.Greater(scores, 0.5)), f.Unique(f.ArgMax(scores, axis=1)))
