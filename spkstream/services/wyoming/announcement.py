"""Announces proxy ports by zeroconf (mDNS), so that Home Assistant discovers them."""

import asyncio
import hashlib
import logging
import socket
from collections.abc import Mapping, Sequence
from ipaddress import ip_address, ip_interface

import ifaddr
import zeroconf
from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

from spkstream.runtime.network import Address, IpNetwork

SERVICE_TYPE = "_wyoming._tcp.local."
POLL_INTERVAL_S = 10.0  # at boot, the daemon may start before DHCP has assigned an address
log = logging.getLogger(__name__)


def list_announced_hosts(host: str, allow: Sequence[IpNetwork]) -> list[str]:
    """Returns the addresses of the interfaces on which a socket bound to `host` is announced.

    These are the interfaces whose subnet overlaps `allow`. That excludes, say, a Docker bridge,
    whose address a client on the LAN cannot reach.
    """
    bound = {ip_address(result[4][0]) for result in socket.getaddrinfo(host, None)}
    wildcard_versions = {address.version for address in bound if address.is_unspecified}
    interfaces = {
        ip_interface((entry.ip if isinstance(entry.ip, str) else entry.ip[0], entry.network_prefix))
        for adapter in ifaddr.get_adapters()
        for entry in adapter.ips
    }
    return sorted(
        str(interface.ip)
        for interface in interfaces
        if (interface.ip in bound or interface.version in wildcard_versions)
        and not (interface.ip.is_loopback or interface.ip.is_link_local)
        and any(interface.network.overlaps(network) for network in allow)
    )


def _create_service_info(instance: str, room: str, host: str, port: int) -> AsyncServiceInfo:
    # Home Assistant identifies a port by this name, so it depends on no address. Its limit is 63
    # bytes.
    digest = hashlib.sha256(f"{instance}/{room}".encode()).hexdigest()[:8]
    label = f"spkstream-{room[:40]}-{digest}"
    return AsyncServiceInfo(
        SERVICE_TYPE,
        f"{label}.{SERVICE_TYPE}",
        server=f"{label}.local.",
        parsed_addresses=[host],
        port=port,
    )


async def _announce_on_interface(instance: str, host: str, ports: Mapping[str, int]) -> None:
    """Announces the port of each room on the interface `host`, until cancelled."""
    try:
        async with AsyncZeroconf(interfaces=[host]) as responder:
            for room, port in ports.items():
                info = _create_service_info(instance, room, host, port)
                await responder.async_register_service(info, cooperating_responders=True)
            await asyncio.Event().wait()
    except (OSError, RuntimeError, zeroconf.Error) as error:
        log.warning("Cannot announce the proxy by zeroconf on %s: %r", host, error)


def _group_ports_by_host(
    addresses: Mapping[str, Address], allow: Sequence[IpNetwork]
) -> dict[str, dict[str, int]]:
    ports_by_host: dict[str, dict[str, int]] = {}
    for room, address in addresses.items():
        for host in list_announced_hosts(address.host, allow):
            ports_by_host.setdefault(host, {})[room] = address.port
    return ports_by_host


async def announce_ports(
    instance: str, addresses: Mapping[str, Address], allow: Sequence[IpNetwork]
) -> None:
    """Announces each port until cancelled, and follows changes of this machine's addresses.

    Args:
        instance: A stable name that no other daemon on the network has.
        addresses: The listening address of each room's port.
        allow: The networks whose clients may connect.
    """
    tasks: dict[str, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as group:
        while True:
            try:
                ports_by_host = await asyncio.to_thread(_group_ports_by_host, addresses, allow)
            except OSError:  # a host name does not resolve at present
                ports_by_host = {}
            for host in tasks.keys() - ports_by_host.keys():
                tasks.pop(host).cancel()
            for host in ports_by_host.keys() - tasks.keys():
                announcing = _announce_on_interface(instance, host, ports_by_host[host])
                tasks[host] = group.create_task(announcing)
            await asyncio.sleep(POLL_INTERVAL_S)
