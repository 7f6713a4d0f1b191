"""Writes turns and presence to the history database, and serves the history actions."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from typing import Any, TypeVar

from spkstream.daemon.enrolment_manager import EnrolmentManager
from spkstream.daemon.log_throttle import LogThrottle
from spkstream.daemon.room_controller import RoomController
from spkstream.errors import SpkstreamError
from spkstream.events import GUEST
from spkstream.protocol.messages import Presence, Turn
from spkstream.runtime.threads import WorkerThread
from spkstream.voices.history import (
    MAX_INTERVAL_S,
    HistoryDatabase,
    Interval,
    IntervalKey,
    prune_history,
)

T = TypeVar("T")
FLUSH_INTERVAL_S = 30.0  # batching spares an SD card; a crash loses at most this much
PRESENCE_SPLIT_S = MAX_INTERVAL_S / 2
MAX_PENDING_ROWS = 20_000  # bounds the memory while the database cannot be written
log = logging.getLogger(__name__)


class HistoryRecorder:
    """Records nothing while history is off, or in a replay."""

    def __init__(
        self, rooms: Mapping[str, RoomController], enrolments: EnrolmentManager, *, replay: bool
    ) -> None:
        self.revision = 0
        """Incremented when the settings change."""
        self._rooms, self._enrolments, self._replay = rooms, enrolments, replay
        self._database = HistoryDatabase(enrolments.data_directory)
        self._recording = self._database.enabled and not replay
        self._pending: dict[IntervalKey, Interval | None] = {}  # None deletes the row
        self._open_presence: dict[str, dict[str, Interval]] = {name: {} for name in rooms}
        self._presence_serials = count()
        self._lock = asyncio.Lock()
        self._worker = WorkerThread("history")
        self._log_throttle = LogThrottle()
        for room in rooms.values():
            room.turn_listeners.append(partial(self._on_turn, room))
            room.presence_listeners.append(self._on_presence)

    def record_turn(self, turn: Turn, speaker_id: str | None, *, corrected: bool = False) -> None:
        """Insert or replace the row of `turn`. `speaker_id` is a person id, `guest` or None."""
        duration_ms = round(1000 * (turn.end - turn.start))
        key = _get_turn_key(turn)
        self._queue_row(key, Interval(*key, duration_ms, speaker_id, corrected))

    def delete_turn(self, turn: Turn) -> None:
        self._queue_row(_get_turn_key(turn), None)

    async def flush(self) -> None:
        """Write the pending rows, apply the retention period, and erase removed people's rows."""
        async with self._lock:
            if not self._recording:
                return
            pending, self._pending = self._pending, {}
            try:
                await self._worker.call(partial(self._write, pending))
            except SpkstreamError as error:
                self._pending = pending | self._pending
                if self._log_throttle.should_log(str(error)):
                    log.warning("History is not being saved. %s", error)

    async def flush_forever(self) -> None:
        while True:
            await self.flush()
            await asyncio.sleep(FLUSH_INTERVAL_S)

    def close(self) -> None:
        self._worker.close()

    async def get_settings(self) -> dict[str, Any]:
        return await self._worker.call(self._database.get_settings)

    async def configure(self, on: bool, retention_days: int | None = None) -> dict[str, Any]:
        """Enable history, or disable and erase it."""
        return await asyncio.shield(self._configure(on, retention_days))

    async def list_rows(
        self,
        since: float | None = None,
        until: float | None = None,
        room: str | None = None,
        after: IntervalKey | None = None,
    ) -> dict[str, Any]:
        """As `HistoryDatabase.list_rows`."""
        return await self._query(partial(self._database.list_rows, since, until, room, after))

    async def get_timeline(self, since: float, until: float) -> dict[str, Any]:
        """As `HistoryDatabase.get_timeline`."""
        return await self._query(partial(self._database.get_timeline, since, until))

    async def _configure(self, on: bool, retention_days: int | None) -> dict[str, Any]:
        async with self._lock:
            settings = await self._worker.call(
                partial(self._database.configure, on, retention_days)
            )
            self._recording = on and not self._replay
            if not on:
                self._pending, self._open_presence = {}, {name: {} for name in self._rooms}
            self.revision += 1
            return settings

    async def _query(self, query: Callable[[], T]) -> T:
        await asyncio.shield(self.flush())
        return await self._worker.call(query)

    def _write(self, pending: Mapping[IntervalKey, Interval | None]) -> None:
        try:
            self._database.write(
                [interval for interval in pending.values() if interval],
                [key for key, interval in pending.items() if interval is None],
            )
        finally:  # last, since the pending rows may belong to someone who was just removed
            prune_history(self._enrolments.data_directory, self._enrolments.read_retained_ids())

    def _queue_row(self, key: IntervalKey, interval: Interval | None) -> None:
        if self._recording and (len(self._pending) < MAX_PENDING_ROWS or key in self._pending):
            self._pending[key] = interval

    def _on_turn(self, room: RoomController, turn: Turn) -> None:
        if self._recording and not turn.ignored:
            self.record_turn(turn, turn.speaker and room.member_ids.get(turn.speaker, GUEST))

    def _on_presence(self, presence: Presence) -> None:
        """Extend each open interval to now. Presence is republished every few seconds."""
        if not self._recording:
            return
        member_ids, now_ms = self._rooms[presence.room].member_ids, round(1000 * presence.time)
        present_ids = {member_ids[name] for name in presence.people if name in member_ids}
        present_ids |= {GUEST} if presence.guest else set()
        open_intervals = self._open_presence[presence.room]
        for speaker_id, interval in list(open_intervals.items()):
            duration_ms = now_ms - interval.start_ms
            if 0 <= duration_ms <= 1000 * MAX_INTERVAL_S:  # otherwise the clock was set
                self._queue_row(interval.key, interval._replace(duration_ms=duration_ms))
            # A long stay is split, and reopened below with no gap.
            if not 0 <= duration_ms <= 1000 * PRESENCE_SPLIT_S or speaker_id not in present_ids:
                del open_intervals[speaker_id]
        for speaker_id in present_ids - open_intervals.keys():
            serial = next(self._presence_serials)
            interval = Interval(now_ms, presence.room, "presence", serial, 0, speaker_id)
            open_intervals[speaker_id] = interval
            self._queue_row(interval.key, interval)


def _get_turn_key(turn: Turn) -> IntervalKey:
    return round(1000 * (turn.time - (turn.t - turn.start))), turn.room, "turn", turn.turn_id
