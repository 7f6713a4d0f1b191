"""Every scorer by name, and the default mix."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from spkstream.errors import SpkstreamError
from spkstream.scorers import nmd, similarity
from spkstream.scorers.embedding.backend import EmbeddingBackend
from spkstream.scorers.learned.backend import LearnedSimilarityBackend
from spkstream.scorers.protocol import Arrays, Backend

if TYPE_CHECKING:
    from spkstream.scorers.network import SpeakerNetwork

BUILT_IN: dict[str, Callable[[], Backend]] = {
    LearnedSimilarityBackend.name: LearnedSimilarityBackend,
    **similarity.BACKENDS,
    **nmd.BACKENDS,
}
SCORER_NAMES = (*BUILT_IN, EmbeddingBackend.name)
DEFAULT_BUILT_IN = (LearnedSimilarityBackend.name, "nmd-sum")


def choose(
    names: Sequence[str] | None = None,
    network: "SpeakerNetwork | None" = None,
    *,
    calibration: Arrays | None = None,
) -> list[Backend]:
    """Return the backends with these `names`, or the default mix.

    `calibration` is what `spkstream model calibrate` fitted for `network`.
    """
    default = (*DEFAULT_BUILT_IN, EmbeddingBackend.name) if network else DEFAULT_BUILT_IN
    backends: list[Backend] = []
    for name in dict.fromkeys(name.strip().lower() for name in names or default):
        if name in BUILT_IN:
            backends.append(BUILT_IN[name]())
        elif name != EmbeddingBackend.name:
            raise SpkstreamError(
                f"There is no scorer {name!r}. Choose from {', '.join(SCORER_NAMES)}."
            )
        elif network is None:
            raise SpkstreamError(
                "The `embedding` scorer needs a speaker model. Run `spkstream model fetch`, or "
                "leave that scorer out."
            )
        else:
            backends.append(EmbeddingBackend(network, calibration))
    return backends
