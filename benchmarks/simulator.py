"""The home simulator: evaluation speakers in measured rooms and recorded noise."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from benchmarks.corpus import (
    Speaker,
    draw_excerpt,
    list_directory,
    read_adults,
    read_directory,
    scale_level,
)
from spkstream.audio.augmentation import apply_impulse_response
from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.events import GUEST
from spkstream.pipeline.diarization import SpeakerSegment

T = TypeVar("T")
Acoustics = Sequence[FloatArray]
"""The impulse responses of several positions in one room."""
ENROLMENT_SAMPLES = 20 * SAMPLE_RATE
TAIL_SAMPLES = SAMPLE_RATE // 2
NOISE_SECTION_S = 30
MAX_GAIN_DB = 5


class Scene(NamedTuple):
    audio: FloatArray
    segments: list[SpeakerSegment]
    """The reference labels."""


class ConversationStyle(NamedTuple):
    turn_range_s: tuple[float, float] = (0.8, 6.0)
    """Turn durations are log-uniform in this range."""
    gap_ranges_s: Sequence[tuple[float, float]] = ((0.1, 0.7), (0.7, 5.0))
    """A gap is uniform in one of these ranges, each equally likely. A negative gap is overlap."""
    snrs_db: Sequence[float] = (30, 10, 20, 5)
    """The noise and its SNR change every `NOISE_SECTION_S` seconds, in this cycle."""


HOME_STYLE = ConversationStyle()
OVERLAP_STYLE = ConversationStyle((0.4, 6.0), ((-1.5, 0), (0.1, 0.7), (0.7, 2.0)))
BUSY_STYLE = ConversationStyle((2.0, 6.0), ((0.2, 1.2),), (20,))


class HomeSimulator:
    """All audio is at 16 kHz, with speech near `ENROLMENT_RMS`."""

    def __init__(self, corpus: Path) -> None:
        self._rooms = [read_directory(room) for room in list_directory(corpus / "rooms")]
        self._noises = read_directory(corpus / "noise/household")
        self._music = read_directory(corpus / "noise/music")
        self.set_seed(0)

    def set_seed(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def draw_items(self, items: Sequence[T], count: int) -> list[T]:
        """Return up to `count` of `items`, without replacement."""
        return [items[index] for index in self._rng.permutation(len(items))[:count]]

    def draw_item(self, items: Sequence[T]) -> T:
        return items[self._rng.integers(len(items))]

    def draw_acoustics(self) -> Acoustics:
        return self.draw_item(self._rooms)

    def generate_noise(self, sample_count: int, acoustics: Acoustics, snr_db: float) -> FloatArray:
        """Return household noise, or one time in three music, `snr_db` below the speech level."""
        source = self.draw_item(self.draw_item([self._noises, self._noises, self._music]))
        noise = draw_excerpt(self._rng, source, sample_count)
        return scale_level(apply_impulse_response(noise, self.draw_item(acoustics)), -snr_db)

    def reverberate_speech(self, speech: FloatArray, acoustics: Acoustics) -> FloatArray:
        """Return `speech` from one position, with `TAIL_SAMPLES` more for its reverberation."""
        audio = apply_impulse_response(np.pad(speech, (0, TAIL_SAMPLES)), self.draw_item(acoustics))
        return scale_level(audio, 10 * np.log10(len(speech) / len(audio)))

    def simulate_utterance(
        self, speaker: Speaker, duration_s: float, *, snr_db: float, lead_s: float
    ) -> Scene:
        """Return `lead_s` of noise, then one turn in that noise, in a random room."""
        acoustics, lead_samples = self.draw_acoustics(), round(lead_s * SAMPLE_RATE)
        speech = self._draw_speech(speaker, duration_s, acoustics)
        audio = self.generate_noise(lead_samples + len(speech), acoustics, snr_db)
        audio[lead_samples:] += speech
        return Scene(audio, [SpeakerSegment(lead_s, lead_s + duration_s, speaker.name)])

    def simulate_conversation(
        self,
        speakers: Sequence[Speaker],
        duration_s: int,
        style: ConversationStyle = HOME_STYLE,
        acoustics: Acoustics = (),
    ) -> Scene:
        """Return `duration_s` of turns by random `speakers`, by default in a random room."""
        rng, acoustics = self._rng, acoustics or self.draw_acoustics()
        audio = np.zeros(duration_s * SAMPLE_RATE, np.float32)
        sections = np.array_split(audio, max(1, duration_s // NOISE_SECTION_S))
        for index, section in enumerate(sections):
            snr_db = style.snrs_db[index % len(style.snrs_db)]
            section += self.generate_noise(len(section), acoustics, snr_db)
        segments: list[SpeakerSegment] = []
        start_s, last_end_s = rng.uniform(0.5, 1.5), duration_s - TAIL_SAMPLES / SAMPLE_RATE
        while start_s + style.turn_range_s[0] < last_end_s:
            active = {segment.speaker for segment in segments if segment.end > start_s}
            if not (available := [speaker for speaker in speakers if speaker.name not in active]):
                start_s = max(segment.end for segment in segments)
                continue
            speaker = self.draw_item(available)
            turn_s = min(np.exp(rng.uniform(*np.log(style.turn_range_s))), last_end_s - start_s)
            speech = self._draw_speech(speaker, turn_s, acoustics)
            gain = 10 ** (rng.uniform(-MAX_GAIN_DB, MAX_GAIN_DB) / 20)
            audio[int(start_s * SAMPLE_RATE) :][: len(speech)] += gain * speech
            segments.append(SpeakerSegment(float(start_s), float(start_s + turn_s), speaker.name))
            gap_s = rng.uniform(*self.draw_item(style.gap_ranges_s))
            start_s = max(start_s + turn_s / 3, max(segment.end for segment in segments) + gap_s)
        return Scene(audio, segments)

    def _draw_speech(self, speaker: Speaker, duration_s: float, acoustics: Acoustics) -> FloatArray:
        excerpt = draw_excerpt(self._rng, speaker.test, int(duration_s * SAMPLE_RATE))
        return self.reverberate_speech(excerpt, acoustics)


class Household:
    """A fixed workload for the daemon's benchmarks: six members and two guests in one room."""

    NAMES = "Ada", "Ben", "Cy", "Di", "Ed", "Flo", GUEST, GUEST

    def __init__(self, corpus: Path) -> None:
        self._simulator = HomeSimulator(corpus)
        self._acoustics = self._simulator.draw_acoustics()
        self._speakers = [
            Speaker(name, speaker.enrolment[:ENROLMENT_SAMPLES], speaker.test)
            for name, speaker in zip(self.NAMES, read_adults(corpus, len(self.NAMES)), strict=True)
        ]
        self.enrolments = {s.name: s.enrolment for s in self._speakers if s.name != GUEST}
        self.guest_enrolment = self._speakers[-1].enrolment

    def generate_noise(self, duration_s: float, seed: int) -> FloatArray:
        self._simulator.set_seed(seed)
        sample_count, snr_db = round(duration_s * SAMPLE_RATE), BUSY_STYLE.snrs_db[0]
        return self._simulator.generate_noise(sample_count, self._acoustics, snr_db)

    def simulate_conversation(self, duration_s: int, seed: int) -> Scene:
        self._simulator.set_seed(seed)
        return self._simulator.simulate_conversation(
            self._speakers, duration_s, BUSY_STYLE, self._acoustics
        )
