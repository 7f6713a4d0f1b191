"""A real daemon with its page, and a plain HTTP client for it."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import NamedTuple

from harness.waiting import TIMEOUT_S, reserve_port


class Reply(NamedTuple):
    status: int
    body: bytes

    @property
    def result(self):
        assert self.status == 200, self.body
        return json.loads(self.body)["result"]

    @property
    def error(self):
        return json.loads(self.body)["error"]


class WebClient:
    """Starts a daemon whose `room` receives what `daemon.send_audio` is given."""

    def __init__(self, installation, web="", host="127.0.0.1", rooms="", room="kitchen"):
        self.installation, self.port = installation, reserve_port()
        self.url = f"http://127.0.0.1:{self.port}/"
        installation.write_config(
            f'instance = "cottage"\n[rooms.{room}]\ninput = "-"\n{rooms}\n'
            f'[web]\nlisten = "{host}:{self.port}"\n{web}'
        )
        self.daemon = installation.start_daemon()
        self.token = installation.send_request("page_links")["token"]
        self.link = f"{self.url}#token={self.token}"

    def connect(self, source="127.0.0.1"):
        return HTTPConnection("127.0.0.1", self.port, TIMEOUT_S, source_address=(source, 0))

    @contextmanager
    def open(self, method, path, body=None, headers=None, token=True, source="127.0.0.1"):
        token = self.token if token is True else token
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        with closing(self.connect(source)) as connection:
            connection.request(method, path, body, headers)
            with connection.getresponse() as response:
                yield response

    def send_request(self, *arguments, **options):
        with self.open(*arguments, **options) as response:
            return Reply(response.status, response.read())

    def get(self, path):
        return self.send_request("GET", f"/api/{path}").result

    def post(self, path, **arguments):
        return self.send_request("POST", f"/api/{path}", json.dumps(arguments)).result

    def list_names(self):
        return [person["name"] for person in self.get("people")]


def iter_events(response):
    return (json.loads(line.removeprefix(b"data: ")) for line in response if line.strip())
