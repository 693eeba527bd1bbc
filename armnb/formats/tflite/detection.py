"""The operator that ends an SSD detector."""

from flatbuffers import flexbuffers

from armnb.formats.tflite.site import Site, converts
from armnb.layers import DetectionPostProcess


@converts("custom operator 'TFLite_Detection_PostProcess'")
def detection(site: Site) -> None:
    options = flexbuffers.Loads(site.operator.custom_options())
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
    operands = [site.operand(0), site.operand(1), site.operand(2, "anchors")]
    site.builder.attach(layer, operands, site.name, site.operator.outputs, site.operator.index)
