"""Normalizations."""

from armnb import layers
from armnb.errors import UnsupportedError
from armnb.formats.onnx.draft import Draft
from armnb.formats.onnx.site import Site, converts
from armnb.graph import Tensor, shapes
from armnb.layers import InstanceNormalization, LayerNormalization, Mean

SMALLEST_SQUARE = 2.0**-298
"""That of the smallest float32. As an epsilon it changes only a row of zeros, which stays zero."""


@converts("BatchNormalization")
def batch_normalization(site: Site, draft: Draft) -> Tensor:
    site.ignore("momentum")
    site.require("spatial", 1)
    if site.attribute("training_mode", 0) or site.wants(1):
        raise UnsupportedError("it is in training mode; export the model for inference")
    x, gamma, beta, mean, variance = site.operands()
    layer = layers.BatchNormalization(site.attribute("epsilon", 1e-5), axis=min(1, x.rank - 1))
    return draft.add(layer, x, mean, variance, beta, gamma)


def _per_channel(draft: Draft, y: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    gamma, beta = (draft.reshape(tensor, -1, *[1] * (y.rank - 2)) for tensor in (gamma, beta))
    return draft.binary("Add", draft.binary("Mul", y, gamma), beta)


@converts("InstanceNormalization")
def instance_normalization(site: Site, draft: Draft) -> Tensor:
    (x, gamma, beta), epsilon = site.operands(), site.attribute("epsilon", 1e-5)
    if x.rank > 3:
        return draft.on_image(InstanceNormalization(epsilon), x, gamma, beta)
    return _per_channel(draft, draft.add(LayerNormalization(-1, epsilon), x, is_main=True), gamma, beta)


@converts("GroupNormalization")
def group_normalization(site: Site, draft: Draft) -> Tensor:
    site.ignore("stash_type")
    x, gamma, beta = site.operands()
    groups = draft.reshape(x, 0, site.attribute("num_groups"), -1)
    y = draft.add(LayerNormalization(-1, site.attribute("epsilon", 1e-5)), groups, is_main=True)
    if site.opset < 21:  # a gamma for each group, and not for each channel
        return draft.reshape(_per_channel(draft, y, gamma, beta), draft.sizes(x))
    return _per_channel(draft, draft.reshape(y, draft.sizes(x)), gamma, beta)


@converts("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_normalization(site: Site, draft: Draft) -> list[Tensor]:
    site.ignore("stash_type")
    x, parameters = site.operand(0), [site.operand(position) for position in (1, 2) if site.has(position)]
    layer = LayerNormalization(site.attribute("axis", -1), site.attribute("epsilon", 1e-5), site.code[0] == "L")
    first = shapes.resolve_axis(layer.axis, x.rank)
    if all(tensor.rank == x.rank - first and 1 not in tensor.shape for tensor in parameters):
        y = draft.add(layer, x, *parameters, is_main=True)
    else:
        y = draft.add(layer, x, is_main=True)
        for operation, tensor in zip(("Mul", "Add"), parameters, strict=False):
            y = draft.binary(operation, y, draft.cast(tensor, y.dtype))
    y = draft.cast(y, parameters[0].dtype)
    if not (layer.center and (site.wants(1) or site.wants(2))):
        return [y]
    mean, x = Mean(tuple(range(first, x.rank)), keep_dims=True), draft.cast(x, "float32")
    centre = draft.add(mean, x)
    variance = draft.add(mean, draft.binary("SqDiff", x, centre))
    return [y, centre, draft.unary("Rsqrt", draft.binary("Add", variance, layer.epsilon))]


@converts("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(site: Site, draft: Draft) -> Tensor:
    total = draft.binary("Add", site.operand(0), site.operand(4)) if site.has(4) else site.operand(0)
    parameters = [site.operand(position) for position in (2, 3) if site.has(position)]
    layer = LayerNormalization(-1, site.attribute("epsilon", 1e-12))
    return draft.add(layer, draft.binary("Add", total, site.operand(1)), *parameters)


@converts("LpNormalization")
def lp_normalization(site: Site, draft: Draft) -> Tensor:
    x, axis = site.operand(0), site.attribute("axis", -1)
    if site.require("p", 2, 1) == 2 and x.dtype == "float32":
        return draft.add(layers.L2Normalization(SMALLEST_SQUARE, axis), x)
    total = layers.Reduce("Sum", axis, keep_dims=True)
    if site.attribute("p", 2) == 1:
        norm = draft.add(total, draft.unary("Abs", x))
    else:
        norm = draft.unary("Sqrt", draft.add(total, draft.binary("Mul", x, x)))
    return draft.binary("Div", x, draft.select(draft.compare("Equal", norm, 0), 1, norm))


@converts("LRN")
def local_response(site: Site, draft: Draft) -> Tensor:
    size, alpha = site.attribute("size"), site.attribute("alpha", 1e-4)
    layer = layers.Normalization(size, alpha / size, site.attribute("beta", 0.75), site.attribute("bias", 1.0))
    return draft.on_image(layer, site.operand(0))
