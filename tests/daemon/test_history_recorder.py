import csv
import io
import time

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from spkstream import events
from spkstream.daemon.history_csv import CSV_HEADER, format_csv_rows
from spkstream.errors import SpkstreamError
from spkstream.voices.history import FILE_NAME
from tests.daemon.harness import run_daemon


async def list_rows(daemon):
    return [(row["kind"], row["speaker"]) for row in (await daemon.perform("history"))["rows"]]


async def test_history_is_off_until_turned_on_and_off_erases_it(synthetic_installation):
    path = synthetic_installation.home.path / FILE_NAME
    async with run_daemon(synthetic_installation) as daemon:
        await daemon.inject_turn("Ben")
        with pytest.raises(SpkstreamError, match="History is off"):
            await daemon.perform("history")
        assert not path.exists()
        settings = await daemon.perform("set_history", on=True, retention_days=7)
        assert settings == {"enabled": True, "retention_days": 7}
        await daemon.inject_turn("Ada")
        await daemon.inject_turn("guest", ignored=True)
        await daemon.inject_turn(None)
    async with run_daemon(synthetic_installation) as restarted:
        assert await list_rows(restarted) == [("turn", "Ada"), ("turn", None)]
        await restarted.inject_turn("Ben")
        await restarted.perform("set_history", on=False)
    assert not list(path.parent.glob(f"{FILE_NAME}*"))


async def test_presence_is_one_row_from_arrival_to_departure(synthetic_installation):
    async with run_daemon(synthetic_installation) as daemon:
        await daemon.perform("set_history", on=True)
        room, before_arrival = daemon.rooms["hall"], time.time()
        for _ in range(3):
            await daemon.inject_events(events.Present(t=0, turn_id=1, speaker="Ada"))
            await daemon.perform("history")
        room.presence.rename({"Ada": None})
        before_departure = time.time()
        departure = room.publish_presence()
        (row,) = (await daemon.perform("history"))["rows"]
        assert (row["kind"], row["room"], row["speaker"]) == ("presence", "hall", "Ada")
        assert before_arrival - 0.001 <= row["start"] < before_departure - 0.001 <= row["end"]
        assert row["end"] == pytest.approx(departure.time, abs=0.001)
        room.publish_presence()
        assert (await daemon.perform("history"))["rows"] == [row]


async def test_rows_follow_a_rename_an_undone_removal_and_a_removal(synthetic_installation):
    async with run_daemon(synthetic_installation) as daemon:
        await daemon.perform("set_history", on=True)
        ben_id = daemon.rooms["hall"].member_ids["Ben"]
        await daemon.inject_turn("Ada")
        await daemon.inject_turn("Ben")
        await daemon.perform("rename", name="Ada", new_name="Mum")
        removal = await daemon.perform("remove", name="Ben", undoable=True)
        assert await list_rows(daemon) == [("turn", "Mum")]
        await daemon.perform("undo", undo_id=removal["undo_id"])
        assert await list_rows(daemon) == [("turn", "Mum"), ("turn", "Ben")]
        await daemon.inject_turn("Ben")  # still in memory at the removal
        await daemon.perform("remove", name="Ben")
    assert ben_id.encode() not in (synthetic_installation.home.path / FILE_NAME).read_bytes()


async def test_a_damaged_database_does_not_stop_the_daemon(synthetic_installation, caplog):
    (synthetic_installation.home.path / FILE_NAME).write_bytes(b"not a database" * 100)
    async with run_daemon(synthetic_installation) as daemon:
        await daemon.inject_turn("Ada")
        with pytest.raises(SpkstreamError, match="history off"):
            await daemon.perform("history")
        assert "History is not being saved" in caplog.text
        await daemon.perform("set_history", on=False)
        await daemon.perform("set_history", on=True)
        assert await list_rows(daemon) == []


@given(st.text(st.sampled_from("=+-@\uff1d;,\" 'aé"), min_size=1))
@example('=HYPERLINK("x")')
def test_no_csv_cell_starts_a_formula_with_either_delimiter(name):
    row = {"kind": "turn", "start": 1e9, "end": 1e9 + 1, "room": "-a", "corrected": False}
    text = CSV_HEADER + format_csv_rows([row | {"speaker": name}])
    for delimiter in ",;":
        cells = [
            cell for line in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in line
        ]
        assert not any(cell.strip().startswith(tuple("=+-@\uff1d")) for cell in cells)
    (parsed,) = csv.DictReader(io.StringIO(text.removeprefix("\ufeff")))
    assert parsed["speaker"].replace("'", "") == name.replace("'", "")
