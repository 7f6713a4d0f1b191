"""The page's routes. Each is a thin layer over a control action."""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import Field, Json

from spkstream.daemon.context import ServiceContext
from spkstream.daemon.history_csv import CSV_HEADER, format_csv_rows
from spkstream.progress import ProgressCallback
from spkstream.services.web import limits, live, metrics, uploads
from spkstream.services.web.access import Authoriser, Permission
from spkstream.services.web.arguments import Query, parse_query, read_arguments
from spkstream.services.web.responses import (
    ConcurrencyLimiter,
    Event,
    HttpError,
    TimedStream,
    respond_with_action,
    stream_progress,
)
from spkstream.voices.requests import RECOMMENDED_SPEECH_S, EnrolmentRequest

WEBSOCKET_PROTOCOL = "spkstream"
READ, FULL = Permission.READ, Permission.FULL
# Method, path under /api, action and permission. The actions that are left out take paths on the
# daemon's machine, or hand out the token.
_JSON_ROUTES = (
    ("GET", "status", "status", READ),
    ("GET", "turns", "turns", READ),
    ("GET", "commands", "commands", READ),
    ("GET", "why", "why", FULL),
    ("POST", "correct", "correct", FULL),
    ("POST", "correct/undo", "undo_correction", FULL),
    ("POST", "mute", "mute", FULL),
    ("POST", "media", "set_media_playing", FULL),
    ("POST", "enrol/room", "enrol_in_room", FULL),
    ("POST", "enrol/confirm", "confirm_enrolment", FULL),
    ("POST", "enrol/discard", "discard_enrolment", FULL),
    ("GET", "people", "people", READ),
    ("POST", "people/rename", "rename", FULL),
    ("POST", "people/remove", "remove", FULL),
    ("POST", "people/merge", "merge", FULL),
    ("POST", "people/ignore", "set_ignored", FULL),
    ("POST", "people/check", "check_voices", FULL),
    ("POST", "people/undo", "undo", FULL),
    ("GET", "people/recordings", "list_recordings", FULL),
    ("POST", "people/recordings/remove", "remove_recording", FULL),
    ("POST", "people/recordings/move", "move_recording", FULL),
    ("GET", "unknown", "unknown_voices", READ),
    ("POST", "unknown/collect", "collect_unknown", FULL),
    ("POST", "unknown/name", "name_unknown", FULL),
    ("POST", "unknown/ignore", "ignore_unknown", FULL),
    ("POST", "unknown/forget", "forget_unknown", FULL),
    ("GET", "history/timeline", "history_timeline", FULL),
    ("GET", "history/settings", "history_settings", FULL),
    ("POST", "history/settings", "set_history", FULL),
    ("GET", "setup", "get_setup", FULL),
    ("GET", "setup/reload", "reload_status", FULL),
    ("GET", "microphones", "list_microphones", FULL),
    ("POST", "microphones/level", "measure_input", FULL),
    ("POST", "rooms/add", "add_room", FULL),
    ("POST", "rooms/remove", "remove_room", FULL),
    ("POST", "mqtt/set", "set_mqtt", FULL),
    ("POST", "mqtt/remove", "remove_mqtt", FULL),
)
# Path under /api, action and content type.
_BINARY_ROUTES = (
    ("unknown/audio", "unknown_audio", "audio/flac"),
    ("people/recordings/audio", "read_recording", "audio/flac"),
    ("backup", "create_backup", "application/zip"),
)


class Route(NamedTuple):
    method: str
    path: str
    permission: Permission
    handler: Handler


class EnrolmentQuery(Query):
    name: str
    ignored: bool | None = None
    new_person: bool = False
    confirmed: bool = False
    rate: float = Field(default=16_000, ge=8_000, le=192_000)
    channels: int = Field(default=1, ge=1, le=2)
    speech_s: float = Field(default=RECOMMENDED_SPEECH_S, ge=2, le=limits.MAX_UPLOAD_S)


class HistoryQuery(Query):
    since: float | None = None
    until: float | None = None
    room: str | None = None
    after: Json[list[Any]] | None = None


