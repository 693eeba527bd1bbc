"""Operators that measure tensors, or make them from sizes."""

from armnb import layers
from armnb.formats import sized
from armnb.formats.tflite.site import Site, converts


@converts("SHAPE", "RANK")
def measure(site: Site) -> None:
    site.emit((layers.Shape if site.code == "SHAPE" else layers.Rank)(site.declared.dtype.name), site.operand(0))


@converts("FILL")
def fill(site: Site) -> None:
    (shape,), (_, value) = site.sizes(0), site.stored(1)
    if value is None:
        site.emit(*sized.broadcast(site.known, site.operand(1), shape))
    else:
        site.emit(*sized.fill(site.known, shape, value.item(), value.dtype))


@converts("ZEROS_LIKE")
def zeros_like(site: Site) -> None:
    shape = site.helper(layers.Shape(), [site.operand(0)], "shape")
    site.emit(*sized.fill(site.known, shape, 0, site.declared.dtype))


@converts("RANGE")
def count(site: Site) -> None:
    site.emit(*sized.count(site.known, *site.sizes(0, 1, 2)))


@converts("BROADCAST_ARGS")
def broadcast_shapes(site: Site) -> None:
    operands = site.operands()
    rank = max(vector.size for vector in operands)
    a, b = (site.helper(layers.Pad(((rank - vector.size, 0),), 1), [vector], "padded") for vector in operands)
    site.emit(layers.Select(), site.helper(layers.Comparison("Equal"), [a, site.number(1, a)], "is_one"), b, a)
