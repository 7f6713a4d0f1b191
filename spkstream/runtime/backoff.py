"""Exponential backoff between reconnection attempts."""

MIN_RETRY_S = 0.5
MAX_RETRY_S = 4.0


class Backoff:
    """A delay that doubles after each attempt, from `min_delay_s` up to `max_delay_s`."""

    def __init__(self, min_delay_s: float = MIN_RETRY_S, max_delay_s: float = MAX_RETRY_S) -> None:
        self._min_delay_s = self._delay_s = min_delay_s
        self._max_delay_s = max_delay_s

    def next_delay(self, elapsed_s: float = 0.0) -> float:
        """Return the seconds to sleep before the next attempt, and double the following delay.

        Args:
            elapsed_s: The duration of the failed attempt, if it counts toward the delay. The
                result is never below `min_delay_s`.
        """
        delay_s = max(self._min_delay_s, self._delay_s - elapsed_s)
        self._delay_s = min(2 * self._delay_s, self._max_delay_s)
        return delay_s

    def reset(self) -> None:
        """Return to `min_delay_s`, after a connection that worked."""
        self._delay_s = self._min_delay_s
