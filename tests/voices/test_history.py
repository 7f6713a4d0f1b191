import time
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkstream.cli.history import parse_time
from spkstream.errors import SpkstreamError
from spkstream.voices import history
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.history import DAY_S, HistoryDatabase, Interval

ORIGIN_S = round(time.time()) - DAY_S


def make_turn(start_s, duration_s, speaker, room="hall", serial=0):
    start_ms = round(1000 * (ORIGIN_S + start_s))
    return Interval(start_ms, room, "turn", serial, round(1000 * duration_s), speaker)


@pytest.fixture
def database(synthetic_installation):
    database = HistoryDatabase(synthetic_installation.home)
    database.configure(on=True)
    return database


@pytest.fixture
def person_ids(synthetic_installation):
    return {
        item["name"]: item["id"] for item in synthetic_installation.create_actions().list_people()
    }


def test_a_timeline_is_clipped_and_counts_speech_in_two_rooms_once(database, person_ids):
    ada_id = person_ids["Ada"]
    database.write(
        [
            make_turn(-2, 4, ada_id),
            make_turn(10, 5, ada_id),
            make_turn(11, 5, ada_id, "study"),
            make_turn(12, 1, "guest", serial=1),
            make_turn(20, 1, None),
            make_turn(100, 1, ada_id),
        ]
    )
    timeline = database.get_timeline(ORIGIN_S, ORIGIN_S + 100)
    assert timeline["rooms"]["hall"]["turns"] == [
        [ORIGIN_S + start, ORIGIN_S + end, speaker]
        for start, end, speaker in [
            (0, 2, "Ada"),
            (10, 15, "Ada"),
            (12, 13, "guest"),
            (20, 21, None),
        ]
    ]
    assert timeline["talk_time"] == [
        {"speaker": "Ada", "talk_s": 8, "turns": 2},
        {"speaker": "guest", "talk_s": 1, "turns": 1},
    ]


@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from("ab")), max_size=20), st.integers(1, 5)
)
def test_pages_list_every_row_once_in_order(tmp_path_factory, turns, page_row_count):
    database = HistoryDatabase(DataDirectory(tmp_path_factory.mktemp("history")))
    database.configure(on=True)
    database.write(
        [make_turn(start, 1, "guest", room, index) for index, (start, room) in enumerate(turns)]
    )
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(history, "PAGE_ROW_COUNT", page_row_count)
        pages = [database.list_rows(since=ORIGIN_S + 1)]
        while pages[-1]["next"]:
            pages.append(database.list_rows(since=ORIGIN_S + 1, after=list(pages[-1]["next"])))
    listed = [(row["start"] - ORIGIN_S, row["room"]) for page in pages for row in page["rows"]]
    assert listed == sorted(turn for turn in turns if turn[0] >= 1)


def test_expired_rows_are_erased_from_the_file(database):
    database.write([make_turn(-5 * DAY_S, 1, "guest", "old-room"), make_turn(0, 1, "guest")])
    assert b"old-room" in database.path.read_bytes()
    database.configure(on=True, retention_days=3)
    assert [row["room"] for row in database.list_rows()["rows"]] == ["hall"]
    assert b"old-room" not in database.path.read_bytes()
    assert database.path.stat().st_mode & 0o777 == 0o600


def test_a_removal_without_a_daemon_erases_the_rows_and_a_merge_keeps_them(
    synthetic_installation, database, person_ids
):
    database.write([make_turn(0, 1, person_ids["Ada"]), make_turn(2, 1, person_ids["Ben"])])
    actions = synthetic_installation.create_actions()
    actions.merge_people("Ben", "Ada")
    assert [row["speaker"] for row in database.list_rows()["rows"]] == ["Ada", "Ada"]
    actions.remove_person("Ada")
    assert not any(key.encode() in database.path.read_bytes() for key in person_ids.values())


def test_invalid_arguments_name_their_cause(database):
    for call, cause in [
        (lambda: database.configure(True, 0), "1 to 3660 days"),
        (lambda: database.get_timeline(0, 3 * DAY_S), "at most 49 hours"),
        (lambda: database.get_timeline(10, 5), "must be after"),
        (lambda: database.list_rows(since=float("nan")), "not a time"),
        (lambda: database.list_rows(until=1e30), "not a time"),
        (lambda: database.list_rows(after=(2**64, "", "turn", 0)), "out of range"),
        (lambda: parse_time("last week"), "not a time. Give one like"),
        (lambda: parse_time("25:00"), "not a time"),
    ]:
        with pytest.raises(SpkstreamError, match=cause):
            call()


def test_times_are_parsed_in_the_local_zone():
    midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
    assert parse_time(" Today") == midnight.timestamp()
    assert parse_time("8:30") == midnight.replace(hour=8, minute=30).timestamp()
    assert parse_time("2027-01-31") == datetime(2027, 1, 31).timestamp()
    assert parse_time("2001-09-09t01:46:40z") == parse_time("1000000000") == 1e9
    assert parse_time("1.5h") == pytest.approx(time.time() - 5400, abs=60)
