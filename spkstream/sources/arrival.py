"""Detects a wrong sample rate from the speed at which a sender's audio arrives.

Speech played at the wrong rate sounds like a stranger's, so audio is withheld while its speed is
unknown or suspect.
"""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from spkstream.audio.block_buffer import BlockBuffer
from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.errors import SpkstreamError

STANDARD_RATES = (
    *(8_000, 12_000, 16_000, 24_000, 32_000, 48_000, 64_000, 96_000, 192_000),
    *(11_025, 22_050, 44_100, 88_200, 176_400),
)
RATE_TOLERANCE = 0.03  # relative; neighbouring standard rates differ by 8%
SHORT_WINDOW_S = 1.0  # enough to release audio, or to withhold it
LONG_WINDOW_S = 2.5  # enough to raise an error
MIN_WINDOW_COVERAGE = 0.7
CLEAR_SPEED = 1.8  # from here the short window suffices, before the sender counts as a flood
MAX_HOLD_S = 3.5
MEAN_TOLERANCE = 0.2  # relative, for the mean speed of irregular arrivals
EVALUATION_INTERVAL_S = 0.25
BURST_DURATION_S = 0.015  # packets within this time count as one arrival, at the last of them
MIN_BASELINE_S = 0.3
MIN_PAUSE_S = 0.25
SLOPE_TOLERANCE, MIN_INLIER_FRACTION = 0.08, 0.6


def estimate_speed(arrivals: np.ndarray) -> float | None:
    """Return seconds of audio per second, or None if the arrivals are too few or too irregular.

    It is the median of pairwise slopes (Theil-Sen), leaving out the pairs that span a pause.

    Args:
        arrivals: Shape (count, 2): the arrival time, and the total audio received, in seconds.
    """
    if len(arrivals) < 3:
        return None
    times_s, audio_s = arrivals.T
    intervals_s = np.diff(times_s)
    is_pause = intervals_s > max(MIN_PAUSE_S, 3 * float(np.median(intervals_s)))
    runs = np.concatenate([[0], np.cumsum(is_pause)])
    elapsed_s = times_s - times_s[:, None]
    is_pair = (elapsed_s >= MIN_BASELINE_S) & (runs == runs[:, None])
    slopes = (audio_s - audio_s[:, None])[is_pair] / elapsed_s[is_pair]
    if len(slopes) < 3:
        return None
    speed = float(np.median(slopes))
    # Packet loss lowers the mean speed, but most packets still arrive one packet's duration apart.
    packet_speed = float(np.median(np.diff(audio_s) / intervals_s))
    if speed < 1 and abs(packet_speed - 1) < (1 - speed) / 4:
        return 1.0
    inlier_fraction = np.mean(np.abs(slopes / speed - 1) < SLOPE_TOLERANCE)
    return speed if inlier_fraction >= MIN_INLIER_FRACTION else None


