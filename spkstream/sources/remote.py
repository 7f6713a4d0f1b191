"""Shared by the network sources: URL parsing and the limit on a sender's speed."""

import time
from collections.abc import Callable

from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.config.rooms import RoomSettings
from spkstream.errors import SpkstreamError
from spkstream.runtime.network import Url, parse_url

MAX_SPEED = 1.5  # times real time
MAX_BURST_S = 8.0  # more than accumulates during a stall that is too short to cause a reopen
COOLDOWN_S = 2.0


class FloodError(SpkstreamError):
    """A sender has exceeded `MAX_SPEED` by more than `MAX_BURST_S` of audio."""


def parse_input_url(settings: RoomSettings, default_ports: dict[str, int | None]) -> Url:
    """Parse the room's `input`. `default_ports` maps each accepted scheme to its port, if any."""
    try:
        return parse_url(settings.input, default_ports)
    except ValueError as error:
        scheme = next(iter(default_ports))
        raise SpkstreamError(f"Cannot use the {scheme}:// input: {error}.") from None


class SpeedLimiter:
    """A token bucket that keeps one sender from using the other rooms' CPU, across reopens."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._updated_at = clock, clock()
        self._credit_s = MAX_BURST_S
        self._blocked_until: float | None = 0.0  # None from a flood until the next chunk

    def admit(self, chunk: FloatArray) -> bool:
        """Return False during the `COOLDOWN_S` after a flood. Raises `FloodError` at a flood."""
        now = self._clock()
        self._credit_s = min(MAX_BURST_S, self._credit_s + MAX_SPEED * (now - self._updated_at))
        if self._blocked_until is None:
            self._blocked_until, self._credit_s = now + COOLDOWN_S, COOLDOWN_S / 3
        self._credit_s, self._updated_at = self._credit_s - len(chunk) / SAMPLE_RATE, now
        if self._credit_s < 0:
            self._blocked_until = None
            raise FloodError(
                "Audio arrives faster than real time. Check the sender's rate and channels."
            )
        return now >= self._blocked_until
