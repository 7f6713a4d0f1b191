"""Rechunks audio of any chunk size and sample rate into blocks at `SAMPLE_RATE`."""

import numpy as np

from spkstream.audio.framing import BLOCK_SAMPLES, SAMPLE_RATE, FloatArray
from spkstream.audio.resample import Resampler
from spkstream.errors import SpkstreamError

MAX_AMPLITUDE = 1e5  # far above full scale, but its square does not overflow float32


class BlockBuffer:
    """Buffers less than one block of a mono stream whose rate is `sample_rate` Hz."""

    def __init__(self, sample_rate: int = SAMPLE_RATE) -> None:
        self._resampler = Resampler(sample_rate)
        self._pending = np.zeros(0, np.float32)

    def feed(self, samples: np.ndarray) -> FloatArray:
        """Return the blocks that `samples` completes, as (block_count, BLOCK_SAMPLES).

        `samples` is one-dimensional floating point, with full scale at 1. NaN and values above
        `MAX_AMPLITUDE` in magnitude become 0.
        """
        samples = np.asarray(samples)
        if samples.ndim != 1 or samples.dtype.kind != "f":
            raise SpkstreamError(
                f"Audio must be one channel of floats from -1 to 1, not {samples.dtype} of shape "
                f"{samples.shape}. Average the channels, and divide 16-bit samples by 32768."
            )
        if not np.abs(samples).max(initial=0) <= MAX_AMPLITUDE:  # also true for NaN
            samples = np.where(np.abs(samples) <= MAX_AMPLITUDE, samples, 0)
        return self._split_blocks(self._resampler.feed(samples))

    def flush(self) -> list[FloatArray]:
        """Return the remaining blocks and reset the buffer. The last block may be partial."""
        blocks = list(self._split_blocks(self._resampler.flush()))
        remainder, self._pending = self._pending, self._pending[:0]
        return [*blocks, remainder] if len(remainder) else blocks

    def _split_blocks(self, audio: FloatArray) -> FloatArray:
        if len(self._pending):
            audio = np.concatenate([self._pending, audio])
        end = len(audio) // BLOCK_SAMPLES * BLOCK_SAMPLES
        self._pending = audio[end:].copy()
        return audio[:end].reshape(-1, BLOCK_SAMPLES)
