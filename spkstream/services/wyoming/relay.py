"""Forwards one client's events to the upstream server and back, and delays each transcript."""

import asyncio
import io
import json
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto

from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, write_event
from wyoming.info import Info
from wyoming.wake import Detect

from spkstream.config.wyoming import WyomingSettings
from spkstream.errors import SpkstreamError
from spkstream.runtime.tasks import wait_first
from spkstream.services.wyoming import rewriting
from spkstream.services.wyoming.commands import CommandTracker
from spkstream.services.wyoming.identification import Identification
from spkstream.sources.wyoming_events import (
    MAX_EVENT_BYTES,
    ReceivedEvent,
    StreamPair,
    open_connection,
    read_event,
)

IDLE_TIMEOUT_S = 300.0  # a slow server may take minutes to transcribe one command
# The oldest supported release of the wyoming library has no classes for these event types.
SELECT_PROGRAM, TRANSCRIPT_CHUNK = "select-program", "transcript-chunk"


class _AudioState(Enum):
    EXPECTED = auto()
    COMMAND = auto()
    WAKE_WORD = auto()


def _encode_event(event: Event) -> bytes:
    # JSON can escape a lone surrogate, which the library cannot encode again.
    data = json.loads(json.dumps(event.data, ensure_ascii=False).encode(errors="replace"))
    buffer = io.BytesIO()
    write_event(replace(event, data=data), buffer)
    return buffer.getvalue()


class Relay:
    """One client connection and its own connection to `settings.upstream`."""

    def __init__(
        self, settings: WyomingSettings, tracker: CommandTracker, client: StreamPair
    ) -> None:
        self._settings, self._tracker = settings, tracker
        self._client_reader, self._client_writer = client
        self._identification: Identification | None = None
        self._pending_transcript_count = 0
        self._withheld_chunks = bytearray()
        self._last_command_dropped = False
        self._audio_state = _AudioState.EXPECTED
        self._idle_timeout = asyncio.timeout(IDLE_TIMEOUT_S)

    async def run(self) -> None:
        """Returns when either side closes, or both are idle for `IDLE_TIMEOUT_S`."""
        reader, writer = await open_connection(self._settings.parse_upstream())
        try:
            with suppress(OSError):
                async with self._idle_timeout:
                    await wait_first(self._forward_requests(writer), self._forward_replies(reader))
        finally:
            self._end_command()
            writer.transport.abort()

    async def _forward_requests(self, upstream: asyncio.StreamWriter) -> None:
        while received := await self._read_event(self._client_reader):
            event, encoded = received
            if event.type == SELECT_PROGRAM:
                encoded = _encode_event(rewriting.remove_room_suffix(event, self._tracker.room))
            if not upstream.is_closing():  # a server may answer and close before the audio ends
                upstream.write(encoded)
            self._track_request(event)
            with suppress(OSError):
                await upstream.drain()

    async def _forward_replies(self, upstream: asyncio.StreamReader) -> None:
        while received := await self._read_event(upstream):
            event, encoded = received
            if Transcript.is_type(event.type):
                encoded = await self._process_transcript(event, encoded)
            elif event.type == TRANSCRIPT_CHUNK:
                encoded = self._process_transcript_chunk(encoded)
            elif Info.is_type(event.type):
                encoded = _encode_event(rewriting.add_room_suffix(event, self._tracker.room))
            elif Error.is_type(event.type):
                self._pending_transcript_count = 0
                self._withheld_chunks.clear()
                self._end_command()
            self._client_writer.write(encoded)
            await self._client_writer.drain()

    async def _read_event(self, reader: asyncio.StreamReader) -> ReceivedEvent | None:
        received = await read_event(reader)
        if not self._idle_timeout.expired():
            self._idle_timeout.reschedule(asyncio.get_running_loop().time() + IDLE_TIMEOUT_S)
        return received

    def _track_request(self, event: Event) -> None:
        """`transcribe` is optional, and some clients omit `audio-start` too."""
        is_chunk = AudioChunk.is_type(event.type)
        if Detect.is_type(event.type):
            self._audio_state = _AudioState.WAKE_WORD
        elif Transcribe.is_type(event.type):
            self._audio_state = _AudioState.EXPECTED
        elif self._audio_state is _AudioState.WAKE_WORD:
            return
        elif AudioStart.is_type(event.type) or (
            is_chunk and self._audio_state is _AudioState.EXPECTED
        ):
            self._begin_command()
        if self._identification and is_chunk:
            self._identification.feed_chunk(event)
        elif AudioStop.is_type(event.type):
            self._audio_state = _AudioState.EXPECTED
            if self._identification:
                self._identification.end_audio()

    def _begin_command(self) -> None:
        if self._identification and not self._identification.audio_has_ended:
            self._pending_transcript_count -= 1  # the client has abandoned that command
            self._withheld_chunks.clear()
            self._end_command()
        previous, self._identification = self._identification, self._tracker.begin_command()
        if previous:  # only now, so that the two count as overlapping
            self._tracker.end_command(previous)
        self._audio_state = _AudioState.COMMAND
        self._pending_transcript_count += 1

    def _end_command(self) -> None:
        if self._identification:
            self._tracker.end_command(self._identification)
        self._identification = None

    def _process_transcript_chunk(self, encoded: bytes) -> bytes:
        """Returns the bytes to send now. Partial text is withheld until the policy has decided."""
        if self._identification is None:
            return b"" if self._last_command_dropped else encoded
        if not self._tracker.can_drop:
            return encoded
        self._withheld_chunks += encoded
        if len(self._withheld_chunks) > MAX_EVENT_BYTES:
            raise SpkstreamError(f"A streamed transcript is over {MAX_EVENT_BYTES >> 20} MB.")
        return b""

    async def _process_transcript(self, event: Event, encoded: bytes) -> bytes:
        """Publishes the command, and returns the bytes to send to the client."""
        text = event.data.get("text")
        text = text if isinstance(text, str) else ""
        if self._identification:  # a server may send a second transcript for the same audio
            command = await self._tracker.publish_command(self._identification, text)
            self._last_command_dropped = command.dropped
            if self._settings.name_prefix and text.strip():
                text = rewriting.add_speaker_prefix(text, command.speaker)
                encoded = _encode_event(rewriting.replace_text(event, text))
            self._pending_transcript_count = max(0, self._pending_transcript_count - 1)
            if not self._pending_transcript_count:
                self._end_command()
        chunks, self._withheld_chunks = self._withheld_chunks, bytearray()
        if self._last_command_dropped:
            return _encode_event(rewriting.replace_text(event, ""))
        return bytes(chunks) + encoded
