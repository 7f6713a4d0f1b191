"""Changes that wait for the caller: uploads, enrolments to confirm, and removals to undo."""

import secrets
import threading
from collections.abc import Sequence
from typing import Generic, TypeVar

from spkstream.voices.enrolment import PreparedEnrolment
from spkstream.voices.undo import UndoRecord
from spkstream.voices.upload import Upload

UNDO_TIMEOUT_S = 30.0
CONFIRMATION_TIMEOUT_S = 300.0
UPLOAD_TIMEOUT_S = 600.0
MAX_UPLOADS = 4
MAX_UNDO_RECORDS = 16
MAX_UNCONFIRMED_ENROLMENTS = 4
T = TypeVar("T")


class ExpiringTable(Generic[T]):
    """A thread-safe table that drops each value after `timeout_s`, even if nobody reads it.

    When it holds more than `capacity` values, the oldest is dropped.
    """

    def __init__(self, timeout_s: float, capacity: int) -> None:
        self.timeout_s, self._capacity = timeout_s, capacity
        self._entries: dict[str, tuple[T, threading.Timer]] = {}
        self._lock = threading.RLock()

    def insert(self, value: T) -> str:
        """Store `value`, and return its random key."""
        key = secrets.token_hex(8)
        timer = threading.Timer(self.timeout_s, self.discard, [key])
        timer.daemon = True
        with self._lock:
            self._entries[key] = value, timer
            timer.start()
            if len(self._entries) > self._capacity:
                self.discard(next(iter(self._entries)))
        return key

    def get(self, key: str) -> T | None:
        """Return the value of `key`, or None if it has expired."""
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def discard(self, key: str) -> None:
        """Drop the value of `key`, if it is present."""
        with self._lock:
            if entry := self._entries.pop(key, None):
                entry[1].cancel()

    def list_values(self) -> list[T]:
        """Return the values, oldest first."""
        with self._lock:
            return [value for value, _ in self._entries.values()]


class PendingChanges:
    """The state that outlasts one action. A process has one, and it ends with the process."""

    def __init__(self) -> None:
        self.undo_records = ExpiringTable[UndoRecord](UNDO_TIMEOUT_S, MAX_UNDO_RECORDS)
        self.unconfirmed = ExpiringTable[Sequence[PreparedEnrolment]](
            CONFIRMATION_TIMEOUT_S, MAX_UNCONFIRMED_ENROLMENTS
        )
        self.uploads = ExpiringTable[Upload](UPLOAD_TIMEOUT_S, MAX_UPLOADS)

    def list_undoable_person_ids(self) -> set[str]:
        """Return the ids, merged ids included, of the people whom an undo could bring back."""
        sources = [record.snapshot.source for record in self.undo_records.list_values()]
        return {person_id for source in sources for person_id in (source.id, *source.merged_ids)}
