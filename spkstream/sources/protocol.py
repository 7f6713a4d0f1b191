"""The interface between a source and the daemon."""

from collections.abc import AsyncGenerator, Hashable
from typing import Protocol, runtime_checkable

from spkstream.audio.framing import FloatArray

OPEN_TIMEOUT_S = 8.0  # a live source yields its first chunk or raises within this time


class Source(Protocol):
    @property
    def live(self) -> bool:
        """A live source has no backpressure, and is reopened when it fails, ends or stalls.

        Any other is read once, as fast as the room consumes it, and the room ends with it.
        """

    def stream(self) -> AsyncGenerator[FloatArray, None]:
        """Open the input, yield chunks of mono 16 kHz audio, and release it when closed.

        Raises `SpkstreamError` with a reason that is safe to publish, so without a password.
        Chunks that end on 100 ms block boundaries minimise latency and CPU.
        """


@runtime_checkable
class PersistentSource(Source, Protocol):
    """A source whose input cannot be reopened, so it stays open across mutes and reloads."""

    @property
    def reuse_key(self) -> Hashable:
        """Equal for two sources if one can replace the other."""

    def close(self) -> None:
        """Release the input permanently."""
