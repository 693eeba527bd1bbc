"""This module draws the report's graph, from the layers' names, types and connections that a profile records."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from armnb.editing import Sketch
from armnb.graph import Layer, Network, Origin, Output, Tensor, TensorInfo
from armnb.profiling import Comparison, Profile
from armnb.widgets.base import plain, script
from armnb.widgets.graph.colouring import Colouring
from armnb.widgets.graph.outline import Outline
from armnb.widgets.graph.scene import scene
from armnb.widgets.workspace import time_colouring

HEIGHT = 560
ENDS = ("Output", "Assign")


@dataclass(frozen=True)
class Drawn(Layer):
    """This layer stands for a layer of which only the type's name is known."""

    kind: str

    @property
    def type(self) -> str:
        return self.kind

    def infer(self, *operands: TensorInfo) -> TensorInfo:
        return TensorInfo((), np.dtype("float32"))


class DrawnWithOneOperand(Drawn):
    """This is a Drawn layer with exactly one operand, so that it has no spare port that would bend a straight edge."""

    def infer(self, x: TensorInfo) -> TensorInfo:  # type: ignore[override]
        return x


def graph_state(shown: Profile | Comparison) -> dict[str, Any]:
    """Return the state of a widget that draws the graph, or {} if the profile does not know its layers."""
    profiles = [shown] if isinstance(shown, Profile) else [shown.b, shown.a]
    rows = next((profile.trace.layers for profile in profiles if len(profile.trace.layers)), None)
    if rows is None:
        return {}
    is_profile = isinstance(shown, Profile)
    colouring = time_colouring(shown) if isinstance(shown, Profile) else Colouring(shown.layers, "difference_us")
    outline = Outline(Sketch(_network(rows)), HEIGHT)
    outline.fold(None, unfold=True)  # without Python, no group could be unfolded later
    drawn = scene(outline, colouring)
    drawn |= {"opened": 1, "brackets": [], "groups": [], "edges": [edge | {"label": ""} for edge in drawn["edges"]]}
    return {
        "_esm": script("shapes", "camera", "minimap", "canvas", "finder", "drawing"),
        "_scene": plain(drawn),
        "title": "The graph, with each layer's time" if is_profile else "The graph, with b's time minus a's",
        "selected": "",
        "height": HEIGHT,
        "error": "",
        "_work": {},
        "_view": {},
    }


def _network(rows: pd.DataFrame) -> Network:
    """Rebuild the network from a profile's layers.

    The rows after the last output are left out. They are layers that the optimizer added, or that are inside a branch
    or a loop.
    """
    net, tensors = Network(), dict[str, Tensor]()
    last = max(np.flatnonzero(rows.type.isin(ENDS)), default=len(rows))
    names = set(rows.layer)
    for name, kind, sources in rows[["layer", "type", "inputs"]].iloc[: last + 1].itertuples(index=False):
        operands = [tensors[source] for source in sources if source in tensors]
        if kind == "Input":
            tensors[name] = net.input(name, ())
        elif kind == "Output" and operands:
            net.attach(Output(), operands, name)
        elif kind != "Constant":
            host = name.rpartition(":")[0]  # an importer names a helper layer after the layer that it helps
            origin = Origin((), part_of=host) if host in names and kind == "Transpose" else None
            layer = DrawnWithOneOperand(kind) if len(operands) == 1 else Drawn(kind)
            tensors[name] = net.attach(layer, operands, name, origin=origin).output
    return net
