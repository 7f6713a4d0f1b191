"""The similarity of each test frame to each speaker model, over all subbands."""

from collections.abc import Sequence

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.scorers.similarity.features import compute_streams
from spkstream.scorers.similarity.models import stack_models
from spkstream.scorers.similarity.settings import SimilaritySettings


class AllSubbands:
    """Equation 3 at the best model frame; with several conditions, equation 9 with every subband.

    The denominator of equation 9 is then the same for every model, so it is omitted.
    """

    def __init__(self, models: Sequence[FloatArray], settings: SimilaritySettings) -> None:
        streams = compute_streams(stack_models(models)[0])
        self._shape = streams.shape[:3]
        self._columns = np.ascontiguousarray(streams.reshape(-1, streams.shape[-1]).T)
        self._log_base = settings.log_base

    def __call__(self, streams: FloatArray) -> FloatArray:
        """Map (frames, FEATURE_COUNT) `streams` to (frames, models) scores."""
        if self._shape[0] == 1:
            return (streams @ self._columns).reshape(-1, *self._shape[1:]).max(axis=-1)
        products = (streams * self._log_base) @ self._columns
        likelihoods = np.exp(products, out=products).reshape(-1, *self._shape)
        return np.log(likelihoods.sum(axis=1).max(axis=-1)) / self._log_base
