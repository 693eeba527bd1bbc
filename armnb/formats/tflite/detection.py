"""This module converts the TFLite operator that post-processes the outputs of an SSD object detector."""

from flatbuffers import flexbuffers

from armnb.formats.tflite.context import OperatorContext, converts
from armnb.layers import DetectionPostProcess


@converts("custom operator 'TFLite_Detection_PostProcess'")
def detection(op: OperatorContext) -> None:
    options = flexbuffers.Loads(op.operator.custom_options())
    layer = DetectionPostProcess(
        options["num_classes"],
        options["max_detections"],
        options["max_classes_per_detection"],
        options.get("detections_per_class", 100),
        options["nms_score_threshold"],
        options["nms_iou_threshold"],
        bool(options.get("use_regular_nms", False)),
        tuple(options[f"{side}_scale"] for side in "yxhw"),
    )
    operands = [op.operand(0), op.operand(1), op.operand(2, "anchors")]
    op.builder.attach(layer, operands, op.name, op.operator.outputs, op.operator.index)
