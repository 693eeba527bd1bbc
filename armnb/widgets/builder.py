"""This module defines the GraphBuilder widget."""

import io
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from traitlets import Dict, Int, List, Unicode, observe

from armnb.backends import BackendSpec, as_backends
from armnb.editing import Sketch, as_python
from armnb.editing.aliases import search_names
from armnb.editing.forms import palette
from armnb.errors import Error
from armnb.files import PathLike, as_path
from armnb.formats import load
from armnb.graph import Network
from armnb.layers.checks import items
from armnb.runtime.inputs import Inputs
from armnb.widgets.base import Widget, plain, script
from armnb.widgets.graph.colouring import Colouring
from armnb.widgets.graph.edits import EDITS
from armnb.widgets.graph.nesting import prefix_of
from armnb.widgets.graph.panel import form
from armnb.widgets.graph.scene import scene
from armnb.widgets.graph.viewpoint import AS_BUILT, OPTIMIZED, VIEWS, Viewpoint
from armnb.widgets.jobs import LOCK, Job
from armnb.widgets.pictures import graph_picture
from armnb.widgets.workspace import BY_TYPE, Workspace


class GraphBuilder(Widget):
    """A GraphBuilder draws a graph and lets you edit it. `network` is always the current Network.

    `net` is a Network or the path of a model. If you give `inputs`, they replace random data when times and
    quantization errors are measured.
    """

    _esm = script("shapes", "camera", "minimap", "canvas", "finder", "form", "palette", "files", "builder")
    selected = Unicode().tag(sync=True)
    """The name of the selected layer, or ""."""
    height = Int(620).tag(sync=True)
    """The height of the drawing, in pixels."""
    _palette = List[Any]().tag(sync=True)
    _scene = Dict().tag(sync=True, pictured=True)
    _form = Dict().tag(sync=True)
    _status = Dict().tag(sync=True)

    def __init__(self, net: Network | PathLike | None = None, inputs: Inputs | None = None) -> None:
        sketch = Sketch(net) if net is None or isinstance(net, Network) else Sketch(load(net, strict=False), str(net))
        super().__init__()
        self.workspace = Workspace(sketch, inputs)
        """The graph with its settings and measurements. Everything that the widget shows is derived from this."""
        self._viewpoint = Viewpoint(sketch, self.height)
        self._upload, self._edit_count = bytearray(), 0
        self._renamed = ("", "")
        """The old and the new name of the layer that was last renamed."""
        self._palette = [[kind, variant, about, search_names(kind, variant)] for kind, variant, about in palette()]
        self.workspace.listeners.append(self._draw)
        self._draw()

    @property
    def network(self) -> Network:
        """Return the current graph, without the layers in `problems` and those that depend on them. It can be set."""
        return self.workspace.sketch.network

    @network.setter
    def network(self, net: Network) -> None:
        self.workspace.open(net, inputs=self.inputs)

    @property
    def inputs(self) -> Inputs | None:
        """Return the inputs for measuring times and errors, or None for random data. It can be set."""
        return self.workspace.attachments.inputs

    @inputs.setter
    def inputs(self, inputs: Inputs | None) -> None:
        self.workspace.attachments.inputs = inputs
        self.workspace.changed()

    @property
    def backends(self) -> Sequence[BackendSpec]:
        """Return the backends that are used for colouring by backend and by time. It can be set."""
        return self.workspace.settings.backends

    @backends.setter
    def backends(self, backends: BackendSpec | Sequence[BackendSpec]) -> None:
        chosen = items(backends)
        as_backends(chosen)  # report a mistyped name now, not at the next click
        self.workspace.configure(backends=chosen)

    @property
    def problems(self) -> dict[str, str]:
        """Return the error of each invalid layer, by the layer's name."""
        return dict(self.workspace.sketch.problems)

    @property
    def colors(self) -> pd.DataFrame:
        """Return a frame of what the colours show, with a row for each coloured `layer` and its value.

        Layers that run as one workload share a value. `counted_at` names the one layer at which that value is counted
        in totals.
        """
        shown = self._viewpoint.outline.items
        if colouring := self._colouring():
            return colouring.frame(shown)
        return pd.DataFrame({"layer": list(shown), "type": [item.kind.__name__ for item in shown.values()]})

    def set_constant(self, layer: str, operand: int | str, values: ArrayLike, **encoding: Any) -> None:
        """Set an operand, such as "weights", to an array. `dtype` and `quantization` are as for `net.constant`."""
        self.workspace.sketch.set_constant(layer, operand, values, **encoding)
        self.workspace.changed()

    def color_by(self, frame: pd.DataFrame, column: str) -> None:
        """Colour the layers by a column of a frame.

        The layers' names are in its column `layer`, or else in its index.
        """
        colouring = Colouring(frame, column)
        if not any(map(colouring.knows, [*self.workspace.sketch.items, *self._viewpoint.outline.items])):
            raise Error("the frame names no layer of this graph, in its column `layer` or its index")
        self.workspace.attachments.colourings[str(column)] = colouring
        self.workspace.choose_colour(str(column))

    def show_optimized(self, optimized: bool = True) -> None:
        """Draw the optimized graph, which cannot be edited. With False, draw the graph as it was built."""
        self._on_view(OPTIMIZED if optimized else AS_BUILT)

    def to_python(self, folder: PathLike = ".") -> str:
        """Return code that rebuilds `network`. Weights that are not random go to an .npz file in `folder`."""
        return as_python(self.network, folder, self.workspace.sketch.build.recipes)

    def picture(self) -> Figure:
        """Return the graph as a figure, which a notebook shows where the widget cannot run."""
        return graph_picture(self._scene)

    # ---- Drawing ----

    def _colouring(self) -> Colouring | None:
        return self.workspace.colourings.get(self.workspace.colour)

    def _draw(self) -> None:
        workspace, viewpoint = self.workspace, self._viewpoint
        with LOCK, self.hold_sync():
            viewpoint.follow(self.height)
            outline = viewpoint.outline
            self._scene = plain(scene(outline, self._colouring(), prefix_of(viewpoint.path))) | {
                "opened": viewpoint.fresh_starts
            }
            self._status = {
                "undo": workspace.sketch.can_undo,
                "redo": workspace.sketch.can_redo,
                "view": viewpoint.view,
                "views": VIEWS,
                "path": [f"{layer.rpartition('/')[2]}: {field}" for layer, field in viewpoint.path],
                "editable": viewpoint.is_editable,
                "colour": workspace.colour,
                "colours": workspace.colour_choices,
                "groups": bool(outline.groups),
                "problems": list(outline.sketch.problems),
                "name": self.network.name,
            }
            self._show_form()

    def _show_form(self) -> None:
        if self.selected not in self._viewpoint.outline.items:
            self._form = {}
            return
        # The edit count makes the form be sent again, even after an edit that left its texts unchanged.
        history = {"edits": self._edit_count, "renamed": list(self._renamed)}
        self._form = plain(form(self._viewpoint.outline, self.selected)) | history

    @observe("selected")
    def _reveal_selected(self, change: object) -> None:
        with LOCK, self.reporting():
            if self._viewpoint.reveal(self.selected, self.height):
                self._draw()
            else:
                self._show_form()

    # ---- The browser's messages ----

    def _on_colour(self, colour: str) -> None:
        if colour == BY_TYPE or colour in self.workspace.colourings:
            self.workspace.choose_colour(colour)
        else:
            self._start("Measuring", partial(self.workspace.measure, colour, self.workspace.subject()))

    def _on_view(self, view: str) -> None:
        if view == OPTIMIZED:
            self.workspace.subject()
        self._viewpoint.look_at(view, (), self.height)
        self._draw()

    def _on_enter(self, layer: str, field: str) -> None:
        self._viewpoint.look_at(self._viewpoint.view, (*self._viewpoint.path, (layer, field)), self.height)
        self._draw()

    def _on_leave(self, depth: int) -> None:
        self._viewpoint.look_at(self._viewpoint.view, self._viewpoint.path[:depth], self.height)
        self._draw()

    def _on_fold(self, group: str | None, unfold: bool) -> None:
        self._viewpoint.outline.fold(group, unfold)
        self._draw()

    def _on_reveal(self, group: str) -> None:
        self._viewpoint.outline.reveal(group)
        self._draw()

    def _on_edit(self, edit: str, **arguments: Any) -> None:
        if not self._viewpoint.is_editable:
            raise Error("this view cannot be edited; go back to the whole graph, in the view 'as built'")
        old, new = self._renamed
        if arguments.get("layer") == old and old not in self.workspace.sketch.items:
            arguments["layer"] = new  # a fast typist can send the next field before the form has the new name
        chosen = EDITS[edit](self._viewpoint.outline, **arguments)
        if edit == "rename":
            self._renamed = arguments["layer"], arguments["text"]
            chosen = arguments["text"] if self.selected == arguments["layer"] else None
        self._edit_count += 1
        with self.hold_sync():
            self._viewpoint.follow(self.height)
            if chosen is not None:
                self.selected = chosen
            self.workspace.changed()

    def _on_open(self, path: str) -> None:
        if not (path := path.strip()):
            raise Error("type the path of a model into the File field first")
        self._start(f"Opening {path}", lambda job: partial(self.workspace.open, load(path, strict=False), path))

    def _on_upload(self, name: str, offset: int, is_last: bool, data: bytes = b"", **operand: Any) -> None:
        """Receive one piece of an uploaded file. A file comes in pieces, because Jupyter limits a message's size."""
        self._upload[offset:] = data
        if not is_last:
            return
        content, self._upload = self._upload, bytearray()
        if operand:
            self.set_constant(operand["layer"], operand["place"], np.load(io.BytesIO(content), allow_pickle=False))
            return

        def read(job: Job) -> Callable[[], None]:
            return partial(self.workspace.open, _load_upload(name, content), f"uploaded: {name}")

        self._start(f"Opening {name}", read)

    def _on_save(self, path: str, replace: bool = False) -> None:
        self.workspace.require_no_problems()
        file = as_path(path.strip() or self.network.name)
        file = file if file.suffix.lower() in (".armnb", ".onnx", ".tflite") else file.with_name(f"{file.name}.armnb")
        if file.exists() and not replace:
            self.send({"exists": str(file)})
            return
        self.network.save(file)
        self.send({"notice": f"Saved {file}"})

    def _on_code(self) -> None:
        self.workspace.require_no_problems()
        self.send({"code": self.to_python()})


def _load_upload(name: str, content: bytearray) -> Network:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, Path(name).name)).write_bytes(content)
        try:
            return load(file, strict=False)
        except Error as error:
            raise Error(str(error).replace(f"{folder}/", "")) from None
