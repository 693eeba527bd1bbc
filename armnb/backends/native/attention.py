"""This module builds attention, rotary positions and cache updates. native/ops/attention.c explains the method."""

from armnb.backends.base import Workload
from armnb.backends.native.kernels import label
from armnb.backends.native.panels import MULTIPLY_ADDS_PER_CYCLE
from armnb.backends.native.table import Request, builds
from armnb.backends.native.views import BYTES_PER_CYCLE, View, operand_views, output_view
from armnb.backends.steps import Step, Struct
from armnb.graph import Layer, Node
from armnb.graph.sizes import divide_up
from armnb.layers import Attention, CacheUpdate, RotaryEmbedding

FLOAT_BYTES = 4


def _unless_float32(layer: Layer, node: Node) -> str | None:
    return None if node.output.dtype == "float32" else f"its kernel does not compute in {node.output.dtype}"


def _strides(view: View) -> dict[str, int]:
    """Return the fields of an `armnb_heads`. An axis of size 1 gets the stride 0, and so broadcasts."""
    strides = view.repeated(view.shape).strides
    return {
        name: stride // FLOAT_BYTES
        for name, stride in zip(("batch", "head", "position", "channel"), strides, strict=True)
    }


@builds(Attention, unless=_unless_float32)
def attention(layer: Attention, request: Request) -> Workload:
    """Build one step, whose items are tiles of queries. It reads and writes through any fused Transposes."""
    views, output, kernel = operand_views(request), output_view(request), request.kernel("attention")
    queries, keys, values, *others = views
    (batch, heads, count, depth), (_, shared_heads, length, value_depth) = queries.shape, values.shape
    params = {
        "heads": heads,
        "group": heads // shared_heads,
        "queries": count,
        "keys": length,
        "depth": depth,
        "value_depth": value_depth,
        "query": _strides(queries),
        "key": _strides(keys),
        "value": _strides(values),
        "mask": _strides(others[0]) if layer.masked else {},
        "output": _strides(output),
        "scale": layer.scale_for(int(depth)) if layer.scale is None else layer.scale,
        "softcap": layer.softcap,
        "is_causal": bool(layer.causal),
        "nan_to_zero": bool(layer.nan_to_zero),
        "window": layer.window,
    }
    inputs = tuple(view.tensor for view in views)
    step = Step(
        kernel,
        Struct("armnb_attention *", params),
        inputs,
        output.tensor,
        items=batch * heads * divide_up(count, kernel.columns),
        # Even one query has to read all keys and values.
        cycles=batch * heads * (count + 2) * length * (depth + value_depth) // MULTIPLY_ADDS_PER_CYCLE,
        input_places=(0, 1, 2, 4) if layer.has_starts and not layer.masked else None,
    )
    return request.workload(label(kernel, output.tensor), step)


@builds(RotaryEmbedding, unless=_unless_float32)
def rotary(layer: RotaryEmbedding, request: Request) -> Workload:
    """Build one step, whose items are the rows of channels."""
    x, cosines, sines = operand_views(request)
    (batch, heads, positions, depth), kernel, output = x.shape, request.kernel("rotary"), request.output
    width = layer.width or depth
    params = {
        "heads": heads,
        "positions": positions,
        "depth": depth,
        "width": width,
        "input": _strides(x),
        "tables": _strides(cosines),
        "is_interleaved": bool(layer.interleaved),
        "pairs_share_angles": cosines.shape[3] != width,
    }
    inputs = x.tensor, cosines.tensor, sines.tensor
    step = Step(kernel, Struct("armnb_rotary *", params), inputs, output, batch * heads * positions, output.size // 2)
    return request.workload(label(kernel, output), step)


@builds(CacheUpdate, unless=lambda layer, node: None)
def cache_update(layer: CacheUpdate, request: Request) -> Workload:
    """Build one step, which copies each head's past and its new positions."""
    (past, new, _), output, kernel = request.node.inputs, request.output, request.kernel("cache_update")
    batch, heads, length, depth = output.sizes
    params = {
        "heads": heads,
        "past": past.sizes[2],
        "added": new.sizes[2],
        "length": length,
        "row_bytes": depth * output.dtype.itemsize,
    }
    cycles = output.nbytes // BYTES_PER_CYCLE
    step = Step(kernel, Struct("armnb_cache_update *", params), request.node.inputs, output, batch * heads, cycles)
    return request.workload(label(kernel, output), step)
