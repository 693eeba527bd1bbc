"""This module converts the TFLite operators whose output shapes depend on their operands' values."""

from armnb import layers
from armnb.errors import UnsupportedError
from armnb.formats import composed, sized
from armnb.formats.tflite.context import OperatorContext, converts
from armnb.graph import Tensor, TensorInfo


@converts("WHERE")
def where(op: OperatorContext) -> None:
    if not (x := op.operand(0)).rank:
        raise UnsupportedError("armnb does not support this operator on a scalar")
    op.add_result(layers.NonZero(), op.plain(x))


@converts("UNIQUE")
def unique(op: OperatorContext) -> None:
    distinct, _, which, _ = op.add(layers.Unique(sorted=False), op.plain(op.operand(0)))
    op.set_output(0, distinct)
    op.set_output(1, op.cast(which, op.builder.file.info(op.operator.outputs[1]).dtype))


@converts("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def non_max_suppression(op: OperatorContext) -> None:
    """Convert NON_MAX_SUPPRESSION_V4 or V5.

    The outputs are padded with zeros to the maximum number of boxes. The last output is the number of real boxes.
    """
    is_soft = op.code.endswith("V5")
    names = ["most", "iou_threshold", "score_threshold", *(["soft_sigma"] if is_soft else [])]
    fields = {name: op.scalar_setting(position) for position, name in enumerate(names, start=2)}
    boxes, scores = op.add(layers.ExpandDims(0), op.operand(0)), op.add(layers.Reshape((1, 1, -1)), op.operand(1))
    layer = layers.NonMaxSuppression(drops_equal=True)
    rows, kept_scores = composed.suppression(op, layer, boxes, scores, **fields)
    kept = op.cast(op.add(layers.Gather(1), rows, op.constant(2, "int32")), "int32")
    room = op.reshape(fields["most"], 1)

    def filled_up(x: Tensor) -> Tensor:
        longer = op.add(layers.Concat(0), x, op.add(*sized.fill(op.values, room, 0, x.dtype)))
        outputs = TensorInfo(sized.dims(op.values, room), x.dtype)
        return op.add(*sized.settle(op.values, layers.Slice((0,), (0,)), [longer], lambda: outputs, size=room))

    count = op.scalar(op.add(layers.Shape("int32"), kept))
    for position, result in enumerate([*map(filled_up, (kept, kept_scores) if is_soft else (kept,)), count]):
        op.set_output(position, result)
