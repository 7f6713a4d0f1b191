"""Linear fusion: from each scorer's terms to calibrated log-likelihood ratios (LLRs).

The LLR of a candidate is the sum over scorers of `quality @ weights @ terms`, so each term's gain
follows the amount and quality of the speech. There are three sets of weights:

- `speaker`: an enrolled speaker against a guest, from a segment or any pool of segments;
- `block`: the same from the last 100 ms alone;
- `voiceprint`: two pieces of speech in one room are one voice, against two.
"""

import math
from collections.abc import Sequence

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.nn.weights import load_weights
from spkstream.scorers.protocol import Arrays
from spkstream.tracking.statistics import (
    FRAME_COUNT,
    LOG_SNR,
    NARROWBAND,
    QUALITY_SIZE,
    StatisticsLayout,
)

MEASURE_COUNT, SNR_MEASURE, LAG_MEASURE = 8, 3, 5
PRODUCT_MEASURES = 2, 4  # the amount squared, and the amount times the SNR
_NO_MEASURES = (0.0,) * MEASURE_COUNT
HALF_SATURATION_FRAMES = 120  # evidence saturates, since a voice also differs from day to day
BASE_TERM_COUNT = 5
SCORE, MEAN_OTHER_SCORE, MAX_OTHER_SCORE, CONSTANT, SHORT_ENROLMENT = range(BASE_TERM_COUNT)
"""The first terms of `speaker` and `block`. An `EmbeddingGallery`'s features follow them."""


def compute_amount(frame_count: float) -> float:
    return frame_count / (frame_count + HALF_SATURATION_FRAMES)


def compute_quality_measures(layout: StatisticsLayout, statistics: FloatArray) -> FloatArray:
    """Return (..., scorers, MEASURE_COUNT), all zero for a scorer that has no result yet."""
    measures: list[float] = []
    size_measure = 1 - 1 / max(1, layout.speaker_count)
    rows = statistics[..., : layout.frame_counts.stop]
    for sums in rows.reshape(-1, rows.shape[-1]).tolist():
        total, amounts = sums[FRAME_COUNT] + 1e-9, list(map(compute_amount, sums[QUALITY_SIZE:]))
        snr = math.tanh(sums[LOG_SNR] / total * 0.45) * 2 - 1
        # While the slowest scorer lags, the others must count for more.
        lag = max(0.0, 1 - min(amounts, default=0) / compute_amount(total))
        shared = lag, sums[NARROWBAND] / total, size_measure
        for amount in amounts:
            active = 1.0, amount, amount * amount, snr, amount * snr, *shared
            measures += active if amount else _NO_MEASURES
    shape = *rows.shape[:-1], layout.scorer_count, MEASURE_COUNT
    return np.array(measures, np.float32).reshape(shape)


def compute_contributions(
    weights: FloatArray, measures: FloatArray, terms: FloatArray
) -> FloatArray:
    """Return each scorer's part of each LLR, (..., scorers, candidates).

    The last axes of `weights` are (MEASURE_COUNT, terms), and those of `terms` (terms, candidates).
    """
    return (measures[..., None, :] @ weights @ terms)[..., 0, :]


def get_fit_key(kind: str, scorer_names: Sequence[str]) -> str:
    return f"{kind}:{'+'.join(sorted(scorer_names))}"


class ScoreFusion:
    """The weights of each mix of scorers that was fitted together, by `get_fit_key`."""

    def __init__(self, fits: Arrays | None = None) -> None:
        self.fits = load_weights("fusion") if fits is None else fits

    def replace_scorer(self, name: str, fits: Arrays) -> "ScoreFusion":
        """Return a copy in which `fits` replace every mix that has the scorer `name`."""
        kept = {key: fit for key, fit in self.fits.items() if name not in _parse_key(key)[1]}
        return ScoreFusion({**kept, **fits})

    def get_weights(self, kind: str, scorer_names: Sequence[str], term_count: int) -> FloatArray:
        """Return (scorers, MEASURE_COUNT, term_count).

        Any other mix is split into the largest fitted ones. Scorers share most of their errors, so
        the parts are averaged. A scorer that has no fit of this `kind` gets zeros.
        """
        weights = np.zeros((len(scorer_names), MEASURE_COUNT, term_count), np.float32)
        remaining, part_count = set(scorer_names), 0
        for key in sorted(self.fits, key=lambda key: (-key.count("+"), key)):
            fit_kind, names = _parse_key(key)
            if fit_kind == kind and remaining.issuperset(names):
                fit = self.fits[key][..., :term_count]
                weights[list(map(scorer_names.index, names)), :, : fit.shape[-1]] = fit
                remaining.difference_update(names)
                part_count += 1
        return weights / np.float32(max(1, part_count))


def _parse_key(key: str) -> tuple[str, list[str]]:
    kind, _, mix = key.partition(":")
    return kind, mix.split("+")
