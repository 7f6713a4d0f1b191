"""Routes for voice assistants: identification, and an OpenAI-compatible transcription proxy."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from aiohttp import ClientSession, ClientTimeout, DummyCookieJar, web
from pydantic import Field

from spkstream.audio.framing import FloatArray
from spkstream.config.secrets import read_secret
from spkstream.daemon.commands import create_unsure_answer
from spkstream.daemon.context import ServiceContext
from spkstream.errors import SpkstreamError
from spkstream.events import Answer
from spkstream.services.web import limits, uploads
from spkstream.services.web.access import Permission
from spkstream.services.web.api import Route
from spkstream.services.web.arguments import Query, parse_query
from spkstream.services.web.responses import ConcurrencyLimiter, HttpError
from spkstream.services.web.transcription import request_transcript
from spkstream.voices.identification import identify_chunks, serialise_answer

OPENAI_PREFIX = "/v1/"
log = logging.getLogger(__name__)


class IdentifyQuery(Query):
    start: float | None = Field(default=None, ge=0)


class TranscriptionQuery(Query):
    room: str | None = None


class Identification(NamedTuple):
    answer: Answer
    chunks: Sequence[FloatArray] = ()
    warnings: Sequence[str] = ()


class AssistantApi:
    def __init__(self, context: ServiceContext) -> None:
        self._context, self._settings = context, context.config.web
        self._limiter = ConcurrencyLimiter(limits.MAX_IDENTIFICATIONS, "identifications")
        self._client: ClientSession | None = None

    def list_routes(self) -> Iterator[Route]:
        yield Route("POST", "/api/identify", Permission.FULL, self._identify)
        path = f"{OPENAI_PREFIX}audio/transcriptions"
        yield Route("POST", path, Permission.FULL, self._transcribe)

    async def open_client(self, app: web.Application) -> AsyncIterator[None]:
        """An aiohttp cleanup context that holds the connections to the speech-to-text server."""
        key_file = self._settings.transcription_key_file
        async with ClientSession(
            headers={"Authorization": f"Bearer {read_secret(key_file)}"} if key_file else None,
            timeout=ClientTimeout(total=limits.TRANSCRIPTION_TIMEOUT_S),
            cookie_jar=DummyCookieJar(),
        ) as self._client:
            yield

    async def _identify(self, request: web.Request) -> web.StreamResponse:
        start_s = parse_query(IdentifyQuery, request).start
        if not self._context.enrolments.snapshot.recogniser.voices:
            raise HttpError(400, "Nobody is enrolled. Run `spkstream enroll NAME` first.")
        with self._limiter.acquire():
            files = await uploads.read_files(request, limits.MAX_COMMAND_BYTES)
            if len(files) != 1:
                raise HttpError(400, f"Give one recording, not {len(files)}.")
            answer, _, warnings = await self._score(files[0], limits.MAX_UPLOAD_S, start_s)
        filename = files[0][0] if request.content_type == uploads.FORM_TYPE else None
        result = {"file": filename, **serialise_answer(answer)}
        if warnings:
            result["warning"] = " ".join(warnings)
        return web.json_response({"result": result})

    async def _transcribe(self, request: web.Request) -> web.StreamResponse:
        url, commands = self._settings.transcription_url, self._context.commands
        if url is None or self._client is None:
            raise HttpError(404, "Set `transcription_url` under [web] to your own server's URL.")
        room = parse_query(TranscriptionQuery, request).room
        if room is not None and room not in self._context.rooms:
            raise HttpError(
                400, f"There is no room {room!r}. Rooms: {', '.join(self._context.rooms)}."
            )
        with self._limiter.acquire():
            parts = await uploads.read_parts(request, limits.MAX_COMMAND_BYTES)
            files = [
                (part.filename or "file", part.content) for part in parts if part.name == "file"
            ]
            if request.content_type != uploads.FORM_TYPE or len(files) != 1:
                raise HttpError(400, f"Send {uploads.FORM_TYPE} with one part named `file`.")
            if room is not None:
                commands.begin(room)
            # Scoring runs while the server transcribes, so it adds only what it takes longer.
            scoring = asyncio.create_task(self._score_command(files[0], room))
            try:
                transcript = await request_transcript(self._client, url, parts)
                if transcript.status != 200:
                    return transcript.to_unchanged_response()
                answer, chunks, _ = await scoring
            finally:
                scoring.cancel()
        if room is None:
            is_dropped = commands.policy.should_drop(None, answer)
        else:
            audio = np.concatenate(chunks) if chunks else None
            is_dropped = (await commands.publish(room, answer, transcript.text, audio)).dropped
        return transcript.to_response(serialise_answer(answer), is_dropped=is_dropped)

    async def _score_command(self, file: uploads.File, room: str | None) -> Identification:
        """Whatever goes wrong here, the transcript is still returned, with no speaker."""
        recogniser = self._context.enrolments.snapshot.recogniser
        try:
            if room is None or not self._context.rooms[room].muted:
                identification = await self._score(file, limits.MAX_COMMAND_S)
                # After a rename or a removal, the answer would hold an outdated name.
                if self._context.enrolments.snapshot.recogniser is recogniser:
                    return identification
        except SpkstreamError as error:
            is_too_long = isinstance(error, HttpError)
            reason = f"is longer than {limits.MAX_COMMAND_S} s" if is_too_long else "is not audio"
            log.warning("A transcription has no speaker: its file %s.", reason)
        except Exception:
            log.exception("A transcription has no speaker: recognition failed.")
        return Identification(create_unsure_answer(self._context.enrolments.snapshot.recogniser))

    async def _score(
        self, file: uploads.File, max_duration_s: float, start_s: float | None = None
    ) -> Identification:
        """Decodes and scores `file` on a thread, which stops at its next chunk if cancelled."""
        recogniser, cancelled = self._context.enrolments.snapshot.recogniser, threading.Event()

        def decode_and_score() -> Identification:
            warnings: list[str] = []
            # Decoded first, so that a file past the limit is refused before any scoring.
            chunks = list(uploads.decode_files([file], max_duration_s, warnings.append))
            pending = takewhile(lambda _: not cancelled.is_set(), chunks)
            answer = identify_chunks(recogniser, pending, file[0], start_s)
            return Identification(answer, chunks, warnings)

        try:
            return await asyncio.to_thread(decode_and_score)
        finally:
            cancelled.set()
