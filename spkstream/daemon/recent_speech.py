"""The last minutes' turns and commands, in memory, for the timeline, `why` and corrections.

A room buffers its own audio for `ROOM_AUDIO_S`. Longer-lived clips are cut only on request.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.daemon.enrolment_manager import EnrolmentManager
from spkstream.daemon.queues import DropOldestQueue
from spkstream.daemon.room_controller import RoomController
from spkstream.daemon.speaker_names import index_member_ids, list_ids, map_renames, rename_speakers
from spkstream.daemon.unknown_voices import UnknownVoices
from spkstream.errors import SpkstreamError
from spkstream.events import GUEST
from spkstream.protocol.messages import Command, Turn
from spkstream.voices.loading import EnrolmentSnapshot
from spkstream.voices.manifest import Person
from spkstream.voices.unknown import Clip, GuestKey

MAX_RECORDS, RECORD_RETENTION_S = 500, 600.0
MAX_CLIPS, MAX_CLIP_S, MIN_CLIP_S, LEAD_S = 16, 10.0, 0.25, 1.5
ROOM_AUDIO_S = 20.0  # the documented reach of `Room.audio`
# A posterior's `t` includes the look-ahead, so the overlap that it reports lies before it.
OVERLAP_BEFORE_S, OVERLAP_AFTER_S = 0.4, 0.1


@dataclass(eq=False)
class SpeechRecord:
    message: Turn | Command
    """A command's `text` is not kept."""
    start_t: float
    end_t: float
    """Its span on the room's clock. A command's is empty if the room did not hear it."""
    member_ids: Mapping[str, str]
    """Name to person id, for the names in `message`."""
    epoch: object
    """`RoomWorker.epoch` at the time. The room remembers the turn only while that is unchanged."""
    guest_key: GuestKey | None = None
    corrected_id: str | None = None
    """The person id, or `guest`, that the user gave in a correction."""
    clip: Clip | None = None
    clip_retention_s: float = 0.0


