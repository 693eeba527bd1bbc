"""This module defines Network, a graph of layers that is checked at every step of building it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from armnb.errors import GraphError, blaming
from armnb.graph import dtypes, shapes
from armnb.graph.layer import Assign, Constant, Input, Layer, Output, Variable
from armnb.graph.limits import require_count, require_tensor
from armnb.graph.node import Layout, Node, Origin, describe, infer_outputs
from armnb.graph.quantization import Quantization, QuantizationLike, as_quantization
from armnb.graph.source import SourceFile
from armnb.graph.tensor import Tensor, TensorInfo

if TYPE_CHECKING:
    import pandas as pd

    from armnb.files import PathLike

EXAMPLE_BATCH = 1
EXAMPLE_SIZE = 128


class Network:
    """A Network is a graph of layers. Adding a layer infers its output shapes, and raises an error if it is invalid."""

    _source_file: SourceFile | None = None

    def __init__(self, name: str = "network") -> None:
        self.name = str(name)
        self._nodes: dict[str, Node] = {}
        self._tensors: dict[str, Tensor] = {}
        self._outputs: dict[str, Tensor] = {}
        self._variables: dict[str, Tensor] = {}
        self._assigned: set[str] = set()
        self._numbered: Counter[str] = Counter()

    @property
    def nodes(self) -> tuple[Node, ...]:
        """Return the nodes in running order: each layer comes after the layers whose outputs it reads."""
        return tuple(self._nodes.values())

    @property
    def inputs(self) -> list[Tensor]:
        """Return the tensors that a caller feeds, in the order in which they were added or listed in the file."""
        return [node.output for node in self._nodes.values() if _is_fed(node.layer)]

    @property
    def outputs(self) -> list[Tensor]:
        """Return the tensors that a run returns, in order."""
        results = (node for node in self._nodes.values() if isinstance(node.layer, Output))
        return [node.output for node in results if not isinstance(node.layer, Assign)]

    @property
    def sizes(self) -> list[str]:
        """Return the names of the inputs' free dimensions. An unnamed dimension is called "<input name>[<axis>]"."""
        names = (name for tensor in self.inputs for name in tensor.size_names if name is not None)
        return list(dict.fromkeys(names))

    @property
    def variables(self) -> list[Tensor]:
        """Return the tensors that hold state, which a model of this network keeps between runs."""
        return list(self._variables.values())

    @property
    def source_file(self) -> SourceFile | None:
        """Return the ONNX or TFLite file that the network was loaded from.

        The result is None if there is no such file, or if the file or the network has changed since loading.
        """
        file = self._source_file
        return file if file and file.layers == len(self._nodes) and file.is_intact else None

    @source_file.setter
    def source_file(self, file: SourceFile | None) -> None:
        self._source_file = file

    def input(
        self,
        name: str,
        shape: Sequence[shapes.Dim],
        dtype: Any = "float32",
        quantization: QuantizationLike = None,
    ) -> Tensor:
        """Add an input. A dimension given as `None` or as a name is free: it is set by the data of each run."""
        with blaming(f"input {name!r}"):
            info = TensorInfo(shapes.as_shape(shape), dtypes.as_dtype(dtype), as_quantization(quantization))
        return self.attach(Input(info), (), name).output

    def constant(
        self, value: ArrayLike, name: str | None = None, dtype: Any = None, quantization: QuantizationLike = None
    ) -> Tensor:
        """Add a constant that holds a copy of `value`, and return its tensor.

        float64 becomes float32. If `quantization` is given, float values are quantized with it.
        """
        with blaming("constant" if name is None else f"constant {name!r}"):
            layer = _make_constant(value, dtype, as_quantization(quantization))
        return self.attach(layer, (), name).output

    def variable(
        self, initial: ArrayLike, name: str | None = None, dtype: Any = None, quantization: QuantizationLike = None
    ) -> Tensor:
        """Add a variable, which keeps its value between runs, and return its tensor.

        It holds `initial` until `assign` gives it a new value. The arguments are converted as in `constant`.
        """
        with blaming("variable" if name is None else f"variable {name!r}"):
            start = _make_constant(initial, dtype, as_quantization(quantization))
        return self.attach(Variable(start.info, initial=start.value), (), name).output

    def assign(self, variable: Tensor, value: Tensor) -> None:
        """Store `value` in `variable`, so that the next run reads it there."""
        if not isinstance(variable, Tensor) or self._variables.get(variable.name) is not variable:
            raise GraphError(f"assign takes a tensor from this network's variable(), not {variable!r}")
        self.attach(Assign(variable=variable.name), (value,))

    def add(
        self,
        layer: Layer,
        *inputs: Tensor,
        name: str | None = None,
        quantization: QuantizationLike = None,
        dtype: Any = None,
    ) -> Any:
        """Add a layer and return its output Tensor, or a tuple of them if it has several.

        If the output is quantized, `quantization` gives its scale and zero point. `dtype` gives its integer type, which
        by default is the input's.
        """
        outputs = self.attach(layer, inputs, name, quantization=quantization, dtype=dtype).outputs
        return outputs[0] if len(outputs) == 1 else outputs

    def output(self, tensor: Tensor, name: str | None = None) -> Tensor:
        """Make `tensor` an output of the network.

        The output is called `name`, or by default what the tensor is called.
        """
        name = getattr(tensor, "name", None) if name is None else name
        layer_name = self._free_name("output") if isinstance(name, str) and name in self._nodes else name
        return self.attach(Output(), (tensor,), layer_name, tensor_names=None if name is None else (name,)).output

    def attach(
        self,
        layer: Layer,
        inputs: Sequence[Tensor],
        name: str | None = None,
        *,
        quantization: QuantizationLike = None,
        dtype: Any = None,
        like: Sequence[TensorInfo] = (),
        tensor_names: Sequence[str] | None = None,
        origin: Origin | None = None,
        layout: Layout | None = None,
        merged: tuple[str, ...] = (),
    ) -> Node:
        """Add a layer with all options, and return its Node.

        Importers and optimizer passes use this method. If it raises an error, the network is left unchanged.
        """
        if not isinstance(layer, Layer):
            raise GraphError(f"expected a layer such as Activation('ReLu'), not {layer!r}")
        if name is None:
            name = self._free_name((layer.variant or layer.type).lower())
        with blaming(describe(name, layer)):
            require_count(len(self._nodes) + 1, "layers")
            self._check_place(name, inputs)
            dtype = None if dtype is None else dtypes.as_dtype(dtype)
            infos = infer_outputs(layer, inputs, as_quantization(quantization), dtype, like)
            if isinstance(layer, Assign):
                self._check_assignment(layer.variable, inputs[0])
            names = tensor_names or ([name] if len(infos) == 1 else [f"{name}:{i}" for i in range(len(infos))])
            namespace = self._outputs if isinstance(layer, Output) else self._tensors
            if len(names) != len(infos):
                raise GraphError(f"it has {len(infos)} outputs, not {len(names)}")
            taken = [tensor_name for tensor_name in names if tensor_name in namespace]
            if taken or (len(names) > 1 and (taken := [key for key, uses in Counter(names).items() if uses > 1])):
                raise GraphError(f"there is already a tensor named {taken[0]!r}; choose another name")
        value = layer.value if isinstance(layer, Constant) else None
        outputs = tuple(
            Tensor(info.shape, info.dtype, info.quantization, name=tensor_name, value=value)
            for info, tensor_name in zip(infos, names, strict=True)
        )
        return self.attach_node(Node(name, layer, tuple(inputs), outputs, origin, layout, merged))

    def attach_like(self, node: Node, layer: Layer, inputs: Sequence[Tensor]) -> Node:
        """Add a layer that takes the place of `node`, which belongs to another network.

        The new node keeps the old node's names, output types, quantization and origin.
        """
        if layer is node.layer and tuple(inputs) == node.inputs:
            return self.attach_node(node)
        names = [tensor.name for tensor in node.outputs]
        added = self.attach(layer, inputs, node.name, like=node.outputs, tensor_names=names)
        self._nodes[node.name] = replace(node, layer=layer, inputs=added.inputs, outputs=added.outputs)
        return self._nodes[node.name]

    @classmethod
    def of_nodes(cls, name: str, nodes: Iterable[Node]) -> "Network":
        """Return a network made of `nodes`, without checking them. They must be valid and in running order."""
        net = cls(name)
        for node in nodes:
            net.attach_node(node)
        return net

    def attach_node(self, node: Node) -> Node:
        """Add a node without checking it. The caller must know that it is valid in this network."""
        namespace = self._outputs if isinstance(node.layer, Output) else self._tensors
        for tensor in node.outputs:
            namespace[tensor.name] = tensor
        if isinstance(node.layer, Variable):
            self._variables[node.output.name] = node.output
        elif isinstance(node.layer, Assign):
            self._assigned.add(node.layer.variable)
        self._nodes[node.name] = node
        return node

    def extract(self, first: str, last: str | None = None) -> "Network":
        """Return the layers from `first` to `last`, both included, as a new Network. By default `last` is `first`.

        The constants that these layers read are included. Any other tensor that they read becomes an input. The outputs
        of `last` become the network's outputs.
        """
        from armnb.optimizer.extract import extract

        return extract(self, first, first if last is None else last)

    def specialized(self, input_shapes: Mapping[str, tuple[int, ...]] | None = None) -> "Network":
        """Return the network with its free dimensions set by `input_shapes`, or else by `example_shapes`."""
        from armnb.optimizer.specialize import specialize

        return specialize(self, input_shapes or {})

    def example_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return a shape for each input, for use when there is no data.

        A free first dimension is 1, and any other free dimension is 128.

        If the model file suggests a size above 1, that size is used instead. A suggested 1 is ignored, because
        exporters write 1 to mean "any size".
        """
        named: dict[str, int] = {}

        def size(layer: Input, axis: int, dim: shapes.Dim) -> int:
            usual = layer.usual_shape[axis] if layer.usual_shape else 1
            example = usual if usual > 1 else EXAMPLE_SIZE if axis else EXAMPLE_BATCH
            return dim if isinstance(dim, int) else example if dim is None else named.setdefault(dim, example)

        return {
            node.output.name: tuple(size(node.layer, axis, dim) for axis, dim in enumerate(node.output.shape))
            for node in self._nodes.values()
            if _is_fed(node.layer)
        }

    def summary(self, input_shapes: Mapping[str, tuple[int, ...]] | None = None) -> "pd.DataFrame":
        """Return a frame with a row for each layer: shapes, parameters, operations and bytes. Nothing is run."""
        from armnb.display.summary import summarize

        return summarize(self, input_shapes)

    def save(self, path: "PathLike") -> None:
        """Write the network to a file.

        The format is ONNX if the name ends in `.onnx`, TFLite if it ends in `.tflite`, and otherwise armnb's own.

        An existing file at `path` is replaced only after the new file has been written completely.
        """
        from armnb import writers
        from armnb.formats.saved import save

        if format_name := writers.format_of(path):
            writers.export(self, format_name, path)
        else:
            save(self, path)

    def __copy__(self) -> "Network":
        """Return a copy that shares the layers, which never change.

        A layer that is added to one network is not added to the other.
        """
        twin = self.of_nodes(self.name, self._nodes.values())
        twin.source_file = self._source_file
        return twin

    def _repr_svg_(self) -> str:
        from armnb.display.drawing import draw

        return draw(self)

    def _repr_html_(self) -> str:
        from armnb.display.drawing import as_html

        return as_html(self._repr_svg_())

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(f"{t.name!r} {t}" for t in side) for side in (self.inputs, self.outputs))
        return f"<Network {self.name!r}, {len(self._nodes)} layers: ({inputs}) -> ({outputs})>"

    def _check_assignment(self, name: str, value: Tensor) -> None:
        if (variable := self._variables.get(name)) is None:
            raise GraphError(f"there is no variable {name!r}")
        if name in self._assigned:
            raise GraphError(
                f"variable {name!r} is already assigned; a variable can be assigned only once in a network"
            )
        if not (value.same_encoding(variable) and shapes.fits(value.shape, variable.sizes)):
            raise GraphError(f"{value!r} does not have the shape, type and quantization of {variable!r}")

    def _free_name(self, stem: str) -> str:
        while (name := f"{stem}_{self._numbered[stem] + 1}") in self._nodes or name in self._tensors:
            self._numbered[stem] += 1
        return name

    def _check_place(self, name: str, inputs: Sequence[Tensor]) -> None:
        if not isinstance(name, str) or not name:
            raise GraphError("a layer's name must be a string that is not empty")
        if name in self._nodes:
            raise GraphError("there is already a layer of that name; choose another")
        for position, tensor in enumerate(inputs):
            if not isinstance(tensor, Tensor):
                kind = type(tensor).__name__
                raise GraphError(f"operand {position} is of type {kind}, not a Tensor; wrap data in net.constant()")
            if self._tensors.get(tensor.name) is not tensor:
                raise GraphError(
                    f"operand {tensor.name!r} did not come from this network's input(), constant() or add(); "
                    "if you created the Network again, add its earlier layers again too"
                )


def _is_fed(layer: Layer) -> TypeGuard[Input]:
    return isinstance(layer, Input) and not isinstance(layer, Variable)


def _make_constant(value: ArrayLike, dtype: Any, quantization: Quantization | None) -> Constant:
    try:
        data = np.asarray(value)
    except ValueError as error:
        raise GraphError(f"the value is not an array: {error}") from None
    is_float = dtypes.is_float(data.dtype)
    if not is_float and data.dtype.kind not in "iubc":
        raise GraphError(f"the value must hold numbers, not {data.dtype}")
    if dtype is None:
        narrowed = {"float64": "float32", "complex128": "complex64"}.get(data.dtype.name, data.dtype)
        dtype = "int8" if is_float and quantization else narrowed
    info = TensorInfo(data.shape, dtypes.as_dtype(dtype), quantization)
    if data.dtype.kind == "c" and info.dtype.kind != "c":
        raise GraphError(f"{info.dtype} cannot hold complex values; pass their real parts or their magnitudes")
    require_tensor(info)
    if quantization:
        quantization.check(info.shape, info.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        stored = np.array(info.quantize(data) if is_float else data, order="C").astype(info.dtype, copy=False)
    if info.dtype.kind in "iub" and not (is_float and quantization) and not np.array_equal(stored, data):
        raise GraphError(f"{info.dtype} cannot hold these values; choose another dtype, or give a quantization")
    return Constant(info, stored)
