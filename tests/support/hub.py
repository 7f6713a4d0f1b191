"""A mock of the Hugging Face hub and its content server, with configurable faults."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CHUNK_BYTES = 12_500


class MockHub(ThreadingHTTPServer):
    """Serves `files`, keyed by OWNER/REPOSITORY/FILE, through a redirect as the hub does.

    Attributes:
        revisions: The revisions that exist, or None for any.
        bits_per_s: Transfer rate limit, or None.
        faults: One for each coming transfer: an HTTP status, "ignore range", "corrupt", or
            ("close" or "stall", byte count).
        requests: The path of every request.
        offsets: The first byte asked for by every transfer.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.requests, self.offsets = {}, [], [], []
        self.revisions = self.bits_per_s = None
        self.uses_xet, self.is_captive_portal = False, False
        self.stopped = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that disconnects is expected."""


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append(self.path)
        if hub.is_captive_portal:
            return self._send_headers(200)
        repository, _, remainder = self.path[1:].partition("/resolve/")
        revision, _, filename = remainder.partition("/")
        name = f"{repository}/{filename}"
        if hub.revisions is not None and revision not in hub.revisions:
            return self._send_headers(404, {"X-Error-Code": "RevisionNotFound"})
        if name not in hub.files:
            return self._send_headers(404, {"X-Error-Code": "EntryNotFound"})
        digest = hashlib.sha256(hub.files[name]).hexdigest()
        headers = {
            "X-Repo-Commit": "0" * 40,
            "X-Linked-ETag": f'"{digest}"',
            "X-Linked-Size": len(hub.files[name]),
        }
        if hub.uses_xet:
            headers |= {"X-Xet-Hash": digest, "X-Xet-Refresh-Route": f"{hub.url}/token"}
            if "xet-fileinfo" in self.headers.get("Accept", ""):
                return self._send_headers(200, headers)
        # Another host name for the same server, as the content server is another host.
        location = f"http://localhost:{hub.server_port}/content/{name}"
        self._send_headers(302, headers | {"Location": location})

    def do_GET(self):
        if not self.path.startswith("/content/"):
            return self.do_HEAD()
        hub = self.server
        content = hub.files[self.path.removeprefix("/content/")]
        fault = hub.faults.pop(0) if hub.faults else None
        offset = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        hub.offsets.append(offset)
        if isinstance(fault, int):
            return self._send_headers(fault)
        offset = 0 if fault == "ignore range" else offset
        body = content[offset:][::-1] if fault == "corrupt" else content[offset:]
        headers = {"Content-Length": len(body)}
        if offset:
            headers["Content-Range"] = f"bytes {offset}-{len(content) - 1}/{len(content)}"
        self._send_headers(206 if offset else 200, headers)
        ending, byte_count = fault if isinstance(fault, tuple) else ("close", len(body))
        for start in range(0, byte_count, CHUNK_BYTES):
            self.wfile.write(body[start : min(start + CHUNK_BYTES, byte_count)])
            if hub.bits_per_s:
                time.sleep(8 * CHUNK_BYTES / hub.bits_per_s)
        if ending == "stall":
            hub.stopped.wait()

    def _send_headers(self, status, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass
