"""Audio files of any common format to mono float32 at 16 kHz, past any damage."""

import io
import logging
import math
import os
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np

from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.codec.damage import DamageEstimator
from spkstream.codec.packets import PacketDecoder, select_audio_stream
from spkstream.codec.sections import FileSection, split_sections
from spkstream.errors import SpkstreamError

MAX_RECORDING_DURATION_S = 3600
MAX_CONSECUTIVE_DEMUX_ERRORS = 100
_CONTAINER_OPTIONS = {
    "protocol_whitelist": "file",  # a playlist with an audio suffix must not reach the network
    "max_probe_packets": "1",  # else FFmpeg searches the first megabytes of PCM for other codecs
}
# Bytes per packet. Each packet has a fixed cost, but FFmpeg searches all of the first for codecs.
_PCM_WAV_OPTIONS = {"max_size": "32768"}
_PIPE_OPTIONS = {"ignore_length": "1"}  # a WAV header in a pipe precedes knowledge of the length
log = logging.getLogger(__name__)


def decode_recording(
    recording: Path | bytes | BinaryIO,
    label: str,
    *,
    chunk_s: float = 10.0,
    channel: int | None = None,
    max_duration_s: float = math.inf,
    on_warning: Callable[[str], None] = log.warning,
) -> Generator[FloatArray, None, None]:
    """Yield the default audio track as non-empty chunks of finite samples, in bounded memory.

    Args:
        recording: A path, a file's content, or a seekable binary file.
        label: What errors and warnings call the recording.
        chunk_s: The maximum duration of a chunk, approximately.
        channel: The one channel to use, counting from 1, or None to follow the best.
        max_duration_s: A longer recording raises an error.
        on_warning: Called once, after the last chunk, if damaged audio was skipped.

    Raises:
        SpkstreamError: The recording is unreadable, too long, without audio, or mostly corrupt.
    """
    reader, sample_count = _SectionReader(label, chunk_s, channel, max_duration_s), 0
    try:
        with closing(_open_sections(recording, label)) as sections:
            for section in sections:
                for chunk in reader.decode_section(section):
                    if len(chunk):
                        sample_count += len(chunk)
                        _check_duration(sample_count / SAMPLE_RATE, max_duration_s, label)
                        yield chunk
    except OSError as error:
        raise SpkstreamError(f"Cannot read {label}: {error.strerror}.") from None
    except av.FFmpegError as error:  # a format that the decoder accepts and the converter does not
        raise SpkstreamError(f"{label} cannot be converted to mono: {error.strerror}.") from None
    decoded_s = sample_count / SAMPLE_RATE
    if not sample_count and (reader.unreadable_count or reader.corrupt_s):
        raise SpkstreamError(
            f"{label} is not audio that can be decoded, or its header or index is damaged. "
            "Use WAV, FLAC, MP3, M4A, Opus or WebM."
        )
    if not sample_count:
        raise SpkstreamError(f"{label} holds no audio. Give a recording.")
    if reader.corrupt_s > decoded_s:  # the remainder may well be another speaker's
        raise SpkstreamError(
            f"{label} is too damaged to use: {decoded_s:.1f} s can be decoded, and about "
            f"{reader.skipped_s:.1f} s cannot. Give another copy."
        )
    losses = [f"about {max(reader.skipped_s, 0.1):.1f} s"] if reader.skipped_s else []
    if reader.unreadable_count:
        losses.append("a part of unknown duration")
    if losses:
        on_warning(
            f"{label} is damaged or incomplete: skipped {' and '.join(losses)}, "
            f"and decoded {decoded_s:.1f} s."
        )


def read_audio(
    recording: str | os.PathLike[str] | bytes,
    *,
    label: str | None = None,
    on_warning: Callable[[str], None] = log.warning,
) -> FloatArray:
    """Return a whole recording of up to an hour as mono float32 at 16 kHz.

    Args:
        recording: A path, or a file's content.
        label: What errors and warnings call the recording; by default its path.
        on_warning: Called once if damaged audio was skipped.
    """
    source = recording if isinstance(recording, bytes) else Path(recording)
    label = label or ("The recording" if isinstance(source, bytes) else str(source))
    chunks = decode_recording(
        source, label, max_duration_s=MAX_RECORDING_DURATION_S, on_warning=on_warning
    )
    return np.concatenate(list(chunks))


