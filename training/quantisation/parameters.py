"""Chooses activation ranges and integer weights, in the order that `int8_graph` reads them.

A scale is the real value of one integer step of a channel. The constants were chosen by the cosine
to the export on 30-frame clips of the background corpus.
"""

from collections import defaultdict

import numpy as np

from spkstream.scorers.network.campplus import DENSE_BLOCKS, RESIDUAL_STRIDES, Layer, Layers
from spkstream.scorers.network.int8_graph import MAX_WEIGHT, scale_weight
from training.quantisation.rounding import measure_peaks, round_weight
from training.quantisation.statistics import Statistics

MAX_ACTIVATION = 255
RANGE_QUANTILE = 0.99
"""A channel's range covers this fraction of the calibration clips, before any headroom."""
BRANCH_LOWER_QUANTILE = 0.4
"""Very negative values of a residual branch can be clipped, since a ReLU follows the sum."""
DENSE_HEADROOM = (1.7, 2.0, 2.5)
"""Range multiplier in each dense block. There, clipping persists through a clip and so does not
average out as rounding does. The front end needs none."""
BOTTLENECK_HEADROOM = 2.2
MIN_RELATIVE_RANGE = 0.25
"""Lower bound on a bottleneck channel's range, relative to the layer's median."""
BALANCE_QUANTILE, MAX_BALANCE = 0.7, 16
"""Channels whose weights are below this quantile get coarser steps and so finer weights."""
WEIGHT_HEADROOM = 1.01
MAX_ADDEND_WEIGHT = 64
CONVOLUTIONS_PER_DENSE_LAYER = 4  # bottleneck, dilated, and two for the mask
_STORED_TYPES = {
    "input_scales": np.float16,
    "shifts": np.float16,
    "thresholds": np.uint8,
    "weight_scales": np.float32,
    "multipliers": np.float32,
    "biases": np.int32,
    "rounding_offsets": np.int8,
    "addend_weights": np.int8,
}


def fit_parameters(layers: Layers, statistics: Statistics) -> dict[str, np.ndarray]:
    """Return the flat parameter arrays that `int8_graph` documents."""
    fitter = _ParameterFitter(layers, statistics)
    fitter.fit_dense_blocks(fitter.fit_front_end())
    return {
        name: np.concatenate([part.ravel() for part in parts]).astype(_STORED_TYPES[name])
        for name, parts in fitter.parameters.items()
    }


def _round_to_float16(values: np.ndarray) -> np.ndarray:
    limit = np.finfo(np.float16).max
    return values.clip(-limit, limit).astype(np.float16).astype(np.float32)


