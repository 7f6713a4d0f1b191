"""The history database: who spoke and who was present, in SQLite, with no audio and no words.

History is enabled exactly while the file exists. Rows hold person ids, which are resolved to
names at query time, so a rename or a merge needs no write.
"""

import logging
import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Literal, NamedTuple

from spkstream.errors import SpkstreamError
from spkstream.events import GUEST
from spkstream.runtime.files import sync_directory, write_atomically
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.store import VoiceStore

FILE_NAME = "history.sqlite"
SCHEMA_VERSION = 1
DEFAULT_RETENTION_DAYS, MAX_RETENTION_DAYS = 30, 3660
DAY_S = 86_400
MAX_INTERVAL_S = 3600  # bounds how far before `since` a range query has to look
MAX_TIMELINE_S = 49 * 3600  # two local days, one of them with a daylight-saving change
MAX_TIME_S = 1e11  # keeps milliseconds far inside SQLite's integers
PAGE_ROW_COUNT = 5000
BUSY_TIMEOUT_S = 20.0

IntervalKind = Literal["turn", "presence"]
IntervalKey = tuple[int, str, IntervalKind, int]
"""The primary key: `start_ms`, `room`, `kind` and `serial`."""

# The table is clustered by start time, so a day is one sequential read and needs no second index.
# `speakers` lists the distinct person ids, so that pruning scans only after a removal.
_SCHEMA = f"""
CREATE TABLE intervals (
    start_ms INTEGER, room TEXT, kind TEXT, serial INTEGER,
    duration_ms INTEGER NOT NULL, speaker TEXT, corrected INTEGER NOT NULL,
    PRIMARY KEY (start_ms, room, kind, serial)
) WITHOUT ROWID;
CREATE TABLE speakers (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE settings (retention_days INTEGER NOT NULL);
PRAGMA user_version = {SCHEMA_VERSION};
"""
log = logging.getLogger(__name__)


class Interval(NamedTuple):
    """One row. Writing it again with the same first four fields replaces it."""

    start_ms: int
    """Unix milliseconds."""
    room: str
    kind: IntervalKind
    serial: int
    """Distinguishes rows of one room and kind that start together."""
    duration_ms: int
    speaker: str | None
    """A person id, `guest`, or None for a turn with no decision."""
    corrected: bool = False

    @property
    def key(self) -> IntervalKey:
        return self.start_ms, self.room, self.kind, self.serial


