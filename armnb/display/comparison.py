"""This module shows what the optimizer did, as HTML: the counts, the changes, and the two graphs side by side."""

from html import escape

import pandas as pd

from armnb.display.drawing import as_html, draw
from armnb.display.text import shorten
from armnb.graph import Constant, Network


def before_and_after(before: Network, after: Network, changes: pd.DataFrame) -> str:
    def picture(title: str, net: Network) -> str:
        count = sum(not isinstance(node.layer, Constant) for node in net.nodes)
        return (
            f'<div style="flex: auto; min-width: 0"><p><b>{title}</b>: {count:,} layers</p>{as_html(draw(net))}</div>'
        )

    rows = [
        (name, len(group), shorten(f"{', '.join(group.layers.iloc[0])}: {group.change.iloc[0]}", 110))
        for name, group in changes.groupby("pass_name", sort=False)
    ]
    table = pd.DataFrame(rows, columns=["pass_name", "changes", "the first"]).to_html(index=False, border=0)
    summary = table if rows else f"<p>No pass changed {escape(before.name)}.</p>"
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{summary}'
        f'<div style="display: flex; flex-wrap: wrap; gap: 1em">'
        f"{picture('Before', before)}{picture('After', after)}</div></div>"
    )
