"""Reads the fusion weights of a calibration that `spkstream model calibrate` stored."""

from collections.abc import Sequence

import numpy as np

from spkstream.scorers.embedding.backend import EmbeddingBackend
from spkstream.scorers.learned.backend import LearnedSimilarityBackend
from spkstream.scorers.protocol import Arrays
from spkstream.tracking import fusion
from spkstream.tracking.fusion import ScoreFusion, get_fit_key

LEARNED_SCORE_SCALE = 1.5  # versions 0.1 and 0.2 multiplied the scores of that scorer by this


def read_score_fusion(calibration: Arrays | None) -> ScoreFusion:
    """The stored fits replace the shipped ones that have the speaker network in them."""
    if not calibration:
        return ScoreFusion()
    fits = {key: array for key, array in calibration.items() if ":" in key}
    for key, weights in calibration.items():
        names = key.split("+")
        if key not in fits and EmbeddingBackend.name in names:
            fits[get_fit_key("speaker", names)] = _migrate_weights(weights, names)
    return ScoreFusion().replace_scorer(EmbeddingBackend.name, fits)


def _migrate_weights(weights: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Versions 0.1 and 0.2 stored (scorers, 6, terms), with the same first six quality measures.

    Their first term was the score, and their last three the constant, the shortness of the
    enrolment, and adaptation. The other terms were zero for a voice that the room had not heard.
    """
    migrated = np.zeros((len(names), fusion.MEASURE_COUNT, fusion.BASE_TERM_COUNT), np.float32)
    terms = [fusion.SCORE, fusion.CONSTANT, fusion.SHORT_ENROLMENT]
    migrated[:, : weights.shape[1], terms] = weights[..., [0, -3, -2]]
    migrated[np.equal(names, LearnedSimilarityBackend.name), :, fusion.SCORE] *= LEARNED_SCORE_SCALE
    return migrated
