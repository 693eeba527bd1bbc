"""A widget's picture, for a notebook that is read where the widget cannot run.

An untrusted notebook shows the picture in the widget's own output. A trusted one prefers the widget even if that has no
kernel or no saved state, and shows an error. So a second output has the picture again, with a style that shows it in
the first one's place only then. Where styles are stripped, the second output is empty.
"""

from base64 import b64encode
from typing import Any

from IPython.display import display
from matplotlib.figure import Figure

from armnb.display.figures import as_png

FAILED = ".jp-OutputArea-child:not(:has(.armnb, img))"
STYLE = f"""<style>
{FAILED}:has(+ * .armnb-still) {{ display: none }}
{FAILED} + * .armnb-still {{ height: var(--height); background: var(--picture) 0 24px no-repeat }}
{FAILED} + * .armnb-still::before {{ content: "A picture. Run the cell to use the widget." }}
</style>"""


class Pictured:
    """Goes in front of a widget's other base classes."""

    def picture(self) -> Figure:
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: Any) -> Any:
        bundle = super()._repr_mimebundle_(**options)  # type: ignore[misc]
        data = bundle[0] if isinstance(bundle, tuple) else bundle or {}
        return data | {"image/png": as_png(self.picture()), "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        data = self._repr_mimebundle_()
        png = data["image/png"] = b64encode(content := data["image/png"]).decode()
        height = int.from_bytes(content[20:24])  # a PNG's header has it here
        still = (
            f'<div class="armnb-still" style="--height: {height + 24}px; --picture: url(data:image/png;base64,{png})">'
        )
        for output in data, {"text/html": f"{STYLE}{still}</div>"}:
            display(output, raw=True)  # type: ignore[no-untyped-call]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"
