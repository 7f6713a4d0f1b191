"""Reads the evaluation corpus, and scales, labels and cuts its audio."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation
from scipy.signal import butter, sosfilt

from spkstream import SpkstreamError, read_audio
from spkstream.audio.framing import SAMPLE_RATE, BoolArray, FloatArray, split_frames
from spkstream.audio.labelled import ENROLMENT_RMS

MIN_SPEECH_S = 30


class Speaker(NamedTuple):
    """Two disjoint recordings of one person, without silence, at `ENROLMENT_RMS`."""

    name: str
    enrolment: FloatArray
    test: FloatArray

    def cut_excerpts(self, count: int, duration_s: float) -> list[FloatArray]:
        """Return `count` evenly spaced excerpts of the test recording."""
        sample_count = int(duration_s * SAMPLE_RATE)
        starts = np.linspace(0, len(self.test) - sample_count, count, dtype=int)
        return [self.test[start : start + sample_count] for start in starts]


def scale_level(audio: np.ndarray, gain_db: float = 0) -> FloatArray:
    """Scale `audio` to an RMS of `gain_db` relative to `ENROLMENT_RMS`."""
    return (audio * (ENROLMENT_RMS * 10 ** (gain_db / 20) / audio.std())).astype(np.float32)


def label_speech(audio: FloatArray) -> BoolArray:
    """Return the (frames,) speech mask of a clean recording, from its energy, dilated by 40 ms."""
    levels_db = 10 * np.log10(split_frames(audio).var(axis=1) + 1e-12)
    floor_db, peak_db = np.percentile(levels_db, [5, 95])
    threshold_db = np.clip(floor_db + 8, peak_db - 27, peak_db - 15)
    return binary_dilation(levels_db > threshold_db, iterations=4)


def remove_silence(audio: FloatArray) -> FloatArray:
    """Return the speech frames of a clean recording, at `ENROLMENT_RMS`."""
    return scale_level(split_frames(audio)[label_speech(audio)].ravel())


def draw_excerpt(rng: np.random.Generator, audio: FloatArray, sample_count: int) -> FloatArray:
    """Return `sample_count` samples from a random offset, wrapping around at the end."""
    start = rng.integers(len(audio))
    return audio.take(np.arange(start, start + sample_count), mode="wrap")


def apply_band_pass(audio: np.ndarray, edges_hz: tuple[float, float]) -> FloatArray:
    """Apply a fourth-order Butterworth band-pass filter."""
    sections = butter(4, edges_hz, "band", fs=SAMPLE_RATE, output="sos")
    return sosfilt(sections, audio).astype(np.float32)


def list_directory(directory: Path) -> list[Path]:
    if not directory.is_dir():
        raise SpkstreamError(f"{directory} is missing. docs/papers.md shows the corpus layout.")
    return sorted(directory.iterdir())


def read_directory(directory: Path) -> list[FloatArray]:
    return [read_audio(path) for path in list_directory(directory)]


def read_adults(corpus: Path, max_count: int) -> list[Speaker]:
    """Read audiobook readers. The longest recording is the enrolment, and the next the test."""
    speakers: list[Speaker] = []
    for directory in list_directory(corpus / "speech"):
        if len(speakers) < max_count and len(chapters := list_directory(directory)) > 1:
            recordings = (np.concatenate(read_directory(chapter)) for chapter in chapters)
            *_, test, enrolment = sorted(map(remove_silence, recordings), key=len)
            if len(test) >= MIN_SPEECH_S * SAMPLE_RATE:
                speakers.append(Speaker(f"adult {directory.name}", enrolment, test))
    if len(speakers) < 2:
        raise SpkstreamError(
            f"{corpus / 'speech'} needs two speakers who have two recordings of "
            f"{MIN_SPEECH_S} s of speech each."
        )
    return speakers


def _split_recording(name: str, directory: Path) -> Speaker:
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    halves = np.array_split(np.concatenate([read_audio(path) for path in paths]), 2)
    return Speaker(name, *map(remove_silence, halves))


def read_children(corpus: Path) -> list[Speaker]:
    """Each child has one recording, whose first half is the enrolment."""
    directories = list_directory(corpus / "children")
    return [_split_recording(f"child {path.name}", path) for path in directories]


def read_arabic_speakers(corpus: Path) -> list[Speaker]:
    """Each has one recording of ten digits, of which the first five are the enrolment."""
    directories = list_directory(corpus / "digits")
    return [_split_recording(f"arabic {path.name}", path) for path in directories]
