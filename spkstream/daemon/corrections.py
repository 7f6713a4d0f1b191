"""Corrects who a recent turn or command was, and undoes such a correction."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import methodcaller
from typing import NamedTuple

from spkstream.daemon.enrolment_actions import EnrolmentActions
from spkstream.daemon.enrolment_manager import EnrolmentManager
from spkstream.daemon.history_recorder import HistoryRecorder
from spkstream.daemon.recent_speech import (
    RECORD_RETENTION_S,
    ROOM_AUDIO_S,
    RecentSpeech,
    SpeechRecord,
    matches_record,
)
from spkstream.daemon.room_actions import select_rooms
from spkstream.daemon.room_controller import RoomController
from spkstream.daemon.unknown_voices import UnknownVoices
from spkstream.errors import ConfirmationRequiredError, SpkstreamError
from spkstream.events import GUEST
from spkstream.pipeline.room import Room
from spkstream.progress import Progress, ProgressCallback, ignore_progress
from spkstream.protocol.messages import Turn
from spkstream.voices.actions import Summary
from spkstream.voices.enrolment import encode_flac
from spkstream.voices.names import normalise_name
from spkstream.voices.people import find_person
from spkstream.voices.requests import EnrolmentRequest
from spkstream.voices.unknown import Clip

NOT_UNLEARNT_NOTE = (
    "The room has been muted or reset since the correction, and keeps what it learnt from it. "
    "`spkstream speakers reset NAME` erases that."
)


class _KeptRecording(NamedTuple):
    person_id: str
    recording_id: str


@dataclass(eq=False)
class _Correction:
    records: tuple[SpeechRecord, ...]
    """What the user corrected, and for a command also the turn in which the room heard it."""
    kept_recording: _KeptRecording | None = None
    adapted: bool = False
    """Whether the room learnt from it."""

    @property
    def turn_record(self) -> SpeechRecord | None:
        return next((item for item in self.records if isinstance(item.message, Turn)), None)


class Corrections:
    """A correction can be undone for as long as its turn or command is in `RecentSpeech`."""

    def __init__(
        self,
        rooms: Mapping[str, RoomController],
        enrolments: EnrolmentManager,
        enrolment_actions: EnrolmentActions,
        recent: RecentSpeech,
        unknown_voices: UnknownVoices,
        history: HistoryRecorder,
    ) -> None:
        self._rooms, self._enrolments, self._actions = rooms, enrolments, enrolment_actions
        self._recent, self._unknown_voices, self._history = recent, unknown_voices, history
        self._corrections: list[_Correction] = []  # oldest first
        self._lock = asyncio.Lock()

    def inherit_state(self, previous: "Corrections") -> None:
        self._corrections = list(previous._corrections)

    def expire_corrections(self) -> None:
        self._corrections = [
            item for item in self._corrections if item.records[0] in self._recent.records
        ]

    async def correct(
        self,
        name: str,
        room: str | None = None,
        turn_id: int | None = None,
        command_id: str | None = None,
        keep: bool = False,
        new_person: bool = False,
        confirmed: bool = False,
        report: ProgressCallback = ignore_progress,
    ) -> Summary:
        """State who a turn or command was, by default the latest. It replaces a prior correction.

        Args:
            name: An enrolled person, or `guest`.
            keep: Also store the audio as a recording of `name`.
            new_person: Enrol `name` from the audio. It implies `keep`.
            confirmed: Store the audio even if it does not sound like `name`.

        Returns:
            `room`, `turn_id`, `command_id`, `speaker`, `previous` (the published speaker),
            `adapted` (whether the room learnt from it), `kept` and `warnings`.
        """
        record = self._find_record(room, turn_id, command_id)
        keep = keep or new_person
        async with self._lock:
            self.expire_corrections()
            await self._wait_for_room(record)
            speaker_id = None if new_person else self._find_speaker_id(name, keep)
            clip = await self._hold_clip(record) if keep else None
            correction = _Correction(self._list_affected_records(record))
            for previous in self._list_corrections_of(correction.records):
                if previous.kept_recording and previous.kept_recording.person_id == speaker_id:
                    correction.kept_recording = previous.kept_recording
                    previous.kept_recording = None
                elif previous.kept_recording:  # or the check would find this speech enrolled
                    await asyncio.shield(self._revert(previous, report))
            warnings = []
            if clip and not correction.kept_recording:
                person = await self._enrol_clip(record, clip, name, new_person, confirmed, report)
                speaker_id, warnings = person["id"], person["warnings"]
                for recording_id in person["added_recording_ids"]:
                    correction.kept_recording = _KeptRecording(person["id"], recording_id)
            assert speaker_id is not None
            for previous in self._list_corrections_of(correction.records):
                await asyncio.shield(self._revert(previous, report))
            await asyncio.shield(self._apply(correction, speaker_id, report))
        return _identify_record(record) | {
            "speaker": self._recent.get_corrected_name(record),
            "previous": record.message.speaker,
            "adapted": correction.adapted,
            "kept": keep or correction.kept_recording is not None,
            "warnings": warnings,
        }

    async def undo_correction(
        self,
        room: str | None = None,
        turn_id: int | None = None,
        command_id: str | None = None,
        report: ProgressCallback = ignore_progress,
    ) -> Summary:
        """Revert the latest matching correction, and delete the recording that it kept."""
        select_rooms(self._rooms, room)
        async with self._lock:
            self.expire_corrections()
            for correction in reversed(self._corrections):
                for record in correction.records:
                    if matches_record(record, room, turn_id, command_id):
                        await asyncio.shield(self._revert(correction, report))
                        return _identify_record(record) | {"speaker": record.message.speaker}
        raise SpkstreamError(
            "There is no such correction to undo. One can be undone for "
            f"{RECORD_RETENTION_S / 60:.0f} minutes after its turn, and not after a restart."
        )

    def _find_record(
        self, room: str | None, turn_id: int | None, command_id: str | None
    ) -> SpeechRecord:
        select_rooms(self._rooms, room)
        if turn_id is not None and command_id is not None:
            raise SpkstreamError("Give either a turn or a command, not both.")
        if turn_id is not None and room is None:
            records = (item for item in self._recent.records if matches_record(item, None, turn_id))
            if len(room_names := {record.message.room for record in records}) > 1:
                raise SpkstreamError(
                    f"Turn {turn_id} exists in {', '.join(sorted(room_names))}. Give the room."
                )
        record = self._recent.find_record(room, turn_id, command_id)
        if not self._recent.is_in_room_memory(record):
            raise SpkstreamError(
                f"{record.message.room} has been muted or restarted since then, and has forgotten "
                "that speech. Correct a later turn."
            )
        return record

    async def _wait_for_room(self, record: SpeechRecord) -> None:
        """A command is published before its room has processed the audio and ended the turn."""
        room = self._rooms[record.message.room]
        await room.worker.query(lambda pipeline: None)
        room.get_clock()

    def _find_speaker_id(self, name: str, keep: bool) -> str:
        """Return the id of the person called `name`, or `guest`."""
        if normalise_name(name) == GUEST:
            if keep:
                raise SpkstreamError("A guest's audio is not kept. Give a person's name.")
            return GUEST
        if (person := find_person(self._enrolments.snapshot.people, name)) is None:
            raise SpkstreamError(
                f"Nobody named {name!r} is enrolled. For someone new, add --new (`new_person`)."
            )
        return person.id

    def _list_affected_records(self, record: SpeechRecord) -> tuple[SpeechRecord, ...]:
        main_turn = (
            None if isinstance(record.message, Turn) else self._recent.find_main_turn(record)
        )
        return (record, main_turn) if main_turn else (record,)

    def _list_corrections_of(self, records: tuple[SpeechRecord, ...]) -> list[_Correction]:
        return [item for item in self._corrections if not set(item.records).isdisjoint(records)]

    async def _hold_clip(self, record: SpeechRecord) -> Clip:
        """Return the record's audio, and keep it for a retry after a refusal."""
        if (clip := await self._recent.get_clip(record)) is None:
            raise SpkstreamError(
                f"That audio is no longer in memory: it stays for {ROOM_AUDIO_S:.0f} s, or longer "
                "while the page is open. Correct it without keeping it, or use a later turn."
            )
        self._recent.store_clip(record, clip)
        return clip

    async def _enrol_clip(
        self,
        record: SpeechRecord,
        clip: Clip,
        name: str,
        new_person: bool,
        confirmed: bool,
        report: ProgressCallback,
    ) -> Summary:
        kind = record.message.type
        flac = await asyncio.to_thread(lambda: encode_flac(clip.remove_overlaps().audio))
        source = f"{kind} in {clip.room}"
        request = EnrolmentRequest(name, [(f"The {kind}", flac)], None, new_person, source)
        try:
            (person,) = await self._actions.enrol(request, confirmed, report)
        except ConfirmationRequiredError as error:  # the caller repeats `correct` instead
            self._enrolments.pending.unconfirmed.discard(error.confirmation_id)
            raise
        return person

    async def _apply(
        self, correction: _Correction, speaker_id: str, report: ProgressCallback
    ) -> None:
        self._corrections.append(correction)
        for record in correction.records:
            record.corrected_id = speaker_id
        self._recent.revision += 1
        if speaker_id != GUEST:
            times = {(record.message.room, record.message.time) for record in correction.records}
            self._unknown_voices.delete_clips(lambda clip: (clip.room, clip.time) in times)
        turn_record = correction.turn_record
        if not (turn_record and isinstance(turn := turn_record.message, Turn)):
            return
        people = self._enrolments.snapshot.people
        if any(person.id == speaker_id and person.ignored for person in people):
            self._history.delete_turn(turn)
        else:
            self._history.record_turn(turn, speaker_id, corrected=True)
        voice_id = None if speaker_id == GUEST else speaker_id
        step = methodcaller("correct", turn.turn_id, voice_id)
        correction.adapted = await self._update_room(turn_record, step, report)

    async def _revert(self, correction: _Correction, report: ProgressCallback) -> None:
        if correction.kept_recording:  # first, since it can fail
            await self._delete_recording(correction, correction.kept_recording)
        self._corrections = [item for item in self._corrections if item is not correction]
        for record in correction.records:
            record.corrected_id = None
        self._recent.revision += 1
        if (turn_record := correction.turn_record) and isinstance(
            turn := turn_record.message, Turn
        ):
            if turn.ignored:
                self._history.delete_turn(turn)
            else:
                speaker_id = turn.speaker and turn_record.member_ids.get(turn.speaker, GUEST)
                self._history.record_turn(turn, speaker_id)
            step = methodcaller("undo_correction", turn.turn_id)
            if not await self._update_room(turn_record, step, report) and correction.adapted:
                report(Progress(NOT_UNLEARNT_NOTE))

    async def _delete_recording(self, correction: _Correction, kept: _KeptRecording) -> None:
        """Delete `kept` wherever it now is, and its person too if they have no other."""
        people = await asyncio.to_thread(self._enrolments.loader.store.read_people)
        owner = next((item for item in people if kept.recording_id in item.recording_ids), None)
        if owner is None:
            return
        action, arguments = "remove", {"name": owner.name}
        if len(owner.recordings) > 1:
            action, arguments["recording_id"] = "remove_recording", kept.recording_id
        corrected_ids = [record.corrected_id for record in correction.records]
        for record in correction.records:  # or the removal of the person would drop the record
            record.corrected_id = None
        try:
            await self._actions.run_voice_action(action, arguments, keep_adaptation=True)
        except SpkstreamError:
            for record, corrected_id in zip(correction.records, corrected_ids, strict=True):
                record.corrected_id = corrected_id
            raise

    async def _update_room(
        self, record: SpeechRecord, step: Callable[[Room], bool], report: ProgressCallback
    ) -> bool:
        """Run `step` on the record's room, save the result, and return what `step` returns."""

        def run_step(pipeline: Room) -> tuple[bool, set[str]]:
            adapted_ids = set(pipeline.adaptation())
            return step(pipeline), adapted_ids.difference(pipeline.adaptation())

        room, succeeded, cleared_ids = self._rooms[record.message.room], False, set[str]()
        if self._recent.is_in_room_memory(record):
            succeeded, cleared_ids = await room.worker.query(run_step)
        self._enrolments.mark_adaptation_changed(room.name, cleared_ids)
        for error in await self._enrolments.save_adaptation():
            report(Progress(f"The change is in effect, but is not saved yet. {error}"))
        await self._history.flush()
        return succeeded


def _identify_record(record: SpeechRecord) -> Summary:
    return {
        "room": record.message.room,
        "turn_id": getattr(record.message, "turn_id", None),
        "command_id": getattr(record.message, "command_id", None),
    }
