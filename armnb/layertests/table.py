"""This module writes the support table as a page of the manual."""

import re

from armnb.layertests.runner import support

DTYPES = ["float32", "float16", "bfloat16", "uint8", "int8", "int16", "int32", "int64", "bool"]
CELLS = {"all": "Acc", "some": "part", "none": "Ref"}
ANY_TYPE = re.compile(r", not u?int\d+$| in int\d+(?= only)")  # the table's columns already show the type
HEAD = """# Support table

Which backend runs each layer in each type. `armnb layertests --support` prints this page, by asking the backends about
every [layer test](testing.md); `armnb.layertests.support()` gives the same as a frame.

**Acc**: CpuAcc and CpuRef. **Ref**: CpuRef alone. **part**: CpuAcc takes some forms of the layer. An empty cell has no
test, since the type makes no sense for the layer. uint8, int8 and int16 are quantized.
"""


def support_page() -> str:
    rows = [["Layer", *DTYPES, "Why CpuAcc declines"], ["---"] * (len(DTYPES) + 2)]
    for layer, group in support(backends="CpuAcc").groupby("layer"):
        cells = dict(zip(group.dtype, group.takes.map(CELLS), strict=True))
        reasons = dict.fromkeys(ANY_TYPE.sub("", reason) for reasons in group.reasons for reason in reasons)
        rows.append([f"`{layer}`", *(cells.get(dtype, "") for dtype in DTYPES), "; ".join(reasons)])
    return "\n".join([HEAD, *(f"| {' | '.join(row)} |" for row in rows)])
