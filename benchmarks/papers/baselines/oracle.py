"""The oracle that knows the noisy subbands (McLaughlin et al., section 6.2)."""

from collections.abc import Callable

import numpy as np

from spkstream.audio.framing import BoolArray, FloatArray
from spkstream.scorers.similarity.features import STREAM_WIDTH, compute_mel_powers


def compute_subband_snrs_db(
    speech: FloatArray, noise: FloatArray, edges_hz: tuple[float, float]
) -> np.ndarray:
    """Return (SUBBAND_COUNT,) SNRs: the minimum over the mel bands of each subband."""
    ratios = compute_mel_powers(speech, edges_hz).mean(axis=0) / compute_mel_powers(
        noise, edges_hz
    ).mean(axis=0)
    bands = np.lib.stride_tricks.sliding_window_view(ratios, STREAM_WIDTH + 1)[::STREAM_WIDTH]
    return 10 * np.log10(bands.min(axis=1))


def mask_subbands(
    is_noisy: BoolArray, score: Callable[[FloatArray], FloatArray]
) -> Callable[[FloatArray], FloatArray]:
    """Equation 4 from equation 3: a stream of zeros adds nothing to a product."""
    mask = np.repeat(np.tile(~is_noisy, 2), STREAM_WIDTH)
    return lambda frames: score(frames * mask)
