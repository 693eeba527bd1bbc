"""Writes small TFLite files, with the schema classes that LiteRT ships."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers


class TFLiteFile:
    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()])

    def subgraph(self):
        """A writer for one more subgraph of this model."""
        other = TFLiteFile()
        other.model = self.model
        self.model.subgraphs.append(other.graph)
        return other

    def tensor(self, dtype, quantization=None, shape=(), name=None):
        tensor = schema.TensorT(shape=list(shape), type=getattr(schema.TensorType, str(dtype).upper()))
        tensor.name = f"t{len(self.graph.tensors)}" if name is None else name
        if quantization:
            scale, zero_point, *axis = quantization
            scale, zero_point = np.broadcast_arrays(np.ravel(scale), zero_point)
            tensor.quantization = schema.QuantizationParametersT(
                scale=scale.tolist(), zeroPoint=zero_point.tolist(), quantizedDimension=axis[0] if axis else 0
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, shape, dtype="float32", quantization=None, name=None):
        self.graph.inputs.append(self.tensor(dtype, quantization, shape, name))
        return self.graph.inputs[-1]

    def constant(self, value, dtype="int32", quantization=None):
        value = np.asarray(value).astype(dtype)
        index = self.tensor(dtype, quantization, value.shape)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(value.tobytes(), np.uint8)))
        return index

    def blockwise_constant(self, steps, scales):
        """A matrix of 4-bit integers, with float16 scales [rows, blocks]."""
        index = self.constant(steps[:, ::2] & 15 | steps[:, 1::2] << 4, "int8")
        details = schema.BlockwiseQuantizationT(self.constant(scales, "float16"), -1, steps.shape[1] // scales.shape[1])
        tensor, kind = self.graph.tensors[index], schema.QuantizationDetails.BlockwiseQuantization
        tensor.type, tensor.shape = schema.TensorType.INT4, list(steps.shape)
        tensor.quantization = schema.QuantizationParametersT(detailsType=kind, details=details)
        return index

    def variable(self, shape, dtype="float32", quantization=None):
        index = self.tensor(dtype, quantization, shape)
        self.graph.tensors[index].isVariable = True
        return index

    def inner(self, code, inputs, dtype="float32", options=None, **fields):
        """Add an operator whose output only others read."""
        self.operator(code, inputs, [index := self.tensor(dtype)], options, **fields)
        return index

    def operator(self, code, inputs, outputs, options=None, **fields):
        """`options` names the table, less "Options". A code that is not all capitals is a custom operator."""
        number = getattr(schema.BuiltinOperator, code if code.isupper() else "CUSTOM")
        custom = None if code.isupper() else code
        version = 2 if code == "BROADCAST_TO" else 1  # its first version is not in LiteRT
        self.model.operatorCodes.append(schema.OperatorCodeT(min(number, 127), custom, version, number))
        operator = schema.OperatorT(len(self.model.operatorCodes) - 1, list(inputs), list(outputs))
        if custom and fields:
            operator.customOptions = list(flexbuffers.Dumps(fields))
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self.graph.operators.append(operator)

    def result(self, code, inputs, dtype="float32", quantization=None, options=None, name=None, **fields):
        """Add an operator whose output is one of the model's."""
        self.graph.outputs.append(self.tensor(dtype, quantization, name=name))
        self.operator(code, inputs, self.graph.outputs[-1:], options, **fields)
        return self.graph.outputs[-1]

    def content(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, folder, name="model.tflite"):
        (folder / name).write_bytes(self.content())
        return folder / name


def small_model(name="image"):
    """A float convolution with a fused ReLU6, then a mean and a softmax."""
    file, rng = TFLiteFile(), np.random.default_rng(0)
    x = file.input((1, 8, 8, 3), name=name)
    weights, bias = file.constant(rng.normal(size=(4, 3, 3, 3)), "float32"), file.constant(np.ones(4), "float32")
    features, pooled = file.tensor("float32", name="model/conv/Relu6;" * 20), file.tensor("float32")
    file.operator("CONV_2D", [x, weights, bias], [features], "Conv2D", strideH=1, strideW=1, fusedActivationFunction=3)
    file.operator("MEAN", [features, file.constant([1, 2])], [pooled], "Reducer")
    file.result("SOFTMAX", [pooled], options="Softmax", name="scores", beta=1.0)
    return file


def scaled(dtype, scale=0.02, offset=3):
    """A quantization for the type, under which its range is about 256 times `scale`."""
    return {"int8": (scale, offset), "uint8": (scale, 128 + offset), "int16": (scale / 256, 0)}.get(dtype)


def weighted_operands(file, dtype, x_shape, shape, axis, per_channel=True):
    rng, channels = np.random.default_rng(1), shape[axis]
    x = file.input(x_shape, dtype, scaled(dtype))
    if dtype == "float32":
        return [x, file.constant(rng.normal(size=shape), dtype), file.constant(rng.normal(size=channels), dtype)]
    scales = rng.uniform(0.002, 0.004, channels if per_channel and dtype != "uint8" else 1).astype(np.float32)
    offset, weight_type = (120, "uint8") if dtype == "uint8" else (0, "int8")
    weights = file.constant(rng.integers(-120, 128, shape) + offset, weight_type, (scales, offset, axis))
    bias_type, bias_scales = "int64" if dtype == "int16" else "int32", scales * np.float32(scaled(dtype)[0])
    return [x, weights, file.constant(rng.integers(-9000, 9000, channels), bias_type, (bias_scales, 0))]
