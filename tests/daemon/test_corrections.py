"""The daemon's part of a correction. What the room learns from one is tested with the tracker."""

import numpy as np
import pytest

from harness.audio import (
    READERS,
    TEST_RECORDING,
    join_with_pauses,
    make_white_noise,
    read_corpus_audio,
    read_demo_voice,
)
from harness.waiting import reserve_port
from spkstream.errors import ConfirmationRequiredError, SpkstreamError
from spkstream.pipeline.room import Room
from tests.daemon.harness import run_daemon, wait_until_async


@pytest.fixture
def pipeline_calls(monkeypatch):
    """The arguments of each `Room.correct` and `Room.undo_correction`, which still run."""
    calls = []

    def spy_on(method):
        def record_call(room, *arguments):
            calls.append((method.__name__, *arguments))
            return method(room, *arguments)

        monkeypatch.setattr(Room, method.__name__, record_call)

    spy_on(Room.correct)
    spy_on(Room.undo_correction)
    return calls


async def get_last_turn_row(daemon):
    rows = (await daemon.perform("history"))["rows"]
    return [row for row in rows if row["kind"] == "turn"][-1]


async def count_recordings(daemon):
    return {person["name"]: person["recordings"] for person in await daemon.perform("people")}


async def test_a_correction_reaches_the_room_the_timeline_and_the_history_and_is_undone(
    synthetic_installation, pipeline_calls
):
    async with run_daemon(synthetic_installation) as daemon:
        await daemon.perform("set_history", on=True)
        turn = await daemon.speak(read_demo_voice("Ada", 3))
        ben_id = daemon.rooms["hall"].member_ids["Ben"]
        revision = daemon.application.context.get_revisions()["turns"]

        result = await daemon.perform("correct", name="ben")
        assert (result["speaker"], result["previous"]) == ("Ben", turn.speaker)
        assert (result["turn_id"], result["adapted"], result["kept"]) == (turn.turn_id, True, False)
        assert pipeline_calls == [("correct", turn.turn_id, ben_id)]
        assert (await daemon.perform("turns"))[-1]["corrected_to"] == "Ben"
        assert daemon.application.context.get_revisions()["turns"] > revision
        row = await get_last_turn_row(daemon)
        assert (row["speaker"], row["corrected"]) == ("Ben", True)

        await daemon.perform("correct", name="Guest", turn_id=turn.turn_id)
        assert pipeline_calls[1] == ("undo_correction", turn.turn_id)
        assert pipeline_calls[-1] == ("correct", turn.turn_id, None)

        assert (await daemon.perform("undo_correction"))["speaker"] == turn.speaker
        assert (await daemon.perform("turns"))[-1]["corrected_to"] is None
        row = await get_last_turn_row(daemon)
        assert (row["speaker"], row["corrected"]) == (turn.speaker, False)
        with pytest.raises(SpkstreamError, match="no such correction"):
            await daemon.perform("undo_correction")


async def test_a_kept_turn_becomes_a_recording_and_the_undo_deletes_it(synthetic_installation):
    async with run_daemon(synthetic_installation) as daemon:
        turn = await daemon.inject_turn(None, read_demo_voice("Ada", 12)[-96_000:])
        for _ in range(2):  # a repeated request stores nothing more
            assert (await daemon.perform("correct", name="Ada", keep=True, turn_id=turn.turn_id))[
                "kept"
            ]
            assert await count_recordings(daemon) == {"Ada": 2, "Ben": 1}
        recordings = await daemon.perform("list_recordings", name="Ada")
        assert recordings[-1]["source"] == "turn in hall"
        await daemon.perform("undo_correction")
        assert await count_recordings(daemon) == {"Ada": 1, "Ben": 1}


async def test_someone_new_is_enrolled_and_the_undo_removes_them(installation):
    async with run_daemon(installation) as daemon:
        turn = await daemon.inject_turn("guest", read_demo_voice("Ada"))
        with pytest.raises(SpkstreamError, match="add --new"):
            await daemon.perform("correct", name="Cy", keep=True)
        assert (await daemon.perform("correct", name="Cy", new_person=True))["speaker"] == "Cy"
        assert await count_recordings(daemon) == {"Cy": 1}
        await daemon.perform("undo_correction", room="hall", turn_id=turn.turn_id)
        assert await count_recordings(daemon) == {}
        assert (await daemon.perform("turns"))[0]["corrected_to"] is None


async def test_another_members_speech_is_kept_only_once_confirmed(corpus_installation, corpus):
    async with run_daemon(corpus_installation) as daemon:
        speech = read_corpus_audio(corpus, READERS["Ben"], TEST_RECORDING, 8)
        turn = await daemon.inject_turn("Ben", speech)
        arguments = {"name": "Ada", "keep": True, "turn_id": turn.turn_id}
        await daemon.perform("correct", name="guest", turn_id=turn.turn_id)
        with pytest.raises(ConfirmationRequiredError, match="Ben"):
            await daemon.perform("correct", **arguments)
        assert (await daemon.perform("turns"))[0]["corrected_to"] == "guest"
        daemon.rooms["hall"].worker.insert_gap(30)  # the room's own buffer is gone by the retry
        await daemon.perform("correct", **arguments, confirmed=True)
        assert await count_recordings(daemon) == {"Ada": 2, "Ben": 1}


