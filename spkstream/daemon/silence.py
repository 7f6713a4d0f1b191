"""Detects a quiet room or a dead input from each chunk's peak-to-peak amplitude."""

import math

import numpy as np

from spkstream.audio.framing import SAMPLE_RATE, FloatArray

DEAD_INPUT_TIMEOUT_S = 300  # long, because gated microphones send digital silence in a quiet room
MIN_QUIET_S = 1.0
ACTIVITY_RATIO = 1.5  # relative to the amplitude floor; stationary noise stays below it
FLOOR_RISE_PER_CHUNK = 1.01  # lets the floor follow a new source of stationary noise


class SilenceDetector:
    def __init__(self) -> None:
        self._amplitude_floor = math.inf
        self._quiet_samples = self._constant_samples = 0

    @property
    def is_quiet(self) -> bool:
        """Whether the amplitude has stayed near its floor for `MIN_QUIET_S`."""
        return self._quiet_samples >= MIN_QUIET_S * SAMPLE_RATE

    @property
    def is_dead(self) -> bool:
        """Whether the signal has been constant for `DEAD_INPUT_TIMEOUT_S`."""
        return self._constant_samples >= DEAD_INPUT_TIMEOUT_S * SAMPLE_RATE

    def update(self, samples: FloatArray) -> None:
        """Account for `samples`: shape (sample_count,), at 16 kHz."""
        if not len(samples):
            return
        # fmax and fmin skip NaN, unless every sample is NaN.
        amplitude = float(np.fmax.reduce(samples)) - float(np.fmin.reduce(samples))
        if amplitude > 0:
            self._amplitude_floor = min(amplitude, self._amplitude_floor * FLOOR_RISE_PER_CHUNK)
            self._constant_samples = 0
        else:
            self._constant_samples += len(samples)
        is_active = amplitude > ACTIVITY_RATIO * self._amplitude_floor
        self._quiet_samples = 0 if is_active else self._quiet_samples + len(samples)
