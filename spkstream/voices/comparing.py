"""Compares some speech with each of several voices."""

from collections.abc import Sequence

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.pipeline.batch import BatchScorer
from spkstream.pipeline.recogniser import Voice
from spkstream.tracking.model import ScoringModel
from spkstream.voices.loading import BackendSet


class SpeakerComparator:
    """Each voice counts as a household of one, so two enrolments of a person do not compete."""

    def __init__(self, backend_set: BackendSet, voices: Sequence[Voice]) -> None:
        backends, fusion = backend_set.backends, backend_set.score_fusion
        self._model = ScoringModel(backends, voices, fusion)
        self._single_models = [ScoringModel(backends, [voice], fusion) for voice in voices]

    def compute_log_odds(self, audio: FloatArray, start_s: float = 0.0) -> np.ndarray:
        """Return each voice's log-likelihood ratio against a stranger, for audio from `start_s`."""
        scorer, layout = BatchScorer(self._model, start_s=start_s), self._model.layout
        scorer.feed(audio)
        statistics = sum((result.statistics for result in scorer.finish()), layout.create_zeros())
        voiceprint, scores = np.split(statistics, [layout.voiceprint_size])
        columns = scores.reshape(layout.scorer_count, -1).T
        pairs = zip(self._single_models, columns, strict=True)
        llrs = [model.compute_llrs(np.append(voiceprint, column))[0] for model, column in pairs]
        return np.array(llrs, float)
