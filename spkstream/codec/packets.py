"""The packets of a container's audio stream to mono float32 at 16 kHz."""

from collections.abc import Iterator

import av
import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.audio.resample import Resampler
from spkstream.codec.channels import ChannelMixer
from spkstream.errors import SpkstreamError

SUPPORTED_SAMPLE_RATES = range(4_000, 768_001)
MAX_CHANNELS = 64  # FFmpeg's resampler takes no more
MAX_CHUNK_VALUES = 1 << 21  # samples times channels, which bounds memory at high rates
MAX_LOSSY_AMPLITUDE = 2.0  # a corrupt packet can decode to many times full scale


def select_audio_stream(container: av.container.InputContainer) -> av.AudioStream | None:
    """Return the stream that a player would play: the default one, or else the first.

    Streams without a decoder are ignored. FFmpeg's `best` would rank by bit rate instead.
    """
    streams = [stream for stream in container.streams.audio if stream.codec_context]
    defaults = [stream for stream in streams if stream.disposition & av.stream.Disposition.default]
    return next(iter(defaults or streams), None)


class PacketDecoder:
    """Decodes one stream, whose sample rate and channels may change between packets.

    Args:
        stream: The stream that the packets come from.
        chunk_s: The maximum duration of an output chunk, approximately.
        channel: The one channel to use, counting from 1, or None to follow the best.
    """

    def __init__(self, stream: av.AudioStream, *, chunk_s: float, channel: int | None) -> None:
        context = stream.codec_context
        context.thread_count = 1
        if context.name == "flac":  # which otherwise decodes a corrupt frame to noise
            context.options = {"err_detect": "crccheck+explode"}
        self._is_lossy = not context.codec.lossless
        self._chunk_s, self._channel = chunk_s, channel
        self._converter: _FrameConverter | None = None
        self.decoded_s = 0.0
        """The total duration of the frames decoded so far."""

    def decode(self, packet: av.Packet) -> list[FloatArray] | None:
        """Return the chunks that `packet` completes, or None if it is corrupt and was skipped."""
        try:
            frames = packet.decode()
        except av.FFmpegError:
            return None
        chunks: list[FloatArray] = []
        for frame in frames:
            assert isinstance(frame, av.AudioFrame)
            if frame.sample_rate not in SUPPORTED_SAMPLE_RATES:
                raise SpkstreamError(
                    f"The audio's sample rate is {frame.sample_rate} Hz, outside 4 to 768 kHz. "
                    "Is it damaged?"
                )
            if frame.layout.nb_channels > MAX_CHANNELS:
                raise SpkstreamError(
                    f"The audio has {frame.layout.nb_channels} channels, more than {MAX_CHANNELS}. "
                    "Is it damaged?"
                )
            if self._converter is None or self._converter.frame_format != _get_format(frame):
                chunks += self.flush()
                self._converter = _FrameConverter(
                    frame, self._chunk_s, self._channel, clip=self._is_lossy
                )
            chunks += self._converter.convert(frame)
            self.decoded_s += frame.samples / frame.sample_rate
        return chunks

    def flush(self) -> list[FloatArray]:
        """Return the buffered samples, at the end of the stream."""
        converter, self._converter = self._converter, None
        return list(converter.flush()) if converter else []


def _get_format(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name


class _FrameConverter:
    """Joins frames of the first one's format into chunks, mixes them to mono and resamples."""

    def __init__(
        self, first_frame: av.AudioFrame, chunk_s: float, channel: int | None, *, clip: bool
    ) -> None:
        sample_rate, channel_count = first_frame.sample_rate, first_frame.layout.nb_channels
        chunk_samples = min(round(chunk_s * sample_rate), MAX_CHUNK_VALUES // channel_count)
        self.frame_format, self._clip = _get_format(first_frame), clip
        # Interleaved, since PyAV miscounts the planes of eight or more channels.
        self._fifo = av.AudioResampler("flt", frame_size=chunk_samples)
        self._mixer = ChannelMixer(sample_rate, channel_count, channel)
        self._resampler = Resampler(sample_rate)

    def convert(self, frame: av.AudioFrame | None) -> Iterator[FloatArray]:
        for chunk in self._fifo.resample(frame):
            samples = chunk.to_ndarray().astype(np.float32, copy=False).reshape(chunk.samples, -1)
            if not np.isfinite(samples).all():
                samples = np.nan_to_num(samples, posinf=0, neginf=0)
            if self._clip:
                samples = np.clip(samples, -MAX_LOSSY_AMPLITUDE, MAX_LOSSY_AMPLITUDE)
            yield self._resampler.feed(self._mixer.feed(samples))

    def flush(self) -> Iterator[FloatArray]:
        yield from self.convert(None)
        yield self._resampler.feed(self._mixer.flush())
        yield self._resampler.flush()
