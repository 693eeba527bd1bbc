"""This module shows programs and plans as frames. pandas is imported only when a frame is asked for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from armnb.backends.base import Choice, Workload
from armnb.backends.store import Packed
from armnb.graph import Network, shapes
from armnb.runtime.execution import RegionPlan
from armnb.runtime.schedule import LateWorkload
from armnb.runtime.template import Template

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
SHOWN_ROWS = 12


def _frame(rows: Iterable[Row], *columns: str) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(list(rows), columns=list(columns))


def as_built(workload: Workload) -> Workload:
    """Return the workload itself, or its latest version if it is built during the run."""
    return workload.runner.latest if isinstance(workload, LateWorkload) else workload


def labels(workload: Workload) -> Row:
    """Return the columns that identify a workload.

    For a fused workload, "layer" is the name of the main layer, and "workload" joins the names of all its layers.
    """
    workload = as_built(workload)
    return {
        "workload": workload.name,
        "layer": workload.main.name,
        "type": workload.main.layer.type,
        "backend": workload.backend,
        "kernel": workload.kernel,
        "reason": workload.reason,
        "fused": tuple(name for name in workload.members if name != workload.main.name),
    }


def workloads(listed: Iterable[Workload]) -> "pd.DataFrame":
    """Return a row for each workload."""
    return _frame(map(labels, listed), "workload", "layer", "type", "backend", "kernel", "reason", "fused")


def choices(listed: Iterable[Workload]) -> "pd.DataFrame":
    """Return a row for each kernel that was considered for each workload."""

    def considered(workload: Workload) -> Sequence[Choice]:
        reason = workload.reason or f"it is the only kernel that {workload.backend or 'a backend'} has for this layer"
        return workload.choices or [Choice(workload.kernel, True, reason)]

    rows = ({"workload": each.name} | vars(choice) for each in map(as_built, listed) for choice in considered(each))
    return _frame(rows, "workload", "kernel", "chosen", "reason")


def regions(templates: Sequence[Template]) -> "pd.DataFrame":
    """Return a row for each region."""

    def row(number: int, template: Template) -> Row:
        region = template.region
        return {
            "region": number,
            "after": region.opener and region.opener.name,
            "workloads": len(region.workloads),
            "steps": sum(len(workload.steps) for workload in region.workloads),
            "sizes": tuple(symbol.name for symbol in region.symbols[len(region.symbols) - len(region.bindings) :]),
            "guards": tuple(map(str, region.guards)),
        }

    return _frame(
        map(row, range(len(templates)), templates), "region", "after", "workloads", "steps", "sizes", "guards"
    )


def weights(entries: Iterable[Packed]) -> "pd.DataFrame":
    """Return a row for each set of packed weights."""
    rows = ({"layer": entry.layer, "form": entry.form, "bytes": entry.nbytes} for entry in entries)
    return _frame(rows, "layer", "form", "bytes")


def _steps(templates: Sequence[Template]) -> Iterator[tuple[Row, int, Any]]:
    """Yield the start of each step's row, the step's position in its region, and the step."""
    for number, template in enumerate(templates):
        for workload, first in zip(template.region.workloads, template.first_steps, strict=True):
            for position, step in enumerate(workload.steps, first):
                yield {"region": number, "workload": workload.name, "kernel": step.label}, position, step


def steps(templates: Sequence[Template]) -> "pd.DataFrame":
    """Return a row for each step, with formulas for its sizes."""
    rows = (row | {"shape": shapes.show(s.output.shape), "items": str(s.items)} for row, _, s in _steps(templates))
    return _frame(rows, "region", "workload", "kernel", "shape", "items")


def sized_steps(plans: Sequence[RegionPlan]) -> "pd.DataFrame":
    """Return a row for each step, with numbers for its sizes."""

    def sized(row: Row, position: int, step: Any) -> Row:
        plan = plans[row["region"]]
        fields = {name: int(plan.step_field(name)[position]) for name in ("items", "threads", "grain")}
        return row | {"shape": plan.substitution.tensor(step.output).shape} | fields

    rows = (sized(*each) for each in _steps([plan.template for plan in plans]))
    return _frame(rows, "region", "workload", "kernel", "shape", "items", "threads", "grain")


def offsets(plans: Sequence[RegionPlan]) -> "pd.DataFrame":
    """Return a row for each tensor that lives in an arena."""
    rows = []
    for number, plan in enumerate(plans):
        names = [workload.name for workload in plan.template.region.workloads]
        for tensor, block in plan.template.layout.blocks(plan.numbers).items():
            place = {"region": number, "tensor": tensor.name, "offset": block.offset, "bytes": block.size}
            rows.append(place | {"first": names[block.first], "last": names[block.last]})
    return _frame(rows, "region", "tensor", "offset", "bytes", "first", "last")


def program_headline(net: Network, templates: Sequence[Template]) -> str:
    """Return a program's main figures in one line."""
    count = sum(len(template.region.workloads) for template in templates) + len(templates) - 1
    free = ", ".join(symbol.name for symbol in templates[0].region.symbols)
    sizes = f"for any {free}" if free else "for fixed sizes"
    return f"Program of {net.name!r} {sizes}: {count:,} workloads, regions={len(templates)}"


def plan_headline(net: Network, sizes: Mapping[str, int], plans: Sequence[RegionPlan]) -> str:
    """Return a plan's main figures in one line."""
    named = ", ".join(f"{name}={size}" for name, size in sizes.items()) or "fixed sizes"
    return f"Plan of {net.name!r} for {named}: an arena of {sum(plan.arena_size for plan in plans):,} bytes"


def as_html(headline: str, tables: Mapping[str, "pd.DataFrame"]) -> str:
    """Return HTML with the headline, and under it each table in a section that the reader can open."""
    parts = []
    for name, table in tables.items():
        summary = f"<summary><code>.{name}</code> ({len(table):,} rows)</summary>"
        parts.append(f"<details>{summary}{table.to_html(max_rows=SHOWN_ROWS)}</details>")
    return f"<div><b>{escape(headline)}</b>{''.join(parts)}</div>"