def probe_duration_s(path: Path) -> float | None:
    """Return the duration that a regular file's headers declare, or None if it is unknown."""
    duration_s = 0.0
    with suppress(av.FFmpegError, OSError, SpkstreamError):
        for section in _open_sections(path, str(path)) if path.is_file() else ():
            with _open_container(section) as container:
                duration_s += (container.duration or 0) / av.time_base
    return duration_s or None


def _open_sections(
    recording: Path | bytes | BinaryIO, label: str
) -> Generator[FileSection | str, None, None]:
    """Yield inputs for `av.open`: the sections of a seekable file, or the URL of a pipe."""
    if not isinstance(recording, Path):
        file = io.BytesIO(recording) if isinstance(recording, bytes) else recording
        yield from _split_nonempty(file, "", label)
    elif recording.is_fifo() or recording.is_char_device():
        yield f"file:{recording}"
    else:
        with recording.open("rb") as file:
            yield from _split_nonempty(file, f"audio{recording.suffix}", label)


def _split_nonempty(file: BinaryIO, name: str, label: str) -> Iterator[FileSection]:
    if not file.seek(0, io.SEEK_END):
        raise SpkstreamError(f"{label} is empty. Give a recording.")
    return split_sections(file, name)


class _SectionReader:
    """Decodes the sections of one recording, and totals what it had to skip."""

    def __init__(
        self, label: str, chunk_s: float, channel: int | None, max_duration_s: float
    ) -> None:
        self._label, self._chunk_s, self._channel = label, chunk_s, channel
        self._max_duration_s = max_duration_s
        self.skipped_s = self.corrupt_s = 0.0
        self.unreadable_count = 0

    def decode_section(self, section: FileSection | str) -> Iterator[FloatArray]:
        try:
            container = _open_container(section)
        except av.FFmpegError:
            self.unreadable_count += 1
            return
        with container:
            # A declared duration can be an estimate, so only a clear excess is refused unread.
            declared_s = (container.duration or 0) / av.time_base
            _check_duration(declared_s / 2, self._max_duration_s, self._label)
            if (stream := select_audio_stream(container)) is None:
                return
            decoder = PacketDecoder(stream, chunk_s=self._chunk_s, channel=self._channel)
            damage = DamageEstimator(container, stream)
            for packet in self._demux_past_errors(container, stream):
                chunks = decoder.decode(packet)
                if packet.size:
                    damage.add_packet(packet, is_valid=chunks is not None)
                yield from chunks or ()
            yield from decoder.flush()
            self.skipped_s += damage.estimate_skipped_s(decoder.decoded_s)
            self.corrupt_s += damage.corrupt_s

    def _demux_past_errors(
        self, container: av.container.InputContainer, stream: av.AudioStream
    ) -> Iterator[av.Packet]:
        """Most demuxers resynchronise when they are called again after an error."""
        error_count = 0
        while error_count < MAX_CONSECUTIVE_DEMUX_ERRORS:
            try:
                for packet in container.demux(stream):
                    error_count = 0 if packet.size else error_count
                    yield packet
            except av.FFmpegError:
                error_count += 1
            else:
                return
        self.unreadable_count += 1


def _open_container(section: FileSection | str) -> av.container.InputContainer:
    if isinstance(section, str):
        warnings.filterwarnings("ignore", ".*did not use.*ignore_length", module=__name__)
        return av.open(section, "r", container_options=_CONTAINER_OPTIONS | _PIPE_OPTIONS)
    # Not for compressed WAV, where one corrupt byte loses the whole packet.
    options = _PCM_WAV_OPTIONS if section.is_pcm_wav else {}
    return av.open(section, "r", container_options=_CONTAINER_OPTIONS | options)


def _check_duration(duration_s: float, max_duration_s: float, label: str) -> None:
    if duration_s > max_duration_s:
        raise SpkstreamError(
            f"{label} is longer than {max_duration_s / 60:.0f} minutes. Cut it shorter, "
            "or play it with `spkstream run --input`."
        )
