"""Streaming conversion to `SAMPLE_RATE`."""

import numpy as np
import soxr

from spkstream.audio.framing import SAMPLE_RATE, FloatArray


class Resampler:
    """Converts a mono stream from `sample_rate` Hz. At `SAMPLE_RATE` it passes samples through."""

    def __init__(self, sample_rate: int) -> None:
        self._stream = (
            None if sample_rate == SAMPLE_RATE else soxr.ResampleStream(sample_rate, SAMPLE_RATE, 1)
        )

    def feed(self, samples: FloatArray, *, last: bool = False) -> FloatArray:
        """Return the output that is ready. `last` also drains the filter's delay line."""
        samples = np.asarray(samples, np.float32)
        return self._stream.resample_chunk(samples, last) if self._stream else samples

    def flush(self) -> FloatArray:
        """Return the samples in the filter's delay line, and reset the filter."""
        remainder = self.feed(np.zeros(0, np.float32), last=True)
        if self._stream:
            self._stream.clear()
        return remainder