class RateVerifier:
    """Turns one sender's decoded packets into whole blocks, once their speed is plausible.

    Args:
        describe_mismatch: Maps the measured sample rate, in Hz, to the error message.
        min_deviation: A speed that is closer than this to real time is never an error.
    """

    def __init__(self, describe_mismatch: Callable[[int], str], min_deviation: float) -> None:
        self._describe_mismatch, self._min_deviation = describe_mismatch, min_deviation
        self.mismatch: str | None = None
        """The latest error message, until the speed is right again. It outlasts `reset`."""
        self.reset()

    def reset(self) -> None:
        """Discard the withheld audio and the measurements, for a new stream."""
        self._arrivals: deque[tuple[float, float]] = deque()
        self._burst_started_at = self._evaluated_at = -math.inf
        self._received_s = 0.0
        self._blocks = BlockBuffer()
        self._withheld: list[FloatArray] = []
        self._withheld_since: float | None = None
        self._is_verified = False

    @property
    def idle_timeout_s(self) -> float | None:
        """How long the caller may wait for a packet before it feeds an empty one."""
        return EVALUATION_INTERVAL_S if self._withheld else None

    def feed(self, samples: FloatArray, declared_rate: int, now_s: float) -> FloatArray:
        """Return the audio to pass on: a whole number of blocks, possibly none.

        Args:
            samples: One packet, decoded to 16 kHz as if its rate were `declared_rate` Hz.
            declared_rate: The sample rate that the configuration or the sender states.
            now_s: A monotonic clock.

        Raises:
            SpkstreamError: The audio arrives at another standard sample rate.
        """
        if len(samples):
            self._record_arrival(len(samples), now_s)
            self._withheld.append(samples)
            self._withheld_since = now_s if self._withheld_since is None else self._withheld_since
        if self._withheld and now_s - self._evaluated_at >= EVALUATION_INTERVAL_S:
            self._evaluated_at = now_s
            self._is_verified = self._verify(declared_rate, now_s)
        if not (self._is_verified and self._withheld):
            return samples[:0]
        released, self._withheld = np.concatenate(self._withheld), []
        self._withheld_since = self.mismatch = None
        return self._blocks.feed(released).ravel()

    def _record_arrival(self, sample_count: int, now_s: float) -> None:
        self._received_s += sample_count / SAMPLE_RATE
        if now_s - self._burst_started_at < BURST_DURATION_S:
            self._arrivals.pop()
        else:
            self._burst_started_at = now_s
        self._arrivals.append((now_s, self._received_s))
        while now_s - self._arrivals[0][0] > LONG_WINDOW_S:
            self._arrivals.popleft()

    def _verify(self, declared_rate: int, now_s: float) -> bool:
        """Return whether to release the withheld audio."""
        assert self._withheld_since is not None
        withheld_for_s = now_s - self._withheld_since
        if self._is_verified and self._is_in_real_time():
            return True
        short_speed = self._measure_speed(SHORT_WINDOW_S)
        suspected_rate = self._find_other_rate(short_speed, declared_rate)
        is_real_time = _is_near(short_speed or 0, 1, self._min_deviation)
        if is_real_time or (self._is_verified and not suspected_rate):
            return True
        long_speed = self._measure_speed(LONG_WINDOW_S)
        other_rate = self._find_other_rate(long_speed, declared_rate)
        if not self._is_verified and short_speed and short_speed >= CLEAR_SPEED:
            other_rate = other_rate or suspected_rate
        if other_rate:
            self.mismatch = self._describe_mismatch(other_rate)
            raise SpkstreamError(self.mismatch)
        if withheld_for_s < MAX_HOLD_S:
            return bool(long_speed and not suspected_rate and not self.mismatch)
        mean_speed = sum(map(len, self._withheld)) / SAMPLE_RATE / withheld_for_s
        if self.mismatch and not long_speed and not _is_near(mean_speed, 1, MEAN_TOLERANCE):
            raise SpkstreamError(self.mismatch)  # irregular arrivals do not clear a sender
        return True

    def _is_in_real_time(self) -> bool:
        """A cheap test for the usual case, on the long window's two ends."""
        (start_s, start_audio_s), (end_s, end_audio_s) = self._arrivals[0], self._arrivals[-1]
        return _is_near(end_audio_s - start_audio_s, end_s - start_s, RATE_TOLERANCE)

    def _measure_speed(self, window_s: float) -> float | None:
        arrivals = np.array(self._arrivals)
        arrivals = arrivals[arrivals[:, 0] >= arrivals[-1, 0] - window_s]
        if arrivals[-1, 0] - arrivals[0, 0] < MIN_WINDOW_COVERAGE * window_s:
            return None
        return estimate_speed(arrivals)

    def _find_other_rate(self, speed: float | None, declared_rate: int) -> int | None:
        if speed is None or _is_near(speed, 1, self._min_deviation):
            return None
        measured_rate = speed * declared_rate
        return next(
            (rate for rate in STANDARD_RATES if _is_near(measured_rate, rate, RATE_TOLERANCE)), None
        )


def _is_near(value: float, expected: float, relative_tolerance: float) -> bool:
    return abs(value - expected) <= relative_tolerance * expected