class RecentSpeech:
    def __init__(
        self,
        rooms: Mapping[str, RoomController],
        enrolments: EnrolmentManager,
        unknown_voices: UnknownVoices,
    ) -> None:
        self.records: deque[SpeechRecord] = deque(maxlen=MAX_RECORDS)
        self.revision = 0
        """Incremented when a record that was already published changes."""
        self._rooms, self._enrolments, self._unknown_voices = rooms, enrolments, unknown_voices
        self._retainer_count = 0
        self._uncut_records: DropOldestQueue[SpeechRecord] = DropOldestQueue(MAX_CLIPS)
        self._command_start_t: dict[str, float] = {}
        enrolments.listeners.append(self._apply_renames)
        for room in rooms.values():
            room.turn_listeners.append(partial(self._on_turn, room))

    def inherit_state(self, previous: "RecentSpeech") -> None:
        self.records.extend(
            record for record in previous.records if record.message.room in self._rooms
        )
        self._apply_renames(self._enrolments.snapshot)

    @contextmanager
    def retain_audio(self) -> Iterator[None]:
        """Keep the audio of the latest `MAX_CLIPS` records that arrive during the `with` block."""
        self._retainer_count += 1
        try:
            yield
        finally:
            self._retainer_count -= 1

    def find_record(
        self,
        room: str | None,
        turn_id: int | None,
        command_id: str | None = None,
        *,
        turns_only: bool = False,
    ) -> SpeechRecord:
        """Return the latest record that matches the arguments that are not None."""
        for record in reversed(self.records):
            is_turn = isinstance(record.message, Turn)
            if matches_record(record, room, turn_id, command_id) and (is_turn or not turns_only):
                return record
        kind = "turn" if command_id is None else "command"
        raise SpkstreamError(
            f"No such {kind} was heard in the last {RECORD_RETENTION_S / 60:.0f} minutes."
        )

    def find_main_turn(self, command: SpeechRecord) -> SpeechRecord | None:
        """Return the longest turn that lies mostly within `command`, if the room heard one."""
        turns = (record for record in self.records if _is_turn_of_command(record, command))
        return max(turns, key=lambda turn: turn.end_t - turn.start_t, default=None)

    def is_in_room_memory(self, record: SpeechRecord) -> bool:
        """False after a mute of the record's room, or a restart of its recognition."""
        return record.epoch is self._rooms[record.message.room].worker.epoch

    def get_corrected_name(self, record: SpeechRecord) -> str | None:
        """Return the name, or `guest`, that the user gave for `record`."""
        people = self._enrolments.snapshot.people
        names = (person.name for person in people if person.id == record.corrected_id)
        return record.corrected_id and next(names, GUEST)

    def summarise(self, message_class: type[Turn | Command]) -> list[dict[str, Any]]:
        """Return the messages of that class as maps, oldest first, with their correction state."""
        command_records = self._list_commands_with_audio()
        summaries = []
        for record in self.records:
            if isinstance(record.message, message_class):
                summary = record.message.to_map() | {
                    "corrected_to": self.get_corrected_name(record),
                    "correctable": self.is_in_room_memory(record),
                    "has_audio": bool(self._find_clip(record, command_records))
                    or self._is_buffered(record),
                }
                summary.pop("text", None)
                summaries.append(summary)
        return summaries

    async def get_clip(self, record: SpeechRecord) -> Clip | None:
        """Return the record's audio, or None if it is no longer in memory."""
        clip = self._find_clip(record, self._list_commands_with_audio())
        return clip or await self._cut_clip(record)

    def store_clip(
        self, record: SpeechRecord, clip: Clip, retention_s: float = RECORD_RETENTION_S
    ) -> None:
        """Attach `clip` to `record`, and drop the oldest other clips beyond `MAX_CLIPS`."""
        others = [other for other in self.records if other.clip and other is not record]
        for other in others[: 1 - MAX_CLIPS]:
            other.clip = None
        record.clip, record.clip_retention_s = clip, retention_s

    def forget_audio(self, room: str) -> None:
        for record in self.records:
            if record.message.room == room:
                record.clip = None
        self._unknown_voices.delete_clips(lambda clip: clip.room == room)
        self.revision += 1

    def expire_records(self, now: float) -> None:
        """`now` is Unix time. The age is absolute, so setting the clock back extends nothing."""
        while self.records and abs(now - self.records[0].message.time) > RECORD_RETENTION_S:
            self.records.popleft().clip = None
        for record in self.records:
            if record.clip and abs(now - record.message.time) > record.clip_retention_s:
                record.clip = None

    def on_command_start(self, room: str) -> None:
        self._command_start_t[room] = self._get_input_clock(room)

    async def on_command(self, command: Command, audio: FloatArray | None) -> None:
        room, end_t = self._rooms[command.room], self._get_input_clock(command.room)
        start_t = self._command_start_t.pop(room.name, end_t)
        end_t = min(end_t, start_t + (0 if audio is None else len(audio) / SAMPLE_RATE))
        member_ids = index_member_ids(self._enrolments.snapshot.people)
        record = SpeechRecord(
            replace(command, text=""), start_t, end_t, member_ids, room.worker.epoch
        )
        self.records.append(record)
        if audio is None or room.muted or len(audio) < MIN_CLIP_S * SAMPLE_RATE:
            return
        clip = Clip(room.name, command.time, audio[: round(MAX_CLIP_S * SAMPLE_RATE)].copy(), 0.0)
        self.store_clip(record, clip, RECORD_RETENTION_S if self._retainer_count else ROOM_AUDIO_S)
        if room.is_proxy_only and _is_unknown(command):  # elsewhere, the room's turn is collected
            self._unknown_voices.submit(clip)

    async def cut_clips_forever(self) -> None:
        while True:
            await self._keep_turn_audio(await self._uncut_records.get())

    def _on_turn(self, room: RoomController, turn: Turn) -> None:
        guest_key = GuestKey(room.guest_epoch, turn.guest_id) if turn.guest_id else None
        record = SpeechRecord(
            turn, turn.start, turn.end, room.member_ids, room.worker.epoch, guest_key
        )
        self.records.append(record)
        is_collected = self._unknown_voices.collecting and _is_unknown(turn)
        if (self._retainer_count or is_collected) and not room.is_proxy_only:
            self._uncut_records.put(record)

    async def _keep_turn_audio(self, record: SpeechRecord) -> None:
        if (clip := await self._cut_clip(record)) and record in self.records:
            if self._retainer_count:
                self.store_clip(record, clip)
            if _is_unknown(record.message):
                self._unknown_voices.submit(clip)

    def _get_input_clock(self, room: str) -> float:
        """Return the room's clock including the audio that is still queued."""
        return self._rooms[room].clock_s + self._rooms[room].worker.lag_s

    def _list_commands_with_audio(self) -> list[SpeechRecord]:
        return [item for item in self.records if item.clip and isinstance(item.message, Command)]

    def _find_clip(self, record: SpeechRecord, commands: Sequence[SpeechRecord]) -> Clip | None:
        """A proxy-only room clears its buffer after each command, whose clip then stands in."""
        if record.clip or not self._rooms[record.message.room].is_proxy_only:
            return record.clip
        return next((item.clip for item in commands if _is_turn_of_command(record, item)), None)

    def _is_buffered(self, record: SpeechRecord) -> bool:
        worker = self._rooms[record.message.room].worker
        buffer_start_t = max(worker.audio_start_t, worker.t - ROOM_AUDIO_S)
        return (
            isinstance(record.message, Turn)
            and self.is_in_room_memory(record)
            and record.end_t - max(record.start_t, buffer_start_t) >= MIN_CLIP_S
        )

    async def _cut_clip(self, record: SpeechRecord) -> Clip | None:
        """Copy the last `MAX_CLIP_S` of a turn from its room's buffer."""
        if not self._is_buffered(record):
            return None
        room, end_t = self._rooms[record.message.room], record.end_t
        start_t = max(record.start_t, end_t - MAX_CLIP_S)
        lead_s = LEAD_S if start_t == record.start_t else 0.0  # mid-turn audio is not room noise
        audio = await room.worker.query(lambda pipeline: pipeline.audio(start_t - lead_s, end_t))
        duration_s = len(audio) / SAMPLE_RATE
        if duration_s < MIN_CLIP_S or not self.is_in_room_memory(record):
            return None
        origin_t = end_t - duration_s
        overlaps = tuple(
            (t - origin_t - OVERLAP_BEFORE_S, t - origin_t + OVERLAP_AFTER_S)
            for t in room.overlap_times
            if start_t - OVERLAP_AFTER_S < t < end_t + OVERLAP_BEFORE_S
        )
        lead_s = max(0.0, start_t - origin_t)
        return Clip(room.name, record.message.time, audio, lead_s, overlaps, record.guest_key)

    def _apply_renames(self, snapshot: EnrolmentSnapshot) -> None:
        renamed = [record for record in self.records if _rename_record(record, snapshot.people)]
        self.records = deque(renamed, MAX_RECORDS)
        self.revision += 1


