"""The speakers who were heard in one room recently."""

import time
from collections.abc import Mapping

CLOCK_STEP_THRESHOLD_S = 0.5


class PresenceTable:
    """Entries expire on the monotonic clock, so setting the date neither clears nor pins them."""

    def __init__(self, fade_s: float) -> None:
        self._fade_s = fade_s
        self._heard_at: dict[str, float] = {}
        self._unix_offset_s = time.time() - time.monotonic()

    def get_last_heard(self) -> dict[str, float]:
        """Map each name, or `guest`, to the Unix time at which it was last heard."""
        offset_s = time.time() - time.monotonic()
        if abs(offset_s - self._unix_offset_s) > CLOCK_STEP_THRESHOLD_S:  # an NTP step, not jitter
            self._unix_offset_s = offset_s
        return {name: self._unix_offset_s + heard_at for name, heard_at in self._heard_at.items()}

    def mark_heard(self, name: str) -> None:
        self._heard_at[name] = time.monotonic()

    def inherit_state(self, previous: "PresenceTable") -> None:
        self._heard_at = dict(previous._heard_at)

    def expire_entries(self) -> bool:
        """Remove the entries older than `fade_s`, and return whether there were any."""
        cutoff = time.monotonic() - self._fade_s
        expired_names = [name for name, heard_at in self._heard_at.items() if heard_at < cutoff]
        self.rename(dict.fromkeys(expired_names))
        return bool(expired_names)

    def rename(self, new_names: Mapping[str, str | None]) -> None:
        """Apply `new_names`, from old name to new. A new name of None removes the entry."""
        self._heard_at = {
            new_name: heard_at
            for name, heard_at in sorted(self._heard_at.items(), key=lambda entry: entry[1])
            if (new_name := new_names.get(name, name))
        }
