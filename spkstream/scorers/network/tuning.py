"""Applies the low-rank updates that adapt the default CAM++ to short speech in rooms.

`training.tuning` fits them. In `campplus_tuning.npz`, each array but `indices` is a concatenation
over the updated convolutions:

| Name | Values |
|---|---|
| `indices` | Of the convolutions, in execution order |
| `up`, `down` | int8 factors, with a row for each output and for each input of a convolution |
| `up_scales`, `down_scales` | Real value of one step, for each row |
| `bias` | Added to each output |
"""

from collections.abc import Mapping

import numpy as np

from spkstream.scorers.network.campplus import read_layers
from spkstream.scorers.network.onnx_format import Message


def apply_tuning(export: Message, updates: Mapping[str, np.ndarray]) -> None:
    """Change the weights of `export` in place. The graph, and so its cost, stays the same."""
    convolutions, biases = read_layers(export).convolutions, updates["bias"]
    ups, downs = (updates[name] * updates[f"{name}_scales"] for name in ("up", "down"))
    for index in updates["indices"]:
        weight, bias, _, tensors = convolutions[index]
        up, ups = np.split(ups, [len(weight)])
        down, downs = np.split(downs, [weight[0].size])
        change, biases = np.split(biases, [len(weight)])
        arrays = weight + (up @ down.T).reshape(weight.shape), bias + change
        for tensor, array in zip(tensors, arrays, strict=False):
            tensor.raw_data = array.astype("<f4").tobytes()
