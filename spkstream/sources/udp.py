"""`udp://HOST:PORT`: headerless 16-bit PCM, as ESPHome devices send it."""

import asyncio
import socket
from collections.abc import AsyncGenerator
from contextlib import closing, suppress

from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.codec.pcm import PcmDecoder
from spkstream.config.rooms import RoomSettings
from spkstream.errors import SpkstreamError
from spkstream.runtime.network import describe_os_error, is_sender_allowed, require_allowlist
from spkstream.sources.arrival import STANDARD_RATES, RateVerifier
from spkstream.sources.remote import FloodError, SpeedLimiter, parse_input_url

MAX_DATAGRAM_BYTES = 65_535
POLL_INTERVAL_S = 0.02
MAX_DATAGRAMS_PER_POLL = 100  # the kernel drops the rest of a flood, at no cost to other rooms
REFUSAL_DELAY_S = 2.0  # how long an allowed sender has to appear before another is reported
MIN_RATE_DEVIATION = 0.05  # tells 44.1 kHz from 48 kHz


class UdpSource:
    live = True

    def __init__(self, settings: RoomSettings) -> None:
        self._settings, self._limiter = settings, SpeedLimiter()
        self._verifier = RateVerifier(self._describe_mismatch, MIN_RATE_DEVIATION)
        self.address = parse_input_url(settings, {"udp": None}).address
        require_allowlist(self.address, settings.allow)

    async def stream(self) -> AsyncGenerator[FloatArray, None]:
        loop, settings = asyncio.get_running_loop(), self._settings
        decoder = PcmDecoder(settings.rate, settings.channels, settings.channel)
        active_sender, opened_at = None, loop.time()
        self._verifier.reset()
        with await self.bind() as udp_socket, closing(_DatagramReader(udp_socket)) as reader:
            while True:
                payload = bytearray()
                for data, sender in await reader.receive(self._verifier.idle_timeout_s):
                    # Two senders' packets, interleaved, would be noise, so the first one wins.
                    if active_sender is None and is_sender_allowed(settings.allow, sender):
                        active_sender = sender
                    if sender == active_sender:
                        payload += data[: len(data) - len(data) % (2 * settings.channels)]
                    elif active_sender is None and loop.time() - opened_at > REFUSAL_DELAY_S:
                        raise SpkstreamError(f"Audio from {sender} is refused. Add it to `allow`.")
                samples = decoder.feed(bytes(payload))
                try:
                    if not self._limiter.admit(samples):
                        continue
                except FloodError as error:
                    raise SpkstreamError(self._verifier.mismatch or str(error)) from None
                if len(blocks := self._verifier.feed(samples, settings.rate, loop.time())):
                    yield blocks

    async def bind(self) -> socket.socket:
        """Return a non-blocking socket on the room's address. Raises `SpkstreamError`."""
        loop, udp_socket = asyncio.get_running_loop(), None
        try:
            family, socket_type, _, _, address = (
                await loop.getaddrinfo(*self.address, type=socket.SOCK_DGRAM)
            )[0]
            udp_socket = socket.socket(family, socket_type)
            udp_socket.setblocking(False)
            udp_socket.bind(address)
        except OSError as error:
            if udp_socket:
                udp_socket.close()
            raise SpkstreamError(
                f"Cannot listen on {self.address}: {describe_os_error(error)}."
            ) from None
        return udp_socket

    def _describe_mismatch(self, measured_rate: int) -> str:
        settings = self._settings
        other_channels = 2 if settings.channels == 1 else 1
        other_rate = measured_rate * settings.channels // other_channels
        alternative = ""
        if other_rate in STANDARD_RATES and other_rate >= SAMPLE_RATE:
            alternative = f" (or rate = {other_rate} and channels = {other_channels})"
        return (
            f"Audio arrives at {measured_rate} Hz, not at the room's sample rate. "
            f"Set rate = {measured_rate}{alternative} for this room, or change the sender."
        )


class _DatagramReader:
    """Stays registered with the event loop, since registering costs more than reading a packet."""

    def __init__(self, udp_socket: socket.socket) -> None:
        self._socket, self._loop = udp_socket, asyncio.get_running_loop()
        self._datagrams: list[tuple[bytes, str]] = []
        self._has_datagrams = asyncio.Event()
        self._loop.add_reader(udp_socket.fileno(), self._read_datagrams)

    async def receive(self, timeout_s: float | None) -> list[tuple[bytes, str]]:
        """Return the queued datagrams and their senders, waiting up to `timeout_s` for one."""
        has_datagrams = self._has_datagrams
        timer = None if timeout_s is None else self._loop.call_later(timeout_s, has_datagrams.set)
        await has_datagrams.wait()
        if timer:
            timer.cancel()
        if len(self._datagrams) == MAX_DATAGRAMS_PER_POLL:
            await asyncio.sleep(POLL_INTERVAL_S)
            self._loop.add_reader(self._socket.fileno(), self._read_datagrams)
        has_datagrams.clear()
        datagrams, self._datagrams = self._datagrams, []
        return datagrams

    def close(self) -> None:
        self._loop.remove_reader(self._socket.fileno())

    def _read_datagrams(self) -> None:
        with suppress(BlockingIOError):
            while len(self._datagrams) < MAX_DATAGRAMS_PER_POLL:
                data, address = self._socket.recvfrom(MAX_DATAGRAM_BYTES)
                self._datagrams.append((data, address[0]))
                self._has_datagrams.set()
            self.close()  # until `receive` has taken them
