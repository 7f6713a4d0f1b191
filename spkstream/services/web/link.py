"""The token, and the links that carry it."""

import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spkstream.config.web import WebSettings
from spkstream.errors import SpkstreamError
from spkstream.runtime.files import write_atomically
from spkstream.runtime.network import LOOPBACK, Address
from spkstream.voices.data_directory import DataDirectory

TOKEN_BYTES = 24
DISABLED_MESSAGE = "The page is off. Set `listen` under [web] in the configuration."


@dataclass
class PageLinks:
    """Where a running daemon serves its page (`settings`), or why it does not (`error_reason`)."""

    data_directory: DataDirectory
    settings: WebSettings | None = None
    error_reason: str = DISABLED_MESSAGE

    def get_links(self, renew: bool = False) -> dict[str, Any]:
        """As `build_links`. Blocks, and raises `SpkstreamError` if the page is not served."""
        if self.settings is None:
            raise SpkstreamError(self.error_reason)
        return build_links(self.settings, self.data_directory, renew=renew)


def _get_token_path(data_directory: DataDirectory) -> Path:
    return data_directory.path / "web-token"


def read_token(data_directory: DataDirectory) -> str | None:
    """The stored token, or None. It is not cached, so a new token revokes the old one at once."""
    with suppress(OSError, UnicodeError):
        return _get_token_path(data_directory).read_text(encoding="utf-8-sig").strip() or None
    return None


def ensure_token(data_directory: DataDirectory, *, renew: bool = False) -> str:
    """Returns the stored token. Creates one if there is none, or with `renew`."""
    with data_directory.lock_for_writing():
        token = None if renew else read_token(data_directory)
        if token is None:
            token = secrets.token_urlsafe(TOKEN_BYTES)
            write_atomically(_get_token_path(data_directory), f"{token}\n".encode())
    return token


def list_host_names() -> list[str]:
    """This machine's names on the local network, the likeliest first."""
    name = socket.gethostname().lower()
    short_name = name.partition(".")[0]
    suffixes = ".local", "", ".lan", ".home.arpa"
    return list(dict.fromkeys([*(short_name + suffix for suffix in suffixes), name]))


def list_urls(settings: WebSettings) -> list[str]:
    """The page's URLs, starting with the one for a browser on this machine."""
    host, port = settings.address
    hosts = [host]
    if host in ("0.0.0.0", "::"):
        hosts = [LOOPBACK, *(settings.hosts or list_host_names()[:1]), *_find_network_address()]
    scheme = "https" if settings.certificate_file else "http"
    return [f"{scheme}://{Address(name, port)}/" for name in hosts]


def build_links(
    settings: WebSettings, data_directory: DataDirectory, *, renew: bool = False
) -> dict[str, Any]:
    """Returns `token` and `links`. The token is in the fragment, so no proxy can log it."""
    token = ensure_token(data_directory, renew=renew)
    return {"token": token, "links": [f"{url}#token={token}" for url in list_urls(settings)]}


def _find_network_address() -> list[str]:
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect(("192.0.2.1", 9))  # only selects a route: no packet is sent
        return [probe.getsockname()[0]]
    return []
