"""A mock of an OpenAI-compatible speech-to-text server."""

import email.policy
import json
import threading
import time
from contextlib import contextmanager
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TRANSCRIPT = "turn on the lights"
SUBTITLES = f"WEBVTT\n\n00:00.000 --> 00:03.000\n{TRANSCRIPT}\n"
EVENTS = (
    {"type": "transcript.text.delta", "delta": TRANSCRIPT},
    {"type": "transcript.text.done", "text": TRANSCRIPT},
)


def build_reply(fields):
    """The status, content type and body. The field `model` selects a fault."""
    model, response_format = fields["model"], fields.get("response_format", b"json")
    if model.isdigit():
        return int(model), "application/json", '{"error": {"message": "no such model"}}'
    if model == b"html":
        return 200, "text/html", "<html>"
    if fields.get("stream") == b"true":
        return (
            200,
            "text/event-stream",
            "".join(f"data: {json.dumps(event)}\n\n" for event in EVENTS),
        )
    if response_format in (b"text", b"vtt"):
        return 200, "text/plain", TRANSCRIPT if response_format == b"text" else SUBTITLES
    reply = {"text": TRANSCRIPT}
    if response_format == b"verbose_json":
        reply |= {"language": "en", "duration": 3.0, "segments": [{"id": 0, "text": TRANSCRIPT}]}
    return 200, "application/json", json.dumps(reply)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        header = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        parts = BytesParser(policy=email.policy.HTTP).parsebytes(header + body).iter_parts()
        fields = {
            part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
            for part in parts
        }
        self.server.requests.append((self.path, self.headers["Authorization"], fields))
        time.sleep(self.server.delay_s)
        status, content_type, text = build_reply(fields)
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@contextmanager
def run_transcription_server():
    """Yields the server. Its `requests` are tuples of path, authorisation and form fields.

    Each reply takes its `delay_s`.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.delay_s = [], 0.0
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
