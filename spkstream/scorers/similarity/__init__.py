"""Similarity-based recognition from little speech (McLaughlin, Ming and Crookes, 2011)."""

from collections.abc import Callable
from functools import partial

from spkstream.scorers.protocol import Backend
from spkstream.scorers.similarity.backend import VARIANTS, SimilarityBackend

BACKENDS: dict[str, Callable[[], Backend]] = {
    name: partial(SimilarityBackend, name) for name in VARIANTS
}
