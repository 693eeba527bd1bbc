"""The com.microsoft operators, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import armnb

MICROSOFT = {"domain": "com.microsoft"}


def types_of(model):
    return [node.layer.type for node in model.optimization.after.nodes]


def random_bytes(f, *shape):
    return f.rng.integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize(("block", "depth"), [(32, 96), (16, 41)])
@pytest.mark.parametrize(
    ("bits", "zero_points"), [(4, "none"), (4, "packed"), (4, "float"), (8, "none"), (8, "packed")]
)
def test_matmul_n_bits(f, bits, block, depth, zero_points):
    blocks = -(-depth // block)
    zeros = {"none": "", "packed": random_bytes(f, 7, -(-blocks * bits // 8)), "float": 8 + f.weights(7, blocks)}
    operands = random_bytes(f, 7, blocks, block * bits // 8), f.weights(7, blocks) / 2**bits, zeros[zero_points]
    options = {"K": depth, "N": 7, "bits": bits, "block_size": block}
    y = f.MatMulNBits(f.input(2, "n", depth), *operands, "", f.weights(7), **options, **MICROSOFT)
    f.check(y, feeds=[{"n": 1}, {"n": 9}])


@pytest.mark.parametrize(("level", "rounding"), [(0, "Float"), (1, "Float"), (4, "Block")])
def test_the_accuracy_level_says_whether_inputs_are_rounded(f, level, rounding):
    options = {"K": 64, "N": 8, "bits": 4, "block_size": 32, "accuracy_level": level}
    y = f.MatMulNBits(f.input(3, 64), random_bytes(f, 8, 2, 16), f.weights(8, 2) / 8, **options, **MICROSOFT)
    model = f.check(y, tolerance=1e-4)
    assert [node.layer.rounding for node in model.network.nodes if hasattr(node.layer, "rounding")] == [rounding]


@pytest.mark.parametrize("kind", ["INT4", "UINT4", "bytes"])
def test_gather_block_quantized(f, kind):
    table = random_bytes(f, 6, 32)
    if kind != "bytes":
        f.graph.initializer.append(helper.make_tensor("t", getattr(TensorProto, kind), (6, 64), table.tobytes(), True))
    indices = f.input(3, dtype="int64", name="indices")
    y = f.GatherBlockQuantized(table if kind == "bytes" else "t", indices, f.weights(6, 2), block_size=32, **MICROSOFT)
    f.check(y, feeds=[{"indices": [5, -2, 0]}])


def angle_tables(positions, pairs):
    angles = np.outer(np.arange(positions), 0.7 ** np.arange(pairs))
    return np.cos(angles), np.sin(angles)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1},
        {"local_window_size": 3},
        {"softcap": 0.5, "scale": 0.1},
    ],
    ids=str,
)
@pytest.mark.parametrize("is_packed", [False, True])
def test_group_query_attention(f, options, is_packed):
    if is_packed:
        parts = [f.input("batch", "new", 128), "", ""]
    else:
        parts = [f.input("batch", "new", width) for width in (64, 32, 32)]
    pasts = [f.input("batch", 2, "past", 16) for _ in range(2)]
    lengths = f.input("batch", dtype="int32", name="last"), f.input(dtype="int32", name="total")
    tables = angle_tables(20, 8) if options.get("do_rotary") else ()
    outputs = f.GroupQueryAttention(
        *parts, *pasts, *lengths, *tables, num_heads=4, kv_num_heads=2, outputs=3, **options, **MICROSOFT
    )
    prompt = {"batch": 2, "new": 6, "past": 0, "last": [5, 5], "total": 6}
    token = {"batch": 2, "new": 1, "past": 7, "last": [7, 4], "total": 8}
    more = {"batch": 1, "new": 3, "past": 5, "last": [7], "total": 8}
    model = f.check(*outputs, feeds=[prompt, token, more])
    assert types_of(model).count("Attention") == 1


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("shape", "options"), [((2, 3, 16), {}), ((2, 2, 3, 12), {"rotary_embedding_dim": 8, "num_heads": 2})]
)
@pytest.mark.parametrize("positions", [[4], [[0, 5, 2], [1, 1, 8]]])
def test_rotary_embedding(f, shape, options, interleaved, positions):
    f.check(
        f.RotaryEmbedding(
            f.input(*shape), positions, *angle_tables(9, 4), interleaved=interleaved, **options, **MICROSOFT
        )
    )


MASKS = {"none": "", "lengths": np.int32([5, 2]), "flags": np.int32([[1, 1, 0, 1, 1], [1, 0, 0, 0, 1]])}


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_multi_head_attention_with_a_past(f, mask, causal):
    parts, pasts = [f.input(2, 3, 8) for _ in range(3)], [f.input(2, 2, 2, 4) for _ in range(2)]
    operands = *parts, f.weights(24), MASKS[mask], f.input(1, 2, 3, 5), *pasts
    f.check(*f.MultiHeadAttention(*operands, num_heads=2, unidirectional=causal, outputs=3, **MICROSOFT))


@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_its_projections(f, mask):
    operands = f.input(2, 5, 6), f.weights(6, 20), f.weights(20), MASKS[mask]
    f.check(f.Attention(*operands, num_heads=2, qkv_hidden_sizes=[8, 8, 4], **MICROSOFT))


def test_causal_attention_with_a_past(f):
    operands = f.input(2, 3, 8), f.weights(8, 24), f.weights(24), "", f.input(2, 2, 2, 4, 4)
    f.check(*f.Attention(*operands, num_heads=2, unidirectional=1, outputs=2, **MICROSOFT))


def test_embed_layer_normalization(f):
    words, segments, mask = (f.input(1, 3, dtype="int32", name=name) for name in ("words", "segments", "mask"))
    tables = f.weights(9, 8), f.weights(5, 8), f.weights(2, 8), f.weights(8), f.weights(8)
    outputs = f.EmbedLayerNormalization(words, segments, *tables, mask, outputs=3, **MICROSOFT)
    f.check(*outputs, feeds=[{"words": [[8, 0, 3]], "segments": [[0, 1, 1]], "mask": [[1, 1, 0]]}])


@pytest.mark.parametrize(
    ("code", "parameters"), [("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)]
)
def test_skip_normalizations(f, code, parameters):
    operands = f.input(2, 3, 8), f.input(2, 3, 8), *(f.weights(8) for _ in range(parameters))
    y, _, _, total = getattr(f, code)(*operands, epsilon=0.1, outputs=4, **MICROSOFT)
    f.check(y, total)


def test_gelu_variants(f):
    x, bias = f.input(3, 8), f.weights(8)
    outputs = f.Gelu(x, **MICROSOFT), f.BiasGelu(x, bias, **MICROSOFT), f.FastGelu(x, bias, **MICROSOFT)
    f.check(*outputs, f.QuickGelu(x, alpha=1.5, **MICROSOFT))


def test_fused_products(f):
    image, matrix, stack = f.input(1, 3, 5, 5), f.input(4, 6), f.input(4, 2, 6)
    clip = {"activation": "Clip", "activation_params": [-0.2, 0.4]}
    f.check(
        f.FusedConv(image, f.weights(4, 3, 3, 3), f.weights(4), f.input(1, 4, 3, 3), **clip, **MICROSOFT),
        f.FusedGemm(
            matrix, f.weights(3, 6), f.weights(3), transB=1, activation="LeakyRelu", activation_alpha=0.3, **MICROSOFT
        ),
        f.FusedMatMul(stack, f.input(2, 5, 6), transBatchA=1, transB=1, alpha=0.5, **MICROSOFT),
    )


@pytest.mark.parametrize("form", ["one operator", "two operators", "spelled out"])
@pytest.mark.parametrize("tables", [(), (5,)])
def test_dynamic_products_become_one_layer(f, form, tables):
    # ONNX Runtime saturates on AVX2 if int8 weights have more than 7 bits.
    x, weights = f.input("n", 20), f.rng.integers(-60, 60, (20, 5), np.int8)
    scale, zero = f.constant(abs(f.weights(*tables)) / 60), f.constant(f.rng.integers(-3, 3, tables, np.int8))
    if form == "one operator":
        y = f.DynamicQuantizeMatMul(x, weights, scale, zero, f.weights(5), **MICROSOFT)
    else:
        steps, x_scale, x_zero = f.DynamicQuantizeLinear(x, outputs=3)
        if form == "two operators":
            y = f.MatMulIntegerToFloat(steps, weights, x_scale, scale, x_zero, zero, **MICROSOFT)
        else:
            y = f.Mul(
                f.Cast(f.MatMulInteger(steps, weights, x_zero, zero), to=TensorProto.FLOAT), f.Mul(x_scale, scale)
            )
    model = f.check(y, feeds=[{"n": 1}, {"n": 7}])
    assert set(types_of(model)) == {"Input", "Constant", "QuantizedFullyConnected", "Output"}


def test_reordered_blocks_are_refused_with_advice(f):
    operands = f.input(1, 32), random_bytes(f, 2, 1, 16), f.weights(2, 1), "", np.zeros(32, np.int32)
    path = f.save(f.MatMulNBits(*operands, K=32, N=2, block_size=32, **MICROSOFT))
    with pytest.raises(armnb.UnsupportedError, match="without act-order"):
        armnb.load(path)


def test_a_layer_keeps_the_module_that_the_exporter_names(f, tmp_path):
    y = f.Tanh(f.MatMul(f.input(4, 8), f.weights(8, 8)))
    for node, scopes in zip(f.graph.node, ["['', 'body', 'body.0', 'linear']", "['', 'head', 'tanh']"], strict=True):
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    armnb.load(f.save(y)).save(tmp_path / "kept.armnb")
    profile = armnb.compile(armnb.load(tmp_path / "kept.armnb"), skip="fuse_activation").profile(runs=2)
    assert set(profile.summary(by="module").module) == {"body.0", "head"}
