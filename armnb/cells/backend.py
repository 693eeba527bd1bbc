"""This module has the backend that a `%%kernel` cell makes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armnb import layertests
from armnb._native import ffi
from armnb.backends.base import TRANSLATED, Backend, Workload
from armnb.backends.steps import Step, Struct
from armnb.backends.store import WeightStore
from armnb.cells.compiler import Compiled
from armnb.cells.signature import Signature, Unsuited
from armnb.cells.sizes import can_resize, resized_cases
from armnb.cells.sources import Listing
from armnb.cells.trial import Endless, unwritten_outputs
from armnb.errors import Error, blaming
from armnb.graph import Array, Layer, Node, Tensor, dtypes
from armnb.layertests import Case, Outcome, catalog

Target = Layer | type[Layer] | str
"""A Target says which layers a kernel is for.

It is a layer with exactly these parameters, a class of layer with any parameters, or a name such as "Abs".
"""


class CellKernel(Backend):
    """A CellKernel is a backend with one kernel, written in C, for one kind of layer.

    The cell magic `%%kernel` makes a CellKernel. In a script, pass the backend's `name`, the `target` layer, the C
    `source` and any compiler `flags`. The target is a layer, a class of layer, or a name such as "Abs".

    The kernel runs on one thread. For each new shape it is first tried in a child process, so that a crash cannot end
    the notebook's Python process.
    """

    def __init__(self, name: str, target: Target, source: str, flags: Sequence[str] = ()) -> None:
        self._name, self.target, self.source, self.flags = name, target, source, tuple(flags)
        self._signature = Signature(source)
        self._compiled = Compiled(source, self._signature, flags)
        self._kernel = ffi.new("armnb_kernel *", {"run": ffi.cast("armnb_function", self._compiled.address)})
        self._trials: dict[str, list[bool]] = {}
        self._failure: str | None = None

    @property
    def name(self) -> str:
        return self._name

    @property
    def isa(self) -> str:
        """Return the instruction set that the kernel was compiled for."""
        return self._compiled.isa

    @property
    def is_translated(self) -> bool:
        """Return whether the library SIMDe translates the kernel's NEON intrinsics for a CPU without NEON.

        The results are then right, but the times say nothing about Arm.
        """
        return self._compiled.is_translated

    @property
    def warnings(self) -> str:
        """Return the warnings that the compiler gave."""
        return self._compiled.warnings

    def assembly(self, compiler: str | None = None) -> Listing:
        """Return the kernel's assembly code. `compiler` names another compiler, such as "aarch64-linux-gnu-gcc"."""
        return self._compiled.assembly(compiler)

    def test(self) -> dict[str, Outcome]:
        """Run every layer test of the kernel's layer, and return the outcomes by the tests' names.

        An elementwise kernel also gets "EveryLengthTest", which tries each length from 0 to past two vectors.
        """
        listed = (catalog.case(name) for name, layer, _ in catalog.listing() if self._may_be(name, layer))
        cases = [case for case in listed if case.nodes and all(map(self._is_for, case.nodes))]
        outcomes = {case.name: self._check(case) for case in cases}
        resizable = [case for case in cases if outcomes[case.name].status == "passed" and can_resize(case)]
        if resizable:
            outcomes["EveryLengthTest"] = self._check_every_length(resizable[0])
        return outcomes

    def declines(self, node: Node) -> str | None:
        if not self._is_for(node):
            return f"it has only {getattr(self.target, '__name__', self.target)}"
        try:
            self._signature.values(node)
        except Unsuited as reason:
            return str(reason)
        return None

    def workload(self, nodes: Sequence[Node], cache: WeightStore) -> Workload:
        (node,), isa = nodes, self._compiled.isa
        with blaming(f"{self.name} on {node}"):
            unwritten = self._trials.get(self._key(node)) or self._try(node, list(map(_sample, node.inputs)))
        # An element that the kernel does not write could still hold the right answer from an earlier run. So each
        # output that the trial found incomplete is filled with wrong values before every run.
        marked = [tensor.nbytes * is_unwritten for tensor, is_unwritten in zip(node.outputs, unwritten, strict=True)]
        params = Struct("double[]", [*[*marked, 0, 0][:3], *self._signature.values(node)])
        label = f"{node.output.dtype}_{self.name}_{f'{TRANSLATED}-{isa}' if self.is_translated else isa}"
        step = Step(
            self._kernel,
            params,
            node.inputs,
            node.output,
            1,
            node.operations,
            keep_alive=self,
            more_outputs=node.outputs[1:],
            label=label,
        )
        return Workload((node,), label, node.inputs, (step,))

    def _may_be(self, test: str, layer: str) -> bool:
        """Return whether a test may be for this kernel, going only by the test's name and its type of layer.

        This avoids building thousands of tests, which would take seconds.
        """
        if isinstance(self.target, str):
            return self.target.lower() in f"{test} {layer}".lower()
        return layer == (self.target if isinstance(self.target, type) else type(self.target)).__name__

    def _is_for(self, node: Node) -> bool:
        if isinstance(self.target, str):
            return self.target.lower() in (node.layer.variant.lower(), node.layer.type.lower())
        return type(node.layer) is self.target or node.layer == self.target

    def _check(self, case: Case) -> Outcome:
        """Run one layer test, first in a child process.

        The child process gets the test's own inputs, because a kernel may crash on those and not on random values.
        """
        known = {tensor: case.inputs[tensor.name] for tensor in case.network.inputs}
        try:
            for node in case.nodes:
                if self.declines(node) is None:
                    self._try(node, [known[tensor] if tensor in known else _sample(tensor) for tensor in node.inputs])
        except Error as error:
            self._failure = self._failure or f"in {case.name}, {error}"
            return Outcome("failed", reason=str(error))
        return layertests.check(case, self)

    def _check_every_length(self, case: Case) -> Outcome:
        """Run a test at many lengths. Return the first failure, or a pass if there is none."""
        largest_error = 0.0
        for resized in resized_cases(case):
            outcome = self._check(resized)
            if outcome.status == "failed":
                return replace(outcome, reason=f"with count = {resized.nodes[0].output.size}, {outcome.reason}")
            largest_error = max(largest_error, outcome.max_error)
        return Outcome("passed", largest_error)

    def _key(self, node: Node) -> str:
        return repr((self._signature.values(node), [str(tensor) for tensor in (*node.inputs, *node.outputs)]))

    def _try(self, node: Node, operands: list[Array]) -> list[bool]:
        """Try the kernel in a child process. Return, for each output, whether some elements were left unwritten.

        A kernel that has hung, or has crashed in a layer test, is not run again.
        """
        if self._failure:
            raise Error(self._failure)
        names = [each.name for each in (*self._signature.inputs, *self._signature.outputs)]
        try:
            unwritten = unwritten_outputs(self._compiled, node, names, operands, self._signature.values(node))
        except Endless as error:
            self._failure = str(error)
            raise
        return self._trials.setdefault(self._key(node), unwritten)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the kernel as its source, so that it is compiled again on the machine that loads it."""
        return CellKernel, (self.name, self.target, self.source, self.flags)

    def __repr__(self) -> str:
        return f"<CellKernel {self.name} for {getattr(self.target, '__name__', self.target)}>"


def _sample(tensor: Tensor) -> Array:
    """Return values on which to try a kernel.

    Plain integers may be indices or divisors, so they get the value 1, which is the least likely to cause a crash.
    """
    if tensor.value is not None:
        return tensor.value
    noise = np.random.default_rng(0).uniform(-1, 1, tensor.sizes)
    return (
        tensor.quantize(noise)
        if tensor.quantization or dtypes.is_float(tensor.dtype)
        else np.ones(tensor.sizes, tensor.dtype)
    )