async def test_invalid_corrections_name_their_cause_and_change_nothing(
    synthetic_installation, pipeline_calls
):
    async with run_daemon(synthetic_installation, ("hall", "study")) as daemon:
        with pytest.raises(SpkstreamError, match="No such turn"):
            await daemon.perform("correct", name="Ada")
        await daemon.inject_turn("Ada", read_demo_voice("Ada", 2), turn_id=7)
        await daemon.inject_turn("Ada", room="study", turn_id=7)
        await daemon.rooms["hall"].feed_lossless(make_white_noise(21))
        await daemon.perform("mute", room="study")
        for arguments, cause in [
            ({"name": "Ada", "turn_id": 7}, "hall, study. Give the room"),
            ({"name": "Ada", "room": "attic"}, "no room 'attic'"),
            ({"name": "Ada", "room": "study"}, "has been muted"),
            ({"name": "Ada", "command_id": "0"}, "No such command"),
            ({"name": "Ada", "turn_id": 7, "command_id": "0"}, "not both"),
            ({"name": "Eve", "room": "hall"}, "Nobody named 'Eve'"),
            ({"name": "guest", "room": "hall", "keep": True}, "not kept"),
            ({"name": "Ada", "room": "hall", "turn_id": 7, "keep": True}, "no longer in memory"),
        ]:
            with pytest.raises(SpkstreamError, match=cause):
                await daemon.perform("correct", **arguments)
        assert pipeline_calls == []
        turns = [turn for turn in await daemon.perform("turns") if turn["turn_id"] == 7]
        assert [(turn["correctable"], turn["has_audio"]) for turn in turns] == [
            (True, False),
            (False, False),
        ]


async def test_a_command_is_corrected_through_its_turn(synthetic_installation, pipeline_calls):
    rooms = {"porch": {"proxy": f"127.0.0.1:{reserve_port()}"}}
    wyoming = {"upstream": f"tcp://127.0.0.1:{reserve_port()}"}
    async with run_daemon(synthetic_installation, rooms, wyoming=wyoming) as daemon:
        audio = join_with_pauses(read_demo_voice("Ada", 3), pause_s=0.5)
        command = await daemon.send_command(audio, "guest", "porch")
        await wait_until_async(lambda: daemon.rooms["porch"].worker.t > command.t + 0.4)
        result = await daemon.perform("correct", name="Ada", command_id=command.command_id)
        assert (result["previous"], result["adapted"]) == ("guest", True)
        (turn,) = [turn for turn in await daemon.perform("turns") if turn["corrected_to"]]
        assert pipeline_calls == [
            ("correct", turn["turn_id"], daemon.rooms["porch"].member_ids["Ada"])
        ]
        assert turn["has_audio"]
        (summary,) = await daemon.perform("commands")
        assert (summary["corrected_to"], "text" in summary) == ("Ada", False)


async def test_a_correction_is_saved_at_once_and_so_is_its_undo(
    synthetic_installation, monkeypatch
):
    """The pipeline is replaced by one whose adaptation is exactly its corrections."""
    states = {}
    monkeypatch.setattr(Room, "adaptation", lambda room: dict(states))
    monkeypatch.setattr(Room, "undo_correction", lambda room, turn_id: not states.clear())
    monkeypatch.setattr(
        Room, "correct", lambda room, turn_id, key: not states.update({key: {"sum": np.ones(2)}})
    )
    async with run_daemon(synthetic_installation) as daemon:
        await daemon.inject_turn(None)
        await daemon.perform("correct", name="Ada")
        ada_id = daemon.rooms["hall"].member_ids["Ada"]
        path = synthetic_installation.home.adaptation / ada_id / "hall.npz"
        assert path.exists()
        await daemon.perform("undo_correction")
        assert not path.exists()


async def test_a_correction_can_be_undone_after_a_reload(synthetic_installation, pipeline_calls):
    async with run_daemon(synthetic_installation) as first:
        turn = await first.speak(read_demo_voice("Ada", 3))
        await first.perform("correct", name="Ben")
    async with run_daemon(synthetic_installation, previous=first) as second:
        assert (await second.perform("turns"))[-1]["corrected_to"] == "Ben"
        await second.perform("undo_correction")
        assert ("undo_correction", turn.turn_id) in pipeline_calls
        later_turn = await second.speak(read_demo_voice("Ada", 3))
        assert later_turn.turn_id > turn.turn_id
        assert later_turn.start > turn.end


async def test_an_undo_after_a_mute_says_that_the_room_keeps_what_it_learnt(synthetic_installation):
    async with run_daemon(synthetic_installation) as daemon:
        await daemon.speak(read_demo_voice("Ada", 3))
        await daemon.perform("correct", name="Ben")
        await daemon.perform("mute")
        await daemon.perform("undo_correction")
        assert "speakers reset" in daemon.notes[-1]
