"""Enrolment for the speaker network."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from spkstream.audio.labelled import LabelledAudio
from spkstream.nn.weights import load_weights
from spkstream.scorers.embedding.extractor import EmbeddingExtractor
from spkstream.scorers.embedding.scorer import (
    UNCALIBRATED_CEILING,
    VIEW_COUNT,
    CalibratedGallery,
    UncalibratedGallery,
)
from spkstream.scorers.embedding.views import embed_augmented_views, embed_recorded_views
from spkstream.scorers.protocol import Arrays

if TYPE_CHECKING:
    from spkstream.scorers.network import SpeakerNetwork

REVISION = 2


class EmbeddingBackend:
    """`calibration` is what `spkstream model calibrate` fitted for `network`, or empty for none.

    By default it is the shipped one for the default model, and empty for any other.
    """

    name = "embedding"

    def __init__(
        self,
        network: "SpeakerNetwork",
        calibration: Arrays | None = None,
        *,
        ceiling: float = UNCALIBRATED_CEILING,
    ) -> None:
        self._embed_views, self._channel_axes = embed_augmented_views, None
        if calibration is None and network.is_default_model:
            calibration, self._embed_views = load_weights("embedding"), embed_recorded_views
            self._channel_axes = load_weights("channels")["embedding"]
        calibration = calibration or {}
        self.extractor, self._ceiling = EmbeddingExtractor(network, calibration), ceiling
        self.fusion_name = self.name if calibration else "embedding-uncalibrated"

    @property
    def version(self) -> str:
        return f"{REVISION}-{self.extractor.network.fingerprint}-{self.extractor.checksum:08x}"

    def enrol_speaker(self, recordings: Sequence[LabelledAudio]) -> Arrays:
        speech = [recording.remove_pauses() for recording in recordings]
        return {"views": self._embed_views(self.extractor, speech)}

    def build_gallery(
        self, speaker_models: Sequence[Arrays]
    ) -> CalibratedGallery | UncalibratedGallery:
        views = self.extractor.whiten_enrolments(np.stack([m["views"] for m in speaker_models], 1))
        if self.extractor.calibration:
            return CalibratedGallery(self.extractor, views, self._channel_axes)
        return UncalibratedGallery(self.extractor, views, self._ceiling)

    def build_empty_gallery(self) -> CalibratedGallery | None:
        if not (calibration := self.extractor.calibration):
            return None
        views = np.zeros((VIEW_COUNT, 0, calibration["cohort"].shape[-1]), np.float32)
        return CalibratedGallery(self.extractor, views, self._channel_axes)
