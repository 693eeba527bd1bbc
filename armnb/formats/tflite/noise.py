"""This module converts TFLite's random operators. They have the right distributions, but LiteRT's numbers differ."""

from armnb.formats import composed
from armnb.formats.tflite.context import OperatorContext, converts


def _seed(op: OperatorContext) -> int:
    """Return the operator's seed. If both seeds in the file are 0 it has none, and gets a unique one."""
    options = op.options("RandomOptions")
    if options.Seed() or options.Seed2():
        return (options.Seed() * 2**32 + options.Seed2()) % 2**63
    return 2**63 + len(op.builder.net.nodes)


@converts("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")
def random(op: OperatorContext) -> None:
    distribution, key = "Uniform" if op.code == "RANDOM_UNIFORM" else "Normal", op.builder.random_key()
    op.set_output(0, composed.random(op, key, op.settings(0)[0], distribution, _seed(op), op.declared.dtype))


@converts("MULTINOMIAL")
def multinomial(op: OperatorContext) -> None:
    count = op.reshape(op.cast(op.scalar_setting(1), "int64"), 1)
    classes = composed.random_classes(op, op.builder.random_key(), op.operand(0), count, _seed(op))
    op.set_output(0, op.cast(classes, op.declared.dtype))
