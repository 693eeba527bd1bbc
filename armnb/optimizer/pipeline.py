"""This module has the passes in their order, and `optimize`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from armnb.errors import Error
from armnb.graph import Network
from armnb.graph.limits import budget
from armnb.layers import checks
from armnb.optimizer.activations import recognize_gelu, recognize_swish
from armnb.optimizer.attention import recognize_attention, recognize_rotary
from armnb.optimizer.constants import fold_constants
from armnb.optimizer.conversions import remove_inverse_conversions
from armnb.optimizer.dead import remove_dead_layers
from armnb.optimizer.duplicates import merge_duplicates
from armnb.optimizer.editor import Change, Editor
from armnb.optimizer.folding import fold_batch_norm, fold_scale_and_bias
from armnb.optimizer.layer_norm import recognize_layer_norm
from armnb.optimizer.padding import fold_padding
from armnb.optimizer.quantized import fuse_quantized
from armnb.optimizer.reshapes import merge_reshapes
from armnb.optimizer.transposes import remove_transposes

if TYPE_CHECKING:
    import pandas as pd

ORDER: list[Callable[[Editor], None]] = [
    remove_dead_layers,
    partial(fold_constants, keep_quantized=True),  # fuse_quantized still needs the 8-bit weights
    remove_inverse_conversions,
    merge_duplicates,
    recognize_layer_norm,
    recognize_gelu,
    recognize_swish,
    recognize_rotary,
    remove_transposes,
    fuse_quantized,
    fold_constants,
    remove_inverse_conversions,
    merge_reshapes,
    recognize_attention,
    fold_padding,
    fold_scale_and_bias,
    fold_batch_norm,
    fold_scale_and_bias,
]
FUSIONS = {
    "fuse_transposes": "Lets a backend's matrix product read and write its matrices where they lie, as in attention.",
    "fuse_residual": "Lets a backend add a residual while the layer before stores its results.",
    "fuse_gate": "Lets a backend multiply by the gate of a gated MLP while the layer before has its results in cache.",
    "fuse_activation": "Lets a backend apply an activation while the layer before stores its results.",
    "fuse_elementwise": "Lets a backend run a chain of elementwise layers on a large tensor in one pass over memory.",
    "fuse_convolutions": "Lets a backend run a large depthwise convolution and its neighbours row by row, in cache.",
}

PASSES: dict[str, str] = {f.__name__: f.__doc__ or "" for f in (getattr(p, "func", p) for p in ORDER)} | FUSIONS
"""Each pass's name, and what it does. The fusions happen after the others, in `compile`."""


@dataclass(frozen=True, repr=False)
class Optimization:
    """An Optimization holds a network `before` and `after` the passes, and their `changes`."""

    before: Network
    after: Network
    log: tuple[Change, ...]

    @property
    def changes(self) -> "pd.DataFrame":
        """Return a frame with a row for each change: its `pass_name`, the `layers` concerned, and the `change` in
        words.
        """
        import pandas as pd

        return pd.DataFrame(map(vars, self.log), columns=["pass_name", "layers", "change"])

    def __repr__(self) -> str:
        counts = f"{len(self.before.nodes)} layers became {len(self.after.nodes)}"
        return f"<Optimization of {self.before.name!r}: {len(self.log)} changes, {counts}>"

    def _repr_html_(self) -> str:
        from armnb.display.comparison import before_and_after

        return before_and_after(self.before, self.after, self.changes)


def pass_names(skip: str | Iterable[str]) -> frozenset[str]:
    names = checks.items(skip)
    if unknown := [name for name in names if not isinstance(name, str) or name not in PASSES]:
        raise Error(f"there is no pass {unknown[0]!r} to skip; the passes are {', '.join(PASSES)}")
    return frozenset(names)


def optimize(net: Network, skip: str | Iterable[str] = ()) -> Optimization:
    """Run all portable passes except those named in `skip`. `net` itself is not changed."""
    if not isinstance(net, Network):
        raise Error(f"optimize takes a Network, not {type(net).__name__}")
    skipped, graph = pass_names(skip), Editor(net)
    before = graph.network()
    with budget():
        for run in ORDER:
            graph.pass_name = getattr(run, "func", run).__name__
            if graph.pass_name not in skipped:
                run(graph)
    return Optimization(before, graph.network(), tuple(graph.changes))


def without_dead_layers(net: Network) -> Optimization:
    """Run only the pass that removes the layers that no output depends on."""
    return optimize(net, PASSES.keys() - {remove_dead_layers.__name__})
