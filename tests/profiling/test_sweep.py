import platform
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

import armnb
from support import conv_abs
from support.tflite_files import small_model


def assert_no_overlap(frame):
    ordered = frame.sort_values("started")
    assert (ordered.finished.iloc[:-1].to_numpy() <= ordered.started.iloc[1:].to_numpy()).all()


def test_every_combination_is_a_row_and_so_is_a_failure(tmp_path, capsys):
    models, shapes = (
        {"digits": armnb.examples.digits(), "lost": tmp_path / "lost.onnx"},
        [(2, 8, 8, 1), {"image": (1, 9)}],
    )
    frame = armnb.sweep(models, [1, 2], ["CpuRef", ["CpuAcc", "CpuRef"]], shapes=shapes, runs=2, keep_profiles=True)
    assert len(frame) == 16
    good = frame[frame.error.isna()]
    assert good[["model", "threads", "backends", "shapes", "workloads"]].values.tolist() == [
        ["digits", threads, backends, "2x8x8x1", count]
        for threads in (1, 2)
        for backends, count in (("CpuRef", 7), ("CpuAcc+CpuRef", 5))
    ]
    assert good.median_us.tolist() == [profile.latency_us for profile in good.profile]
    assert frame.query("model == 'digits' and shapes == '1x9'").error.str.contains("input 'image' has shape").all()
    assert frame.query("model == 'lost'").error.str.contains("lost.onnx").all()
    assert set(frame.machine) == {platform.node()}
    assert "8/8" in capsys.readouterr().err


def test_threads_take_turns():
    with ThreadPoolExecutor(4) as pool:
        frame = armnb.sweep([conv_abs()[0]] * 4, threads=[1, 2], executor=pool, progress=False)
    assert frame.model.nunique() == 4
    assert frame.error.isna().all()
    assert_no_overlap(frame)


def test_a_pool_that_takes_nothing_gives_rows_with_errors():
    (pool := ThreadPoolExecutor()).shutdown()
    assert armnb.sweep(conv_abs()[0], executor=pool, progress=False).error.str.contains("shutdown").all()


def test_on_a_dask_cluster(tmp_path):
    models = [armnb.examples.digits(), small_model().save(tmp_path)]
    options = {"n_workers": 2, "threads_per_worker": 2, "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        frame = armnb.sweep(models, [1, 2], ["CpuAcc", "CpuRef"], client.get_executor(), keep_profiles=True)
        assert armnb.sweep(models[0], executor=client).median_us[0] > 0
    assert frame.error.isna().all()
    assert [len(profile.inferences) for profile in frame.profile] == [20] * 8
    assert_no_overlap(frame)


@pytest.mark.parametrize(
    ("options", "message"), [({"executor": 3}, "executor must be"), ({"backends": "GpuAcc"}, "no backend")]
)
def test_bad_arguments(options, message):
    with pytest.raises(armnb.Error, match=message):
        armnb.sweep(conv_abs()[0], **options)


def test_shapes_may_give_the_sizes_of_free_dimensions():
    net = armnb.Network()
    tokens, mask = (net.input(name, ("batch", "length", width)) for name, width in (("tokens", 4), ("mask", 1)))
    net.output(net.add(armnb.layers.ElementwiseBinary("Mul"), tokens, mask))
    shapes = [{"length": 8}, {"length": 3, "batch": 2}, {"lenght": 8}, {"tokens": 8}, {"length": -1}]
    frame = armnb.sweep(net, shapes=shapes, runs=1, progress=False)
    assert frame.shapes[:2].tolist() == ["1x8x4, 1x8x1", "2x3x4, 2x3x1"]
    assert frame.error[2:4].str.contains("free dimensions ['batch', 'length']", regex=False).all()
    assert frame.error[4].startswith(("InputError", "GraphError"))
