"""Model compensation: reverberated models with the stream's own noise added at the measured SNR."""

from collections.abc import Sequence

import numpy as np

from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import FRAMES_PER_S, FloatArray, FrameSpan
from spkstream.audio.labelled import ENROLMENT_RMS
from spkstream.scorers.bands import get_band_mapping
from spkstream.scorers.similarity.features import MEL_BAND_COUNT, compute_streams
from spkstream.scorers.similarity.matching import AllSubbands
from spkstream.scorers.similarity.settings import SimilaritySettings

MIN_SNR_DB = -6.0
# The models are compensated again after this change of SNR, or this many new noise frames.
SNR_TOLERANCE_DB = 3.0
NOISE_REFRESH_FRAMES = FRAMES_PER_S


def add_model_noise(log_mel: FloatArray, noise_powers: FloatArray) -> FloatArray:
    """Return (..., 2, MEL_BAND_COUNT) `log_mel` with stationary (MEL_BAND_COUNT,) noise added."""
    speech = np.exp(log_mel[..., 0, :])
    mixture = speech + noise_powers
    return np.stack([np.log(mixture), log_mel[..., 1, :] * speech / mixture], axis=-2)


class RoomMatcher:
    """A `Matcher` that weights each frame by the squared mean speech fraction of its bands."""

    def __init__(self, models: Sequence[FloatArray], settings: SimilaritySettings) -> None:
        self._models, self._settings = models, settings
        self._snr_db, self._noise_frame_count = np.inf, 0

    def match_frames(
        self, buffer: FrameBuffer, segment: FrameSpan, log_mel: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        noise_power = float(buffer.noise_powers.sum())
        speech_powers = buffer.get_band_powers(segment)[buffer.get_speech_mask(segment)]
        snr = float(speech_powers.sum(axis=1).mean()) / noise_power - 1
        snr_db = 10 * np.log10(max(snr, 10 ** (MIN_SNR_DB / 10)))
        noise = buffer.noise_powers @ get_band_mapping(MEL_BAND_COUNT, *self._settings.edges_hz)
        is_fresh = 0 <= buffer.noise_frame_count - self._noise_frame_count < NOISE_REFRESH_FRAMES
        if not is_fresh or abs(snr_db - self._snr_db) > SNR_TOLERANCE_DB:
            scaled = noise * np.float32(ENROLMENT_RMS**2 / noise_power / 10 ** (snr_db / 10))
            noisy_models = [add_model_noise(model, scaled) for model in self._models]
            self._score_streams = AllSubbands(noisy_models, self._settings)
            self._snr_db, self._noise_frame_count = snr_db, buffer.noise_frame_count
        speech_fractions = np.maximum(1 - noise / np.exp(log_mel[:, 0]), 0.01)
        weights = np.square(speech_fractions.mean(axis=1))
        return self._score_streams(compute_streams(log_mel)), weights
