"""The frame encoder: a window of spectrum to vectors that ignore the room, noise and device."""

from typing import Any, NamedTuple

import numpy as np

from spkstream.audio.frame_buffer import BAND_COUNT
from spkstream.nn.layers import (
    PATCH_COUNT,
    ROW_FRAMES,
    Array,
    Weights,
    apply_dense,
    embed_patches,
    get_patch_shapes,
    multiply_matrices,
    normalise_vectors,
    pool_rows,
)

WINDOW_FRAMES, WINDOW_HOP_FRAMES = 20, 5
WINDOW_ROWS = WINDOW_FRAMES // ROW_FRAMES
FRAME_EMBEDDING_SIZE, EMBEDDING_SIZE = 64, 96
HIDDEN_SIZE, PATCH_FEATURES, REDUCED_FEATURES = 256, 96, 32
STAGES = ("stage1", "stage2")
DYNAMIC_RANGE = 1e-4  # detail this far below a window's mean power is codec noise and hiss

SHAPES = {
    **get_patch_shapes(WINDOW_ROWS + 1, PATCH_FEATURES),
    "reduce": (PATCH_FEATURES, REDUCED_FEATURES),
    "input": (PATCH_COUNT * REDUCED_FEATURES + BAND_COUNT, HIDDEN_SIZE),
    **dict.fromkeys(STAGES, (HIDDEN_SIZE, 2 * HIDDEN_SIZE)),
    **{f"{stage}_output": (HIDDEN_SIZE, HIDDEN_SIZE) for stage in STAGES},
    "output": (HIDDEN_SIZE, FRAME_EMBEDDING_SIZE + EMBEDDING_SIZE + 2),
}


class EncodedWindows(NamedTuple):
    frame_embeddings: Array
    """(count, FRAME_EMBEDDING_SIZE) unit vectors, each matched against a speaker's nearest."""
    speaker_embeddings: Array
    """(count, EMBEDDING_SIZE). Their weighted mean over any speech describes the voice."""
    frame_weights: Array
    """(count,) from 0 to 1: how much each window counts."""
    score_offsets: Array
    """(count,) the nearest cosine that is evidence neither for nor against a speaker."""


def encode_windows(weights: Weights, windows: Array, noise: Array, xp: Any = np) -> EncodedWindows:
    """Encode (count, WINDOW_FRAMES, BAND_COUNT) powers.

    `noise` is the room's band powers, (BAND_COUNT,) or one row for each window.
    """
    rows = pool_rows(windows)
    spectrum = rows.sum(axis=1) / WINDOW_ROWS
    floor = spectrum.sum(axis=1, keepdims=True) * (DYNAMIC_RANGE / BAND_COUNT)
    level = xp.log(spectrum + floor).sum(axis=1, keepdims=True) / BAND_COUNT
    log_rows = (xp.log(rows + floor[:, None]) - level[:, None]) * 0.4
    noise_share = 3 * noise / (noise + spectrum)
    planes = xp.concatenate([log_rows, noise_share[:, None]], 1).swapaxes(1, 2)
    patches = embed_patches(weights, planes, xp)
    reduced = (patches @ weights["reduce"]).reshape(len(windows), -1)
    inputs = xp.concatenate([reduced, log_rows.sum(axis=1) / WINDOW_ROWS], 1)
    hidden = apply_dense(weights, "input", inputs)
    for stage in STAGES:
        both = apply_dense(weights, stage, normalise_vectors(hidden, HIDDEN_SIZE))
        gated = both[:, :HIDDEN_SIZE] * both[:, HIDDEN_SIZE:].clip(0)
        hidden = hidden + multiply_matrices(gated, weights[f"{stage}_output"])
    outputs = apply_dense(weights, "output", normalise_vectors(hidden, HIDDEN_SIZE))
    return EncodedWindows(
        normalise_vectors(outputs[:, :FRAME_EMBEDDING_SIZE]),
        outputs[:, FRAME_EMBEDDING_SIZE:-2],
        0.5 + 0.5 * xp.tanh(outputs[:, -1] * 0.5),
        0.7 + 0.1 * outputs[:, -2],
    )
