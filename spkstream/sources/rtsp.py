"""`rtsp://` and `rtsps://`: the audio of a camera, or of go2rtc."""

import errno
import ssl
from collections.abc import AsyncGenerator, Generator, Iterator
from urllib.parse import quote

import av

from spkstream.audio.block_buffer import BlockBuffer
from spkstream.audio.framing import FloatArray
from spkstream.codec.packets import PacketDecoder, select_audio_stream
from spkstream.config.rooms import RoomSettings
from spkstream.config.secrets import resolve_password
from spkstream.errors import SpkstreamError
from spkstream.runtime.threads import WorkerThread
from spkstream.sources.remote import SpeedLimiter, parse_input_url

# These only free the thread: the daemon times out sooner.
OPEN_TIMEOUT_S, READ_TIMEOUT_S = 6.0, 5.0
MAX_CONSECUTIVE_CORRUPT_PACKETS = 100
PACKET_S = 0.02
_OPTIONS = {
    "rtsp_transport": "tcp",  # no lost packets, and no port to open
    "allowed_media_types": "audio",  # the camera sends no video
    "analyzeduration": "100000",  # microseconds; the stream's description names its codec
}


class RtspSource:
    live = True

    def __init__(self, settings: RoomSettings) -> None:
        url = parse_input_url(settings, {"rtsp": 554, "rtsps": 322})
        password = resolve_password(settings.password_file, settings.password, url.password)
        if password and not url.username:
            raise SpkstreamError("A password needs a user, as in rtsp://USER@HOST/PATH.")
        login = ":".join(quote(part or "", safe="") for part in (url.username, password))
        self._url = f"{url.scheme}://{f'{login}@' if url.username else ''}{url.address}{url.path}"
        self._address = url.address  # all that is ever shown: some cameras take a secret as path
        self._options = dict(_OPTIONS)
        if url.scheme == "rtsps":
            self._options["tls_verify"] = str(int(settings.verify_certificate))
            if ca_file := ssl.get_default_verify_paths().cafile:
                self._options["ca_file"] = ca_file
        self._channel, self._limiter = settings.channel, SpeedLimiter()

    async def stream(self) -> AsyncGenerator[FloatArray, None]:
        blocks = self._read_blocks()
        with WorkerThread("rtsp") as worker:
            try:
                while (block := await worker.call(lambda: next(blocks, None))) is not None:
                    if self._limiter.admit(block):
                        yield block
            finally:
                worker.submit(blocks.close)  # after the read that may still be blocked

    def _read_blocks(self) -> Generator[FloatArray, None, None]:
        try:
            with av.open(
                self._url,
                "r",
                "rtsp",
                container_options=self._options,
                timeout=(OPEN_TIMEOUT_S, READ_TIMEOUT_S),
            ) as camera:
                yield from self._decode_blocks(camera)
        except av.FFmpegError as error:
            raise SpkstreamError(self._describe_error(error)) from None

    def _decode_blocks(self, camera: av.container.InputContainer) -> Iterator[FloatArray]:
        if (stream := select_audio_stream(camera)) is None:
            raise SpkstreamError(f"{self._address} offers no audio that can be decoded.")
        decoder = PacketDecoder(stream, chunk_s=PACKET_S, channel=self._channel)
        block_buffer, corrupt_count = BlockBuffer(), 0
        for packet in camera.demux(stream):
            chunks = decoder.decode(packet)
            corrupt_count = corrupt_count + 1 if chunks is None else 0
            if corrupt_count > MAX_CONSECUTIVE_CORRUPT_PACKETS:
                raise SpkstreamError(f"{self._address} sends audio that cannot be decoded.")
            for chunk in chunks or ():
                if len(blocks := block_buffer.feed(chunk)):
                    yield blocks.ravel()

    def _describe_error(self, error: av.FFmpegError) -> str:
        """Never `str(error)`, which holds the URL."""
        if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
            return f"{self._address} refuses the login. Check the user and the password."
        if isinstance(error, av.HTTPNotFoundError):
            return f"{self._address} has no stream at that path."
        if isinstance(error, av.InvalidDataError | av.HTTPError):  # asked to play no track at all
            return f"{self._address} will not play ({error.strerror}). Is the camera's audio on?"
        if error.errno == errno.EIO and self._options.get("tls_verify") == "1":
            return (
                f"No trusted connection to {self._address}. If the camera signs its own "
                "certificate, set verify_certificate = false."
            )
        cause = "no answer" if isinstance(error, av.ExitError) else error.strerror
        return f"Cannot read from {self._address}: {cause}."
