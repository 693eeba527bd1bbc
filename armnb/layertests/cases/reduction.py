"""This module has the layer tests of layers that work along whole axes."""

import math
from typing import Any

from armnb.layers import ArgMinMax, CumProd, CumSum, LogSoftmax, Mean, Reduce, Softmax, TopK
from armnb.layertests.cases.define import NUMBERS, REAL, define, grid, quarters

X = quarters(3, 5, 11)


def _mean(values: list[Any]) -> Any:
    return math.trunc(sum(values) / len(values)) if isinstance(values[0], int) else sum(values) / len(values)


def _over_outer_axes(function: Any) -> Any:
    return lambda x: grid((5,), lambda j: function([value for plane in x.tolist() for value in plane[j]]))


name: Any
FUNCTIONS: dict[Any, Any] = {"Sum": sum, "Mean": _mean, "Max": max, "Min": min, "Prod": math.prod}
for name, function in FUNCTIONS.items():
    define(
        f"Reduce{name}",
        Reduce(name, 1, keep_dims=True),
        [X if name != "Prod" else quarters(3, 5, 11, low=-1.5, high=1.5)],
        lambda x, function=function: grid((3, 1, 11), lambda i, _, k: function(x[i, :, k].tolist())),
        NUMBERS,
    )
define("ReduceSumOuterAxes", Reduce("Sum", (0, -1)), [X], _over_outer_axes(sum), NUMBERS)
define("MeanOuterAxes", Mean((0, 2)), [X], _over_outer_axes(_mean), NUMBERS)
define("MeanLastAxis", Mean(-1), [X], lambda x: grid((3, 5), lambda i, j: _mean(x[i, j].tolist())), NUMBERS)

TIES = quarters(3, 5, 11, low=0, high=1)
for name in "Max", "Min":

    def first(values: Any, best: Any = FUNCTIONS[name]) -> int:
        return values.tolist().index(best(values))

    define(f"Arg{name}", ArgMinMax(name), [TIES], lambda x, f=first: grid((3, 5), lambda i, j: f(x[i, j])), NUMBERS)
    layer = ArgMinMax(name, 1, "int32")
    define(f"Arg{name}InnerAxis", layer, [TIES], lambda x, f=first: grid((3, 11), lambda i, k: f(x[i, :, k])), NUMBERS)


def _top(x: Any, sign: int) -> Any:
    order = grid((3, 5, 4), lambda i, j, rank: sorted(range(11), key=lambda k: sign * x[i, j, k])[rank])
    return grid(order.shape, lambda i, j, rank: x[i, j, order[i, j, rank]]), order


define("TopKLargest", TopK(4), [TIES], lambda x: _top(x, -1), NUMBERS, rescales=False)
define("TopKSmallest", TopK(4, largest=False), [TIES], lambda x: _top(x, 1), NUMBERS, rescales=False)
define("CumSum", CumSum(1), [X], lambda x: grid(X.shape, lambda i, j, k: sum(x[i, : j + 1, k])), NUMBERS)
define(
    "CumSumExclusiveReverse",
    CumSum(-1, True, True),
    [X],
    lambda x: grid(X.shape, lambda i, j, k: sum(x[i, j, k + 1 :])),
    NUMBERS,
)
FACTORS = quarters(3, 4, low=-1.5, high=1.5)
define("CumProd", CumProd(), [FACTORS], lambda x: grid(x.shape, lambda i, j: math.prod(x[i, : j + 1])), NUMBERS)
define(
    "CumProdExclusiveReverse",
    CumProd(0, True, True),
    [FACTORS],
    lambda x: grid(x.shape, lambda i, j: math.prod(x[i + 1 :, j])),
    NUMBERS,
)


def _share(values: Any, position: int, beta: float) -> float:
    return math.exp(beta * values[position]) / sum(math.exp(beta * value) for value in values)


for kind, outer in (Softmax, float), (LogSoftmax, math.log):
    define(
        kind.__name__,
        kind(),
        [X],
        lambda x, f=outer: grid(X.shape, lambda i, j, k: f(_share(x[i, j], k, 1))),
        REAL,
        rescales=False,
    )
    define(
        f"{kind.__name__}InnerAxis",
        kind(0.5, 1),
        [X],
        lambda x, f=outer: grid(X.shape, lambda i, j, k: f(_share(x[i, :, k], j, 0.5))),
    )
