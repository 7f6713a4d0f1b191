"""The client of the user's OpenAI-compatible speech-to-text server, and its reply formats."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

from aiohttp import ClientError, ClientSession, MultipartWriter, web

from spkstream.runtime.network import describe_os_error
from spkstream.services.web import limits
from spkstream.services.web.responses import EVENT_STREAM_TYPE, HttpError, encode_events
from spkstream.services.web.uploads import FormPart

SPEAKER_HEADER = "X-Spkstream-Speaker"
DONE_EVENT_TYPE = "transcript.text.done"
_PLAIN_FORMATS = {"text": "", "srt": "", "vtt": "WEBVTT\n\n"}  # each with its empty transcript
_WORDLESS_KEYS = "task", "language", "duration", "usage"


@dataclass(frozen=True)
class Transcript:
    """The server's reply to a request for `response_format`."""

    status: int
    content_type: str
    body: bytes
    response_format: str

    @cached_property
    def _objects(self) -> list[dict[str, Any]]:
        """The JSON object, or that of each server-sent event. Empty for a plain format."""
        if self._is_stream:
            lines = (line for line in self.body.splitlines() if line.startswith(b"data:"))
            documents = [line.removeprefix(b"data:").strip() for line in lines]
            documents = [document for document in documents if document != b"[DONE]"]
        elif self.response_format in _PLAIN_FORMATS:
            return []
        else:
            documents = [self.body]
        try:
            objects = [json.loads(document) for document in documents]
            if all(isinstance(item, dict) for item in objects):
                return objects
        except (ValueError, RecursionError):
            pass
        raise HttpError(502, "The reply from `transcription_url` is not a JSON object.")

    @property
    def _is_stream(self) -> bool:
        return self.content_type.startswith(EVENT_STREAM_TYPE)

    @property
    def text(self) -> str:
        """The transcript's words. Empty for subtitles."""
        if self._objects:
            return str(self._objects[-1].get("text") or "").strip()
        return self.body.decode(errors="replace").strip() if self.response_format == "text" else ""

    def to_unchanged_response(self) -> web.Response:
        headers = {"Content-Type": self.content_type}
        return web.Response(status=self.status, body=self.body, headers=headers)

    def to_response(self, identity: Mapping[str, Any], *, is_dropped: bool) -> web.Response:
        """The reply with the fields of `identity`. If `is_dropped`, it keeps none of its words."""
        fields, objects = {**identity, "dropped": is_dropped}, self._objects
        if self._is_stream:
            events = [{"type": DONE_EVENT_TYPE, "text": ""}] if is_dropped else objects
            body = encode_events([*events[:-1], *({**last, **fields} for last in events[-1:])])
        elif objects:
            body = json.dumps(
                (_remove_words(objects[0]) if is_dropped else objects[0]) | fields
            ).encode()
        else:
            body = _PLAIN_FORMATS[self.response_format].encode() if is_dropped else self.body
        headers = {"Content-Type": self.content_type}
        if identity["speaker"] is not None:
            headers[SPEAKER_HEADER] = quote(identity["speaker"], safe="")
        return web.Response(body=body, headers=headers)


def _remove_words(reply: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: reply[key] for key in _WORDLESS_KEYS if key in reply}
    return kept | {key: [] for key in ("segments", "words") if key in reply} | {"text": ""}


async def request_transcript(
    client: ClientSession, url: str, parts: Sequence[FormPart]
) -> Transcript:
    """Posts `parts` unchanged to `url`. Raises 502 or 504 if the server gives no usable reply."""
    form, response_format = MultipartWriter("form-data"), "json"
    for part in parts:
        headers = {"Content-Type": part.content_type or "text/plain; charset=utf-8"}
        filename = {"filename": part.filename} if part.filename else {}
        # Without `quote_fields`, a name such as `include[]` keeps its brackets.
        form.append(part.content, headers).set_content_disposition(
            "form-data", quote_fields=bool(filename), name=part.name, **filename
        )
        if part.name == "response_format":
            response_format = part.content.decode(errors="replace")
    try:
        async with client.post(url, data=form, allow_redirects=False) as response:
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > limits.MAX_TRANSCRIPT_BYTES:
                    size_mb = limits.MAX_TRANSCRIPT_BYTES // 10**6
                    raise HttpError(502, f"The reply from {url} is larger than {size_mb} MB.")
    except TimeoutError:
        timeout_s = limits.TRANSCRIPTION_TIMEOUT_S
        raise HttpError(504, f"{url} did not answer within {timeout_s:g} s.") from None
    except ClientError as error:
        cause = getattr(error, "os_error", None)
        reason = describe_os_error(cause) if cause else type(error).__name__
        raise HttpError(502, f"No reply from {url}: {reason}. Check `transcription_url`.") from None
    # Passed on, these would read as a fault in the client's own token or URL.
    if response.status in (401, 403):
        raise HttpError(502, f"{url} refused the key. Check `transcription_key_file` under [web].")
    if 300 <= response.status < 400:
        raise HttpError(502, f"{url} answered {response.status}. Check `transcription_url`.")
    content_type = response.headers.get("Content-Type", "application/json")
    return Transcript(response.status, content_type, bytes(body), response_format)
