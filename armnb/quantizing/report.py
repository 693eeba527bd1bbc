"""What quantization did to each layer's values, and to the time."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from armnb.display.tables import as_report
from armnb.display.text import duration, shorten
from armnb.errors import Error
from armnb.graph import Array, Input, Network, Node, Tensor
from armnb.optimizer.pipeline import FUSIONS
from armnb.profiling import Comparison, compare
from armnb.profiling.findings import CONVERSIONS
from armnb.quantizing.calibration import Samples, read_samples
from armnb.runtime import Model, compile
from armnb.runtime.results import Inner

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def quantization_report(
    net: Network,
    quantized: Network,
    samples: Samples,
    threads: int | None = None,
    seconds: float = 0.5,
    metric: Callable[[Model], float] | None = None,
) -> "QuantizationReport":
    """Set `quantized` against its float `net`: the error of each layer on `samples`, and the time.

    Samples that `quantize` has not seen give the honest figure. `metric` is your own measure of quality, such as
    an accuracy: a function that takes a compiled model and returns a number. It is called for each of the two.
    """
    if not isinstance(net, Network) or not isinstance(quantized, Network):
        raise Error("quantization_report takes the float Network, and the one that armnb.quantize made of it")
    if metric is not None and not callable(metric):
        raise Error(f"metric is a function that takes a compiled model and returns a number, not {metric!r}")
    arrays = read_samples(net, samples)
    errors = _Errors(compile(net, skip=FUSIONS), compile(quantized, skip="remove_transposes"))
    for sample in arrays:
        errors.add(sample)
    models = {"float": compile(net, threads=threads), "quantized": compile(quantized, threads=threads)}
    comparison = compare(models["float"], models["quantized"], arrays[0], seconds)
    measured = {name: metric(model) for name, model in models.items()} if metric else {}
    if not all(isinstance(value, Real) for value in measured.values()):
        raise Error(f"metric must return one number, not {type(measured['float']).__name__}")
    return QuantizationReport(errors, comparison, {name: float(value) for name, value in measured.items()})


class _Errors:
    """Sums of squares over the samples: of the float values, of the error, and of a workload's own error."""

    def __init__(self, exact: Model, quantized: Model) -> None:
        self._exact, self._quantized = exact, quantized
        self._alone: dict[tuple[Node, ...], Model] = {}
        self.layers: dict[str, Array] = defaultdict(lambda: np.zeros(3))
        self.outputs: dict[str, Array] = defaultdict(lambda: np.zeros(2))

    def add(self, arrays: list[Array]) -> None:
        count = len(self._exact.network.outputs)
        exact, ours = self._exact.inner_tensors(arrays), self._quantized.inner_tensors(arrays)
        truths = {inner.tensor.name: _as_computed(inner) for inner in exact[:-count]}
        truths |= {tensor.name: array for tensor, array in zip(self._exact.network.inputs, arrays, strict=True)}
        for inner in ours[:-count]:
            main = inner.main
            if main.layer.type in CONVERSIONS and main.inputs[0].name in truths:
                truths.setdefault(inner.tensor.name, truths[main.inputs[0].name])
            truth = truths.get(inner.tensor.name)
            if truth is not None and truth.shape == inner.tensor.shape and truth.dtype.kind == "f":
                alone = self._run_alone(inner.nodes, truths) if inner.tensor is inner.nodes[-1].output else None
                results = (
                    inner.tensor.dequantize(_as_computed(inner)),
                    np.nan if alone is None else inner.tensor.dequantize(alone),
                )
                self.layers[main.name] += _squares(truth, *results)
        for truth_of, inner in zip(exact[-count:], ours[-count:], strict=True):
            if truth_of.value.shape != inner.value.shape:
                raise Error(f"output {inner.name!r} has another shape in each network; give two forms of one network")
            self.outputs[inner.name] += _squares(
                truth_of.tensor.dequantize(truth_of.value), inner.tensor.dequantize(inner.value)
            )

    def _run_alone(self, nodes: tuple[Node, ...], truths: Mapping[str, Array]) -> Array | None:
        """The workload's result for the float network's operands, which carry no error of earlier layers."""
        if nodes not in self._alone:
            self._alone[nodes] = compile(_network_of(nodes), threads=1)
        inputs = self._alone[nodes].network.inputs
        if not all(tensor.name in truths and truths[tensor.name].shape == tensor.shape for tensor in inputs):
            return None
        return self._alone[nodes](*(tensor.quantize(truths[tensor.name]) for tensor in inputs))


