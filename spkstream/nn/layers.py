"""Layers of the small networks.

They use only operations that numpy arrays and PyTorch tensors share, so training runs the code
that inference runs. `xp` is the array module, `numpy` or `torch`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from spkstream.audio.frame_buffer import BAND_COUNT

Array = Any
Weights = Mapping[str, Array]
ROW_FRAMES = 2
"""Frames that are averaged into one input row."""
PATCH_BANDS, PATCH_HOP = 12, 4
PATCH_COUNT = (BAND_COUNT - PATCH_BANDS) // PATCH_HOP + 1
MAX_VECTOR_PRODUCT_ROWS = 3


def pool_rows(powers: Array) -> Array:
    """Average (..., frames, bands) powers over pairs of frames. An odd last frame is dropped."""
    end = powers.shape[-2] // ROW_FRAMES * ROW_FRAMES
    return (powers[..., 0:end:2, :] + powers[..., 1:end:2, :]) / ROW_FRAMES


def multiply_matrices(rows: Array, matrix: Array) -> Array:
    """Return `rows @ matrix`, for (..., count, inputs) and (inputs, outputs)."""
    if not isinstance(rows, np.ndarray) or rows.ndim != 2:
        return rows @ matrix
    if 1 < len(rows) <= MAX_VECTOR_PRODUCT_ROWS:
        # A matrix product first repacks `matrix`, which takes longer than a product for each row.
        return (rows[:, None] @ matrix)[:, 0]
    return rows.dot(matrix)


def apply_dense(weights: Weights, layer: str, inputs: Array) -> Array:
    outputs = multiply_matrices(inputs, weights[layer])
    outputs += weights[layer + "_bias"]
    return outputs


def apply_relu(inputs: Array) -> Array:
    """In place."""
    return np.maximum(inputs, 0, out=inputs) if isinstance(inputs, np.ndarray) else inputs.relu_()


def normalise_vectors(vectors: Array, squared_norm: float = 1) -> Array:
    """Scale each vector on the last axis to `squared_norm`. A zero vector stays zero."""
    if vectors.ndim == 1:  # a third of the time, since the factor is a scalar
        squares = vectors.dot(vectors)
    else:
        squares = (vectors * vectors).sum(axis=-1, keepdims=True)
    return vectors * (squares / squared_norm + 1e-12) ** -0.5


def get_patch_shapes(channel_count: int, feature_count: int) -> dict[str, tuple[int, int]]:
    return {
        "patch": (PATCH_BANDS * channel_count, feature_count),
        "position": (PATCH_COUNT, feature_count),
    }


def embed_patches(weights: Weights, planes: Array, xp: Any) -> Array:
    """(count, BAND_COUNT, channels) to (count * PATCH_COUNT, features).

    Harmonics and formants have the same shape at any frequency, so all patches share one layer.
    """
    hops = planes.reshape(len(planes), BAND_COUNT // PATCH_HOP, -1)
    shifted = [hops[:, hop : hop + PATCH_COUNT] for hop in range(PATCH_BANDS // PATCH_HOP)]
    patches = xp.concatenate(shifted, -1)
    outputs = multiply_matrices(patches.reshape(-1, patches.shape[-1]), weights["patch"])
    outputs = outputs.reshape(len(planes), PATCH_COUNT, -1)
    outputs += weights["position"]
    return apply_relu(outputs).reshape(-1, outputs.shape[-1])


def get_gru_shapes(input_size: int, state_size: int) -> dict[str, tuple[int, int]]:
    return {"gru_input": (input_size, 3 * state_size), "gru_state": (state_size, 3 * state_size)}


def step_gru(weights: Weights, state: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Return the next (count, size) state of a gated recurrent unit, as in `torch.nn.GRU`."""
    size = state.shape[-1]
    from_inputs = apply_dense(weights, "gru_input", inputs)
    from_state = apply_dense(weights, "gru_state", state)
    gates = 0.5 + 0.5 * np.tanh(0.5 * (from_inputs[:, : 2 * size] + from_state[:, : 2 * size]))
    candidate = np.tanh(from_inputs[:, 2 * size :] + gates[:, :size] * from_state[:, 2 * size :])
    return candidate + gates[:, size:] * (state - candidate)
