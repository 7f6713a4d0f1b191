"""Rebuilds the default CAM++ export as a time-major ONNX graph with 8-bit multiplications.

The export spends most of its 3,102 nodes on shape arithmetic. Here that is precomputed for the
input's lengths and passed in (see `int8_model.build_length_inputs`). Several utterances can be
embedded together: they lie end to end on the time axis, with one frame of zeros between them.

Every scale is per channel and is folded into the neighbouring weights, so each quantised operator
has unit input scale and zero point 0, and saturation to uint8 is the ReLU. The context-aware masks
stay in float32: they span three orders of magnitude, and 8-bit masks cost 0.03 in cosine.

The weights are the tuned export's. `training.quantisation` fits the other parameters, stored as
one flat array for each name, in the order that `_GraphBuilder` reads them:

| Name | Values |
|---|---|
| `input_scales` | Real value of one step, for each input channel of a layer |
| `weight_scales` | Real value of one step of the accumulator, for each output channel |
| `rounding_offsets` | Added to each weight after rounding to nearest; they cancel rounding errors |
| `multipliers`, `biases` | Output steps for one accumulator step, and the accumulator's start |
| `addend_weights` | Integer weights of the two addends of a residual sum, for each channel |
| `shifts` | Added to each channel of a dense layer's output before it is quantised, in steps |
| `thresholds` | Lower bound of each channel, in steps; replaces a batch normalisation and a ReLU |
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.scorers.network.campplus import (
    DENSE_BLOCKS,
    MEL_BIN_COUNT,
    RESIDUAL_STRIDES,
    Layers,
    compute_signature,
    read_layers,
)
from spkstream.scorers.network.onnx_format import (
    DATA_TYPES,
    Message,
    Model,
    add_attribute,
    add_initializer,
    describe_tensor,
    read_model,
)
from spkstream.scorers.network.tuning import apply_tuning

MAX_WEIGHT = 127
"""Bound on each integer weight, and on the sum of the weights of input channels 2k and 2k + 1.

