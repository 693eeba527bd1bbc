"""This module measures how quantization changed each layer's values, and the running time."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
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
    """Compare `quantized` with the float `net` that it was made from: each layer's error on `samples`, and the time.

    For a fair result, use samples that `quantize` has not seen. `metric` is your own measure of quality, such as
    accuracy: a function that takes a compiled model and returns a number. It is called once for each network.
    """
    if not isinstance(net, Network) or not isinstance(quantized, Network):
        raise Error("quantization_report takes the float Network, and the one that armnb.quantize made of it")
    if metric is not None and not callable(metric):
        raise Error(f"metric must be a function that takes a compiled model and returns a number, not {metric!r}")
    arrays = read_samples(net, samples)
    errors = _Errors(compile(net, skip=FUSIONS), compile(quantized, skip="remove_transposes"))
    with np.errstate(all="ignore"):  # a model may compute infinities, and their difference is NaN
        for sample in arrays:
            errors.add(sample)
    models = {"float": compile(net, threads=threads), "quantized": compile(quantized, threads=threads)}
    comparison = compare(models["float"], models["quantized"], arrays[0], seconds)
    measured = {name: metric(model) for name, model in models.items()} if metric else {}
    if not all(isinstance(value, Real) for value in measured.values()):
        raise Error(f"metric must return one number, not {type(measured['float']).__name__}")
    return QuantizationReport(errors, comparison, {name: float(value) for name, value in measured.items()})


class _Errors:
    """_Errors keeps sums of squares over the samples: of the float values, the error, and each workload's own error."""

    def __init__(self, exact: Model, quantized: Model) -> None:
        self._exact, self._quantized = exact, quantized
        self._alone: dict[tuple[Node, ...], Model] = {}
        self._float_names: dict[str, str] = {}
        self.layers: dict[str, Array] = defaultdict(lambda: np.zeros(3))
        self.outputs: dict[str, Array] = defaultdict(lambda: np.zeros(2))

    def add(self, arrays: list[Array]) -> None:
        count = len(self._exact.network.outputs)
        exact, ours = self._exact.inner_tensors(arrays), self._quantized.inner_tensors(arrays)
        truths = {inner.tensor.name: _as_computed(inner) for inner in exact[:-count]}
        truths |= {tensor.name: array for tensor, array in zip(self._exact.network.inputs, arrays, strict=True)}
        writers = {tensor.name: node for inner in exact[:-count] for node in inner.nodes for tensor in node.outputs}
        for inner in ours[:-count]:
            main = inner.main
            is_conversion = main.layer.type in CONVERSIONS and main.inputs[0].name in truths
            if is_conversion and inner.tensor.name not in truths:
                truths[inner.tensor.name] = truths[main.inputs[0].name]
                self._float_names[inner.tensor.name] = self._float_name(main.inputs[0])
            truth = truths.get(inner.tensor.name)
            if truth is not None and truth.shape == inner.tensor.shape and truth.dtype.kind == "f":
                error = inner.tensor.dequantize(_as_computed(inner)) - truth
                self.layers[main.name] += _squares(truth, error, self._own_error(inner, truths, writers))
        for truth_of, inner in zip(exact[-count:], ours[-count:], strict=True):
            if truth_of.value.shape != inner.value.shape:
                raise Error(f"output {inner.name!r} has another shape in each network; give two forms of one network")
            truth = truth_of.tensor.dequantize(truth_of.value)
            self.outputs[inner.name] += _squares(truth, inner.tensor.dequantize(inner.value) - truth)

    def _own_error(self, inner: Inner, truths: Mapping[str, Array], writers: Mapping[str, Node]) -> Array | float:
        """Return the quantized workload's result minus its float layers' result, or NaN if that cannot be computed.

        Both sides get the same operands, already rounded. The rounding of an operand is the error of the layer that
        wrote the operand, and must not be counted again.
        """
        if inner.tensor is not inner.nodes[-1].output:
            return np.nan
        quantized = self._compiled_alone(inner.nodes)
        inputs = quantized.network.inputs
        if not all(tensor.name in truths and truths[tensor.name].shape == tensor.shape for tensor in inputs):
            return np.nan
        stored = {tensor: tensor.quantize(truths[tensor.name]) for tensor in inputs}
        result = inner.tensor.dequantize(quantized(*stored.values()))
        operands = {self._float_name(tensor): tensor.dequantize(values) for tensor, values in stored.items()}
        if (name := self._float_name(inner.tensor)) in operands:  # a conversion has no layer in the float network
            return result - operands[name]
        if not (nodes := _nodes_between(operands, name, writers)) or nodes[-1].output.name != name:
            return np.nan
        exact = self._compiled_alone(nodes)
        return result - exact(*(tensor.quantize(operands[tensor.name]) for tensor in exact.network.inputs))

    def _float_name(self, tensor: Tensor) -> str:
        """Return the name of the float network's tensor that a tensor of the quantized network stands for."""
        return self._float_names.get(tensor.name, tensor.name)

    def _compiled_alone(self, nodes: tuple[Node, ...]) -> Model:
        if nodes not in self._alone:
            self._alone[nodes] = compile(_network_of(nodes), threads=1)
        return self._alone[nodes]


