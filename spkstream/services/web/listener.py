"""The page's listening socket and TLS context."""

import errno
import socket
import ssl
from contextlib import suppress
from typing import Any

from spkstream.config.secrets import resolve_secret_path
from spkstream.config.web import WebSettings
from spkstream.errors import SpkstreamError
from spkstream.runtime.network import describe_os_error
from spkstream.services.web.limits import MAX_CONNECTIONS

_BUSY_RESPONSE = (
    b"HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\n"
    b"Retry-After: 5\r\nConnection: close\r\n\r\n"
    b'{"error": "Too many connections are open. Close some pages, and try again."}'
)


class LimitedListener(socket.socket):
    """A listening socket that keeps at most `MAX_CONNECTIONS` open.

    aiohttp has no such limit, and sees a connection only after its TLS handshake.
    """

    def __init__(self, file_descriptor: int, *, uses_tls: bool) -> None:
        super().__init__(fileno=file_descriptor)
        self._busy_response = b"" if uses_tls else _BUSY_RESPONSE
        self._connections: list[socket.socket] = []

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        self._connections = [other for other in self._connections if other.fileno() >= 0]
        if len(self._connections) < MAX_CONNECTIONS:
            self._connections.append(connection)
            return connection, address
        with connection, suppress(OSError):
            connection.setblocking(False)
            connection.send(self._busy_response)
            connection.recv(1 << 16)  # closing with unread data would reset the connection
        raise ConnectionAbortedError  # asyncio takes this as "nothing to accept"


def bind_listener(settings: WebSettings) -> LimitedListener:
    host, port = settings.address
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    is_dual_stack = host == "::" and socket.has_dualstack_ipv6()
    try:
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=is_dual_stack)
    except OSError as error:
        reason = describe_os_error(error) if (error.errno or 0) > 0 else "No such address"
        part = "port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "address"
        raise SpkstreamError(
            f"Cannot serve the page on {settings.listen}: {reason}. "
            f"Choose another {part} with `listen` under [web]."
        ) from None
    return LimitedListener(listener.detach(), uses_tls=settings.certificate_file is not None)


def create_tls_context(settings: WebSettings) -> ssl.SSLContext | None:
    """None if `settings` has no certificate."""
    if settings.certificate_file is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    key_path = settings.key_file and resolve_secret_path(settings.key_file)
    try:
        # With no password given, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(
            resolve_secret_path(settings.certificate_file), key_path, password=""
        )
    except OSError as error:
        reason = "They do not match" if isinstance(error, ssl.SSLError) else error.strerror
        raise SpkstreamError(
            f"Cannot use the certificate {settings.certificate_file} and its key: {reason}. "
            "Both must be PEM files that the daemon can read, the key without a password."
        ) from None
    return context
