"""URL parsing and sender allowlists. Errors never quote the URL, which may contain a password."""

import os
import re
from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import NamedTuple
from urllib.parse import unquote

from spkstream.errors import SpkstreamError

LOOPBACK = "127.0.0.1"
IpNetwork = IPv4Network | IPv6Network
_URL = re.compile(
    r"(?:(?P<scheme>[A-Za-z]+)://)?(?:(?P<login>[^/?#]*)@)?"
    r"(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<host>(?:[A-Za-z0-9_-]{1,63}(?:\.|(?![\w-])))*))"
    r"(?::(?P<port>[0-9]{1,5}))?(?P<path>[/?][^@]*)?"
)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Url(NamedTuple):
    scheme: str
    address: Address
    path: str
    username: str | None
    password: str | None


def parse_url(text: str, default_ports: dict[str, int | None]) -> Url:
    """Parse `[SCHEME://][USER[:PASSWORD]@][HOST][:PORT][/PATH]`. The default host is loopback.

    Args:
        text: The URL, with a percent-encoded user name and password.
        default_ports: Each accepted scheme and its default port, or None if the port is required.
            The first key is the default scheme.

    Raises:
        ValueError: The syntax, scheme or port is invalid.
    """
    match, default_scheme = _URL.fullmatch(text), next(iter(default_ports))
    if not match:
        escape_hint = ", and in a password write / ? # @ as %2F %3F %23 %40" if "@" in text else ""
        raise ValueError(f"write it as {default_scheme}://HOST:PORT{escape_hint}")
    scheme = (match["scheme"] or default_scheme).lower()
    if scheme not in default_ports:
        raise ValueError(
            f"it must begin with {' or '.join(f'{name}://' for name in default_ports)}"
        )
    port = int(match["port"]) if match["port"] else default_ports[scheme]
    if not port or port > 65_535:
        raise ValueError(f"it needs a port from 1 to 65535, as in {scheme}://HOST:PORT")
    host = match["ipv6"] or match["host"] or LOOPBACK
    if host.isdecimal():  # the resolver would read a bare port number as an IPv4 address
        raise ValueError(f"write it as {scheme}://HOST:PORT")
    username, _, password = (match["login"] or "").partition(":")
    login = unquote(username) or None, unquote(password) or None
    return Url(scheme, Address(host, port), match["path"] or "", *login)


def is_loopback(host: str) -> bool:
    """Check whether `host` is `localhost` or a loopback address, without a DNS lookup."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def require_allowlist(address: Address, allow: Sequence[IpNetwork], key: str = "allow") -> None:
    """Reject an empty `allow` on a non-loopback `address`. The error names the setting `key`."""
    if not allow and not is_loopback(address.host):
        raise SpkstreamError(
            f"{address} is open to the network, so list who may send to it, "
            f'as in {key} = ["192.168.1.20"].'
        )


def is_sender_allowed(allow: Sequence[IpNetwork], sender: str) -> bool:
    """Check the IP address `sender` against `allow`. An empty list allows only loopback."""
    address = ip_address(sender)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return any(address in network for network in allow) if allow else address.is_loopback


def describe_os_error(error: OSError) -> str:
    """Return the `strerror` text of `error.errno`, which asyncio replaces with its own message."""
    if isinstance(error, TimeoutError):
        return "no answer"
    has_system_errno = error.errno and type(error).__module__ == "builtins"
    return os.strerror(error.errno or 0) if has_system_errno else error.strerror or str(error)
