"""This package writes a profile or a comparison as one HTML file, which needs neither Python nor the internet."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from html import escape

import pandas as pd

from armnb.display.figures import as_png
from armnb.display.tables import readable
from armnb.display.text import counted
from armnb.files import PathLike, replacing
from armnb.profiling import Comparison, Profile
from armnb.profiling.profile import SHOWN
from armnb.profiling.roofs import roofs
from armnb.profiling.trace import display_names
from armnb.report.graph import graph_state
from armnb.widgets import Timeline
from armnb.widgets.record import STATIC, packed

POLICY = "default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data:"
"""The content security policy, which makes the browser refuse every request to a server."""


def save(shown: Profile | Comparison, path: PathLike) -> None:
    """Write the report."""
    page = "\n".join(_page(shown))
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def _page(shown: Profile | Comparison) -> Iterator[str]:
    sides = {"": shown} if isinstance(shown, Profile) else {" of a": shown.a, " of b": shown.b}
    title = escape(" and ".join(dict.fromkeys(profile.name for profile in sides.values())))
    style = "".join((STATIC / name).read_text(encoding="utf-8") for name in ("builder.css", "report.css"))
    yield f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>{title}</title>'
    yield f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
    yield f'<meta name="viewport" content="width=device-width"><style>{style}</style></head><body><h1>{title}</h1>'
    # record.js replaces this text with the widgets, which show the same findings.
    yield f'<div class="armnb-record" data-states="{packed(_states(shown))}"><h2>{escape(shown.headline)}</h2>'
    yield _listed(shown.findings.text if isinstance(shown, Profile) else shown.notes) + "</div>"
    if isinstance(shown, Comparison):
        yield _table("Layer by layer", shown.layers.drop(columns=["a_workloads", "b_workloads", "fused"]))
    for which, profile in sides.items():
        yield from _about(profile, which)
    for name in "record.js", "report.js":
        yield f"<script>{(STATIC / name).read_text(encoding='utf-8')}</script>"
    yield "</body></html>"


def _states(shown: Profile | Comparison) -> list[dict[str, object]]:
    timeline = Timeline(shown)
    states = [timeline.get_state(), graph_state(shown)]
    timeline.close()
    return [state for state in states if state]


def _about(profile: Profile, which: str) -> Iterator[str]:
    if which:
        yield f"<h2>Findings{which}</h2><p>{escape(profile.headline)}</p>{_listed(profile.findings.text)}"
    yield f"<h2>Machine{which}</h2>{_listed(_machine(profile))}"
    if (profile.workloads.operations > 0).any():
        picture = b64encode(as_png(profile.roofline())).decode()
        yield f'<h2>Roofline{which}</h2><img src="data:image/png;base64,{picture}" alt="The roofline">'
    yield _table(f"Time by type{which}", profile.summary("type")[["type", "workloads", *SHOWN[4:]]])
    layers = profile.summary()
    yield _table(f"Time by layer{which}", layers.assign(layer=display_names(layers))[SHOWN])


def _machine(profile: Profile) -> list[str]:
    threads = f", on {counted(profile.thread_count, 'thread')}" if profile.thread_count else ""
    if not (machine := profile.machine):
        return [f"The runtime was {profile.runtime}{threads}. Its file does not say which machine it ran on."]
    flat, sloping = roofs(profile)
    lines = [
        f"{machine}, under {machine.system}",
        f"The runtime was {profile.runtime}{threads}. armnb {machine.armnb} took the profile.",
        "Arithmetic: " + ", ".join(f"{rate:.0f} Gop/s in {name}" for name, rate in flat.items()),
        "Reading: " + ", ".join(f"{rate:.0f} GB/s from {name}" for name, rate in sloping.items()),
    ]
    return lines + ([f"During the measurement, {profile.conditions}."] if profile.conditions else [])


def _listed(sentences: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(sentence)}</li>' for sentence in sentences)}</ul>"


def _table(title: str, frame: pd.DataFrame) -> str:
    """Return a frame as an HTML table. Names are not shortened, and pandas escapes every cell."""
    frame = frame.dropna(axis="columns", how="all").reset_index(drop=True)
    cells = readable(frame).assign(**{name: frame[name].fillna("") for name in ("layer", "kernel") if name in frame})
    return f'<h2>{title}</h2><div class="table">{cells.to_html(index=False, border=0)}</div>'
