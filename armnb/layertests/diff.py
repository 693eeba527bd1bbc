"""This module has `diff`, which finds the tensors in which two models' results differ."""

import math
from typing import TYPE_CHECKING

from armnb.errors import Error
from armnb.graph import Array, Constant, Input
from armnb.layertests.errors import RELATIVE, distances, largest
from armnb.runtime import Model
from armnb.runtime.inputs import Inputs
from armnb.runtime.results import Inner
from armnb.runtime.samples import sample_inputs

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["layer", "type", "tensor", "backend_a", "backend_b", "max_error", "relative_error", "differs"]


def diff(a: Model, b: Model, inputs: Inputs | None = None, tolerance: float | None = None) -> "pd.DataFrame":
    """Return a frame with a row for each tensor that both models compute, in `a`'s running order.

    By default the models run on random inputs.

    `max_error` is in real values, and `relative_error` is `max_error` divided by the tensor's largest magnitude.
    `differs` is true if the error is more than float rounding or one quantized step, or more than the relative
    `tolerance` if you give one. The first such row is the layer at which the models start to disagree. Compile both
    models with `optimize=False` to get a row for every layer.
    """
    import pandas as pd

    if not isinstance(a, Model) or not isinstance(b, Model):
        raise Error("diff takes two models; make them with armnb.compile(net, backends=...)")
    inputs = sample_inputs(a.network) if inputs is None else inputs
    theirs = _computed(b, inputs)
    rows = []
    for name, ours in _computed(a, inputs).items():
        if other := theirs.get(name):
            left, right = _real(ours), _real(other)
            error = float(distances(left, right).max(initial=0)) if left.shape == right.shape else math.inf
            size = max(largest(left), largest(right))
            allowed = max(_rounding(ours, size), _rounding(other, size)) if tolerance is None else tolerance * size
            relative = error / size if size else error
            rows.append(
                (
                    ours.main.name,
                    ours.main.layer.type,
                    name,
                    ours.backend,
                    other.backend,
                    error,
                    relative,
                    error > allowed,
                )
            )
    if not rows:
        raise Error("the models compute no tensor of the same name; diff is for two forms of one network")
    return pd.DataFrame(rows, columns=COLUMNS)


def _computed(model: Model, inputs: Inputs) -> dict[str, Inner]:
    found: dict[str, Inner] = {}
    for inner in model.inner_tensors(inputs):
        if not isinstance(inner.nodes[0].layer, Input | Constant):
            found.setdefault(inner.name, inner)
    return found


def _real(inner: Inner) -> Array:
    return inner.tensor.dequantize(inner.value) if inner.tensor.quantization else inner.value


def _rounding(inner: Inner, size: float) -> float:
    if quantization := inner.tensor.quantization:
        return 1.01 * float(quantization.scales().max())
    return RELATIVE.get(inner.tensor.dtype.name, 0) * size
