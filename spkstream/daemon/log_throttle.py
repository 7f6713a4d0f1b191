"""Suppresses repeats of a log message, so that an intermittent fault cannot fill the log."""

import time

REPEAT_WINDOW_S = 600.0


class LogThrottle:
    def __init__(self) -> None:
        self._last_seen_at: dict[str, float] = {}

    def should_log(self, key: str) -> bool:
        """Return True unless `key` was seen within the last `REPEAT_WINDOW_S`."""
        now = time.monotonic()
        recent = {
            recent_key: seen_at
            for recent_key, seen_at in self._last_seen_at.items()
            if now - seen_at < REPEAT_WINDOW_S
        }
        self._last_seen_at = recent | {key: now}
        return key not in recent
