"""An audio file, played in real time or as fast as the room consumes it."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import closing
from pathlib import Path

from spkstream.audio.framing import BLOCK_SAMPLES, SAMPLE_RATE, FloatArray
from spkstream.codec.decoding import decode_recording
from spkstream.config.rooms import RoomSettings
from spkstream.errors import SpkstreamError
from spkstream.runtime.threads import WorkerThread


class FileSource:
    live = False

    def __init__(self, settings: RoomSettings, *, fast: bool) -> None:
        self._settings, self._fast = settings, fast
        self._path = Path(settings.input).expanduser()
        if not (self._path.suffix or "/" in settings.input or self._path.exists()):
            raise SpkstreamError(
                f"There is no file {settings.input!r}. A microphone is `mic`, or `mic:` and part "
                "of its name."
            )
        if not self._path.is_fifo():
            # A wrong path is reported now, before anything waits for a subscriber.
            with closing(
                decode_recording(self._path, settings.input, channel=settings.channel)
            ) as chunks:
                next(chunks)

    async def stream(self) -> AsyncGenerator[FloatArray, None]:
        chunk_s = 20.0 if self._fast else 1.0
        chunks = decode_recording(
            self._path, self._settings.input, chunk_s=chunk_s, channel=self._settings.channel
        )
        started_at, played_samples = time.monotonic(), 0
        with WorkerThread("file") as worker:
            while (chunk := await worker.call(lambda: next(chunks, None))) is not None:
                if self._fast:
                    yield chunk
                    continue
                while len(chunk):
                    missing_samples = BLOCK_SAMPLES - played_samples % BLOCK_SAMPLES
                    block, chunk = chunk[:missing_samples], chunk[missing_samples:]
                    played_samples += len(block)
                    await asyncio.sleep(
                        started_at + played_samples / SAMPLE_RATE - time.monotonic()
                    )
                    yield block
