"""A year of history for ten rooms, queried through a real daemon's control socket."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.speed.timing import Figures, measure_wall_s
from harness.audio import read_demo_voice
from harness.installation import Installation
from spkstream.events import GUEST
from spkstream.voices.history import DAY_S, HistoryDatabase, Interval, IntervalKind

DAY_COUNT, ROOM_COUNT = 365, 10
# For each room and day: the row count and the mean duration in seconds. That is 2.2 h of speech.
DAILY_ROWS: dict[IntervalKind, tuple[int, float]] = {"turn": (2000, 4.0), "presence": (50, 600.0)}
QUERIED_DAY_COUNT = 12


def measure_figures(corpus: Path, model: Path) -> Figures:
    """Neither `corpus` nor `model` is used: the rows are synthetic, and no audio is recognised."""
    with tempfile.TemporaryDirectory() as directory, Installation(Path(directory)) as installation:
        people = installation.enrol({name: read_demo_voice(name) for name in ("Ada", "Ben")})
        speakers = [*(person["id"] for person in people), GUEST, None]
        database, rng = HistoryDatabase(installation.home), np.random.default_rng(0)
        database.configure(on=True, retention_days=DAY_COUNT + 1)
        day_starts_s = round(time.time()) - DAY_S * np.arange(DAY_COUNT, 0, -1)
        row_count = 0
        for start_s in day_starts_s.tolist():
            database.write(intervals := _generate_day(start_s, speakers, rng))
            row_count += len(intervals)
        installation.write_config("[web]\nlisten = false")
        installation.start_daemon("--input", "-")
        durations_s = []
        for start_s in rng.choice(day_starts_s, QUERIED_DAY_COUNT).tolist():
            started_at = time.perf_counter()
            timeline = installation.send_request(
                "history_timeline", since=start_s, until=start_s + DAY_S
            )
            durations_s.append(time.perf_counter() - started_at)
            turn_count = sum(len(room["turns"]) for room in timeline["rooms"].values())
            assert turn_count >= ROOM_COUNT * DAILY_ROWS["turn"][0]
        size_mb = database.path.stat().st_size / 1e6
        removal_s = measure_wall_s(lambda: installation.send_request("remove", name="Ben"))
        return {
            "history: rows, millions": row_count / 1e6,
            "history: file size, MB": size_mb,
            "history: opening a day, median, s": median(durations_s),
            "history: opening a day, slowest, s": max(durations_s),
            "history: removing a person with a quarter of the rows, s": removal_s,
        }


def _generate_day(
    start_s: int, speakers: Sequence[str | None], rng: np.random.Generator
) -> list[Interval]:
    intervals = []
    for kind, (rows_per_room, mean_duration_s) in DAILY_ROWS.items():
        row_count = ROOM_COUNT * rows_per_room
        starts_ms = rng.integers(1000 * start_s, 1000 * (start_s + DAY_S), row_count).tolist()
        durations_ms = rng.integers(1, round(2000 * mean_duration_s), row_count).tolist()
        speaker_indices = rng.integers(len(speakers), size=row_count).tolist()
        for serial, row in enumerate(zip(starts_ms, durations_ms, speaker_indices, strict=True)):
            start_ms, duration_ms, speaker_index = row
            room, speaker = f"room-{serial % ROOM_COUNT}", speakers[speaker_index]
            intervals.append(Interval(start_ms, room, kind, serial, duration_ms, speaker))
    return sorted(intervals)
