"""The `allow` key of every network listener: the addresses that may send to it."""

from ipaddress import ip_network
from typing import Annotated

from pydantic import BeforeValidator

from spkstream.runtime.network import IpNetwork


def _parse_networks(value: object) -> list[IpNetwork]:
    entries = value if isinstance(value, list | tuple) else [value]
    try:
        return [ip_network(str(entry).strip(), strict=False) for entry in entries]
    except ValueError:
        raise ValueError(
            'list IP addresses or networks, as in ["192.168.1.20", "192.168.2.0/24"]'
        ) from None


AllowedSenders = Annotated[tuple[IpNetwork, ...], BeforeValidator(_parse_networks)]
