"""Authorisation of HTTP requests."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from aiohttp import web

from spkstream.config.secrets import resolve_secret_path
from spkstream.config.web import WebSettings
from spkstream.errors import SpkstreamError
from spkstream.runtime.network import is_loopback, is_sender_allowed
from spkstream.runtime.text import read_text
from spkstream.services.web.link import list_host_names, read_token
from spkstream.services.web.responses import HttpError
from spkstream.voices.data_directory import DataDirectory

TOKEN_PROTOCOL_PREFIX = "token."  # a browser can give a WebSocket no header but its protocols
PROXY_USER_HEADER = "X-Remote-User-Id"
_FORWARDING_HEADERS = "Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP"


class Permission(IntEnum):
    STATIC = 0
    """The page's own files, which are the same in every installation."""
    READ = 1
    """Rooms, names and turns."""
    FULL = 2
    """Also every change, audio, the words of commands, the history and the configuration."""


@dataclass(frozen=True)
class Authoriser:
    settings: WebSettings
    data_directory: DataDirectory

    def authorise(self, request: web.Request, required: Permission) -> None:
        """Raises `HttpError` unless `request` has the `required` permission."""
        if not self.is_from_proxy(request):
            self._validate_host(request)
        if required is Permission.STATIC:
            return
        self._validate_origin(request)
        if self.get_permission(request) >= required:
            return
        if self.is_from_proxy(request):
            raise HttpError(403, "Only Home Assistant administrators may do this.")
        raise HttpError(401, "This needs the token. Open the link from `spkstream web`.")

    def get_permission(self, request: web.Request) -> Permission:
        if self._has_token(request):
            return Permission.FULL
        if self.is_from_proxy(request):
            return Permission.FULL if self._is_trusted_user(request) else Permission.READ
        # Through a proxy on this machine, every client has a loopback address.
        is_forwarded = any(header in request.headers for header in _FORWARDING_HEADERS)
        is_local = is_loopback(self.settings.address.host) and is_loopback(_parse_host(request))
        return Permission.READ if is_local and not is_forwarded else Permission.STATIC

    def is_from_proxy(self, request: web.Request) -> bool:
        proxy, peer = self.settings.trusted_proxy, request.remote
        return bool(proxy and peer and is_sender_allowed([ip_network(proxy)], peer))

    def _is_trusted_user(self, request: web.Request) -> bool:
        """`trusted_users_file` is read for each request, so a change applies at once."""
        if self.settings.trusted_users_file is None:
            return True
        try:
            user_ids = read_text(resolve_secret_path(self.settings.trusted_users_file)).split()
        except (OSError, SpkstreamError):
            return False
        # A proxy that adds its header beside the client's own would give two values.
        given_ids = request.headers.getall(PROXY_USER_HEADER, [])
        return len(given_ids) == 1 and given_ids[0] in user_ids

    def _validate_host(self, request: web.Request) -> None:
        """Prevents DNS rebinding: another site can resolve only its own name to this machine."""
        host = _parse_host(request)
        with suppress(ValueError):
            ip_address(host)
            return
        configured = "localhost", self.settings.address.host.lower(), *self.settings.hosts
        if host not in (*configured, *list_host_names()):
            raise HttpError(403, "That name is not this daemon's. Add it to `hosts` under [web].")

    def _validate_origin(self, request: web.Request) -> None:
        """Only a browser sets these headers, and no page can change them."""
        site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
        hosts = [request.host]
        if self.is_from_proxy(request):
            hosts.append(request.headers.get("X-Forwarded-Host", request.host))
        if site is not None:
            is_allowed = site in ("same-origin", "none")
        else:
            is_allowed = origin is None or origin.partition("://")[2] in hosts
        if not is_allowed:
            raise HttpError(403, "Other web pages cannot use this daemon.")

    def _has_token(self, request: web.Request) -> bool:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            protocols = request.headers.get("Sec-WebSocket-Protocol", "")
            given = protocols.partition(TOKEN_PROTOCOL_PREFIX)[2]
        expected = read_token(self.data_directory) if given else None
        return expected is not None and secrets.compare_digest(
            given.strip().encode(errors="replace"), expected.encode()
        )


def _parse_host(request: web.Request) -> str:
    with suppress(ValueError):
        return (urlsplit(f"//{request.headers.get('Host', '')}").hostname or "").rstrip(".")
    return ""
