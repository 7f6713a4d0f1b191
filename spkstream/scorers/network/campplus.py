"""The architecture of CAM++ (Wang et al., 2023), and its layers as read from an ONNX export."""

from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.scorers.network.onnx_format import Message, decode_tensor, has_float_data

MEL_BIN_COUNT = 80
RESIDUAL_STRIDES = (2, 1, 2, 1)
"""Frequency stride of each residual block. A block with stride 2 has a shortcut convolution."""
DENSE_BLOCKS = ((12, 1), (24, 2), (16, 2))
"""Layer count and dilation of each densely connected block."""
BATCH_NORM_EPSILON = 1e-5
_COUNTED_OPERATORS = ("Conv", "BatchNormalization", "Relu", "Sigmoid", "AveragePool")


class Layer(NamedTuple):
    """A convolution, or a batch normalisation reduced to a gain and a bias for each channel."""

    weight: FloatArray
    """(outputs, inputs, *kernel) for a convolution; (channels,) for a batch normalisation."""
    bias: FloatArray
    """(outputs,)"""
    node: Message
    tensors: list[Message]
    """The export's parameters: for a convolution, its weight and any bias."""


class Layers(NamedTuple):
    """The layers of an export in execution order. Node names differ between exports."""

    convolutions: list[Layer]
    batch_norms: list[Layer]


def read_layers(model: Message) -> Layers:
    """Return the layers of `model`, except those without stored float32 parameters."""
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    layers = Layers([], [])
    for node in model.graph.node:
        if node.op_type == "Constant":
            tensors[node.output[0]] = node.attribute[0].t
        elif node.op_type == "Identity" and node.input[0] in tensors:
            tensors[node.output[0]] = tensors[node.input[0]]
        elif not all(name in tensors and has_float_data(tensors[name]) for name in node.input[1:]):
            continue
        elif node.op_type == "Conv":
            stored = [tensors[name] for name in node.input[1:]]
            weight, *optional = map(decode_tensor, stored)
            bias = optional[0] if optional else np.zeros(len(weight), np.float32)
            layers.convolutions.append(Layer(weight, bias, node, stored))
        elif node.op_type == "BatchNormalization":
            gain, bias, mean, variance = (decode_tensor(tensors[name]) for name in node.input[1:])
            gain = gain / np.sqrt(variance + BATCH_NORM_EPSILON)
            layers.batch_norms.append(Layer(gain, bias - gain * mean, node, []))
    return layers


def compute_signature(model: Message, layers: Layers) -> FloatArray:
    """Return operator counts and parameter norms, which exports of one network have in common."""
    operators = [node.op_type for node in model.graph.node]
    counts = [operators.count(operator) for operator in _COUNTED_OPERATORS]
    norms = [
        np.linalg.norm(array)
        for layer in layers.convolutions + layers.batch_norms
        for array in (layer.weight, layer.bias)
    ]
    return np.array(counts + norms, np.float32)
