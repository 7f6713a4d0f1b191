"""Serves the page and the HTTP API for as long as the daemon runs."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from aiohttp import web

from spkstream.daemon.context import ServiceContext
from spkstream.errors import SpkstreamError
from spkstream.services.web import limits
from spkstream.services.web.app import create_app
from spkstream.services.web.link import PageLinks
from spkstream.services.web.listener import bind_listener, create_tls_context

SHUTDOWN_TIMEOUT_S = 0.1
log = logging.getLogger(__name__)
# aiohttp logs a malformed request with its bytes, which may hold the token.
_DISABLED_LOGGER = logging.Logger(__name__, logging.CRITICAL)


@asynccontextmanager
async def serve(context: ServiceContext, page: PageLinks) -> AsyncIterator[None]:
    """Records in `page` where it listens. Only an address that the user set must be free."""
    settings = context.config.web
    tls_context = create_tls_context(settings)
    async with AsyncExitStack() as stack:
        try:
            listener = stack.enter_context(bind_listener(settings))
        except SpkstreamError as error:
            if "listen" in settings.model_fields_set:
                raise
            page.error_reason = f"{error} The daemon runs without it."
            log.warning("%s", page.error_reason)
        else:
            runner = web.AppRunner(
                create_app(context),
                access_log=None,
                logger=_DISABLED_LOGGER,
                handler_cancellation=True,  # a client that disconnects cancels its action
                keepalive_timeout=limits.IDLE_TIMEOUT_S,
                auto_decompress=False,
                shutdown_timeout=SHUTDOWN_TIMEOUT_S,
            )
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            assert runner.server
            # `web.SockSite` is the same call, but has no parameter for the handshake's timeout.
            server = await asyncio.get_running_loop().create_server(
                runner.server,
                sock=listener,
                ssl=tls_context,
                ssl_handshake_timeout=limits.IDLE_TIMEOUT_S if tls_context else None,
            )
            stack.callback(server.close)
            page.settings = settings
            await _announce_page(page, str(settings.listen))
        yield


async def _announce_page(page: PageLinks, address: str) -> None:
    """The token goes to a terminal, and never to a log."""
    if sys.stderr.isatty():
        with suppress(SpkstreamError):
            links = (await asyncio.to_thread(page.get_links))["links"]
            print(f"The page: {links[0]}", file=sys.stderr)
            return
    log.info("The page is on %s. `spkstream web` prints the link to it.", address)