def _nodes_between(operands: Collection[str], result: str, writers: Mapping[str, Node]) -> tuple[Node, ...]:
    """Return the layers that compute the tensor `result` from `operands`, or () if they need other tensors too."""
    needed, wanted = set[Node](), [result]
    while wanted:
        if (node := writers.get(wanted.pop())) is None:
            return ()
        if node not in needed:
            needed.add(node)
            wanted += [tensor.name for tensor in node.inputs if tensor.value is None and tensor.name not in operands]
    return tuple(node for node in dict.fromkeys(writers.values()) if node in needed)


def _as_computed(inner: Inner) -> Array:
    """Return a tensor's values in the layout in which the layers read them, which may differ from the file's."""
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


def _squares(*arrays: Array | float) -> Array:
    with np.errstate(all="ignore"):
        return np.array([np.square(values, dtype=float).sum() for values in arrays])


def _relative(sums: Array) -> Array:
    return np.sqrt(sums[1:] / (sums[0] or 1))


class QuantizationReport:
    """A QuantizationReport holds the errors and times that `armnb.quantization_report` measured.

    Each error is a root mean square, divided by the root mean square of the float values.
    """

    def __init__(self, errors: _Errors, comparison: Comparison, metric: dict[str, float]) -> None:
        self.metric = metric
        """Your `metric` for the "float" model and for the "quantized" model. It is empty if you gave no metric."""
        self.comparison = comparison
        """The Comparison of times. Side a is the float model, and side b is the quantized model."""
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
        """A frame with a row for each workload.

        `error` is the total error in the workload's result. `own_error` is how far that result is from the float
        layer's result, when both get the same operands.
        """
        self.conversions_us = float(workloads.median_us[workloads.type.isin(CONVERSIONS)].sum())
        """The time that one inference spends in converting to and from int8."""

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Plot the error after each layer, and each layer's own error."""
        from armnb.quantizing.plot import error_plot

        return error_plot(self.layers.dropna(subset="error"), self.headline, ax)

    @property
    def headline(self) -> str:
        """Return the outputs' error and the ratio of the times, in one line."""
        error, name = max(self.output_errors.values()), shorten(self.comparison.b.name)
        time = f", in {self.comparison.ratio:.2f} of the float time"
        if self.comparison.is_busy:
            time = "; the machine was too busy to judge the time"
        text = f"{name}: an error of {error:.1%} at the output{time}"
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
            f"Comparing the float model (a) with the quantized model (b): {self.comparison.headline}.",
            f"Converting to and from int8 takes {duration(self.conversions_us)}, or {share:.0%} of the time.",
            "The layers below add the most error of their own. quantize(..., keep=[names]) leaves layers in float.",
            "If the error jumps at a layer whose own_error is small, keep both that layer and the layer before it in "
            "float.",
        ]
        keepable = self.layers[~self.layers.type.isin(CONVERSIONS)]
        return as_report(self.headline, sentences, keepable.sort_values("own_error", ascending=False))
