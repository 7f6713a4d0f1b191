"""16-bit PCM from a pipe, raw or behind a WAV header."""

import asyncio
import io
import wave
from collections.abc import AsyncGenerator, Iterator

from spkstream.audio.framing import FloatArray
from spkstream.codec.pcm import PcmDecoder
from spkstream.config.rooms import RoomSettings
from spkstream.errors import SpkstreamError
from spkstream.runtime.threads import WorkerThread

READ_BYTES = 1 << 18
_ENCODED_SIGNATURES = (
    b"OggS",
    b"fLaC",
    b"ID3\x03",
    b"ID3\x04",
    b"\x1a\x45\xdf\xa3",
    b"FORM",
    b"caff",
    b"RF64",
)


class StandardInputSource:
    """A pipe cannot be reopened, so a second `stream` resumes where the first was cancelled."""

    live = False
    reuse_key = "-"

    def __init__(self, settings: RoomSettings) -> None:
        # Not sys.stdin: Python aborts at exit if a thread is still blocked reading that.
        self._chunks = read_pcm(io.BufferedReader(io.FileIO(0, closefd=False)), settings)
        self._pending_read: asyncio.Future[FloatArray | None] | None = None

    async def stream(self) -> AsyncGenerator[FloatArray, None]:
        with WorkerThread("standard input") as worker:
            while True:
                self._pending_read = self._pending_read or asyncio.wrap_future(
                    worker.submit(lambda: next(self._chunks, None))
                )
                chunk, self._pending_read = await asyncio.shield(self._pending_read), None
                if chunk is None:
                    return
                yield chunk

    def close(self) -> None:
        """Leave the descriptor open: it belongs to the process."""


def read_pcm(pipe: io.BufferedReader, settings: RoomSettings) -> Iterator[FloatArray]:
    """Yield mono 16 kHz chunks until the end of `pipe`, whatever length a WAV header declares."""
    rate, channels, prefix = settings.rate, settings.channels, pipe.peek(4)
    width = 0 if prefix.startswith(_ENCODED_SIGNATURES) else 2
    if prefix.startswith(b"RIFF"):
        try:
            with wave.open(pipe, "rb") as header:
                channels, width, rate, *_ = header.getparams()
        except (wave.Error, EOFError, RuntimeError, OSError):
            width = 0
    if width != 2 or not 8_000 <= rate <= 192_000 or channels > 64:
        raise SpkstreamError(
            "Standard input takes 16-bit PCM only, raw or as plain WAV, from 8 to 192 kHz. "
            "Give other audio as --input FILE."
        )
    decoder = PcmDecoder(rate, channels, settings.channel)
    while data := pipe.read1(READ_BYTES):
        yield decoder.feed(data)
    yield decoder.flush()
