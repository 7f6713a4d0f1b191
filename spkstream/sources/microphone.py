"""`mic`, or `mic:` and part of a device's name."""

import asyncio
import os
import sys
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, suppress

from spkstream.audio.framing import FloatArray
from spkstream.codec.pcm import PcmDecoder
from spkstream.config.rooms import RoomSettings
from spkstream.errors import SpkstreamError
from spkstream.sources import capture_process, sound_server
from spkstream.sources.children import kill_process


class MicrophoneSource:
    live = True

    def __init__(self, settings: RoomSettings) -> None:
        self._name_pattern = settings.input.partition(":")[2].strip()
        self._channel = settings.channel
        self._opened_name = ""
        self._monitor = sound_server.DefaultSourceMonitor()

    async def stream(self) -> AsyncGenerator[FloatArray, None]:
        if self._follows_server:
            await self._monitor.verify()
        server_channels = None
        if not self._channel and self._name_pattern.lower() in ("", *sound_server.DEVICE_NAMES):
            server_channels = await sound_server.get_default_channel_count()
        async with AsyncExitStack() as stack:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", capture_process.__name__),
                *(self._name_pattern, str(self._channel or 0), self._opened_name),
                str(server_channels or 0),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,  # ALSA logs every absent device
                process_group=0,  # Ctrl-C is for the parent to handle
            )
            stack.push_async_callback(kill_process, process)
            assert process.stdout
            format_record = await _read_record(process.stdout, capture_process.FORMAT.size)
            rate, channels, block_bytes, name = capture_process.FORMAT.unpack(format_record)
            self._opened_name, watch_task = os.fsdecode(name.rstrip(b"\0")), None
            if self._follows_server:
                await self._monitor.verify()
                watch_task = asyncio.create_task(self._monitor.watch(process.pid))
                stack.push_async_callback(_cancel_task, watch_task)
            decoder = PcmDecoder(rate, channels, self._channel)
            while True:
                block = await _read_record(process.stdout, block_bytes)
                if watch_task and watch_task.done():
                    watch_task.result()
                yield decoder.feed(block)

    @property
    def _follows_server(self) -> bool:
        return self._opened_name in sound_server.DEVICE_NAMES


async def _cancel_task(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


async def _read_record(pipe: asyncio.StreamReader, size_bytes: int) -> bytes:
    with suppress(asyncio.IncompleteReadError):
        if await pipe.readexactly(1) == capture_process.AUDIO:
            return await pipe.readexactly(size_bytes)
    reason = (await pipe.read()).decode(errors="replace")
    raise SpkstreamError(reason or "The microphone's capture process was terminated.")
