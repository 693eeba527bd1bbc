"""This module builds DetectionPostProcess. native/ops/detection.c explains the method."""

from armnb.backends.base import Workload
from armnb.backends.native.kernels import label
from armnb.backends.native.lowerings import as_float32
from armnb.backends.native.parts import Parts, lowers
from armnb.backends.native.table import Request, builds
from armnb.backends.steps import Step, Struct
from armnb.graph import Node, Tensor
from armnb.layers import DetectionPostProcess

MOST_SCORES = 2**31  # the kernel's keys have 32 bits for an index


def _unsupported(layer: DetectionPostProcess, node: Node) -> str | None:
    if any(tensor.dtype != "float32" for tensor in node.inputs):
        return "its kernel computes only in float32"
    return f"it ranks at most {MOST_SCORES} scores" if node.inputs[1].size > MOST_SCORES else None


@builds(DetectionPostProcess, unless=_unsupported)
def detect(layer: DetectionPostProcess, request: Request) -> Workload:
    """Build one step with a single item, since keeping a box depends on the boxes with higher scores."""
    (encodings, scores, anchors), (boxes, *others) = request.node.inputs, request.node.outputs
    params = {
        "anchors": anchors.sizes[0],
        "encoding_width": encodings.sizes[2],
        "score_width": scores.sizes[2],
        "classes": layer.num_classes,
        "max_detections": layer.max_detections,
        "classes_per_detection": layer.max_classes_per_detection,
        "detections_per_class": layer.detections_per_class,
        "score_threshold": layer.score_threshold,
        "iou_threshold": layer.iou_threshold,
        "scales": layer.scales,
        "is_by_class": bool(layer.use_regular_nms),
    }
    kernel, struct = request.kernel("detection"), Struct("armnb_detection *", params)
    step = Step(kernel, struct, request.node.inputs, boxes, 1, scores.size, more_outputs=tuple(others))
    return request.workload(label(kernel, scores), step)


@lowers(DetectionPostProcess)
def dequantize_first(layer: DetectionPostProcess, parts: Parts, *operands: Tensor) -> None:
    """Run the layer on narrower operands by converting them to float32 first."""
    if any(tensor.dtype.itemsize < 4 for tensor in operands):
        parts.finish(layer, *(as_float32(parts, tensor) for tensor in operands))