class HistoryDatabase:
    """Every method blocks and uses a connection of its own, so any thread or process may call."""

    def __init__(self, data_directory: DataDirectory) -> None:
        self._data_directory = data_directory
        self.path = data_directory.path / FILE_NAME

    @property
    def enabled(self) -> bool:
        return self.path.exists()

    def get_settings(self) -> dict[str, Any]:
        """Return `enabled` and `retention_days`."""
        if not self.enabled:
            return {"enabled": False, "retention_days": DEFAULT_RETENTION_DAYS}
        with self._connect() as connection:
            return {"enabled": True, "retention_days": _read_retention_days(connection)}

    def configure(self, on: bool, retention_days: int | None = None) -> dict[str, Any]:
        """Enable history, or disable and erase it. None keeps `retention_days` as it is."""
        if retention_days is not None and not 1 <= retention_days <= MAX_RETENTION_DAYS:
            raise SpkstreamError(
                f"The retention period must be 1 to {MAX_RETENTION_DAYS} days, "
                f"not {retention_days}."
            )
        with self._data_directory.lock_for_writing():
            if not (on and self.enabled):
                self._erase()
                if on:
                    self._create(retention_days or DEFAULT_RETENTION_DAYS)
            elif retention_days is not None:
                with self._connect() as connection:
                    connection.execute("UPDATE settings SET retention_days = ?", (retention_days,))
                    _delete_expired(connection)
        return self.get_settings()

    def write(self, intervals: Sequence[Interval], deleted: Sequence[IntervalKey] = ()) -> None:
        """Upsert `intervals`, and delete the `deleted` and expired rows, in one transaction."""
        person_ids = {interval.speaker for interval in intervals} - {None, GUEST}
        with self._connect() as connection:
            connection.executemany("REPLACE INTO intervals VALUES (?, ?, ?, ?, ?, ?, ?)", intervals)
            connection.executemany("INSERT OR IGNORE INTO speakers VALUES (?)", zip(person_ids))
            connection.executemany(
                "DELETE FROM intervals WHERE (start_ms, room, kind, serial) = (?, ?, ?, ?)", deleted
            )
            _delete_expired(connection)

    def prune(self, keep_ids: Collection[str]) -> None:
        """Delete the rows of every person whose id is not in `keep_ids`."""
        try:
            self._prune(keep_ids, journal_mode="DELETE")
        except _DiskFullError:  # erasure outranks the crash safety of a journal file
            self._prune(keep_ids, journal_mode="MEMORY")

    def list_rows(
        self,
        since: float | None = None,
        until: float | None = None,
        room: str | None = None,
        after: IntervalKey | None = None,
    ) -> dict[str, Any]:
        """Return one page of the intervals that start in [`since`, `until`), oldest first.

        Times are Unix seconds. The result has `rows` and `next`, which is the `after` of the
        following page, or None on the last.
        """
        since_ms = _to_milliseconds(since or 0)
        until_ms = _to_milliseconds(MAX_TIME_S if until is None else until)
        with self._connect() as connection:
            first_ms = max(since_ms, _get_expiry_ms(connection))
            intervals = connection.execute(
                "SELECT * FROM intervals WHERE (start_ms, room, kind, serial) > (?, ?, ?, ?) "
                "AND start_ms < ? AND room = coalesce(?, room) "
                "ORDER BY start_ms, room, kind, serial LIMIT ?",
                (*max(tuple(after or ()), (first_ms, "", "", 0)), until_ms, room, PAGE_ROW_COUNT),
            ).fetchall()
        names = self._read_names()
        rows = [
            {
                "kind": kind,
                "start": start_ms / 1000,
                "end": (start_ms + duration_ms) / 1000,
                "room": room_name,
                "speaker": names[speaker],
                "corrected": bool(corrected),
            }
            for start_ms, room_name, kind, _, duration_ms, speaker, corrected in intervals
            if speaker in names
        ]
        is_full_page = len(intervals) == PAGE_ROW_COUNT
        return {"rows": rows, "next": intervals[-1][:4] if is_full_page else None}

    def get_timeline(self, since: float, until: float) -> dict[str, Any]:
        """Return each room's intervals, clipped to [`since`, `until`), and each person's talk time.

        Times are Unix seconds. Speech that several rooms hear counts once in `talk_time`.
        """
        since_ms, until_ms = _to_milliseconds(since), _to_milliseconds(until)
        if not 0 < until - since <= MAX_TIMELINE_S:
            raise SpkstreamError(
                f"`until` must be after `since`, by at most {MAX_TIMELINE_S // 3600} hours."
            )
        with self._connect() as connection:
            intervals = connection.execute(
                "SELECT room, kind, max(start_ms, :since), min(start_ms + duration_ms, :until), "
                "speaker FROM intervals WHERE start_ms >= :first AND start_ms < :until "
                "AND start_ms + duration_ms > :since ORDER BY start_ms",
                {
                    "first": max(since_ms - 1000 * MAX_INTERVAL_S, _get_expiry_ms(connection)),
                    "since": since_ms,
                    "until": until_ms,
                },
            ).fetchall()
        names, talk_time = self._read_names(), _TalkTime()
        rooms: dict[str, dict[str, list[Any]]] = defaultdict(lambda: {"turns": [], "presence": []})
        for room, kind, start_ms, end_ms, speaker in intervals:
            if speaker in names:
                name = names[speaker]
                entries = rooms[room]["turns" if kind == "turn" else "presence"]
                entries.append([start_ms / 1000, end_ms / 1000, name])
                if kind == "turn" and name is not None:
                    talk_time.add(name, start_ms, end_ms)
        return {
            "since": since,
            "until": until,
            "rooms": dict(sorted(rooms.items())),
            "talk_time": talk_time.summarise(),
        }

    def _read_names(self) -> dict[str | None, str | None]:
        """Map each stored `speaker` value to its display name. Removed people are absent."""
        names: dict[str | None, str | None] = {None: None, GUEST: GUEST}
        for person in VoiceStore(self._data_directory).read_people():
            names |= dict.fromkeys((person.id, *person.merged_ids), person.name)
        return names

    def _create(self, retention_days: int) -> None:
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript(_SCHEMA)
            connection.execute("INSERT INTO settings VALUES (?)", (retention_days,))
            connection.commit()
            write_atomically(self.path, connection.serialize())

    def _erase(self) -> None:
        self.path.unlink(missing_ok=True)
        self.path.with_name(f"{FILE_NAME}-journal").unlink(missing_ok=True)
        sync_directory(self.path.parent)

    def _prune(self, keep_ids: Collection[str], journal_mode: str) -> None:
        with self._connect() as connection:
            connection.execute(f"PRAGMA journal_mode = {journal_mode}")
            for (person_id,) in connection.execute("SELECT id FROM speakers").fetchall():
                if person_id not in keep_ids:
                    connection.execute("DELETE FROM intervals WHERE speaker = ?", (person_id,))
                    connection.execute("DELETE FROM speakers WHERE id = ?", (person_id,))

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        """Open the existing file for one transaction, which commits on a normal exit."""
        if not self.enabled:
            raise SpkstreamError("History is off. `spkstream history on` enables it.")
        uri = f"{self.path.absolute().as_uri()}?mode=rw"
        try:
            with closing(sqlite3.connect(uri, BUSY_TIMEOUT_S, uri=True)) as connection, connection:
                (version,) = connection.execute("PRAGMA user_version").fetchone()
                if version > SCHEMA_VERSION:
                    raise SpkstreamError(
                        f"{self.path} has schema version {version}, from a newer spkstream; this "
                        f"one reads version {SCHEMA_VERSION}. Upgrade spkstream."
                    )
                # Deleted rows are overwritten. A rollback journal, unlike a write-ahead log,
                # keeps no copy of them after the commit.
                connection.execute("PRAGMA secure_delete = ON")
                yield connection
        except (OverflowError, UnicodeError) as error:  # binding an invalid argument
            raise SpkstreamError(f"An argument is out of range: {error}.") from None
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
                raise _DiskFullError(f"Cannot write {self.path}: the disk is full.") from None
            raise SpkstreamError(
                f"Cannot use {self.path}: {error}. If the file is damaged, restore it from a "
                "backup, or erase it with `spkstream history off`."
            ) from None


