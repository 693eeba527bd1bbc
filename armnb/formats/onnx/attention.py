"""This module converts ONNX Runtime's own operators for transformers: attention, rotary positions and embeddings."""

import numpy as np

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats import sized
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.products import product
from armnb.graph import Tensor, shapes
from armnb.layers import Attention, ExpandDims, Gather, RotaryEmbedding, Splitter

HEADS_FIRST = 0, 2, 1, 3
"""The permutation between [batch, positions, heads, channels] and [batch, heads, positions, channels]."""


def _as_heads(emit: OnnxEmitter, x: Tensor, heads: int) -> Tensor:
    if x.rank != 3:
        raise UnsupportedError(f"armnb takes its operands as [batch, positions, channels], not packed as {x}")
    width = x.shape[2]
    return emit.transpose(emit.reshape(x, 0, 0, heads, width // heads if isinstance(width, int) else -1), HEADS_FIRST)


def _without_heads(emit: OnnxEmitter, x: Tensor) -> Tensor:
    return emit.reshape(emit.transpose(x, HEADS_FIRST), 0, 0, shapes.element_count(x.shape[1::2]) or -1)


def _refuse_operands(op: OperatorContext, **positions: int) -> None:
    for name, position in positions.items():
        if op.has(position):
            raise UnsupportedError(f"armnb does not support its operand {name}")


def _counting_from(emit: OnnxEmitter, starts: Tensor, x: Tensor) -> Tensor:
    """Return the position of each token in x, as [batch, positions], counting up from each batch entry's start."""
    steps = emit.reshape(emit.positions(x, 2), 1, -1)
    return emit.binary("Add", emit.reshape(emit.cast(starts, "int64"), -1, 1), steps)


def _rotated(emit: OnnxEmitter, x: Tensor, positions: Tensor, tables: list[Tensor], is_interleaved: bool) -> Tensor:
    """Return x with rotary positions applied.

    `tables` are the cosines and the sines, with a row for each position and a column for each pair of channels.
    """
    angles = (emit.add(ExpandDims(1), emit.add(Gather(), table, positions)) for table in tables)
    return emit.add(RotaryEmbedding(is_interleaved, 2 * tables[0].sizes[1]), x, *angles)


@converts("com.microsoft.RotaryEmbedding")
def rotary_embedding(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    op.require("is_packed_batching", 0)
    op.require("scale", 1.0)
    given, positions, *tables = op.operands()
    width, heads = op.attribute("rotary_embedding_dim", 0), op.attribute("num_heads", 0)
    if width:
        tables = [emit.add(layers.StridedSlice((0,), (width // 2,), axes=(1,)), table) for table in tables]
    x = given if given.rank == 4 else _as_heads(emit, given, heads or given.sizes[2] // (2 * tables[0].sizes[1]))
    if positions.rank < 2:  # only the first position is given, and the others follow it
        positions = _counting_from(emit, positions, x)
    turned = _rotated(emit, x, positions, tables, bool(op.attribute("interleaved", 0)))
    return turned if given.rank == 4 else _without_heads(emit, turned)


@converts("com.microsoft.GroupQueryAttention")
def group_query_attention(op: OperatorContext, emit: OnnxEmitter) -> list[Tensor]:
    for name, usual in {"causal": 1, "qk_output": 0, "sliding_window_cache": 0, "kv_cache_bit_width": 0}.items():
        op.require(name, usual)
    op.require("smooth_softmax", 0, -1)
    op.require("k_quant_type", "NONE")
    op.require("v_quant_type", "NONE")
    _refuse_operands(op, head_sink=11, k_scale=12, v_scale=13, query_seqlens=16)
    heads, shared = op.attribute("num_heads"), op.attribute("kv_num_heads")
    if op.has(1):
        parts = [op.operand(position) for position in range(3)]
    else:
        depth = shapes.sizes(op.operand(0).shape[2:])[0] // (heads + 2 * shared)
        parts = emit.add(Splitter((heads * depth, shared * depth, shared * depth)), op.operand(0))
    queries, keys, values = (_as_heads(emit, x, count) for x, count in zip(parts, (heads, shared, shared), strict=True))
    queries, keys = (_normalized(op, emit, x, name, place) for x, name, place in [(queries, "q", 14), (keys, "k", 15)])

    # A prompt that is padded at its end has a total length below the number of queries. It still starts at 0.
    totals = emit.binary("Add", emit.reshape(op.operand(5), -1), 1)
    starts = emit.binary("Maximum", emit.binary("Sub", totals, emit.cast(emit.size(queries, 2), "int32")), 0)
    is_interleaved = bool(op.attribute("rotary_interleaved", 0))
    if op.attribute("do_rotary", 0):
        positions = op.operand(9) if op.has(9) else _counting_from(emit, starts, queries)
        tables = [op.operand(7), op.operand(8)]
        queries, keys = (_rotated(emit, x, positions, tables, is_interleaved) for x in (queries, keys))
    if op.has(3):
        length = emit.scalar(op.operand(6))
        keys, values = (_cached(emit, op.operand(place), x, starts, length) for place, x in [(3, keys), (4, values)])
    layer = Attention(
        op.attribute("scale", 0.0) or None,
        causal=True,
        window=max(op.attribute("local_window_size", -1), 0),
        softcap=op.attribute("softcap", 0.0),
        masked=op.has(10),
        has_starts=True,
    )
    mask = [op.operand(10)] if op.has(10) else []
    return [_without_heads(emit, emit.add(layer, queries, keys, values, *mask, starts, is_main=True)), keys, values]


def _normalized(op: OperatorContext, emit: OnnxEmitter, x: Tensor, name: str, position: int) -> Tensor:
    epsilon = op.attribute(f"{name}_norm_epsilon", op.attribute("qk_norm_epsilon", 1e-6))
    return emit.add(layers.LayerNormalization(-1, epsilon, False), x, op.operand(position)) if op.has(position) else x


def _cached(emit: OnnxEmitter, past: Tensor, new: Tensor, starts: Tensor, length: Tensor) -> Tensor:
    call = sized.settle(
        emit.values, layers.CacheUpdate(0), [past, new, starts], lambda: sized.opened(new, [2]), length=length
    )
    return emit.add(*call)


def _padding_mask(emit: OnnxEmitter, mask: Tensor, keys: Tensor, hidden: float) -> Tensor:
    """Return what to add to the scores, from a mask that holds either each sequence's length or a 0 or 1 for
    each key.
    """
    if mask.rank == 1:
        if shapes.conflict(mask.shape[0], keys.shape[0]):
            raise UnsupportedError(f"armnb takes a mask with one axis only as each sequence's length, not as {mask}")
        places = emit.reshape(emit.positions(keys, 2), 1, 1, 1, -1)
        is_seen = emit.compare("Less", places, emit.reshape(emit.cast(mask, "int64"), -1, 1, 1, 1))
    elif mask.rank in (2, 3):
        is_seen = emit.compare("Greater", mask, 0)
        while is_seen.rank < 4:
            is_seen = emit.add(ExpandDims(1), is_seen)
    else:
        raise UnsupportedError(f"armnb takes its mask with one to three axes, not as {mask}")
    lowest = float(np.finfo(np.float16 if keys.dtype == "float16" else np.float32).min)
    return emit.select(is_seen, emit.constant(0, keys.dtype), max(hidden, lowest))


def _attend(
    op: OperatorContext, emit: OnnxEmitter, heads: list[Tensor], mask_position: int, bias_position: int
) -> Tensor:
    """Add the Attention layer, and return its result.

    ONNX Runtime's Attention and MultiHeadAttention share this code. `heads` are the queries, keys and values.
    """
    hidden, terms = op.attribute("mask_filter_value", -10000.0), []
    if op.has(mask_position):
        terms.append(_padding_mask(emit, op.operand(mask_position), heads[1], hidden))
    if op.has(bias_position):
        terms.append(op.operand(bias_position))
    mask = [emit.binary("Add", *terms)] if len(terms) == 2 else terms
    layer = Attention(op.attribute("scale", 0.0) or None, bool(op.attribute("unidirectional", 0)), masked=bool(mask))
    return _without_heads(emit, emit.add(layer, *heads, *mask, is_main=True))


@converts("com.microsoft.MultiHeadAttention")
def multi_head_attention(op: OperatorContext, emit: OnnxEmitter) -> list[Tensor]:
    _refuse_operands(op, past_sequence_length=8, cache_indirection=9)
    parts, count = [op.operand(position) for position in range(3) if op.has(position)], op.attribute("num_heads")
    if len(parts) < 3:
        raise UnsupportedError("armnb takes its queries, keys and values as three operands, and not packed")
    if op.has(3):
        width = shapes.sizes(parts[0].shape[2:])[0]
        biases = emit.add(Splitter((width, width, -1)), op.operand(3))
        # Keys and values that are already split into heads have already had their bias added.
        parts = [x if x.rank == 4 else emit.binary("Add", x, bias) for x, bias in zip(parts, biases, strict=True)]
    queries, keys, values = (x if x.rank == 4 else _as_heads(emit, x, count) for x in parts)
    if op.has(6):
        keys, values = (emit.add(layers.Concat(2), op.operand(place), x) for place, x in [(6, keys), (7, values)])
    return [_attend(op, emit, [queries, keys, values], 4, 5), keys, values]


@converts("com.microsoft.Attention")
def attention(op: OperatorContext, emit: OnnxEmitter) -> list[Tensor]:
    for name in "do_rotary", "past_present_share_buffer", "rotary_embedding_dim":
        op.require(name, 0)
    widths = op.attribute("qkv_hidden_sizes", None)
    if widths and len(widths) != 3:
        raise FileError(f"its qkv_hidden_sizes must be three numbers, not {widths}")
    split = Splitter(tuple(widths) if widths else 3)
    # Use three separate products, so that the queries, keys and values need no copy to split them apart.
    parts = [product(emit, op.operand(0), weights) for weights in emit.add(split, op.operand(1))]
    if op.has(2):
        parts = [emit.binary("Add", x, bias) for x, bias in zip(parts, emit.add(split, op.operand(2)), strict=True)]
    emit.main = None
    queries, keys, values = (_as_heads(emit, x, op.attribute("num_heads")) for x in parts)
    if op.has(4):
        pasts = (emit.add(layers.Squeeze(0), half) for half in emit.add(Splitter(2, 0), op.operand(4)))
        keys, values = (emit.add(layers.Concat(2), past, x) for past, x in zip(pasts, (keys, values), strict=True))
    output = _attend(op, emit, [queries, keys, values], 3, 5)
    return [output, emit.add(layers.Stack(), keys, values)] if op.wants(1) else [output]


@converts("com.microsoft.EmbedLayerNormalization")
def embed_layer_normalization(op: OperatorContext, emit: OnnxEmitter) -> list[Tensor]:
    op.ignore("mask_index_type")
    words = op.operand(0)
    places = op.operand(8) if op.has(8) else emit.positions(words, 1)
    total = emit.binary("Add", emit.add(Gather(), op.operand(2), words), emit.add(Gather(), op.operand(3), places))
    if op.has(1):
        total = emit.binary("Add", total, emit.add(Gather(), op.operand(4), op.operand(1)))
    layer = layers.LayerNormalization(-1, op.attribute("epsilon", 1e-12))
    output = emit.add(layer, total, op.operand(5), op.operand(6), is_main=True)
    if op.has(7):
        lengths = emit.add(layers.Reduce("Sum", 1), emit.cast(emit.compare("Equal", op.operand(7), 1), "int32"))
    else:
        lengths = emit.add(*sized.fill(emit.values, emit.size(words, 0), 0, np.dtype("int32")))
    return [output, lengths, total]
