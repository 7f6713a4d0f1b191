"""A room with a `proxy` and no `input`: its only audio is the commands that the proxy relays."""

import asyncio
from collections.abc import AsyncGenerator

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.config.rooms import RoomSettings
from spkstream.errors import SpkstreamError


class SatelliteSource:
    live = True

    def __init__(self, settings: RoomSettings) -> None:
        if settings.proxy is None:
            raise SpkstreamError('A satellite needs a port: give its room proxy = "HOST:PORT".')

    async def stream(self) -> AsyncGenerator[FloatArray, None]:
        """Yield an empty chunk every second, since the time between commands is not a stall."""
        while True:
            yield np.zeros(0, np.float32)
            await asyncio.sleep(1)
