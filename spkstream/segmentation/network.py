"""The voice activity network: a small recurrent network that takes one step for each block."""

from typing import Any

import numpy as np

from spkstream.audio.frame_buffer import BAND_COUNT
from spkstream.audio.framing import BLOCK_FRAMES
from spkstream.nn.layers import (
    PATCH_COUNT,
    ROW_FRAMES,
    Array,
    Weights,
    apply_dense,
    apply_relu,
    embed_patches,
    get_gru_shapes,
    get_patch_shapes,
)

BLOCK_ROWS = BLOCK_FRAMES // ROW_FRAMES
CONTEXT_ROWS = 2
"""Rows before a block that its step also reads."""
MAX_AGE_BLOCKS = 8
"""A speaker change is located this far back. The last age class is "earlier"."""
STATE_SIZE = 160
MEAN_BLOCKS = 25
FLOOR_FALL_RATE, FLOOR_RISE_RATE = 0.25, 0.012

# Indices of the output logits.
SPEECH = slice(0, 3 * BLOCK_ROWS)  # each row of the two previous blocks, then of this one
AGE = slice(SPEECH.stop, SPEECH.stop + MAX_AGE_BLOCKS + 1)
OVERLAP = AGE.stop
WHISPER = OVERLAP + 1

SHAPES = {
    **get_patch_shapes(CONTEXT_ROWS + 2, 24),
    "row": (PATCH_COUNT * 24, 64),
    "block": (BLOCK_ROWS * 64 + 2 * BAND_COUNT, STATE_SIZE),
    **get_gru_shapes(STATE_SIZE, STATE_SIZE),
    "hidden": (2 * STATE_SIZE, 128),
    "output": (128, WHISPER + 1),
}


def update_baseline(
    mean: Array, floor: Array, latest: Array, block_count: int, xp: Any = np
) -> tuple[Array, Array]:
    """Update the slow mean and floor of the log spectrum, which cancel level and microphone.

    `latest` is the mean of the block's own log rows.
    """
    rise = latest - floor
    step = xp.minimum(FLOOR_FALL_RATE * rise, FLOOR_RISE_RATE * rise)
    floor = latest if block_count == 1 else floor + step
    return mean + (latest - mean) / min(block_count, MEAN_BLOCKS), floor


def encode_blocks(
    weights: Weights, log_rows: Array, mean: Array, floor: Array, xp: Any = np
) -> Array:
    """(blocks, CONTEXT_ROWS + BLOCK_ROWS, BAND_COUNT) log powers to (blocks, STATE_SIZE)."""
    relative = xp.tanh((log_rows - mean[:, None]) * 0.1) * 5
    depth = xp.tanh((mean - floor) * 0.2) * 2
    tilt = (mean - mean.sum(axis=-1, keepdims=True) / BAND_COUNT) * 0.2
    shifted = [relative[:, row : row + BLOCK_ROWS] for row in range(CONTEXT_ROWS + 1)]
    planes = xp.stack([*shifted, shifted[-1] + depth[:, None]], -1)
    planes = planes.reshape(-1, BAND_COUNT, CONTEXT_ROWS + 2)
    patches = embed_patches(weights, planes, xp).reshape(len(planes), -1)
    rows = apply_relu(apply_dense(weights, "row", patches))
    block = xp.concatenate([rows.reshape(len(mean), -1), depth, tilt], -1)
    return apply_relu(apply_dense(weights, "block", block))


def compute_logits(weights: Weights, state: Array, encoded: Array, xp: Any = np) -> Array:
    hidden = apply_relu(apply_dense(weights, "hidden", xp.concatenate([state, encoded], -1)))
    return apply_dense(weights, "output", hidden)
