"""The service's entry point."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from spkstream.daemon.context import ServiceContext
from spkstream.daemon.node import resolve_node_name
from spkstream.runtime.network import is_loopback
from spkstream.services.wyoming.announcement import announce_ports
from spkstream.services.wyoming.server import ProxyServer


@asynccontextmanager
async def serve(context: ServiceContext) -> AsyncIterator[None]:
    """Listens on every room's proxy port, and announces those that are not on loopback."""
    config, addresses = context.config, context.config.get_proxy_ports()
    async with AsyncExitStack() as stack:
        for room, address in addresses.items():
            await stack.enter_async_context(ProxyServer(context, room).listen(address))
        if config.wyoming.announce and not all(is_loopback(host) for host, _ in addresses.values()):
            node = resolve_node_name(config, context.enrolments.data_directory)
            announcing = context.spawn(announce_ports(node, addresses, config.wyoming.allow))
            stack.callback(announcing.cancel)
        yield
