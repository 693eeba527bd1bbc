"""This module defines Viewpoint, which tracks which form of a sketch is shown."""

from armnb.editing import Sketch
from armnb.optimizer import optimize
from armnb.widgets.graph.nesting import Path, inner_network, path_to
from armnb.widgets.graph.outline import Outline

AS_BUILT, EVERY_LAYER, OPTIMIZED = "as built", "with added layers", "optimized"
VIEWS = [AS_BUILT, EVERY_LAYER, OPTIMIZED]


class Viewpoint:
    """A Viewpoint holds the `outline` of the shown graph: the sketch, its optimized form, or a network inside
    either.
    """

    def __init__(self, sketch: Sketch, height: int) -> None:
        self._sketch = sketch
        self.fresh_starts = 0
        """How many times a different graph has been shown. When this changes, the browser fits its view again."""
        self.look_at(AS_BUILT, (), height)

    @property
    def is_editable(self) -> bool:
        return self.outline.sketch is self._sketch

    def look_at(self, view: str, path: Path, height: int) -> None:
        shown = Sketch(optimize(self._sketch.network).after) if view == OPTIMIZED else self._sketch
        self._top = shown
        for layer, field in path:
            shown = Sketch(inner_network(shown.build.nodes[layer], field))
        self.outline = Outline(shown, height, hides_helpers=view == AS_BUILT)
        self.view, self.path = view, path
        self._opening, self._items = self._sketch.opening, self._sketch.items
        self.fresh_starts += 1

    def follow(self, height: int) -> None:
        """Update the outline if the sketch has changed.

        An edit keeps the folding, and opening another model resets it.
        """
        if self._sketch.items is self._items:
            return
        if self.is_editable and self._sketch.opening is self._opening:
            self.outline = Outline(self._sketch, height, self.view == AS_BUILT, before=self.outline)
            self._items = self._sketch.items
        else:
            self.look_at(AS_BUILT if self.view == OPTIMIZED else self.view, (), height)

    def reveal(self, layer: str, height: int) -> bool:
        """Make a layer visible, even if it is in an inner network. Return whether anything changed."""
        if layer in self.outline.items:
            return self.outline.reveal(layer)
        if (path := path_to(layer, self._top.build.nodes.values())) is None or path == self.path:
            return False
        self.look_at(self.view, path, height)
        self.outline.reveal(layer)
        return True
