"""The recordings that calibration and training draw on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import HOP_SAMPLES, BoolArray, FloatArray

MIN_SPEECH_FRAMES = 100


class CleanSpeech(NamedTuple):
    """A close recording in whole frames, with its speech at unit RMS."""

    frames: FloatArray
    """(frames, HOP_SAMPLES)"""
    speech_mask: BoolArray

    @classmethod
    def from_audio(cls, audio: FloatArray) -> "CleanSpeech":
        """Label speech by its level, with stop closures bridged."""
        frames = audio[: len(audio) // HOP_SAMPLES * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
        level_db = 10 * np.log10(frames.var(axis=1) + 1e-12)
        floor_db, peak_db = np.percentile(level_db, [10, 95])
        is_loud = level_db >= np.clip(floor_db + 8, peak_db - 27, peak_db - 15)
        speech_mask = np.convolve(is_loud, np.ones(9))[4:-4] > 0
        return cls(frames / (frames[speech_mask].std() + 1e-9), speech_mask)

    @classmethod
    def concatenate(cls, parts: Sequence["CleanSpeech"]) -> "CleanSpeech":
        frames, masks = zip(*parts, strict=True)
        return cls(np.concatenate(frames), np.concatenate(masks))

    @property
    def audio(self) -> FloatArray:
        return self.frames.ravel()

    def select_frames(self, index: slice | np.ndarray) -> "CleanSpeech":
        return CleanSpeech(self.frames[index], self.speech_mask[index])

    def limit_pauses(self, max_frames: int) -> "CleanSpeech":
        """Shorten every pause to at most `max_frames`."""
        near_speech = np.convolve(self.speech_mask, np.ones(max_frames + 1))
        return self.select_frames(near_speech[: len(self.speech_mask)] > 0)


class Speaker(NamedTuple):
    name: str
    domain: str
    """Speakers of one domain share a language, a speaking style or a studio."""
    sessions: Sequence[CleanSpeech]
    """Recordings between which the voice really differs: other days, or other emotions."""
    weight: float = 1.0
    """The relative probability of drawing this speaker."""


@dataclass(frozen=True)
class Corpus:
    speakers: Sequence[Speaker]
    noises: Sequence[FloatArray] = ()
    music: Sequence[FloatArray] = ()
    impulse_responses: Sequence[FloatArray] = ()
    timings: Sequence[np.ndarray] = ()
    """For each real conversation, the start frame, end frame and speaker index of its turns."""

    def split(self, is_held_back: Sequence[bool]) -> tuple["Corpus", "Corpus"]:
        """Return the training part, and the flagged speakers with a quarter of the other sounds."""
        flagged = list(zip(self.speakers, is_held_back, strict=True))

        def select_part(is_held: bool) -> "Corpus":
            noises, music, responses = (
                [sound for index, sound in enumerate(kind) if (index % 4 == 0) == is_held]
                for kind in (self.noises, self.music, self.impulse_responses)
            )
            speakers = [speaker for speaker, flag in flagged if flag == is_held]
            return Corpus(speakers, noises, music, responses, self.timings)

        return select_part(False), select_part(True)


def build_sessions(recordings: Iterable[tuple[str, FloatArray]]) -> list[CleanSpeech]:
    """Join consecutive (session name, audio) pairs of one session. Too short ones are left out."""
    groups = groupby(recordings, key=lambda recording: recording[0])
    joined = (np.concatenate([audio for _, audio in group]) for _, group in groups)
    return [
        CleanSpeech.from_audio(audio)
        for audio in joined
        if len(audio) >= MIN_SPEECH_FRAMES * HOP_SAMPLES
    ]


def get_session_name(speaker_directory: Path, path: Path) -> str:
    """A session is a file or a subdirectory of the speaker's directory."""
    return path.relative_to(speaker_directory).parts[0]
