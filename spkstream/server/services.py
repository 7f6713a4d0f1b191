"""Starts the configured services in order. They stop in reverse order, after the rooms.

A service that is not configured is never imported, which keeps the daemon's memory small.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from spkstream.daemon.context import ServiceContext
from spkstream.daemon.location.locator import MESSAGE_TYPES
from spkstream.services import control, stdout, zeromq
from spkstream.services.web.link import PageLinks


def create_services(context: ServiceContext) -> Iterator[AbstractAsyncContextManager[object]]:
    """Yield each configured service, for the caller to enter before it takes the next."""
    config, options = context.config, context.options
    page = PageLinks(context.enrolments.data_directory)

    async def get_page_links(renew: bool = False) -> dict[str, Any]:
        return await asyncio.to_thread(page.get_links, renew)

    context.controls.register("page_links", get_page_links)
    if not options.fast_replay:
        yield control.serve(context)
    yield zeromq.serve(context)
    if options.print_as:
        yield stdout.serve(context)
    if config.mqtt.url and _is_section_allowed(context, "mqtt"):
        from spkstream.services.mqtt.service import serve as serve_mqtt

        yield serve_mqtt(context)
    yield _run_locator(context)  # stops before MQTT, which then publishes its last placements
    if _is_section_allowed(context, "wyoming") and config.get_proxy_ports():
        from spkstream.services.wyoming.service import serve as serve_wyoming

        yield serve_wyoming(context)
    if config.web.listen and _is_section_allowed(context, "web"):
        from spkstream.services.web.service import serve as serve_web

        yield serve_web(context, page)


def _is_section_allowed(context: ServiceContext, section: str) -> bool:
    """A replay runs a section's service only if the file given with `--config` has the section."""
    is_requested = context.options.config_given and section in context.config.model_fields_set
    return is_requested or not context.options.replay


@asynccontextmanager
async def _run_locator(context: ServiceContext) -> AsyncIterator[None]:
    locator, backpressure = context.locator, context.options.fast
    task = context.spawn(locator.resolve_claims_forever())
    async with context.deliver(locator.handle_messages, MESSAGE_TYPES, backpressure=backpressure):
        yield
    task.cancel()
    locator.resolve_claims()