class _ParameterFitter:
    def __init__(self, layers: Layers, statistics: Statistics) -> None:
        self._convolutions, self._batch_norms = list(layers.convolutions), list(layers.batch_norms)
        self._statistics = statistics
        self.parameters: dict[str, list[np.ndarray]] = defaultdict(list)

    def fit_front_end(self) -> np.ndarray:
        """Fit the 2-D residual network, and return its output scales (channels,)."""
        self._convolutions.pop(0)  # stays in float32
        scales = self._choose_relu_scales(self._convolutions[0].node.input[0])
        self.parameters["input_scales"].append(scales)
        for stride in RESIDUAL_STRIDES:
            scales = self._fit_residual_block(scales, has_shortcut=stride > 1)
        return self._fit_relu_convolution(scales)

    def _fit_relu_convolution(self, input_scales: np.ndarray) -> np.ndarray:
        scales = self._choose_relu_scales(self._convolutions[0].node.output[0])
        self._fit_convolution(input_scales, scales)
        return scales

    def _fit_residual_block(self, input_scales: np.ndarray, *, has_shortcut: bool) -> np.ndarray:
        inner_scales = self._fit_relu_convolution(input_scales)
        branch_name = self._convolutions[0].node.output[0]
        branch_low = self._get_minima(branch_name, BRANCH_LOWER_QUANTILE)
        branch_scales = (self._get_maxima(branch_name) - branch_low) / MAX_ACTIVATION
        shortcut_low, shortcut_scales = np.zeros_like(input_scales), input_scales
        if has_shortcut:
            shortcut_name = self._convolutions[1].node.output[0]
            shortcut_low = self._get_minima(shortcut_name)
            shortcut_scales = (self._get_maxima(shortcut_name) - shortcut_low) / MAX_ACTIVATION
        # Both addends' scales must be integer multiples of the accumulator's.
        larger_scales = np.maximum(branch_scales, shortcut_scales)
        shortcut_weights = np.ceil(MAX_ADDEND_WEIGHT * shortcut_scales / larger_scales)
        sum_scales = shortcut_scales / shortcut_weights
        branch_weights = np.minimum(np.ceil(branch_scales / sum_scales), MAX_ADDEND_WEIGHT)
        self._fit_convolution(inner_scales, sum_scales * branch_weights, output_low=branch_low)
        if has_shortcut:
            self._fit_convolution(input_scales, shortcut_scales, output_low=shortcut_low)
        scales = self._choose_relu_scales(self._convolutions[0].node.input[0])
        self.parameters["addend_weights"].append(np.stack([branch_weights, shortcut_weights], 1))
        self.parameters["multipliers"].append(sum_scales / scales)
        self.parameters["biases"].append(np.rint((branch_low + shortcut_low) / sum_scales))
        return scales

    def fit_dense_blocks(self, front_end_scales: np.ndarray) -> None:
        """Fit the strided convolution, the dense blocks and the transition after each."""
        bin_count = self._convolutions[0].weight.shape[1] // len(front_end_scales)
        input_scales, input_low = np.repeat(front_end_scales, bin_count), np.zeros(1, np.float32)
        for (layer_count, _), headroom in zip(DENSE_BLOCKS, DENSE_HEADROOM, strict=True):
            scales, low = self._choose_dense_range(layer_count, headroom)
            width = len(self._convolutions[0].weight)
            self._fit_convolution(
                input_scales, scales[:width], input_low=input_low, output_low=low[:width]
            )
            self.parameters["shifts"].append(-low[width:] / scales[width:])
            for _ in range(layer_count):
                input_scales, input_low = self._fit_batch_norm(scales, low)
                maxima = self._get_maxima(self._convolutions[0].node.output[0])
                maxima = np.maximum(maxima, MIN_RELATIVE_RANGE * np.median(maxima))
                hidden_scales = _round_to_float16(BOTTLENECK_HEADROOM * maxima / MAX_ACTIVATION)
                self._fit_convolution(input_scales, hidden_scales, input_low=input_low)
                start, width = width, width + len(self._convolutions[0].weight)
                self._fit_convolution(hidden_scales, scales[start:width])
                self.parameters["input_scales"].append(hidden_scales)
                del self._convolutions[:2]  # the mask stays in float32
            input_scales, input_low = self._fit_batch_norm(scales, low)
        unit_scales = np.ones(len(self._convolutions[0].weight), np.float32)
        self._fit_convolution(input_scales, unit_scales, input_low=input_low)

    def _choose_dense_range(
        self, layer_count: int, headroom: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the scale and lower bound of each channel that the next dense block concatenates.

        Every later layer of the block reads a channel through its own ReLU threshold, so the range
        starts at the lowest threshold.
        """
        batch_norms = self._batch_norms[: layer_count + 1]
        readers = self._convolutions[1::CONVOLUTIONS_PER_DENSE_LAYER]
        name = batch_norms[-1].node.input[0]
        low, high = self._get_minima(name), self._get_maxima(name)
        margin = (headroom - 1) * (high - low) / 2
        low, high = np.where(low == 0, 0, low - margin), high + margin  # 0 follows a ReLU
        start = high.copy()
        for gain, bias, *_ in batch_norms:
            thresholds = np.maximum(-bias / np.maximum(gain, 1e-9), low[: len(gain)])
            start[: len(gain)] = np.minimum(start[: len(gain)], thresholds)
        ranges = np.maximum(high - start, 1e-4)
        importance = np.full_like(ranges, 1e-9)
        for (gain, *_), reader in zip(batch_norms, readers, strict=False):
            magnitudes = np.abs(reader.weight[..., 0] * gain * ranges[: len(gain)])
            relative = (magnitudes / (magnitudes.max(axis=1, keepdims=True) + 1e-12)).mean(axis=0)
            importance[: len(gain)] = np.maximum(importance[: len(gain)], relative)
        balance = (np.quantile(importance, BALANCE_QUANTILE) / importance).clip(1, MAX_BALANCE)
        return ranges * balance / MAX_ACTIVATION, start

    def _fit_batch_norm(self, scales: np.ndarray, low: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fit the next batch normalisation and ReLU. Return its output's scales and offsets.

        The few channels with a negative gain have negligible weight, and become constants.
        """
        gain, bias, *_ = self._batch_norms.pop(0)
        scales, low = scales[: len(gain)], low[: len(gain)]
        thresholds = np.maximum(-bias / np.maximum(gain, 1e-9), low)
        steps = ((thresholds - low) / scales).clip(max=MAX_ACTIVATION)
        self.parameters["thresholds"].append(np.rint(steps))
        input_scales = _round_to_float16(np.maximum(gain, 0) * scales)
        # Inactive values lie at the rounded threshold, and active ones start at the exact one.
        zero_steps = (np.rint(steps) + steps) / 2
        return input_scales, np.maximum(gain * low + bias, 0) - input_scales * zero_steps

    def _fit_convolution(
        self,
        input_scales: np.ndarray,
        output_scales: np.ndarray,
        *,
        input_low: np.ndarray | float = 0.0,
        output_low: np.ndarray | float = 0.0,
    ) -> None:
        """Quantise the next convolution. Real values are `low + scale * integer`.

        The bias makes the mean output on the calibration clips equal to the export's.
        """
        layer: Layer = self._convolutions.pop(0)
        moments = self._statistics.moments[layer.node.output[0]]
        peaks = measure_peaks(scale_weight(layer.weight, input_scales, np.ones_like(layer.bias)))
        weight_scales = np.maximum(WEIGHT_HEADROOM * peaks / MAX_WEIGHT, 1e-7 * output_scales)
        weight_scales = weight_scales.astype(np.float32)
        steps = scale_weight(layer.weight, input_scales, weight_scales)
        inverse_scales = np.where(input_scales > 0, 1 / np.maximum(input_scales, 1e-12), 0)
        inverse_scales = np.repeat(inverse_scales, layer.weight[0, 0].size)
        covariance = moments.compute_covariance() * np.outer(inverse_scales, inverse_scales)
        rounded = round_weight(steps, covariance)
        mean = moments.compute_mean()
        expected = layer.weight.reshape(len(steps), -1) @ mean + layer.bias - output_low
        accumulated = rounded.reshape(len(steps), -1) @ ((mean - input_low) * inverse_scales)
        self.parameters["input_scales"].append(input_scales)
        self.parameters["weight_scales"].append(weight_scales)
        self.parameters["rounding_offsets"].append(rounded - np.rint(steps))
        self.parameters["multipliers"].append(weight_scales / output_scales)
        self.parameters["biases"].append(np.rint(expected / weight_scales - accumulated))

    def _choose_relu_scales(self, name: str) -> np.ndarray:
        return _round_to_float16(self._get_maxima(name) / MAX_ACTIVATION)

    def _get_maxima(self, name: str) -> np.ndarray:
        return np.quantile(self._statistics.maxima[name], RANGE_QUANTILE, axis=0)

    def _get_minima(self, name: str, quantile: float = 1 - RANGE_QUANTILE) -> np.ndarray:
        return np.quantile(self._statistics.minima[name], quantile, axis=0)
