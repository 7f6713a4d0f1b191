"""Media, mutes, room recordings and the clock of a proxy-only room."""

import asyncio
import time

import pytest

from harness.audio import encode_wav, read_demo_voice
from harness.waiting import reserve_port
from spkstream import events
from spkstream.daemon.listeners import Listeners
from spkstream.errors import SpkstreamError
from spkstream.voices.requests import EnrolmentRequest
from tests.daemon.harness import run_daemon, wait_until_async


def make_posterior(speaker, level_db, t, turn_id=1, speakers=None):
    return events.Posterior(
        speaker=speaker,
        speakers=speakers or (speaker,),
        posteriors={name: float(name == speaker) for name in ("Ada", "Ben", "guest")},
        t=t,
        turn_id=turn_id,
        overlap=bool(speakers),
        level_db=level_db,
        snr_db=20.0,
    )


def list_present(daemon):
    return {name: set(room.presence.get_last_heard()) for name, room in daemon.rooms.items()}


@pytest.mark.parametrize("room_names", [("hall",), ("hall", "study")])
async def test_media_suspends_guests_and_adaptation_but_not_sure_members(
    synthetic_installation, room_names
):
    async with run_daemon(synthetic_installation, room_names) as daemon:
        await daemon.perform("set_media_playing", room="hall")
        assert not daemon.rooms["hall"].worker.adapting
        await daemon.inject_events(
            events.Present(t=0, turn_id=1, speaker="guest"),
            make_posterior("Ada", -30, t=0, turn_id=2),
            events.Present(t=0, turn_id=2, speaker="Ada"),
        )
        await wait_until_async(lambda: list_present(daemon)["hall"])
        assert list_present(daemon)["hall"] == {"Ada"}
        await daemon.perform("set_media_playing", room="hall", playing=False)
        assert daemon.rooms["hall"].worker.adapting
        await daemon.inject_events(
            make_posterior("guest", -30, t=0, turn_id=3),
            events.Present(t=0, turn_id=3, speaker="guest"),
        )
        await wait_until_async(lambda: list_present(daemon)["hall"] == {"Ada", "guest"})


async def test_the_second_speaker_of_an_overlap_is_placed_in_the_nearer_room(
    synthetic_installation,
):
    async with run_daemon(synthetic_installation, ("hall", "study")) as daemon:
        await daemon.inject_events(make_posterior("Ben", -20, t=0), room="study")
        await daemon.inject_events(
            make_posterior("Ada", -40, t=0, speakers=("Ada", "Ben")),
            events.Present(t=0, turn_id=2, speaker="Ben"),
        )
        await wait_until_async(lambda: any(list_present(daemon).values()))
        assert list_present(daemon) == {"hall": set(), "study": {"Ben"}}


@pytest.mark.parametrize("interruption", ["stop", "mute", "mute and unmute"])
async def test_an_interrupted_room_recording_stores_nothing(installation, interruption):
    async with run_daemon(installation) as daemon:
        room, progress = daemon.rooms["hall"], []
        arguments = {"name": "Ada", "room": "hall"}
        recording = asyncio.create_task(
            daemon.application.controls.perform("enrol_in_room", arguments, progress.append)
        )
        await wait_until_async(lambda: progress)
        await room.feed_lossless(read_demo_voice("Ada"))
        await wait_until_async(lambda: progress[-1].fraction > 0.1)
        if interruption == "stop":
            daemon.application.lifecycle.stop()
        else:
            await asyncio.gather(
                *(room.set_muted(word == "mute") for word in interruption.split()[::2])
            )
        with pytest.raises(SpkstreamError, match=r"mute|nothing was stored"):
            await recording
    assert installation.create_actions().list_people() == []


async def test_a_cancelled_enrolment_stores_nothing(installation):
    async with run_daemon(installation) as daemon:
        request = EnrolmentRequest("Ada", [("it", encode_wav(read_demo_voice("Ada")))])
        enrolment = asyncio.create_task(
            daemon.application.controls.perform(
                "enrol", {"enrolments": [request]}, lambda progress: enrolment.cancel()
            )
        )
        await asyncio.wait([enrolment])
        assert await daemon.perform("check_voices") == []  # it waits for the cancelled change


async def test_a_mute_that_cannot_be_saved_holds_and_is_saved_later(installation):
    async with run_daemon(installation) as daemon:
        installation.home.muted.rmdir()
        installation.home.muted.write_bytes(b"")  # no file can be created below a file
        assert await daemon.perform("mute") == ["hall"]
        assert "not saved yet" in daemon.notes[-1]
        (status,) = await daemon.perform("status")
        assert (status["state"], status["mute_unsaved"]) == ("muted", True)
        installation.home.muted.unlink()
    async with run_daemon(installation) as restarted:
        (status,) = await restarted.perform("status")
        assert (status["state"], status["mute_unsaved"]) == ("muted", False)


async def test_the_clock_of_a_proxy_only_room_runs_between_commands(installation):
    rooms = {"porch": {"proxy": f"127.0.0.1:{reserve_port()}"}}
    wyoming = {"upstream": f"tcp://127.0.0.1:{reserve_port()}"}
    started_at = time.monotonic()
    async with run_daemon(installation, rooms, wyoming=wyoming) as daemon:
        command = await daemon.send_command(read_demo_voice("Ada", 2), "guest", "porch")
        room = daemon.rooms["porch"]
        await wait_until_async(lambda: room.publish_status().t > command.t + 0.5)
        assert room.get_clock() <= room.clock_s <= 2 + time.monotonic() - started_at


async def test_actions_are_registered_once_and_validate_their_arguments(installation):
    async with run_daemon(installation) as daemon:
        with pytest.raises(ValueError, match="already registered"):
            daemon.application.controls.register("status", asyncio.sleep)
        for action, arguments, cause in [
            ("register", {}, "no action 'register'"),
            ("mute", {"report": 1}, "unexpected keyword argument 'report'"),
            ("people", {"actions": 1}, "unexpected keyword argument 'actions'"),
            ("correct", {"name": "Ada", "turn_id": "x"}, "correct: turn_id: .*valid integer"),
        ]:
            with pytest.raises(SpkstreamError, match=cause):
                await daemon.application.controls.perform(action, arguments)


def test_listeners_are_independent():
    listeners, first, second = Listeners(), [], []
    with listeners.subscribe(first.append):
        with listeners.subscribe(second.append):
            listeners.emit(1)
        listeners.emit(2)
    listeners.emit(3)
    assert (first, second) == ([1, 2], [1])
