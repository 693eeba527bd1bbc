"""Writes small ONNX files, and holds them against ONNX Runtime."""

from itertools import zip_longest

import numpy as np
import onnx
from onnx import helper, numpy_helper

import armnb
from support.peer import noise, onnxruntime


class OnnxFile:
    """`file.Add(a, b)` adds a node and returns its output's name. An operand that is no name becomes a constant."""

    def __init__(self, folder, opset=18):
        self.path, self.opset, self.rng = folder / "model.onnx", opset, np.random.default_rng(0)
        self.graph, self.functions = helper.make_graph([], "graph", [], []), []
        self.names = 0  # how many are taken by subgraphs

    def input(self, *shape, dtype="float32", name=None):
        name = name or f"x{len(self.graph.input) or ''}"
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def weights(self, *shape):
        return self.rng.uniform(-0.5, 0.5, shape)

    def constant(self, value):
        array = np.asarray(value)
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(
            numpy_helper.from_array(np.float32(array) if array.dtype == float else array, name)
        )
        return name

    def subgraph(self, build, *types, shapes=()):
        """The nodes that `build(*inputs)` adds, as a graph. An input's type in a list stands for a sequence."""
        start, inputs = len(self.graph.node), []
        for kind, shape in zip_longest(types, shapes):
            is_sequence, self.names = isinstance(kind, list), self.names + 1
            make = helper.make_tensor_sequence_value_info if is_sequence else helper.make_tensor_value_info
            number = helper.np_dtype_to_tensor_dtype(np.dtype(kind[0] if is_sequence else kind))
            inputs.append(make(f"inner{self.names}", number, shape))
        outputs = list(map(helper.make_empty_tensor_value_info, build(*(value.name for value in inputs))))
        graph = helper.make_graph(self.graph.node[start:], "inner", inputs, outputs)
        self.names += len(graph.node)
        del self.graph.node[start:]
        return graph

    def loop_body(self, build, *types):
        return self.subgraph(build, "int64", "bool", *types, shapes=[(), ()])

    def __getattr__(self, code):
        def add(*operands, outputs=1, **attributes):
            names = [f"t{len(self.graph.node) + self.names}" + f"_{i}" * bool(i) for i in range(outputs)]
            inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
            self.graph.node.append(helper.make_node(code, inputs, names, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def save(self, *outputs, **options):
        self.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        opsets = [helper.make_opsetid(*pair) for pair in [("", self.opset), ("com.microsoft", 1), ("mine", 1)]]
        onnx.save(
            helper.make_model(self.graph, opset_imports=opsets, ir_version=10, functions=self.functions),
            self.path,
            **options,
        )
        return self.path

    def check(self, *outputs, feeds=None, tolerance=1e-5):
        """On both backends, optimized or not. Each feed is arrays by name, or sizes for the free dimensions."""
        net, (specs, theirs) = armnb.load(self.save(*outputs)), onnxruntime(self.path, plain=True)
        both = ["CpuAcc", "CpuRef"]
        models = [armnb.compile(net, backends, optimize=on) for backends in (both, "CpuRef") for on in (True, False)]
        for feed in feeds or [{}]:
            shapes = {tensor.name: tuple(feed.get(dim, dim) for dim in tensor.shape) for tensor in net.inputs}
            arrays = noise([(name, shapes[name], dtype) for name, _, dtype in specs])
            arrays |= {name: np.asarray(value, arrays[name].dtype) for name, value in feed.items() if name in arrays}
            expected = theirs(arrays)
            for model in models:
                results = model.run(arrays)
                assert list(results) == list(expected)
                for name, result in results.items():
                    np.testing.assert_allclose(result, expected[name], 1e-4, tolerance, err_msg=name, strict=True)
        return models[0]
