"""The GraphBuilder."""

import io
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from traitlets import Dict, Int, List, Unicode, observe

from armnb.backends import BackendSpec
from armnb.editing import Sketch, as_python
from armnb.editing.forms import palette
from armnb.errors import Error, GraphError
from armnb.files import PathLike, as_path
from armnb.formats import load
from armnb.graph import Network
from armnb.optimizer import optimize
from armnb.quantizing import quantization_report, quantize
from armnb.runtime import Model, compile
from armnb.runtime.inputs import Inputs
from armnb.runtime.samples import sample_inputs
from armnb.widgets import edits, folding
from armnb.widgets.base import Widget, plain, script
from armnb.widgets.colouring import Colouring
from armnb.widgets.panel import form
from armnb.widgets.pictures import graph_picture
from armnb.widgets.scene import scene

BY_TYPE = "type"


class GraphBuilder(Widget):
    """Draws a graph, and edits it. `network` is always the current Network.

    `net` is a Network or the path of a model. `inputs` are used for its times and errors instead of noise.
    """

    _esm = script("canvas", "form", "builder")
    selected = Unicode().tag(sync=True)
    """The name of the chosen layer, or ""."""
    height = Int(520).tag(sync=True)
    """Of the drawing, in pixels."""
    _palette = List[Any]().tag(sync=True)
    _scene = Dict().tag(sync=True, pictured=True)
    _form = Dict().tag(sync=True)
    _status = Dict().tag(sync=True)

    def __init__(self, net: Network | PathLike | None = None, inputs: Inputs | None = None) -> None:
        sketch = Sketch(net if net is None or isinstance(net, Network) else load(net, strict=False))
        super().__init__()
        self.inputs = inputs
        self.backends: Sequence[BackendSpec] = ("CpuAcc", "CpuRef")
        """For colouring by backend and by time."""
        self._sketch, self._upload = sketch, bytearray()
        self._is_optimized, self._colour, self._opened, self._edits = False, BY_TYPE, 0, 0
        self._own_colourings: dict[str, Colouring] = {}
        self._palette = plain(list(palette()))
        self._edited(is_new=True)

    @property
    def network(self) -> Network:
        """The graph as it is now, but for the layers in `problems` and those that depend on them. It can be set."""
        return self._sketch.network

    @network.setter
    def network(self, net: Network) -> None:
        self._sketch.open(net)
        self._edited(is_new=True)

    @property
    def problems(self) -> dict[str, str]:
        """What is wrong, by layer."""
        return dict(self._sketch.problems)

    def set_constant(self, layer: str, operand: int | str, values: ArrayLike, **encoding: Any) -> None:
        """Take an operand, such as "weights", from an array. `dtype` and `quantization` are as for `net.constant`."""
        self._sketch.set_constant(layer, operand, values, **encoding)
        self._edited()

    def color_by(self, frame: pd.DataFrame, column: str) -> None:
        """Colour the layers by a column. The frame names them in its column `layer`, or else in its index."""
        colouring = Colouring(frame, column)
        if not any(map(colouring.knows, self._sketch.items)):
            raise Error("the frame names no layer of this graph, in its column `layer` or its index")
        self._own_colourings[str(column)] = colouring
        self._on_colour(str(column))

    def show_optimized(self, optimized: bool = True) -> None:
        """Draw the graph after the optimizer's passes, which cannot be edited; or as it was built."""
        self._shown = Sketch(optimize(self._whole()).after) if optimized else self._sketch
        self._is_optimized = optimized
        self._regroup(is_new=True)

    def to_python(self, folder: PathLike = ".") -> str:
        """Code that rebuilds `network`. Weights that are not random go to an .npz file in `folder`."""
        return as_python(self.network, folder, self._sketch.build.recipes)

    def picture(self) -> Figure:
        """The top of the graph, as a notebook shows it where the widget cannot run."""
        return graph_picture(self._scene)

    def _whole(self) -> Network:
        for name, problem in self._sketch.problems.items():
            raise GraphError(f"first mend or delete layer {name!r}: {problem}")
        if not self.network.outputs:
            raise GraphError("the graph has no output yet; choose its last layer, and add an Output")
        return self.network

    # ---- Drawing ----

    def _edited(self, is_new: bool = False) -> None:
        """Times and errors were those of the graph before."""
        self._measured: dict[str, Colouring] = {}
        self._edits += 1  # new values alone change nothing else in the form, which would then not be sent
        self._colour = self._colour if self._colour in self._own_colourings else BY_TYPE
        is_new, self._is_optimized, self._shown = is_new or self._is_optimized, False, self._sketch
        self._regroup(is_new)

    def _regroup(self, is_new: bool) -> None:
        self._tree = folding.grouped(self._shown.items.values())
        groups = {group.key for group in folding.every_group(self._tree)}
        if is_new:
            self._unfolded, self._opened = folding.at_first(self._tree), self._opened + 1
        else:
            self._unfolded |= groups - self._groups  # an edit must not fold away what the user is working on
        self._groups: set[str] = groups
        self._draw()

    def _draw(self) -> None:
        colouring = (self._measured | self._own_colourings).get(self._colour)
        with self.hold_sync():
            self._scene = plain(scene(self._shown, self._tree, self._unfolded, colouring)) | {"opened": self._opened}
            self._status = {
                "undo": self._sketch.can_undo,
                "redo": self._sketch.can_redo,
                "optimized": self._is_optimized,
                "colour": self._colour,
                "colours": list(dict.fromkeys([BY_TYPE, *self._measures(), *self._own_colourings])),
                "groups": bool(self._groups),
                "problems": list(self._shown.problems),
                "name": self.network.name,
            }
            self._show_form()

    def _show_form(self) -> None:
        if self.selected not in self._shown.items:
            self._form = {}
            return
        groups = [[group.key, group.title] for group in folding.around(self._tree, self.selected)]
        self._form = plain(form(self._shown, self.selected)) | {
            "groups": groups,
            "edits": self._edits,
            "arrays": list(edits.user_arrays()),
        }

    @observe("selected")
    def _reveal(self, change: object) -> None:
        with self.reporting():
            if hiding := {group.key for group in folding.around(self._tree, self.selected)} - self._unfolded:
                self._unfolded |= hiding
                self._draw()
            else:
                self._show_form()

    def _measures(self) -> dict[str, Callable[[], Colouring]]:
        def model() -> Model:
            return compile(self._whole(), self.backends)

        def errors() -> Colouring:
            samples = [sample_inputs(self._whole()) if self.inputs is None else self.inputs]
            report = quantization_report(self.network, quantize(self.network, samples), samples, seconds=0)
            return Colouring(report.layers.assign(fused=report.comparison.b.workloads.fused), "own_error")

        return {
            "backend": lambda: Colouring(model().workloads, "backend"),
            "time": lambda: Colouring(model().profile(self.inputs, runs=10).workloads, "median_us"),
            "quantization error": errors,
        }

    def _show_measured(self, measured: dict[str, Colouring], colour: str) -> None:
        self._measured |= measured
        self._colour = colour
        self._draw()

    # ---- The browser's messages ----

    def _on_colour(self, colour: str) -> None:
        is_known = colour in (BY_TYPE, *self._measured, *self._own_colourings)
        self._show_measured({} if is_known else {colour: self._measures()[colour]()}, colour)

    def _on_view(self, optimized: bool) -> None:
        self.show_optimized(optimized)

    def _on_fold(self, group: str | None, unfold: bool) -> None:
        keys = self._groups if group is None else {group}
        self._unfolded = self._unfolded | keys if unfold else self._unfolded - keys
        self._draw()

    def _on_edit(self, edit: str, **arguments: Any) -> None:
        if self._is_optimized:
            raise Error("the optimized graph cannot be edited; switch back to the graph as built")
        chosen = edits.EDITS[edit](self._sketch, **arguments)
        with self.hold_sync():
            self._edited()
            if chosen is not None:
                self.selected = chosen

    def _on_open(self, path: str) -> None:
        self.network = load(path.strip(), strict=False)

    def _on_upload(self, name: str, offset: int, is_last: bool, data: bytes = b"", **operand: Any) -> None:
        """A file comes in pieces, since Jupyter limits the size of a message."""
        self._upload[offset:] = data
        if not is_last:
            return
        content, self._upload = self._upload, bytearray()
        if operand:
            self.set_constant(operand["layer"], operand["place"], np.load(io.BytesIO(content), allow_pickle=False))
            return
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, Path(name).name)).write_bytes(content)
            try:
                self.network = load(file, strict=False)
            except Error as error:
                raise Error(str(error).replace(f"{folder}/", "")) from None

    def _on_save(self, path: str, replace: bool = False) -> None:
        if self._sketch.problems:
            self._whole()
        file = as_path(path.strip() or self.network.name)
        file = file if file.suffix.lower() == ".armnb" else file.with_name(f"{file.name}.armnb")
        if file.exists() and not replace:
            self.send({"exists": str(file)})
            return
        self.network.save(file)
        self.send({"notice": f"Saved {file}"})

    def _on_code(self) -> None:
        if self._sketch.problems:
            self._whole()
        self.send({"code": self.to_python()})
