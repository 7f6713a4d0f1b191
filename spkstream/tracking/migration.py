"""Reads the adaptation that earlier releases stored, whose scorers had other weights."""

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.nn.layers import normalise_vectors
from spkstream.nn.weights import load_weights
from spkstream.scorers.protocol import Arrays


def migrate_embedding(state: Arrays, scorer_version: str) -> FloatArray | None:
    """Return a voice's unit embedding for `scorer_version`, if `state` has an earlier one.

    `migrations.npz` has an affine map for each released version of the shipped scorers, named
    `EARLIER:CURRENT`. Another speaker model's embeddings have not changed since revision 1.
    """
    for key, matrix in load_weights("migrations").items():
        earlier, current = key.split(":")
        if current == scorer_version and (stored := state.get(earlier)) is not None:
            # Revision 1 stored rows of vectors, and revision 2 a frame count before their sum.
            total = np.atleast_2d(stored)[:, 1 - len(matrix) :].sum(axis=0)
            if total.any():
                return normalise_vectors(np.append(normalise_vectors(total), 1) @ matrix)
    unchanged = state.get(scorer_version.replace("embedding.2-", "embedding.1-", 1))
    return None if unchanged is None else normalise_vectors(unchanged)