Without VNNI, x86 kernels add the products of such a pair in saturating 16-bit arithmetic
(`pmaddubsw`). With this bound the sum is at most 255 * 127, so every processor is exact.
"""
SIGNATURE_TOLERANCE = 1e-4
FLOAT_INPUTS = "features", "context_weights", "mean_weights", "variance_weights"
INDEX_INPUTS = "gaps", "strided_taps", "taps_1", "taps_2", "segment_indices", "utterance_indices"
_CONTRIB_DOMAIN = "com.microsoft"
_CONTRIB_OPERATORS = ("QLinearConv", "QGemm", "FusedGemm")
_UNIT_SCALE = (np.float32(1), np.uint8(0))  # the scale and zero point of every activation


def scale_weight(
    weight: FloatArray, input_scales: FloatArray, weight_scales: FloatArray
) -> FloatArray:
    """Return `weight` (outputs, inputs, *kernel) in integer steps, not yet rounded."""
    factors = input_scales / weight_scales[:, None]
    return weight * factors.reshape(factors.shape + (1,) * (weight.ndim - 2))


def build_int8_model(
    path: Path, parameters: Mapping[str, np.ndarray], updates: Mapping[str, np.ndarray]
) -> bytes | None:
    """Return the serialised 8-bit form of the export in `path`, tuned by `updates`.

    Returns None if `parameters` were fitted to another network.
    """
    export = read_model(path)
    signature, expected = compute_signature(export, read_layers(export)), parameters["signature"]
    if signature.shape != expected.shape or not np.allclose(
        signature, expected, rtol=SIGNATURE_TOLERANCE, atol=SIGNATURE_TOLERANCE
    ):
        return None
    model = Model(
        ir_version=7,
        opset_import=[{"domain": "", "version": 13}, {"domain": _CONTRIB_DOMAIN, "version": 1}],
        metadata_props=export.metadata_props,
    )
    apply_tuning(export, updates)
    _GraphBuilder(model.graph, read_layers(export), parameters).add_network()
    return model.SerializeToString()


class _GraphBuilder:
    """Appends nodes to `graph`. The `_add_*` methods take and return tensor names."""

    def __init__(
        self, graph: Message, layers: Layers, parameters: Mapping[str, np.ndarray]
    ) -> None:
        self._graph = graph
        self._convolutions = iter(layers.convolutions)
        self._batch_norms = iter(layers.batch_norms)
        self._unread = dict(parameters)
        self._constant_names: dict[object, str] = {}

    def add_network(self) -> None:
        self._graph.name = "campplus_int8"
        for name in FLOAT_INPUTS:
            self._graph.input.add(**describe_tensor(name, "float32"))
        for name in INDEX_INPUTS:
            self._graph.input.add(**describe_tensor(name, "int64"))
        x = self._add_front_end("features")
        x = self._add_taps(x, "strided_taps")
        for layer_count, dilation in DENSE_BLOCKS:
            x = self._add_product(x, *_UNIT_SCALE)
            for _ in range(layer_count):
                x = self._add_node("Concat", x, self._add_dense_layer(x, dilation), axis=1)
            x = self._add_batch_norm_relu(x)
        embedding = self._add_statistics_pooling(self._add_node("Relu", self._add_product(x)))
        self._graph.output.add(**describe_tensor(embedding, "float32"))

    def _add_front_end(self, features: str) -> str:
        """The 2-D residual network: float32 (frames, 80) to uint8 (frames, 320)."""
        weight, bias, *_ = next(self._convolutions)
        channel_count, bin_count = len(weight), MEL_BIN_COUNT
        scales = self._read("input_scales", channel_count)
        weight = weight.swapaxes(2, 3) / scales[:, None, None, None]
        x = self._add_node("Unsqueeze", features, np.array([0, 1], np.int64))
        x = self._add_node("Conv", x, weight, bias / scales, pads=[1] * 4)
        x = self._add_node("QuantizeLinear", x, *_UNIT_SCALE)
        x = self._add_node("Transpose", x, perm=[0, 2, 3, 1])  # (1, frames, bins, channels)
        zero_indices = self._add_node("Gather", "gaps", np.int64(0), axis=1)

        def clear_gaps(planes: str) -> str:
            """The next convolution must read zeros beyond each utterance."""
            zeros = np.zeros((1, bin_count, channel_count), np.uint8)
            updates = self._add_node("Gather", zeros, zero_indices)
            return self._add_node("ScatterND", planes, "gaps", updates)

        for stride in RESIDUAL_STRIDES:
            x = clear_gaps(x)
            bin_count //= stride
            branch = self._add_convolution(clear_gaps(self._add_convolution(x, stride)), 1)
            shortcut = self._add_convolution(x, stride) if stride > 1 else x
            # QLinearAdd has one scale for all channels. A depthwise convolution over the two
            # addends, side by side, has one for each.
            x = self._add_quantised_convolution(
                self._add_node("Concat", branch, shortcut, axis=2),
                self._read("addend_weights", 2 * channel_count).reshape(-1, 1, 1, 2),
                group=channel_count,
                dilations=[1, bin_count],
            )
        x = self._add_node("Transpose", self._add_convolution(clear_gaps(x), 2), perm=[0, 1, 3, 2])
        return self._add_node("Reshape", x, np.array([-1, channel_count * bin_count // 2]))

    def _add_dense_layer(self, x: str, dilation: int) -> str:
        """A bottleneck, a dilated convolution and its mask: (steps, channels) to (steps, 32)."""
        hidden = self._add_product(self._add_batch_norm_relu(x), *_UNIT_SCALE)
        local = self._add_product(self._add_taps(hidden, f"taps_{dilation}"))
        mask = self._add_node("Cast", hidden, to=DATA_TYPES["float32"])
        mask = self._add_node("MatMul", "context_weights", mask)
        weight, bias, *_ = next(self._convolutions)
        weight = weight[..., 0] * self._read("input_scales", weight.shape[1])
        mask = self._add_node("FusedGemm", mask, weight.T, bias, activation="Relu")
        weight, bias, *_ = next(self._convolutions)
        mask = self._add_node("FusedGemm", mask, weight[..., 0].T, bias, activation="Sigmoid")
        x = self._add_node("Mul", local, self._add_node("Gather", mask, "segment_indices"))
        x = self._add_node("Add", x, self._read("shifts", len(bias)))
        return self._add_node("QuantizeLinear", x, *_UNIT_SCALE)

    def _add_statistics_pooling(self, x: str) -> str:
        """Mean and standard deviation over time, then the embedding layer."""
        mean = self._add_node("MatMul", "mean_weights", x)
        x = self._add_node("Sub", x, self._add_node("Gather", mean, "utterance_indices"))
        variance = self._add_node("MatMul", "variance_weights", self._add_node("Mul", x, x))
        deviation = self._add_node("Sqrt", variance)
        statistics = self._add_node("Concat", mean, deviation, axis=1)
        weight, bias, *_ = next(self._convolutions)
        gain, shift, *_ = next(self._batch_norms)
        return self._add_node("Gemm", statistics, weight[..., 0].T * gain, bias * gain + shift)

    def _add_batch_norm_relu(self, x: str) -> str:
        """The gain and the shift are part of the next layer's `input_scales` and `biases`."""
        thresholds = self._read("thresholds", len(next(self._batch_norms).weight))
        return self._add_node("Max", x, thresholds)

    def _add_taps(self, x: str, taps: str) -> str:
        """Concatenate the rows of `x` that each output step of a 1-D convolution reads."""
        padded = self._add_node("Pad", x, np.array([0, 0, 1, 0], np.int64))
        return self._add_node("Flatten", self._add_node("Gather", padded, taps))

    def _add_product(self, x: str, *output_scale: np.generic) -> str:
        """The next 1-D convolution as a matrix product: uint8 with `output_scale`, else float32."""
        weight = self._read_weight()
        count = len(weight)
        return self._add_node(
            "QGemm",
            x,
            *_UNIT_SCALE,
            weight.T.reshape(-1, count),
            self._read("multipliers", count),
            np.zeros(count, np.int8),
            self._read("biases", count),
            *output_scale,
        )

    def _add_convolution(self, x: str, frequency_stride: int) -> str:
        weight = self._read_weight().swapaxes(2, 3)
        return self._add_quantised_convolution(
            x, weight, strides=[1, frequency_stride], pads=[weight.shape[2] // 2] * 4
        )

    def _add_quantised_convolution(self, x: str, weight: np.ndarray, **attributes: Any) -> str:
        return self._add_node(
            "QLinearConv",
            x,
            *_UNIT_SCALE,
            weight,
            self._read("multipliers", len(weight)),
            np.int8(0),
            *_UNIT_SCALE,
            self._read("biases", len(weight)),
            channels_last=1,
            **attributes,
        )

    def _read_weight(self) -> np.ndarray:
        """Return the next convolution's weight as int8, shape (outputs, inputs, *kernel)."""
        weight = next(self._convolutions).weight
        input_scales = self._read("input_scales", weight.shape[1])
        steps = np.rint(
            scale_weight(weight, input_scales, self._read("weight_scales", len(weight)))
        )
        steps += self._read("rounding_offsets", weight.size).reshape(weight.shape)
        return steps.clip(-MAX_WEIGHT, MAX_WEIGHT).astype(np.int8)

    def _read(self, name: str, count: int) -> np.ndarray:
        """Return the next `count` values of parameter `name`, with float16 widened to float32."""
        values, self._unread[name] = self._unread[name][:count], self._unread[name][count:]
        return values.astype(np.float32) if values.dtype == np.float16 else values

    def _add_node(
        self, operator: str, *inputs: str | np.ndarray | np.generic, **attributes: Any
    ) -> str:
        """Append one node. Each input is a tensor name or a constant."""
        names = [item if isinstance(item, str) else self._add_constant(item) for item in inputs]
        output = f"t{len(self._graph.node)}"
        domain = _CONTRIB_DOMAIN if operator in _CONTRIB_OPERATORS else ""
        node = self._graph.node.add(op_type=operator, domain=domain, input=names, output=[output])
        for name, value in attributes.items():
            add_attribute(node, name, value)
        return output

    def _add_constant(self, value: np.ndarray | np.generic) -> str:
        """Equal scalars share one initialiser."""
        name = f"c{len(self._graph.initializer)}"
        if value.ndim == 0:
            shared_name = self._constant_names.setdefault((value.dtype, value.item()), name)
            if shared_name != name:
                return shared_name
        add_initializer(self._graph, name, value)
        return name