def _as_computed(inner: Inner) -> Array:
    """In the layout in which the layers read it, and not in the file's."""
    layout = inner.nodes[-1].layout
    return inner.value.transpose(np.argsort(layout.permutation)) if layout else inner.value


def _network_of(nodes: Sequence[Node]) -> Network:
    net, tensors = Network(), dict[Tensor, Tensor]()
    for node in nodes:
        for tensor in node.inputs:
            if tensor.value is not None and tensor not in tensors:
                tensors[tensor] = net.constant(tensor.value, None, tensor.dtype, tensor.quantization)
            elif tensor not in tensors:
                tensors[tensor] = net.attach(
                    Input(tensor.reshaped(tensor.shape)), (), tensor_names=[tensor.name]
                ).output
        added = net.attach(node.layer, [tensors[tensor] for tensor in node.inputs], like=node.outputs)
        tensors.update(zip(node.outputs, added.outputs, strict=True))
    net.output(added.output)
    return net


def _squares(truth: Array, *results: Array | float) -> Array:
    with np.errstate(all="ignore"):
        return np.array([np.square(values, dtype=float).sum() for values in (truth, *(r - truth for r in results))])


def _relative(sums: Array) -> Array:
    return np.sqrt(sums[1:] / (sums[0] or 1))


class QuantizationReport:
    """Made by `armnb.quantization_report`. An error is a root mean square, relative to that of the float values."""

    def __init__(self, errors: _Errors, comparison: Comparison, metric: dict[str, float]) -> None:
        self.metric = metric
        """Your `metric` of the "float" model and of the "quantized" one. It is empty if you gave none."""
        self.comparison = comparison
        """The times of the float model, a, and of the quantized one, b."""
        self.output_errors = {name: float(_relative(sums)[0]) for name, sums in errors.outputs.items()}
        workloads = comparison.b.workloads
        measured = [
            _relative(errors.layers[name]) if name in errors.layers else [np.nan] * 2 for name in workloads.layer
        ]
        self.layers: pd.DataFrame = (
            workloads[["layer", "type", "dtype"]]
            .join(pd.DataFrame(measured, columns=["error", "own_error"]))
            .join(workloads[["median_us", "share", "kernel"]])
        )
        """A row for each workload: the `error` of its result, and the `own_error` that it makes of exact operands."""
        self.conversions_us = float(workloads.median_us[workloads.type.isin(CONVERSIONS)].sum())
        """The time that one inference spends in converting to and from int8."""

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The error through the network, and each layer's own."""
        from armnb.quantizing.plot import error_plot

        return error_plot(self.layers.dropna(subset="error"), self.headline, ax)

    @property
    def headline(self) -> str:
        """The outputs' error and the ratio of the times, in one line."""
        error, name = max(self.output_errors.values()), shorten(self.comparison.b.name)
        text = f"{name}: an error of {error:.1%} at the output, in {self.comparison.ratio:.2f} of the float time"
        return (
            f"{text}; your metric went from {self.metric['float']:.4g} to {self.metric['quantized']:.4g}"
            if self.metric
            else text
        )

    def __repr__(self) -> str:
        return f"<QuantizationReport of {self.headline}>"

    def _repr_html_(self) -> str:
        share = self.conversions_us / self.comparison.b.workloads.median_us.sum()
        sentences = [
            f"With a in float and b quantized: {self.comparison.headline}.",
            f"Converting to and from int8 takes {duration(self.conversions_us)}, or {share:.0%} of the time.",
            "These layers make the largest errors of their own. quantize(..., keep=[names]) leaves them in float.",
        ]
        return as_report(self.headline, sentences, self.layers.sort_values("own_error", ascending=False))
