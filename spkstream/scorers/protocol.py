"""The interface between the tracker and a scoring method.

A `Backend` enrols each speaker once, and the result is cached. A `Gallery` holds all the speakers
and is shared, read-only, by every room. A `Scorer` belongs to one room.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import FloatArray, FrameSpan
from spkstream.audio.labelled import LabelledAudio
from spkstream.nn.batching import Task, run_task

Arrays = Mapping[str, np.ndarray]


class ScoringRequest(NamedTuple):
    """A segment of speech, as far as it has arrived.

    It is requested again, a block longer, until it is `closed`; the last request may be shorter
    than the one before, once the end of speech is known. It lasts 10 s at most, and a new
    `span.start` means a new segment. Not every frame in it is speech.
    """

    span: FrameSpan
    closed: bool = False
    subsample: bool = False
    """The speaker is settled, so a costly scorer may skip frames."""
    final_only: bool = False
    """Only the closed segment will be requested, so running scores would be wasted."""
    defer_scoring: bool = False
    """The machine is overloaded, so a costly scorer should wait for the closed segment."""


class SegmentScores(NamedTuple):
    """A scorer's result for the whole segment so far. It replaces the previous result."""

    scores: FloatArray
    """(speakers,), higher for a better match: a mean over the segment, and relative to background
    speakers, so that it means the same whether one speaker is enrolled or fifty."""
    frame_count: float
    """The frames of speech that it rests on."""
    embedding: FloatArray | None = None
    """A unit vector, from the scorer of an `EmbeddingGallery`."""
    latest_block: "SegmentScores | None" = None
    """The result for only the speech that this call scored, from a scorer that works on frames."""


class Scorer(Protocol):
    def score_segment(self, buffer: FrameBuffer, request: ScoringRequest) -> SegmentScores | None:
        """Return new scores for the segment, or None if the previous ones still stand."""


class NetworkScorer(ABC):
    """A `Scorer` that yields its network calls, so that the daemon can schedule them."""

    @abstractmethod
    def create_score_task(
        self, buffer: FrameBuffer, request: ScoringRequest
    ) -> Task[SegmentScores | None]: ...

    def score_segment(self, buffer: FrameBuffer, request: ScoringRequest) -> SegmentScores | None:
        return run_task(self.create_score_task(buffer, request))


class Gallery(Protocol):
    def create_scorer(self) -> Scorer: ...


@runtime_checkable
class EmbeddingGallery(Gallery, Protocol):
    """A gallery whose scorer returns embeddings, so that segments can be compared and pooled."""

    embedding_size: int
    feature_count: int
    household_similarity: float
    """The mean cosine between different enrolled speakers, or 0 if there is no pair."""

    def compute_features(self, embeddings: FloatArray) -> FloatArray:
        """From (count, size) unit vectors, return (count, feature_count, speakers) fusion terms."""


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str:
        """Changes with the weights or the settings. It keys the cache and the adaptation."""

    def enrol_speaker(self, recordings: Sequence[LabelledAudio]) -> Arrays:
        """The same recordings give the same speaker model."""

    def build_gallery(self, speaker_models: Sequence[Arrays]) -> Gallery:
        """One or more speakers. Raises `SpkstreamError`, with the reason, if they are too few."""


@runtime_checkable
class DiarizingBackend(Protocol):
    """A backend that can tell voices apart while nobody is enrolled."""

    def build_empty_gallery(self) -> EmbeddingGallery | None: ...
