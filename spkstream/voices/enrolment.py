"""Converts a user's audio to the stored form, in memory that does not depend on its length."""

import hashlib
import io
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
import numpy as np

from spkstream.audio.framing import FRAMES_PER_S, SAMPLE_RATE, FloatArray
from spkstream.codec.decoding import decode_recording
from spkstream.codec.pcm import FULL_SCALE
from spkstream.errors import SpkstreamError
from spkstream.progress import Progress, ProgressCallback
from spkstream.segmentation.speech import SpeechMeter
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.manifest import MAX_SOURCE_LENGTH, Recording
from spkstream.voices.people import MAX_ENROLMENT_S, validate_duration
from spkstream.voices.speech_sample import LabelledRecording
from spkstream.voices.store import Addition, EncodedRecording, compute_checksum
from spkstream.voices.upload import open_temporary_file

REQUESTED_SPEECH_S = 2.0
MIN_SPEECH_S = 1.5  # REQUESTED_SPEECH_S less the pauses between words
SILENCE_AMPLITUDE = 1e-4
MAX_IN_MEMORY_S = 360  # above an HTTP upload's limit, so that one never reaches the disk unchecked
AudioFile = Path | bytes | BinaryIO
_STORED_PEAK = 30_000  # a quiet recording keeps its resolution in 16 bits


class PreparedEnrolment(NamedTuple):
    """An `Addition` whose recordings carry speech masks, with `new_person` of the request."""

    name: str
    recordings: Sequence[LabelledRecording]
    ignored: bool | None = None
    new_person: bool = False
    person_id: str | None = None

    def to_addition(self) -> Addition:
        """Return the argument for `VoiceStore.add`."""
        encoded = [EncodedRecording(item.recording, item.flac) for item in self.recordings]
        return Addition(self.name, encoded, self.ignored, self.person_id)


class ScannedAudio(NamedTuple):
    """An audio file, with the statistics of a first decoding pass that encoding needs."""

    file: AudioFile
    label: str
    duration_s: float
    peak: float
    is_silent: bool

    def read_samples(self) -> Iterator[np.ndarray]:
        """Decode the file again, as chunks of int16 samples at the stored peak."""
        for chunk in decode_recording(self.file, self.label, on_warning=lambda text: None):
            yield _quantise(chunk, self.peak)


def scan_audio(file: AudioFile, label: str, report: ProgressCallback) -> ScannedAudio:
    """Decode `file` once. Messages call it `label`, and skipped damage goes to `report`."""
    if isinstance(file, Path) and file.is_fifo():  # it can be read only once
        file = file.read_bytes()
    sample_count, minimum, maximum = 0, np.inf, -np.inf
    for chunk in decode_recording(
        file, label, max_duration_s=MAX_ENROLMENT_S, on_warning=lambda text: report(Progress(text))
    ):
        sample_count += len(chunk)
        minimum, maximum = min(minimum, float(chunk.min())), max(maximum, float(chunk.max()))
    is_silent = maximum - minimum < SILENCE_AMPLITUDE
    return ScannedAudio(file, label, sample_count / SAMPLE_RATE, max(maximum, -minimum), is_silent)


def encode_flac(audio: FloatArray) -> bytes:
    """Encode 16 kHz `audio`, shape (samples,), as it is stored: 16 bits, at a fixed peak."""
    buffer = io.BytesIO()
    _write_flac([_quantise(audio, float(np.abs(audio).max(initial=0)))], buffer)
    return buffer.getvalue()


def encode_recording(
    audio: ScannedAudio, home: DataDirectory, created_at: float | None, source: str | None
) -> LabelledRecording:
    """Encode, hash and run speech detection on `audio`, in one decoding pass.

    FLAC data longer than `MAX_IN_MEMORY_S` goes to an unlinked temporary file in `home`.
    `created_at` and `source` are stored as metadata.
    """
    digest, meter = hashlib.sha256(), SpeechMeter()

    def analyse_chunks() -> Iterator[np.ndarray]:
        for samples in audio.read_samples():
            digest.update(samples.tobytes())
            meter.feed(samples / np.float32(FULL_SCALE))
            yield samples

    try:
        file: BinaryIO = io.BytesIO()
        if audio.duration_s > MAX_IN_MEMORY_S:
            file = open_temporary_file(home)
        _write_flac(analyse_chunks(), file)
        checksum = compute_checksum(file)
    except OSError as error:
        raise home.make_write_error(error) from None
    speech_mask = meter.get_speech_mask()
    recording = Recording(
        id=digest.hexdigest()[:16],
        crc32=checksum,
        duration_s=audio.duration_s,
        speech_s=int(speech_mask.sum()) / FRAMES_PER_S,
        created_at=created_at,
        source=source and _sanitise_source(source),
    )
    return LabelledRecording(recording, file, speech_mask)


def prepare_recordings(
    name: str,
    files: Iterable[tuple[str, AudioFile]],
    home: DataDirectory,
    report: ProgressCallback,
    source: str | None = None,
) -> list[LabelledRecording]:
    """Encode the distinct `files`, each a label and the audio, that contain speech.

    Raises:
        SpkstreamError: A file is not audio, or the files are too long or have too little speech.
    """
    recordings: dict[str, LabelledRecording] = {}
    problems, duration_s = [], 0.0
    for label, file in files:
        audio = scan_audio(file, label, report)
        duration_s += audio.duration_s
        validate_duration(name, duration_s)
        if audio.is_silent:
            problems.append(f"{label} is silent.")
            continue
        encoded = encode_recording(audio, home, round(time.time()), source or Path(label).name)
        if encoded.recording.speech_s:
            recordings.setdefault(encoded.recording.id, encoded)
        else:
            problems.append(f"{label} holds no speech, only noise or music.")
    speech_s = sum(item.recording.speech_s for item in recordings.values())
    if speech_s < MIN_SPEECH_S:
        reason = f"Found {speech_s:.1f} s of speech for {name}, and needs {REQUESTED_SPEECH_S:g} s."
        hint = "Record about 20 s of ordinary talk, near the microphone. Nothing was changed."
        raise SpkstreamError(" ".join([*problems, reason, hint]))
    for problem in problems:
        report(Progress(f"{problem} It is left out."))
    return list(recordings.values())


def _quantise(audio: FloatArray, peak: float) -> np.ndarray:
    return np.rint(audio * (_STORED_PEAK / max(peak, 1e-9))).astype(np.int16)


def _write_flac(chunks: Iterable[np.ndarray], file: BinaryIO) -> None:
    with av.open(file, "w", format="flac") as container:
        stream = container.add_stream("flac", rate=SAMPLE_RATE, layout="mono")
        for samples in chunks:
            frame = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
            frame.sample_rate = SAMPLE_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def _sanitise_source(source: str) -> str:
    """Replace control characters and lone surrogates, which a file name may contain."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", source)[:MAX_SOURCE_LENGTH]
