"""Chooses a room's degradation level from how far its processing lags behind live audio."""

DEGRADATION_LAGS_S = (0.7, 2.0)  # the lag at which levels 1 and 2 begin
MAX_LAG_S = 5.0  # beyond this, queued audio is dropped
RECOVERY_DELAY_S = 15.0  # the time without overload before the level drops by one


class LoadShedder:
    def __init__(self) -> None:
        self._level = 0
        self._level_needed_at_s = 0.0

    def update(self, lag_s: float, now_s: float) -> int:
        """Return the degradation level, 0 to 2, given the lag at the monotonic time `now_s`."""
        needed_level = sum(lag_s > limit_s for limit_s in DEGRADATION_LAGS_S)
        if needed_level >= self._level:
            self._level, self._level_needed_at_s = needed_level, now_s
        elif now_s - self._level_needed_at_s > RECOVERY_DELAY_S:
            self._level, self._level_needed_at_s = self._level - 1, now_s
        return self._level
