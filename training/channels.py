"""Finds the axes along which a close enrolment differs from the same voice in a room.

The whitening is fitted on short excerpts through rooms and devices, so it has never seen an
enrolment's view: long, clean and, in the narrowband view, without a telephone's high-pass filter.
A match along these axes shows a shared channel, so the fusion counts it against a member.
"""

import numpy as np

from spkstream.audio.frame_buffer import is_narrowband_audio
from spkstream.audio.framing import FRAMES_PER_S, FloatArray
from spkstream.calibration.cohort import CHANNEL_COUNT, record_excerpts
from spkstream.calibration.corpus import CleanSpeech
from spkstream.calibration.households import split_speech
from spkstream.calibration.simulation import SceneSimulator
from spkstream.scorers.embedding.backend import EmbeddingBackend
from spkstream.scorers.learned.backend import (
    LearnedSimilarityBackend,
    encode_audio,
    pool_embeddings,
)
from spkstream.scorers.learned.scorer import whiten_embeddings
from spkstream.scorers.protocol import Arrays
from spkstream.segmentation.speech import label_speech
from training.parallel import run_simulations

AXIS_COUNT = 2  # further axes hold as much of the voice as of the channel
MIN_SPEAKER_DRAWS = 20  # only a fifth of the channels are narrowband
ENROLMENT_FRAMES, EXCERPT_WINDOWS = 6 * FRAMES_PER_S, 30
Differences = dict[tuple[str, bool], list[FloatArray]]
"""Whitened test minus enrolment, by network and by whether the test is narrowband."""


def _measure_differences(simulator: SceneSimulator, backend: EmbeddingBackend) -> Differences:
    """Enrol a random speaker, and test them through `CHANNEL_COUNT` channels."""
    learned, extractor = LearnedSimilarityBackend(), backend.extractor
    enrolment, test = (
        CleanSpeech.from_audio(audio).limit_pauses(10)
        for audio in split_speech(simulator, simulator.draw_speakers(1)[0])
    )
    enrolment = enrolment.select_frames(slice(ENROLMENT_FRAMES))
    recordings = [label_speech(enrolment.audio, enrolment.speech_mask)]
    views = {
        "encoder": whiten_embeddings(learned.enrol_speaker(recordings)["views"]),
        "embedding": extractor.whiten_enrolments(backend.enrol_speaker(recordings)["views"]),
    }
    differences: Differences = {}
    for _ in range(CHANNEL_COUNT):
        excerpts = record_excerpts(simulator, test.audio)
        narrowband = is_narrowband_audio(excerpts[0])
        pooled = [pool_embeddings(encode_audio(audio, EXCERPT_WINDOWS)) for audio in excerpts]
        embedded = [extractor.embed_audio(audio, narrowband) for audio in excerpts]
        for name, embedding in (
            ("encoder", whiten_embeddings(np.mean(pooled, axis=0))),
            ("embedding", extractor.whiten_tests(np.mean(embedded, axis=0))),
        ):
            difference = embedding - views[name][int(narrowband)]
            differences.setdefault((name, narrowband), []).append(difference)
    return differences


def find_main_axes(differences: FloatArray) -> FloatArray:
    """Return the (AXIS_COUNT, size) main axes of (count, size) `differences`, uncentred."""
    return np.linalg.svd(differences, full_matrices=False).Vh[:AXIS_COUNT]


def fit_channel_axes(simulator: SceneSimulator, backend: EmbeddingBackend, count: int) -> Arrays:
    """Return (2, AXIS_COUNT, size) for each network: for wideband, and for narrowband."""
    count = max(count, MIN_SPEAKER_DRAWS)
    speakers = run_simulations(simulator, lambda s: _measure_differences(s, backend), count, seed=5)

    def fit_band(name: str, narrowband: bool) -> FloatArray:
        rows = [row for speaker in speakers for row in speaker.get((name, narrowband), [])]
        return find_main_axes(np.array(rows, np.float32))

    names = "encoder", "embedding"
    return {name: np.stack([fit_band(name, False), fit_band(name, True)]) for name in names}
