"""Maps the embeddings of released versions to today's, so that stored adaptation stays usable.

`released_embeddings.npz` has, for each released version of a scorer, its unit embedding of each
of `speakers`. Before the weights of a release are replaced, add what `embed_speaker` gives.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spkstream.audio.augmentation import apply_impulse_response, generate_impulse_response
from spkstream.audio.framing import HOP_SAMPLES, FloatArray
from spkstream.calibration.corpus import Speaker
from spkstream.nn.layers import normalise_vectors
from spkstream.scorers.embedding.extractor import EmbeddingExtractor
from spkstream.scorers.learned.backend import encode_audio, pool_embeddings
from spkstream.scorers.learned.scorer import whiten_embeddings
from spkstream.scorers.protocol import Arrays
from training.parallel import run_in_parallel

RELEASED_PATH = Path(__file__).with_name("released_embeddings.npz")
EXCERPT_COUNT, EXCERPT_FRAMES = 2, 190
RIDGE = 0.3


def render_excerpts(speaker: Speaker, seed: int) -> list[FloatArray]:
    """The start of the speaker's first recording, in a synthetic room."""
    size = EXCERPT_COUNT * EXCERPT_FRAMES * HOP_SAMPLES
    dry = np.resize(speaker.sessions[0].limit_pauses(4).audio, size) * np.float32(0.03)
    response = generate_impulse_response(np.random.default_rng(seed))
    return np.split(apply_impulse_response(dry, response), EXCERPT_COUNT)


def embed_speaker(
    excerpts: Sequence[FloatArray], extractor: EmbeddingExtractor
) -> tuple[FloatArray, FloatArray]:
    """Return the unit embeddings of `similarity-learned` and of `embedding`."""
    learned = sum(whiten_embeddings(pool_embeddings(encode_audio(a, 40))) for a in excerpts)
    network = sum(extractor.whiten_tests(extractor.embed_audio(audio)) for audio in excerpts)
    return normalise_vectors(learned), normalise_vectors(network)


def fit_migrations(
    speakers: Sequence[Speaker], extractor: EmbeddingExtractor, versions: Sequence[str]
) -> Arrays:
    """`versions` are those of the two scorers of `embed_speaker`."""
    released = dict(np.load(RELEASED_PATH))
    by_name = {f"{speaker.domain}/{speaker.name}": speaker for speaker in speakers}
    names = released.pop("speakers").tolist()
    rows = [row for row, name in enumerate(names) if name in by_name]
    embeddings = run_in_parallel(
        lambda index: embed_speaker(
            render_excerpts(by_name[names[rows[index]]], rows[index]), extractor
        ),
        len(rows),
    )
    matrices = {}
    for version, targets in zip(versions, zip(*embeddings, strict=True), strict=True):
        for earlier, vectors in released.items():
            if earlier.split(".")[0] == version.split(".")[0]:
                inputs = np.column_stack([vectors[rows].astype(float), np.ones(len(rows))])
                gram = inputs.T @ inputs + RIDGE * np.eye(inputs.shape[1])
                matrix = np.linalg.solve(gram, inputs.T @ np.array(targets))
                matrices[f"{earlier}:{version}"] = matrix.astype(np.float16)
    return matrices
