from types import SimpleNamespace

import numpy as np
import pytest

from harness.audio import (
    ENROLMENT_RECORDING,
    MEMBERS,
    TEST_RECORDING,
    make_white_noise,
    read_corpus_audio,
)
from spkstream import Recogniser, Voice
from spkstream.audio.augmentation import apply_telephone_band
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.nn.layers import normalise_vectors
from spkstream.nn.weights import load_weights
from spkstream.scorers.embedding.backend import EmbeddingBackend
from spkstream.scorers.embedding.scorer import CLEAN, NARROWBAND, WIDEBAND
from spkstream.scorers.embedding.views import embed_recorded_views
from spkstream.tracking.statistics import FRAME_COUNT

WIDE, NARROWED, NARROW = np.eye(3)


def embed_source(audio, narrowband):
    """Return which kind of audio this is, and how it is embedded."""
    spectrum = np.abs(np.fft.rfft(audio * np.hanning(len(audio))))
    if spectrum[len(spectrum) * 5 // 8 : len(spectrum) * 3 // 4].mean() > 0.1 * spectrum.mean():
        return NARROWED if narrowband else WIDE
    assert narrowband
    return NARROW


@pytest.mark.parametrize(
    ("wide_s", "narrow_s", "expected"),
    [
        (10, 0, [WIDE, NARROWED]),
        (0, 10, [NARROW, NARROW]),
        (0, 2, [NARROW, NARROW]),
        (30, 10, [0.75 * WIDE + 0.25 * NARROW, NARROW]),
        (8, 2, [0.8 * WIDE + 0.2 * NARROW, (2 * NARROWED + NARROW) / 3]),
    ],
)
def test_each_recording_is_embedded_in_its_own_bandwidth(wide_s, narrow_s, expected):
    speech = [make_white_noise(wide_s)] if wide_s else []
    speech += [apply_telephone_band(make_white_noise(narrow_s))] if narrow_s else []
    views = embed_recorded_views(SimpleNamespace(embed_audio=embed_source), speech)
    np.testing.assert_allclose(views[[WIDEBAND, NARROWBAND]], expected, atol=1e-6)
    np.testing.assert_array_equal(views[CLEAN], views[WIDEBAND])


def test_members_who_enrol_through_a_camera_are_named_through_it(recogniser, corpus):
    def record(reader, recording, duration_s):
        return apply_telephone_band(read_corpus_audio(corpus, reader, recording, duration_s))

    backends = recogniser.backends
    voices = [
        Voice.learn(name, [record(reader, ENROLMENT_RECORDING, 20)], backends)
        for name, reader in MEMBERS.items()
    ]
    recogniser = Recogniser(backends, voices)
    for name, reader in MEMBERS.items():
        clips = record(reader, TEST_RECORDING, 12).reshape(-1, 3 * SAMPLE_RATE)
        assert [recogniser.identify(clip).speaker for clip in clips] == [name] * 4


def test_a_stored_calibration_keeps_the_augmented_views_that_it_was_fitted_on(network, corpus):
    backend = EmbeddingBackend(network, load_weights("embedding"))
    audio = read_corpus_audio(corpus, MEMBERS["Ada"], ENROLMENT_RECORDING, 4)
    voice = Voice.learn("Ada", [audio], [backend])
    views = voice.speaker_models["embedding"]["views"]
    assert np.linalg.norm(views[WIDEBAND] - views[CLEAN]) > 0.05


def test_a_match_along_the_channel_axes_is_weaker_evidence_than_any_other(recogniser):
    model, scorer = recogniser.model, recogniser.model.scorer_names.index("embedding")
    axes = load_weights("channels")["embedding"][WIDEBAND]
    view = model.galleries[scorer].views[WIDEBAND, 0]
    along = normalise_vectors(axes @ view @ axes)
    across = normalise_vectors(view - axes @ view @ axes)
    base = normalise_vectors(np.random.default_rng(0).normal(size=len(view)).astype(np.float32))
    frame_count, cosine = 200, 0.05

    def measure_gain(direction):
        """Return the change of the first member's LLR, for an equal change of their cosine."""
        llrs, step = [], direction * cosine / (direction @ view)
        for embedding in (base - step, base + step):
            statistics = model.layout.create_zeros()
            statistics[FRAME_COUNT] = statistics[model.layout.frame_counts] = frame_count
            scores = model.galleries[scorer].score_embedding(embedding, False, frame_count)
            model.layout.write_scores(statistics, scorer, scores, frame_count)
            llrs.append(model.compute_llrs(statistics)[0])
        return llrs[1] - llrs[0]

    assert measure_gain(along) < 0.5 * measure_gain(across)