def prune_history(data_directory: DataDirectory, keep_ids: Collection[str]) -> None:
    """Erase the history of everyone not in `keep_ids`, if history is enabled.

    A failure is logged and not raised: the removal is already committed, the rows are hidden from
    queries, and the daemon prunes again.
    """
    database = HistoryDatabase(data_directory)
    try:
        if database.enabled:
            database.prune(keep_ids)
    except SpkstreamError as error:
        log.warning("The history of a removed person is not erased yet. %s", error)


class _DiskFullError(SpkstreamError):
    pass


class _TalkTime:
    """Measures the union of each speaker's turns, which must be added in order of their start."""

    def __init__(self) -> None:
        self._talk_ms: Counter[str] = Counter()
        self._turn_counts: Counter[str] = Counter()
        self._end_ms: dict[str, int] = {}

    def add(self, name: str, start_ms: int, end_ms: int) -> None:
        previous_end_ms = self._end_ms.get(name, start_ms)
        self._turn_counts[name] += start_ms >= previous_end_ms
        self._talk_ms[name] += max(0, end_ms - max(start_ms, previous_end_ms))
        self._end_ms[name] = max(end_ms, previous_end_ms)

    def summarise(self) -> list[dict[str, Any]]:
        return [
            {"speaker": name, "talk_s": talk_ms / 1000, "turns": self._turn_counts[name]}
            for name, talk_ms in self._talk_ms.most_common()
        ]


def _to_milliseconds(time_s: float) -> int:
    if not abs(time_s) <= MAX_TIME_S:
        raise SpkstreamError(f"{time_s} is not a time in Unix seconds.")
    return round(1000 * time_s)


def _read_retention_days(connection: sqlite3.Connection) -> int:
    return int(connection.execute("SELECT retention_days FROM settings").fetchone()[0])


def _get_expiry_ms(connection: sqlite3.Connection) -> int:
    """Return the start time before which rows are past the retention period."""
    return _to_milliseconds(time.time() - DAY_S * _read_retention_days(connection))


def _delete_expired(connection: sqlite3.Connection) -> None:
    connection.execute("DELETE FROM intervals WHERE start_ms < ?", (_get_expiry_ms(connection),))
