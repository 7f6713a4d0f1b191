"""Measured impulse responses and household noise, in place of the CHiME corpus."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.corpus import draw_excerpt, read_directory, scale_level
from benchmarks.papers.trials import Clip
from spkstream.audio.augmentation import apply_impulse_response
from spkstream.audio.framing import SAMPLE_RATE, FloatArray

MAX_CLIP_SAMPLES = 3 * SAMPLE_RATE
CONTEXT_SAMPLES = 13 * SAMPLE_RATE  # enough noise before a clip for 250 atoms


class NoisyRoom:
    def __init__(self, corpus: Path, rooms: Sequence[str], seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._responses = [ir for room in rooms for ir in read_directory(corpus / "rooms" / room)]
        # A shorter noise would wrap around, and the context would contain the clip's own noise.
        self._noises = [
            self.reverberate_audio(noise)
            for noise in read_directory(corpus / "noise/household")
            if len(noise) >= CONTEXT_SAMPLES + MAX_CLIP_SAMPLES
        ]

    def reverberate_audio(self, audio: FloatArray) -> FloatArray:
        response = self._responses[self._rng.integers(len(self._responses))]
        return scale_level(apply_impulse_response(audio, response))

    def make_clip(self, audio: FloatArray, snr_db: float) -> Clip:
        """As in CHiME, `snr_db` is measured over the utterance, without its context."""
        source = self._noises[self._rng.integers(len(self._noises))]
        noise = draw_excerpt(self._rng, source, CONTEXT_SAMPLES + len(audio))
        speech = self.reverberate_audio(audio)
        noise *= speech.std() / noise[CONTEXT_SAMPLES:].std() * 10 ** (-snr_db / 20)
        return Clip(speech + noise[CONTEXT_SAMPLES:], noise[:CONTEXT_SAMPLES])
