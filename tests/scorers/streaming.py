"""Builders that drive a scorer without the pipeline."""

from functools import cache

import numpy as np

from benchmarks.corpus import remove_silence, scale_level
from benchmarks.papers.trials import Clip, label_as_speech
from harness.audio import make_white_noise, read_demo_voice
from spkstream.audio.framing import BLOCK_FRAMES, SAMPLE_RATE, FrameSpan
from spkstream.scorers.protocol import ScoringRequest

NAMES = ("Ada", "Ben")


@cache
def _read_speech(name):
    return remove_silence(read_demo_voice(name, 20))


def make_enrolment(name, duration_s=5):
    return [label_as_speech(_read_speech(name)[: round(duration_s * SAMPLE_RATE)])]


def make_clip(name, duration_s=2, noise=None):
    """Speech that is disjoint from the enrolment, after 2 s of `noise` alone."""
    speech = _read_speech(name)[-round(duration_s * SAMPLE_RATE) :]
    noise = make_white_noise(2 + duration_s) if noise is None else noise
    return Clip(speech + noise[2 * SAMPLE_RATE :], noise[: 2 * SAMPLE_RATE])


def make_band_noise(centre_hz, duration_s=4):
    """Noise within 15% of `centre_hz`, at the level of the speech."""
    spectrum = np.fft.rfft(make_white_noise(duration_s))
    frequencies_hz = np.fft.rfftfreq(duration_s * SAMPLE_RATE, 1 / SAMPLE_RATE)
    in_band = np.abs(frequencies_hz / centre_hz - 1) < 0.15
    return scale_level(np.fft.irfft(spectrum * in_band)) + make_white_noise(duration_s, 1e-4)


def score_in_blocks(scorer, clip, *, trimmed_frames=0, **options):
    """The result after each block, then that of the closed segment less `trimmed_frames`."""
    start, end = clip.request.span
    requests = [
        ScoringRequest(FrameSpan(start, block_end), **options)
        for block_end in range(start + BLOCK_FRAMES, end + 1, BLOCK_FRAMES)
    ]
    requests.append(ScoringRequest(FrameSpan(start, end - trimmed_frames), closed=True, **options))
    return [scorer.score_segment(clip.buffer, request) for request in requests]
