"""This module fuses a depthwise convolution with the convolutions around it. native/ops/chain.c explains why.

A chain has up to three stages. Each stage is a convolution, with whatever is fused behind it.
"""

from collections.abc import Sequence
from dataclasses import replace

from armnb._native import ffi
from armnb.backends.base import Workload
from armnb.backends.native import wide_depthwise, winograd
from armnb.backends.native.caches import L2_BYTES
from armnb.backends.native.kernels import label, sweep_of
from armnb.backends.native.methods import Problem
from armnb.backends.native.table import Request
from armnb.backends.native.weights import is_depthwise
from armnb.backends.steps import Inner, Step, Struct
from armnb.graph import Node, Tensor
from armnb.graph.sizes import typical
from armnb.layers import Convolution2d, DepthwiseConvolution2d

CONVOLUTION = Convolution2d | DepthwiseConvolution2d
LEAST_SAVED_BYTES = L2_BYTES * 3 // 4
"""The smallest tensor that a chain is made for. A smaller tensor stays in L2 anyway, so its layers are not fused, and
keep their own rows in a profile.
"""
MOST_WEIGHT_BYTES = 128 * 1024
"""The most bytes of weights in one stage. A stage reads all its weights for every row, so they have to stay in the
cache too.
"""


def stages_of(nodes: Sequence[Node]) -> list[tuple[Node, ...]]:
    """Split the layers of a workload into stages. A workload that is not a chain has one."""
    starts = [0, *(place for place, node in enumerate(nodes) if place and isinstance(node.layer, CONVOLUTION))]
    return [tuple(nodes[start:end]) for start, end in zip(starts, [*starts[1:], len(nodes)], strict=True)]


def is_worthwhile(convolution: Node) -> bool:
    """Return whether a convolution's input is float32, and so large that a chain would gain by never storing it."""
    x = convolution.inputs[0]
    return x.dtype == "float32" and typical(x.nbytes) >= LEAST_SAVED_BYTES


def can_extend(stages: Sequence[Request], following: Request) -> bool:
    """Return whether a convolution that reads the output of these stages should become their next stage."""
    if following.x is not stages[-1].output:
        return False
    if _filters_in_place(following):
        return len(stages) == 1 and _works_by_rows(stages[0])
    return _works_by_rows(following) and _is_pointwise(following) and _filters_in_place(stages[-1])


def _problem(request: Request) -> Problem | None:
    """Describe a stage's convolution. Return None unless it is a 2-d one on float32."""
    layer = request.node.layer
    return Problem.of(layer, request) if isinstance(layer, CONVOLUTION) and request.x.dtype == "float32" else None


def _filters_in_place(request: Request) -> bool:
    """Return whether a stage gets the depthwise kernel that can read its input rows from a ring buffer."""
    problem, method = _problem(request), wide_depthwise.METHOD
    return problem is not None and not (method.cannot(problem) or method.should_not(problem))


def _works_by_rows(request: Request) -> bool:
    """Return whether a stage is a single matrix product, which can be computed one output row at a time."""
    problem, node = _problem(request), request.node
    if problem is None or is_depthwise(node.layer, node) or problem.groups > 1:
        return False
    may_use_winograd = problem.in_channels >= winograd.LEAST_CHANNELS and not _is_pointwise(request)
    return node.inputs[1].nbytes <= MOST_WEIGHT_BYTES and not may_use_winograd


def _is_pointwise(request: Request) -> bool:
    problem = _problem(request)
    sweeps = (problem.down, problem.across) if problem else ()
    return all((sweep.kernel, sweep.stride, sweep.before, sweep.after) == (1, 1, 0, 0) for sweep in sweeps)


def chained(stages: Sequence[Request], workloads: Sequence[Workload]) -> Workload:
    """Return one workload that runs the workloads of these stages together, row by row."""
    middle = next(stage for stage in stages if _filters_in_place(stage))
    problem, first, output = _problem(middle), stages[0], stages[-1].output
    assert problem is not None
    between = {stage.output for stage in stages[:-1]}
    roles = ("depthwise", "after") if first is middle else ("before", "depthwise", "after")
    steps = {role: _by_rows(workload.steps[0], first) for role, workload in zip(roles, workloads, strict=False)}
    params = {role: Inner(step, frozenset(between)) for role, step in steps.items()} | {
        "y": sweep_of(problem.down),
        "input_row_size": _row_bytes(middle.x),
        "output_row_size": _row_bytes(middle.output),
        "scratch_before": steps["before"].kernel.scratch_size if "before" in steps else ffi.NULL,
        "scratch_after": steps["after"].kernel.scratch_size if "after" in steps else ffi.NULL,
    }
    kernel = first.kernel("chain")
    name = "+".join([label(kernel, output), *dict.fromkeys(workload.kernel for workload in workloads)])
    step = Step(
        kernel,
        Struct("armnb_chain *", params),
        (first.x,),
        output,
        items=problem.batch * problem.down.count,
        cycles=sum(step.cycles for step in steps.values()),
        pieces_per_thread=2,  # each piece expands the rows at its upper edge again
        flushes_subnormals=True,
        label=name,
    )
    nodes = tuple(node for stage in stages for node in stage.nodes)
    read = dict.fromkeys(tensor for workload in workloads for tensor in workload.inputs if tensor not in between)
    choices = tuple(choice for workload in workloads for choice in workload.choices if choice.chosen)
    return Workload(nodes, name, tuple(read), (step,), choices=tuple(dict.fromkeys(choices)))


def _by_rows(step: Step, request: Request) -> Step:
    """Return the step with a kernel whose items are output rows. Only a packed product has other items."""
    is_packed = step.kernel == request.kernel("convolution")
    return replace(step, kernel=request.kernel("convolution_by_rows")) if is_packed else step


def _row_bytes(image: Tensor) -> int:
    return image.sizes[2] * image.sizes[3] * image.dtype.itemsize
