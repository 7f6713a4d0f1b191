"""A check of the user's speech-to-text server."""

import asyncio

from wyoming.event import async_write_event
from wyoming.info import Describe, Info

from spkstream.config.wyoming import WyomingSettings
from spkstream.errors import SpkstreamError
from spkstream.sources.wyoming_events import CONNECT_TIMEOUT_S, open_connection, read_event


async def check_upstream(settings: WyomingSettings) -> str:
    """Sends `describe` to `settings.upstream`, and returns its address.

    Raises:
        SpkstreamError: The server is unreachable, or offers no speech-to-text.
    """
    address = settings.parse_upstream()
    reader, writer = await open_connection(address)
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            await async_write_event(Describe().event(), writer)
            reply = await read_event(reader)
    except OSError:
        reply = None
    finally:
        writer.close()
    if not (reply and Info.is_type(reply.event.type) and reply.event.data.get("asr")):
        raise SpkstreamError(f"{address} offers no speech-to-text. Check wyoming.upstream.")
    return str(address)
