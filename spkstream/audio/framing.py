"""Frame and block sizes. Frame `i` is the window that ends at sample `(i + 1) * HOP_SAMPLES`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
HOP_SAMPLES = 160
FRAMES_PER_S = SAMPLE_RATE // HOP_SAMPLES
BLOCK_FRAMES = 10  # all processing is in whole blocks, so results are invariant to chunking
BLOCK_SAMPLES = BLOCK_FRAMES * HOP_SAMPLES

FloatArray = NDArray[np.float32]
BoolArray = NDArray[np.bool_]


class FrameSpan(NamedTuple):
    """The half-open interval `[start, end)` of frame indices."""

    start: int
    end: int

    @property
    def frame_count(self) -> int:
        return self.end - self.start


def split_frames(audio: FloatArray) -> FloatArray:
    """Return a (frames, HOP_SAMPLES) view of `audio`, without a trailing partial frame."""
    return audio[: len(audio) // HOP_SAMPLES * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
