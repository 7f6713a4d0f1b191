"""Equation 9 of McLaughlin et al. without approximation, as the reference for the fast form."""

from collections.abc import Sequence

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.scorers.similarity.features import (
    STREAM_COUNT,
    STREAM_WIDTH,
    compute_streams,
)
from spkstream.scorers.similarity.settings import SimilaritySettings
from spkstream.scorers.similarity.subbands import SUBBAND_SUBSETS


def compute_equation_9(
    models: Sequence[FloatArray], settings: SimilaritySettings, streams: FloatArray
) -> FloatArray:
    """Return (frames, models): every model frame in every condition, with all 16,383 subsets.

    With one condition it is equation 7.
    """
    frames = compute_streams(np.concatenate(models, axis=1))
    starts = np.cumsum([0, *(model.shape[1] for model in models[:-1])])
    scores = []
    for frame in streams:
        cosines = (frames * frame).reshape(-1, STREAM_COUNT, STREAM_WIDTH).sum(axis=-1).T
        # Equation 5. A subset is some static streams and some delta streams.
        static, delta = (
            np.exp(settings.log_base * SUBBAND_SUBSETS @ c) for c in np.split(cosines, 2)
        )
        denominators = static @ delta.T + settings.epsilon
        denominators[0, 0] = np.inf  # the empty subset
        posteriors = [  # equation 8
            likelihoods * (delta * (1 / sums)[:, None]).max(axis=0)
            for likelihoods, sums in zip(static, denominators, strict=True)
        ]
        summed = np.max(posteriors, axis=0).reshape(frames.shape[:2]).sum(axis=0)
        scores.append(np.log(np.maximum.reduceat(summed, starts)))
    return np.array(scores)
