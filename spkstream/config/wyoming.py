"""The `[wyoming]` section."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, Field

from spkstream.config.section import Section
from spkstream.config.senders import AllowedSenders
from spkstream.errors import SpkstreamError
from spkstream.runtime.network import LOOPBACK, Address, parse_url, require_allowlist

DEFAULT_PROXY_ADDRESS = Address(LOOPBACK, 10_350)


def parse_endpoint(endpoint: str) -> Address:
    return parse_url(endpoint, {"tcp": None, "wyoming": None}).address


def _validate_endpoint(endpoint: str) -> str:
    parse_endpoint(endpoint)
    return endpoint


Endpoint = Annotated[str, AfterValidator(_validate_endpoint)]


class WyomingSettings(Section):
    upstream: Endpoint | None = None
    allow: AllowedSenders = ()
    announce: bool = True
    name_prefix: bool = False
    wait_s: float = Field(default=1.0, ge=0, le=60)
    expire_s: float = Field(default=10.0, ge=1, le=60)

    def parse_upstream(self) -> Address:
        """Returns the address of `upstream`, which must be set."""
        return parse_endpoint(self.upstream or "")

    def resolve_proxy_addresses(self, proxies: Mapping[str, str | None]) -> dict[str, Address]:
        """Returns the listening address of each room that has a proxy.

        Args:
            proxies: Each room's `proxy` setting. If `upstream` is set and all are None, the first
                room gets `DEFAULT_PROXY_ADDRESS`.
        """
        addresses = {room: parse_endpoint(proxy) for room, proxy in proxies.items() if proxy}
        if self.upstream is None:
            if addresses:
                raise SpkstreamError(
                    "A room has a proxy, so name your speech-to-text server, "
                    'as in upstream = "tcp://127.0.0.1:10300" under [wyoming].'
                )
            return {}
        addresses = addresses or {next(iter(proxies)): DEFAULT_PROXY_ADDRESS}
        for address in addresses.values():
            require_allowlist(address, self.allow, "wyoming.allow")
            if address == self.parse_upstream():
                raise SpkstreamError(f"{address} is both a proxy and its upstream. Change one.")
        return addresses