def matches_record(
    record: SpeechRecord, room: str | None, turn_id: int | None, command_id: str | None = None
) -> bool:
    """Whether `record` has each of the values that is not None."""
    message = record.message
    return (
        room in (None, message.room)
        and turn_id in (None, getattr(message, "turn_id", None))
        and command_id in (None, getattr(message, "command_id", None))
    )


def _is_unknown(message: Turn | Command) -> bool:
    return message.speaker == GUEST and not message.ignored


def _is_turn_of_command(record: SpeechRecord, command: SpeechRecord) -> bool:
    shared_s = min(record.end_t, command.end_t) - max(record.start_t, command.start_t)
    return (
        isinstance(record.message, Turn)
        and record.epoch is command.epoch
        and shared_s > (record.end_t - record.start_t) / 2
    )


def _rename_record(record: SpeechRecord, people: Sequence[Person]) -> bool:
    """Update `record` to the names in `people`. Returns False if its speaker was removed."""
    new_names = map_renames(record.member_ids, people)
    if record.corrected_id not in (None, GUEST):
        owners = (person for person in people if record.corrected_id in list_ids(person))
        if (owner := next(owners, None)) is None:
            record.clip = None
            return False
        record.corrected_id = owner.id
    speaker = record.message.speaker
    if speaker in new_names and new_names[speaker] is None and record.corrected_id is None:
        record.clip = None
        return False
    if any(name != new_name for name, new_name in new_names.items()):
        record.message = rename_speakers(record.message, new_names)
        record.member_ids = index_member_ids(people)
    return True
