"""Profiles that ONNX Runtime and Arm NN wrote: nested and damaged events, and finding each node's partner."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import armnb
from armnb.runtime.samples import sample_inputs
from support import shared
from support.onnx_files import OnnxFile
from support.tflite_files import small_model


def profiled_by_onnx_runtime(path, folder, feed=None, optimize=True):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "peer")
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    if feed is None:
        net = armnb.load(path)
        feed = {tensor.name: array for tensor, array in zip(net.inputs, sample_inputs(net), strict=True)}
    for _ in range(3):
        session.run(None, feed)
    return armnb.load_profile(session.end_profiling())


def partners(theirs, path):
    """For each of their workloads, the layers of armnb that it is set against, whichever side comes first."""
    ours = armnb.compile(armnb.load(path)).profile(runs=1)
    found = [
        {
            name: set("+".join(our_names).split("+")) - {""}
            for names, our_names in zip(*columns, strict=True)
            for name in names
        }
        for columns in (
            [armnb.compare(theirs, ours).layers[side] for side in ("a_workloads", "b_workloads")],
            [armnb.compare(ours, theirs).layers[side] for side in ("b_workloads", "a_workloads")],
        )
    ]
    assert found[0] == found[1]
    return found[0]


def test_the_nodes_inside_an_if_count_once(tmp_path):
    file = OnnxFile(tmp_path)
    x, condition = file.input(200, 200), file.input(dtype="bool", name="condition")
    nodes = [helper.make_node("MatMul", [x, x], ["square"], "inner"), helper.make_node("Abs", ["square"], ["size"])]
    branch = helper.make_graph(nodes, "branch", [], [helper.make_tensor_value_info("size", 1, None)])
    path = file.save(file.Neg(file.If(condition, then_branch=branch, else_branch=branch)))
    profile = profiled_by_onnx_runtime(path, tmp_path, {x: np.ones((200, 200), np.float32), condition: np.array(True)})
    assert profile.executions.type.tolist() == ["If", "Neg"] * 3
    assert profile.executions.duration_us.sum() <= profile.inferences.duration_us.sum()
    assert "6 executions inside an If" in profile.findings.set_index("kind").text["omitted"]


def test_nodes_without_names_find_their_layers_past_constant_nodes(tmp_path):
    file, expected = OnnxFile(tmp_path), {}
    x = file.input(4, 4)
    for number, code in enumerate(["Sin", "Sin", "Pow", "Sin", "Sin", "Pow", "Pow", "Sin"]):
        exponent = [file.Constant(value=numpy_helper.from_array(np.float32(3)))] if code == "Pow" else []
        expected[f"{code}_{number}"] = {f"{code.lower()}_{len(file.graph.node)}"}
        x = getattr(file, code)(x, *exponent)
    path = file.save(x)
    assert partners(profiled_by_onnx_runtime(path, tmp_path, optimize=False), path) == expected


def test_a_real_model_without_names(tmp_path):
    path = shared("models/ultraface_rfb_320_float32.onnx")
    found = partners(profiled_by_onnx_runtime(path, tmp_path), path)
    counted = [
        (place, node.op_type) for place, node in enumerate(onnx.load(path).graph.node) if node.op_type != "Constant"
    ]
    expected = {f"{code}_{number}": f"{code.lower()}_{place}" for number, (place, code) in enumerate(counted)}
    assert [
        name for name, layers in found.items() if layers and name in expected and expected[name] not in layers
    ] == []
    assert [name for name, layers in found.items() if not layers and "Conv" in name] == []


@pytest.mark.parametrize("has_names", [True, False])
def test_the_fusions_of_a_transformer_block_find_their_layers(tmp_path, has_names):
    file = OnnxFile(tmp_path, opset=17)
    x = file.input(1, 16, 64)

    def dense(x, inputs, outputs):
        return file.Add(file.MatMul(x, file.weights(inputs, outputs)), file.weights(outputs))

    scores = file.Softmax(file.Div(file.MatMul(x, file.Transpose(x, perm=[0, 2, 1])), 8.0), axis=-1)
    x = file.LayerNormalization(file.Add(file.MatMul(scores, x), x), file.weights(64), file.weights(64))
    hidden = dense(x, 64, 128)
    gelu = file.Mul(file.Mul(hidden, file.Add(file.Erf(file.Div(hidden, 2**0.5)), 1.0)), 0.5)
    y = dense(gelu, 128, 64)
    for place, node in enumerate(file.graph.node if has_names else ()):
        node.name = f"{node.op_type.lower()}_{place}"
    path = file.save(y)
    theirs = profiled_by_onnx_runtime(path, tmp_path)
    found = partners(theirs, path)
    assert [name for name, layers in found.items() if not layers] == []
    by_type = {kind: found[name] for name, kind in zip(theirs.workloads.workload, theirs.workloads.type, strict=True)}
    assert "matmul_1" in by_type["FusedMatMul"]
    assert "layernormalization_6" in by_type["SkipLayerNormalization"]
    assert "erf_10" in by_type["Gelu"]
    assert "matmul_14" in by_type["Gemm"]


def loaded(tmp_path, content):
    (tmp_path / "profile.json").write_text(json.dumps(content))
    return armnb.load_profile(tmp_path / "profile.json")


def onnx_runtime_events():
    node = {"cat": "Node", "name": "relu_kernel_time", "tid": 1, "dur": 5, "args": {"op_name": "Relu"}}
    run = {"cat": "Session", "name": "model_run", "tid": 1, "dur": 9}
    return [node | {"ts": 11}, run | {"ts": 10}, node | {"ts": 21}, run | {"ts": 20}]


@pytest.mark.parametrize(
    "damage", [{"ts": None}, {"dur": None}, {"dur": -1}, {"dur": "5"}, {"name": "relu_kernel_tXme"}, {"cat": "Nod"}]
)
def test_a_damaged_node_is_refused_by_name(tmp_path, damage):
    events = onnx_runtime_events()
    events[2] |= damage
    with pytest.raises(armnb.FileError, match=r"damaged.*relu_kernel"):
        loaded(tmp_path, events)


def test_nodes_that_have_lost_their_run_are_told(tmp_path):
    events = onnx_runtime_events()
    events[3]["name"] = "modXl_run"
    loaded(tmp_path, events).save(tmp_path / "saved.json")
    profile = armnb.load_profile(tmp_path / "saved.json")
    assert "1 execution outside any model_run" in profile.findings.set_index("kind").text["omitted"]


def armnn_document(*titles):
    def event(number, **children):
        times = {"": [5, 6], " (Start)": [number, 100 + number], " (Stop)": [number + 5, 106 + number]}
        measured = {"type": "Measurement", "unit": "us"}
        clocks = {f"Wall clock time{kind}_#{number}": measured | {"raw": raw} for kind, raw in times.items()}
        return {"type": "Event"} | clocks | children

    workloads = {f"{title}_#{number}": event(number) for number, title in enumerate(titles, 3)}
    return {"ArmNN": {"inference_measurements_#1": event(1, **{"Execute_#2": event(2, **workloads)})}}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"raw": [3, 103]', '"raw": [null, 103]'),
        ('time_#3": {"type": "Measurement", "unit": "us", "raw": [5', 'time_#3": {"unit": "us", "raw": [null'),
        ("Wall clock time_#3", "Wall clXck time_#3"),
        ("(Start)_#3", "(StXrt)_#3"),
        ('Execute_#3": {"type": "Event"', 'Execute_#3": {"type": "EvXnt"'),
    ],
)
def test_a_damaged_workload_of_arm_nn_is_refused_by_name(tmp_path, old, new):
    text = json.dumps(armnn_document("a_NeonAbsWorkload_Execute", "b_NeonAbsWorkload_Execute"))
    with pytest.raises(armnb.FileError, match=r"damaged.*a_NeonAbs"):
        loaded(tmp_path, json.loads(text.replace(old, new)))


@pytest.mark.parametrize(
    "names",
    [
        ("Convolution2d:0", "Mean:1", "Softmax:2"),
        ("fused-ReLu:0-into-Convolution2d:0", "Mean:1", "Softmax:2"),
        ("Conv2D:0:0", "Mean:0:1", "Softmax:0:2"),
    ],
)
def test_layers_from_the_delegate_and_the_parser_find_their_operators(tmp_path, names):
    theirs = loaded(tmp_path, armnn_document(*(f"{name}_NeonSomeWorkload_Execute" for name in names)))
    found = partners(theirs, small_model().save(tmp_path))
    layers = [found[workload] for workload in theirs.workloads.workload]
    assert layers == [{"conv_2d_0", "relu6_0"}, {"mean_1"}, {"softmax_2"}]


def test_a_gpus_times_are_said_to_cover_only_enqueueing(tmp_path):
    on_gpu, on_cpu = (loaded(tmp_path, armnn_document(f"a_{kind}AbsWorkload_Execute")) for kind in ("Cl", "Neon"))
    assert "only enqueueing" in on_gpu.findings.set_index("kind").text["enqueued"]
    assert "enqueue" in on_gpu.plot().axes[0].get_title("left")
    assert any("In b" in note and "enqueueing" in note for note in armnb.compare(on_cpu, on_gpu).notes)
    assert "enqueue" not in on_cpu._repr_html_()
