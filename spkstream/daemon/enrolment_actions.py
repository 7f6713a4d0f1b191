"""Runs the voice actions inside the daemon, and enrols from live or buffered audio."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from itertools import count
from operator import methodcaller
from typing import Any

from spkstream.audio.framing import FloatArray
from spkstream.daemon.action_registry import validate_arguments
from spkstream.daemon.enrolment_manager import EnrolmentManager
from spkstream.daemon.room_actions import select_rooms
from spkstream.daemon.room_controller import RoomController
from spkstream.daemon.unknown_voices import UnknownVoices
from spkstream.pipeline.room import Room
from spkstream.progress import Progress, ProgressCallback, ignore_progress
from spkstream.voices.actions import VOICE_ACTIONS, Summary, VoiceActions
from spkstream.voices.enrolment import encode_flac
from spkstream.voices.live_recording import record_speech
from spkstream.voices.people import find_person
from spkstream.voices.requests import RECOMMENDED_SPEECH_S, EnrolmentRequest


class EnrolmentActions:
    """`ignored` and `new_person` are as in `EnrolmentRequest`, and `confirmed` as in `enrol`."""

    def __init__(
        self,
        enrolments: EnrolmentManager,
        rooms: Mapping[str, RoomController],
        unknown_voices: UnknownVoices,
    ) -> None:
        self._enrolments, self._rooms, self._unknown_voices = enrolments, rooms, unknown_voices

    async def run_voice_action(
        self,
        name: str,
        arguments: Mapping[str, Any],
        report: ProgressCallback = ignore_progress,
        *,
        keep_adaptation: bool = False,
    ) -> Any:
        """Run the entry `name` of `VOICE_ACTIONS` in a thread.

        With `keep_adaptation`, the rooms keep what the action resets, and save it again.
        """
        spec, enrolments, loop = VOICE_ACTIONS[name], self._enrolments, asyncio.get_running_loop()
        values = validate_arguments(name, spec.method, arguments)

        def report_from_thread(progress: Progress) -> None:
            loop.call_soon_threadsafe(report, progress)

        def run(cancelled: threading.Event) -> Any:
            pending = enrolments.pending
            actions = VoiceActions(enrolments.loader, report_from_thread, pending, cancelled)
            return spec.method(actions, **values)

        if spec.read_only:
            return await asyncio.to_thread(run, threading.Event())
        if values.get("undoable"):  # an undo restores the adaptation that is on the disk
            await enrolments.save_adaptation()
        if keep_adaptation:
            result = await enrolments.apply_change(run)
            for room_name in self._rooms:
                enrolments.mark_adaptation_changed(room_name)
            return result
        result = await enrolments.apply_change(run, partial(_make_reset_step, name))
        if isinstance(result, dict) and (restored_ids := result.get("restored_ids")):
            await enrolments.restore_adaptation(self._rooms.values(), restored_ids)
        return result

    async def enrol(
        self, request: EnrolmentRequest, confirmed: bool, report: ProgressCallback
    ) -> list[Summary]:
        arguments = {"enrolments": [request], "confirmed": confirmed}
        return await self.run_voice_action("enrol", arguments, report)

    async def enrol_in_room(
        self,
        name: str,
        room: str,
        speech_s: float = RECOMMENDED_SPEECH_S,
        ignored: bool | None = None,
        confirmed: bool = False,
        new_person: bool = False,
        report: ProgressCallback = ignore_progress,
    ) -> list[Summary]:
        """Record through the room's input. A cancellation, mute or shutdown stores nothing."""
        await self._validate_name(name, new_person)
        (controller,) = select_rooms(self._rooms, room)
        with controller.open_tap() as chunks:
            flac = await record_speech(chunks, speech_s, report)
        controller.require_input()
        recordings = [(f"The recording from {room}", flac)]
        request = EnrolmentRequest(name, recordings, ignored, new_person, f"room {room}")
        return await self.enrol(request, confirmed, report)

    async def enrol_stream(
        self,
        chunks: AsyncIterator[FloatArray],
        name: str,
        speech_s: float,
        ignored: bool | None,
        report: ProgressCallback,
        *,
        confirmed: bool = False,
        new_person: bool = False,
        source: str = "browser",
    ) -> list[Summary]:
        """Record from `chunks` (mono, 16 kHz). It is not an action: a stream is not plain data."""
        await self._validate_name(name, new_person)
        recordings = [("The recording", await record_speech(chunks, speech_s, report))]
        request = EnrolmentRequest(name, recordings, ignored, new_person, source)
        return await self.enrol(request, confirmed, report)

    async def list_unknown_voices(self) -> Summary:
        voices = [cluster.summarise() for cluster in self._unknown_voices.clusters]
        return {"collecting": self._unknown_voices.collecting, "voices": voices}

    async def set_collecting(self, on: bool) -> Summary:
        """Turning it off deletes every unknown voice."""
        self._unknown_voices.set_collecting(on)
        return await self.list_unknown_voices()

    async def encode_unknown_audio(self, id: str) -> bytes:
        """Return the FLAC that naming the voice would store."""
        cluster = self._unknown_voices.get_cluster(id)
        return await asyncio.to_thread(lambda: encode_flac(cluster.concatenate_speech()))

    async def name_unknown(
        self,
        id: str,
        name: str,
        confirmed: bool = False,
        new_person: bool = False,
        report: ProgressCallback = ignore_progress,
    ) -> list[Summary]:
        """Enrol an unknown voice as a new person, or add it to an enrolled one."""
        request = EnrolmentRequest(name, (), None, new_person)
        return await self._enrol_unknown(id, request, confirmed, report)

    async def ignore_unknown(
        self, id: str, confirmed: bool = False, report: ProgressCallback = ignore_progress
    ) -> list[Summary]:
        people = await asyncio.to_thread(self._enrolments.loader.store.read_people)
        names = (f"Ignored voice {number}" for number in count(1))
        free_name = next(name for name in names if not find_person(people, name))
        request = EnrolmentRequest(free_name, (), ignored=True, new_person=True)
        return await self._enrol_unknown(id, request, confirmed, report)

    async def forget_unknown(self, id: str) -> Summary:
        self._unknown_voices.delete_cluster(id)
        return await self.list_unknown_voices()

    async def _validate_name(self, name: str, new_person: bool) -> None:
        await self.run_voice_action("validate_enrolment", {"name": name, "new_person": new_person})

    async def _enrol_unknown(
        self, cluster_id: str, request: EnrolmentRequest, confirmed: bool, report: ProgressCallback
    ) -> list[Summary]:
        recordings = [("The unknown voice", await self.encode_unknown_audio(cluster_id))]
        request = request._replace(recordings=recordings, source="unknown voice")
        people = await self.enrol(request, confirmed, report)
        self._unknown_voices.delete_cluster(cluster_id)
        return people


def _make_reset_step(action: str, result: Any) -> Callable[[Room], None] | None:
    """Return the step that makes a room forget the adaptation that `action` erased on the disk."""
    if action == "reset_adaptation":
        return methodcaller("forget", result)
    if not (isinstance(result, dict) and result.get("reset_ids")):
        return None

    def forget_voices(room: Room) -> None:
        for voice_id in result["reset_ids"]:
            room.forget(voice_id)

    return forget_voices
