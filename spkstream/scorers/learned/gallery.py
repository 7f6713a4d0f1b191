"""The enrolled speakers' frame embeddings and pooled embeddings."""

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.nn.layers import multiply_matrices
from spkstream.nn.weights import load_weights
from spkstream.scorers.cohort import CohortGallery
from spkstream.scorers.learned.scorer import FrameScorer


class FrameGallery(CohortGallery):
    """`frame_embeddings` has every speaker's rows in turn, starting at `speaker_offsets`."""

    def __init__(
        self,
        views: FloatArray,
        frame_embeddings: FloatArray,
        speaker_offsets: np.ndarray,
        impostor_scores: FloatArray,
    ) -> None:
        cohort, axes = load_weights("encoder_cohort")["cohort"], load_weights("channels")["encoder"]
        super().__init__(views, cohort, impostor_scores[None], axes)
        self._columns = np.ascontiguousarray(frame_embeddings.T)
        self._speaker_offsets = speaker_offsets

    def create_scorer(self) -> FrameScorer:
        return FrameScorer(self)

    def match_frames(self, frame_embeddings: FloatArray) -> FloatArray:
        """Return the (windows, speakers) cosine with each speaker's nearest frame."""
        cosines = multiply_matrices(frame_embeddings, self._columns)
        return np.maximum.reduceat(cosines, self._speaker_offsets, axis=1)
