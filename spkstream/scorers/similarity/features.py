"""Subband features (McLaughlin et al., section 6.1).

A frame's log-mel features are (2, MEL_BAND_COUNT): natural log powers, and their deltas for each
frame. Its streams are (STREAM_COUNT, STREAM_WIDTH), each of unit norm, flattened: the 7 static
subbands, then their 7 deltas.
"""

import numpy as np

from spkstream.audio.frame_buffer import POWER_FLOOR, FrameBuffer
from spkstream.audio.framing import FloatArray, FrameSpan
from spkstream.audio.spectra import LEAD_SAMPLES, compute_power_spectra, get_mel_filterbank
from spkstream.scorers.bands import compute_band_centres_hz

MEL_BAND_COUNT = 22
SUBBAND_COUNT = 7
STREAM_WIDTH = 3
STREAM_COUNT = 2 * SUBBAND_COUNT
FEATURE_COUNT = STREAM_COUNT * STREAM_WIDTH
WINDOW_SAMPLES = 320
DELTA_CONTEXT_FRAMES = 2  # on each side, so scores lag by this many frames
_STREAM_SUMS = np.kron(np.eye(STREAM_COUNT), np.ones((STREAM_WIDTH,) * 2)).astype(np.float32)


def compute_mel_powers(audio: FloatArray, edges_hz: tuple[float, float]) -> FloatArray:
    """Return (frames, MEL_BAND_COUNT) powers of `audio`, which starts with `LEAD_SAMPLES`."""
    spectra = compute_power_spectra(audio, window_samples=WINDOW_SAMPLES)
    return spectra @ get_mel_filterbank(MEL_BAND_COUNT, *edges_hz) + np.float32(POWER_FLOOR)


def compute_log_mel(powers: FloatArray) -> FloatArray:
    """Return (frames - 2 * DELTA_CONTEXT_FRAMES, 2, MEL_BAND_COUNT) log-mel features."""
    logs = np.log(powers)
    deltas = (logs[3:-1] - logs[1:-3] + 2 * (logs[4:] - logs[:-4])) / 10
    return np.stack([logs[2:-2], deltas], axis=1)


def read_log_mel(buffer: FrameBuffer, span: FrameSpan, edges_hz: tuple[float, float]) -> FloatArray:
    """Return the log-mel features of `span`. `buffer` must hold its delta context."""
    padded = FrameSpan(span.start - DELTA_CONTEXT_FRAMES, span.end + DELTA_CONTEXT_FRAMES)
    audio = buffer.get_audio(padded, lead_samples=LEAD_SAMPLES)
    return compute_log_mel(compute_mel_powers(audio, edges_hz))


def compute_streams(log_mel: FloatArray) -> FloatArray:
    """Map (..., 2, MEL_BAND_COUNT) to (..., FEATURE_COUNT), whose dot product is equation 3."""
    decorrelated = np.diff(log_mel, axis=-1).reshape(-1, FEATURE_COUNT)
    norms = np.sqrt(np.square(decorrelated) @ _STREAM_SUMS + np.float32(1e-12))
    return (decorrelated / norms).reshape(*log_mel.shape[:-2], FEATURE_COUNT)


def compute_subband_edges_hz(edges_hz: tuple[float, float]) -> FloatArray:
    """Return (SUBBAND_COUNT + 1,) centres of the mel bands that bound the subbands."""
    return compute_band_centres_hz(MEL_BAND_COUNT, *edges_hz)[::STREAM_WIDTH]
