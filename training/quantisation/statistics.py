"""Activation ranges and input covariances of the layers of the float32 export."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view

from spkstream.audio.framing import FloatArray
from spkstream.scorers.network.campplus import Layer, read_layers
from spkstream.scorers.network.sessions import create_session

PATCH_SUBSAMPLING = 7
"""A 2-D convolution has up to 40 patches a frame, so only one frame in this many is used."""


@dataclass
class Moments:
    """Running sums over the input patches of one convolution."""

    count: int = 0
    total: Any = 0
    outer_total: Any = 0

    def add(self, patches: FloatArray) -> None:
        """Accumulate `patches` (rows, inputs * kernel size)."""
        self.count += len(patches)
        self.total += patches.sum(axis=0, dtype=np.float64)
        self.outer_total += patches.T @ patches

    def compute_mean(self) -> np.ndarray:
        return self.total / self.count

    def compute_covariance(self) -> np.ndarray:
        mean = self.compute_mean()
        return self.outer_total / self.count - np.outer(mean, mean)


@dataclass
class Statistics:
    minima: dict[str, FloatArray]
    """(clips, channels) for each tensor name."""
    maxima: dict[str, FloatArray]
    moments: dict[str, Moments]
    """By the name of the convolution's output tensor."""


def collect_statistics(export: onnx.ModelProto, batches: Iterable[FloatArray]) -> Statistics:
    """Run `export` on `batches` (clips, frames, bins). Its inner tensors become outputs."""
    layers = read_layers(export)
    convolutions = layers.convolutions[1:-1]
    names = sorted(
        {layer.node.input[0] for layer in convolutions + layers.batch_norms[:-1]}
        | {layer.node.output[0] for layer in convolutions}
    )
    export.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    session = create_session(export.SerializeToString())
    minima, maxima = defaultdict(list), defaultdict(list)
    moments: dict[str, Moments] = defaultdict(Moments)
    for batch in batches:
        outputs = session.run(names, {export.graph.input[0].name: batch})
        tensors = dict(zip(names, outputs, strict=True))
        for name, tensor in tensors.items():
            minima[name].append(tensor.reshape(*tensor.shape[:2], -1).min(axis=2))
            maxima[name].append(tensor.reshape(*tensor.shape[:2], -1).max(axis=2))
        for layer in convolutions:
            moments[layer.node.output[0]].add(_extract_patches(layer, tensors[layer.node.input[0]]))
    return Statistics(
        {name: np.concatenate(parts) for name, parts in minima.items()},
        {name: np.concatenate(parts) for name, parts in maxima.items()},
        dict(moments),
    )


def _extract_patches(layer: Layer, tensor: FloatArray) -> FloatArray:
    """Return the rows (patches, inputs * kernel size) that `layer` multiplies by its weight."""
    attributes = {attribute.name: list(attribute.ints) for attribute in layer.node.attribute}
    kernel, dilations = layer.weight.shape[2:], attributes["dilations"]
    axes = tuple(range(2, tensor.ndim))
    padding = [(0, 0), (0, 0)] + [(pad, pad) for pad in attributes["pads"][: len(axes)]]
    extents = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    windows = sliding_window_view(np.pad(tensor, padding), extents, axis=axes)
    windows = windows[
        :, :, *(slice(None, None, step) for step in attributes["strides"] + dilations)
    ]
    if len(axes) == 2:
        windows = windows[:, :, :, PATCH_SUBSAMPLING // 2 :: PATCH_SUBSAMPLING]
    return np.moveaxis(windows, 1, 1 + len(axes)).reshape(-1, layer.weight[0].size)
