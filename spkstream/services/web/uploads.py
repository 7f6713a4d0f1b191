"""Audio from a client: files in a request's body, or PCM on a WebSocket. None touches the disk."""

import asyncio
import io
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from aiohttp import BodyPartReader, WSMsgType, web
from aiohttp.http import HttpProcessingError

from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.codec.decoding import decode_recording
from spkstream.codec.pcm import PcmDecoder
from spkstream.services.web import limits
from spkstream.services.web.responses import HttpError

File = tuple[str, bytes]
"""The label that errors use, and the content."""
FORM_TYPE = "multipart/form-data"
READ_CHUNK_BYTES = 1 << 16


class FormPart(NamedTuple):
    name: str
    filename: str | None
    content_type: str | None
    content: bytes


async def read_parts(request: web.Request, max_bytes: int) -> list[FormPart]:
    """Each part of a form; any other body is one file. A declared excess is refused unread."""

    def validate_size(size_bytes: int) -> None:
        if size_bytes > max_bytes:
            message = f"An upload holds {max_bytes // 10**6} MB at most. Give a shorter one."
            raise HttpError(413, message)

    async def read_all(read_chunk: Callable[[int], Awaitable[bytes]]) -> bytes:
        content = io.BytesIO()
        while chunk := await asyncio.wait_for(read_chunk(READ_CHUNK_BYTES), limits.IDLE_TIMEOUT_S):
            validate_size(request.content.total_bytes)
            content.write(chunk)
        return content.getvalue()

    validate_size(request.content_length or 0)
    parts: list[FormPart] = []
    try:
        if request.content_type != FORM_TYPE:
            return [FormPart("file", "The upload", None, await read_all(request.content.read))]
        form = await request.multipart()
        while part := await asyncio.wait_for(form.next(), limits.IDLE_TIMEOUT_S):
            if len(parts) == limits.MAX_FILES:
                raise HttpError(413, f"An upload holds {limits.MAX_FILES} files at most.")
            if not isinstance(part, BodyPartReader):
                raise HttpError(400, "The form must not contain another form.")
            content = await read_all(part.read_chunk)
            content_type = part.headers.get("Content-Type")
            parts.append(FormPart(part.name or "", part.filename, content_type, content))
    except TimeoutError:
        raise HttpError(408, "The upload stalled. Try again.") from None
    except (ValueError, AssertionError, HttpProcessingError, web.RequestPayloadError):
        raise HttpError(400, "The upload is truncated or malformed. Try again.") from None
    return parts


async def read_files(request: web.Request, max_bytes: int) -> list[File]:
    """The body itself, or each file of a form."""
    parts = await read_parts(request, max_bytes)
    if not all(part.filename for part in parts):
        raise HttpError(400, "The form takes only files. Put other parameters in the query.")
    return [(part.filename or "", part.content) for part in parts]


def decode_files(
    files: Sequence[File], max_duration_s: float, on_warning: Callable[[str], None]
) -> Iterator[FloatArray]:
    """Mono 16 kHz chunks. Raises 413 past `max_duration_s` in all, whatever a header declares."""
    sample_count = 0
    for label, content in files:
        with closing(decode_recording(content, label, on_warning=on_warning)) as chunks:
            for chunk in chunks:
                sample_count += len(chunk)
                if sample_count > max_duration_s * SAMPLE_RATE:
                    raise HttpError(
                        413,
                        f"An upload lasts {max_duration_s / 60:g} minutes at most. "
                        "Half a minute of speech is plenty.",
                    )
                yield chunk


def validate_duration(files: Sequence[File]) -> None:
    """Blocks. The enrolment decodes `files` again, and reports any damage."""
    for _ in decode_files(files, limits.MAX_UPLOAD_S, on_warning=lambda warning: None):
        pass


async def iter_websocket_audio(
    socket: web.WebSocketResponse, sample_rate: int, channel_count: int
) -> AsyncIterator[FloatArray]:
    """Decodes binary messages of interleaved 16-bit PCM, until a text message. Closing raises."""
    decoder = PcmDecoder(sample_rate, channel_count)
    async for message in socket:
        if message.type is WSMsgType.TEXT:
            yield decoder.flush()
            return
        if message.type is WSMsgType.BINARY:
            yield decoder.feed(message.data)
    raise HttpError(400, "The recording was cancelled.")