class Api:
    def __init__(self, context: ServiceContext, authoriser: Authoriser) -> None:
        self._context, self._authoriser = context, authoriser
        self._perform = context.controls.perform
        self._streams = ConcurrencyLimiter(limits.MAX_STREAMS, "live streams")
        self._uploads = ConcurrencyLimiter(limits.MAX_UPLOADS, "uploads")

    def list_routes(self) -> Iterator[Route]:
        for method, path, action, permission in _JSON_ROUTES:
            yield Route(method, f"/api/{path}", permission, partial(self._run_action, action))
        for path, action, content_type in _BINARY_ROUTES:
            yield Route("GET", f"/api/{path}", FULL, partial(self._get_bytes, action, content_type))
        yield Route("GET", "/api/session", READ, self._get_session)
        yield Route("GET", "/api/live", READ, self._stream_messages)
        yield Route("GET", "/api/history", FULL, self._list_history)
        yield Route("GET", "/api/history/csv", FULL, self._export_history)
        yield Route("POST", "/api/enrol", FULL, self._enrol_upload)
        yield Route("GET", "/api/enrol/stream", FULL, self._enrol_stream)
        yield Route("GET", "/health", READ, partial(metrics.report_health, self._context))
        yield Route("GET", "/metrics", READ, metrics.create_handler(self._context))

    async def _run_action(self, action: str, request: web.Request) -> web.StreamResponse:
        arguments = await read_arguments(request)
        return await respond_with_action(request, partial(self._perform, action, arguments))

    async def _get_bytes(
        self, action: str, content_type: str, request: web.Request
    ) -> web.StreamResponse:
        content = await self._perform(action, request.query)
        response = TimedStream(request, content_type)
        response.content_length = len(content)
        await response.prepare(request)
        await response.send_bytes(content)
        return response

    async def _get_session(self, request: web.Request) -> web.StreamResponse:
        session = {
            "instance": self._context.bus.instance,
            "unlocked": self._authoriser.get_permission(request) is FULL,
            "behind_proxy": self._authoriser.is_from_proxy(request),
            "wanted_speech_s": RECOMMENDED_SPEECH_S,
            "largest_upload_bytes": limits.MAX_UPLOAD_BYTES,
            "longest_upload_s": limits.MAX_UPLOAD_S,
        }
        return web.json_response({"result": session})

    async def _stream_messages(self, request: web.Request) -> web.StreamResponse:
        with self._streams.acquire():
            get_permission = partial(self._authoriser.get_permission, request)
            return await live.stream_messages(request, self._context, get_permission)

    async def _list_history(self, request: web.Request) -> web.StreamResponse:
        arguments = parse_query(HistoryQuery, request).model_dump()
        return await respond_with_action(request, partial(self._perform, "history", arguments))

    async def _export_history(self, request: web.Request) -> web.StreamResponse:
        """Streams a page of rows at a time, so memory does not grow with the period."""
        arguments = parse_query(HistoryQuery, request).model_dump()
        page = await self._perform("history", arguments)
        response = TimedStream(request, "text/csv; charset=utf-8")
        await response.prepare(request)
        await response.send_bytes((CSV_HEADER + format_csv_rows(page["rows"])).encode())
        while page["next"] is not None:
            page = await self._perform("history", arguments | {"after": page["next"]})
            await response.send_bytes(format_csv_rows(page["rows"]).encode())
        return response

    async def _parse_enrolment(self, request: web.Request) -> EnrolmentQuery:
        """Refuses a bad or taken name before any audio is read."""
        query = parse_query(EnrolmentQuery, request)
        await self._perform("validate_enrolment", query.model_dump(include={"name", "new_person"}))
        return query

    async def _enrol_upload(self, request: web.Request) -> web.StreamResponse:
        query = await self._parse_enrolment(request)
        with self._uploads.acquire():
            files = await uploads.read_files(request, limits.MAX_UPLOAD_BYTES)
            await asyncio.to_thread(uploads.validate_duration, files)
            enrolment = EnrolmentRequest(query.name, files, query.ignored, query.new_person)
            arguments = {"enrolments": [enrolment], "confirmed": query.confirmed}
            return await respond_with_action(request, partial(self._perform, "enrol", arguments))

    async def _enrol_stream(self, request: web.Request) -> web.StreamResponse:
        socket = web.WebSocketResponse(
            protocols=[WEBSOCKET_PROTOCOL],
            max_msg_size=limits.MAX_WEBSOCKET_MESSAGE_BYTES,
            compress=False,
        )
        offered = request.headers.get("Sec-WebSocket-Protocol", WEBSOCKET_PROTOCOL)
        # Otherwise aiohttp would log the offered protocols, and one of them is the token.
        if WEBSOCKET_PROTOCOL not in map(str.strip, offered.split(",")):
            raise HttpError(400, f"Offer the protocol `{WEBSOCKET_PROTOCOL}`.")

        async def record_and_enrol(report: ProgressCallback) -> Any:
            query = await self._parse_enrolment(request)
            with self._uploads.acquire():
                return await self._context.controls.enrol_stream(
                    uploads.iter_websocket_audio(socket, round(query.rate), query.channels),
                    report=report,
                    **query.model_dump(exclude={"rate", "channels"}),
                )

        async def send_events(events: Sequence[Event]) -> None:
            for event in events:
                await asyncio.wait_for(socket.send_json(event), limits.IDLE_TIMEOUT_S)

        await socket.prepare(request)
        await stream_progress(record_and_enrol, send_events)
        await socket.close()
        return socket
