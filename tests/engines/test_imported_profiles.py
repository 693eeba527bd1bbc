"""Profiles of benchmark_model, and what the network adds to any imported profile."""

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.profiling_info_pb2 import BenchmarkProfilingData

import armnb
from support.profiles import MACHINE
from support.tflite_files import small_model

CONVOLUTION, MEAN = "Convolution (NHWC, F32) IGEMM", "Mean (ND) Reduce"
ROWS = [
    (CONVOLUTION, f"Delegate/{CONVOLUTION}:0", 120),
    (MEAN, f"Delegate/{MEAN}:1", 8),
    ("SOFTMAX", "[scores, x]:2", 3),
]


def table(title, rows, is_csv):
    """In the layout of TensorFlow's StatsCalculator, which prints benchmark_model's tables."""
    lines = [f"{'=' * 30} {title} {'=' * 30}"]
    if is_csv:
        lines.append("node type, first, avg_ms, %, cdf%, mem KB, times called, name")
        lines += [f"{kind}, 0.5, {us / 1e3}, 1.5%, 20%, 0, 1, {name.replace(',', chr(9))}" for kind, name, us in rows]
    else:
        lines.append("\t     [node type]\t  [first]\t [avg ms]\t     [%]\t  [cdf%]\t  [mem KB]\t[times called]\t[Name]")
        lines += [
            f"\t{kind:>24}\t0.500\t{us / 1e3:9.3f}\t 1.500%\t20.000%\t 0.000\t  1\t{name}" for kind, name, us in rows
        ]
    return "\n".join(lines) + "\n\n"


def written(kind):
    if kind == "proto":
        data = BenchmarkProfilingData(model_name="model.tflite")
        graph = data.runtime_profile.subgraph_profiles.add(subgraph_name="Primary graph")
        for order, (node_type, name, us) in reversed(list(enumerate(ROWS))):
            times = {"avg": us, "sum": 50 * us, "count": 50}
            graph.per_op_profiles.add(node_type=node_type, name=name, run_order=order, inference_microseconds=times)
        return data.SerializeToString()
    log = "INFO: Inference timings in us: Init: 900, First inference: 500, Warmup (avg): 150, Inference (avg): 140\n"
    parts = [
        log * (kind == "text") + "Profiling Info for Benchmark Initialization:\n",
        table("Run Order", [("ModifyGraphWithDelegate", "ModifyGraphWithDelegate/0", 800)], kind == "csv"),
        "Operator-wise Profiling Info for Regular Benchmark Runs:\n",
        table("Run Order", ROWS, kind == "csv"),
        table("Top by Computation Time", ROWS[:2], kind == "csv"),
        "Timings (microseconds): count=50 first=500 curr=130 min=125 max=500 avg=131 std=4\n",
    ]
    return "".join(parts).encode()


@pytest.mark.parametrize("kind", ["text", "csv", "proto"])
def test_benchmark_model(tmp_path, kind):
    (path := tmp_path / "phone").write_bytes(written(kind))
    alone = armnb.load_profile(path)
    assert alone.workloads[["type", "workload", "median_us"]].values.tolist() == list(map(list, ROWS))
    assert alone.latency_us == (140 if kind == "text" else 131)
    assert "means of 50 runs" in alone.findings.query("kind == 'omitted'").text.iloc[0]

    net = armnb.load(small_model().save(tmp_path))
    profile = armnb.load_profile(path, network=net)
    assert profile.workloads.workload.tolist() == ["conv_2d_0+relu6_0", "mean_1", "softmax_2"]
    assert profile.workloads.gops[0] == pytest.approx(8 * 8 * 4 * (2 * 27 + 1) / 120e3)
    assert "without roofs" in profile.roofline().axes[0].get_title("left")
    assert armnb.load_profile(path, network=net, machine=MACHINE).workloads.of_limit.notna().all()
    assert set(armnb.compare(armnb.compile(net), profile).layers.match) == {"both"}
    profile.save(tmp_path / "report.html")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (written("text").replace(b"0.120", b"0.1?0"), "not a valid row of its table"),
        (written("csv").rpartition(b"SOFTMAX")[0], "cut short"),
        (written("text").partition(b"Operator-wise")[0], "enable_op_profiling"),
        (written("proto")[:-5], "damaged or cut short"),
    ],
    ids=["a damaged time", "cut short", "only the start", "half a proto"],
)
def test_damaged_files_of_benchmark_model(tmp_path, content, message):
    (path := tmp_path / "phone").write_bytes(content)
    with pytest.raises(armnb.FileError, match=message):
        armnb.load_profile(path)


def test_a_profile_of_onnx_runtime_gets_work_and_a_warm_up(tmp_path):
    armnb.examples.digits().save(model := tmp_path / "digits.onnx")
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = onnxruntime.InferenceSession(model, options)
    for _ in range(5):
        session.run(None, {"image": np.zeros((4, 8, 8, 1), np.float32)})
    path, net = session.end_profiling(), armnb.load(model)

    profile = armnb.load_profile(path, network=net, warmup=2, sizes={net.sizes[0]: 4})
    assert profile.inferences.duration_us.tolist() == armnb.load_profile(path).inferences.duration_us.tolist()[2:]
    assert set(profile.warmup.inference) == {-2, -1}
    assert profile.workloads.operations.sum() == pytest.approx(
        net.summary({"image": (4, 8, 8, 1)}).operations.sum(), 0.02
    )
    with pytest.raises(armnb.Error, match="leaves nothing"):
        armnb.load_profile(path, warmup=5)
    with pytest.raises(armnb.Error, match="network=net"):
        armnb.load_profile(path).roofline()
    with pytest.raises(armnb.Error, match="give the network that was profiled"):
        armnb.load_profile(path, network=small_model("other").save(tmp_path))
