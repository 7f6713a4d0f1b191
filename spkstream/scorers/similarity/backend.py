"""The variants of the similarity method, and enrolment for them."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from spkstream.audio.labelled import LabelledAudio
from spkstream.scorers.protocol import Arrays
from spkstream.scorers.similarity.matching import AllSubbands
from spkstream.scorers.similarity.models import (
    Conditions,
    build_speaker_model,
    load_background_model,
)
from spkstream.scorers.similarity.room import RoomMatcher
from spkstream.scorers.similarity.scorer import SimilarityGallery, UnweightedMatcher
from spkstream.scorers.similarity.settings import DEFAULT_SETTINGS, SimilaritySettings
from spkstream.scorers.similarity.subbands import OptimalSubbands

REVISION = 1
# scorer name: (the conditions of its models, whether it selects subbands)
VARIANTS: dict[str, tuple[Conditions, bool]] = {
    "similarity": ("noises", True),
    "similarity-plain": ("clean", False),
    "similarity-subbands": ("clean", True),
    "similarity-multicondition": ("noises", False),
    "similarity-room": ("rooms", False),
}


@dataclass(frozen=True)
class SimilarityBackend:
    name: str
    """A key of `VARIANTS`."""
    settings: SimilaritySettings = DEFAULT_SETTINGS

    @property
    def version(self) -> str:
        enrolment_settings = (self.settings.edges_hz, self.settings.model_frames)
        return f"{REVISION}-{zlib.crc32(repr(enrolment_settings).encode()):08x}"

    def enrol_speaker(self, recordings: Sequence[LabelledAudio]) -> Arrays:
        return {"model": build_speaker_model(recordings, VARIANTS[self.name][0], self.settings)}

    def build_gallery(self, models: Sequence[Arrays]) -> SimilarityGallery:
        (conditions, selects_subbands), settings = VARIANTS[self.name], self.settings
        codebooks = [model["model"] for model in models]
        if settings.use_background:
            codebooks.append(load_background_model(conditions))
        if conditions == "rooms":
            create_matcher = partial(RoomMatcher, codebooks, settings)
            return SimilarityGallery(create_matcher, len(models), settings)
        score_streams = (OptimalSubbands if selects_subbands else AllSubbands)(codebooks, settings)
        return SimilarityGallery(partial(UnweightedMatcher, score_streams), len(models), settings)
