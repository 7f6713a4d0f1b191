"""The streaming forms against the equations of McLaughlin et al."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.corpus import read_adults
from benchmarks.papers.agreement import compare_decisions
from benchmarks.papers.literal import compute_equation_9
from benchmarks.papers.mclaughlin import TELEPHONE, TelephoneCorpus
from benchmarks.papers.trials import Clip, create_system
from harness.audio import make_white_noise
from spkstream.audio.spectra import prepend_lead
from spkstream.scorers.similarity.backend import SimilarityBackend
from spkstream.scorers.similarity.features import (
    MEL_BAND_COUNT,
    STREAM_COUNT,
    compute_log_mel,
    compute_mel_powers,
    compute_streams,
)
from spkstream.scorers.similarity.matching import AllSubbands
from spkstream.scorers.similarity.room import add_model_noise
from spkstream.scorers.similarity.settings import DEFAULT_SETTINGS
from spkstream.scorers.similarity.subbands import OptimalSubbands
from tests.scorers.streaming import (
    NAMES,
    make_band_noise,
    make_clip,
    make_enrolment,
    score_in_blocks,
)

AS_PUBLISHED = replace(DEFAULT_SETTINGS, model_frames=None, use_background=False)
seeds = st.integers(0, 2**32 - 1)


def extract_log_mel(audio):
    return compute_log_mel(compute_mel_powers(prepend_lead(audio), DEFAULT_SETTINGS.edges_hz))


def compute_cosines(y, x):
    """Of each of the 14 subband features, between one frame's levels and many frames'."""
    a, b = ((f[..., 1:] - f[..., :-1]).astype(float).reshape(-1, STREAM_COUNT, 3) for f in (y, x))
    return (a * b).sum(axis=2) / np.linalg.norm(a, axis=2) / np.linalg.norm(b, axis=2)


def draw_models(seed, conditions, sizes):
    rng = np.random.default_rng(seed)
    frames = [
        rng.normal(size=(conditions, size, 2, MEL_BAND_COUNT)).astype(np.float32) for size in sizes
    ]
    return frames, rng.normal(size=(2, 2, MEL_BAND_COUNT)).astype(np.float32)


@given(seeds, st.integers(3, 9), st.integers(0, 9))
def test_the_plain_accumulator_is_equations_1_and_3(seed, blocks, trimmed_frames):
    backend = SimilarityBackend("similarity-plain", AS_PUBLISHED)
    clip = make_clip("Ada", blocks / 10)
    models = [
        backend.enrol_speaker(make_enrolment(name, 1 + index)) for index, name in enumerate(NAMES)
    ]
    start, end = span = clip.request.span
    speech_mask = np.random.default_rng(seed).random(end - start) < 0.8
    clip.buffer.mark_speech(span, speech_mask)

    scores = score_in_blocks(
        backend.build_gallery(models).create_scorer(), clip, trimmed_frames=trimmed_frames
    )[-1].scores

    frames = extract_log_mel(np.concatenate([clip.context, clip.audio]))[
        start - 2 : end - trimmed_frames - 4
    ]
    frames = frames[speech_mask[: len(frames)]]
    sums = [
        sum(compute_cosines(y, v["model"][0]).sum(axis=1).max() for y in frames) for v in models
    ]
    np.testing.assert_allclose(scores * len(frames), sums, rtol=1e-4)


@given(seeds)
def test_multicondition_models_are_equation_9_with_every_subband(seed):
    models, test_frames = draw_models(seed, 4, [5, 9])
    for y, scores in zip(
        test_frames,
        AllSubbands(models, DEFAULT_SETTINGS)(compute_streams(test_frames)),
        strict=True,
    ):
        exponents = [compute_cosines(y, model).sum(axis=1).reshape(4, -1) for model in models]
        terms = [np.exp(DEFAULT_SETTINGS.log_base * item).sum(axis=0).max() for item in exponents]
        np.testing.assert_allclose(scores * DEFAULT_SETTINGS.log_base, np.log(terms), atol=1e-4)


@pytest.mark.parametrize("conditions", [1, 2])
def test_the_reference_is_equation_9_subset_by_subset(conditions):
    models, test_frames = draw_models(0, conditions, [2, 3])
    factors = np.exp(
        DEFAULT_SETTINGS.log_base * compute_cosines(test_frames[0], np.concatenate(models, axis=1))
    )
    best = np.zeros(len(factors))
    for size in range(1, STREAM_COUNT + 1):
        for subset in combinations(range(STREAM_COUNT), size):
            likelihoods = factors[:, subset].prod(axis=1)  # equation 5
            best = np.maximum(best, likelihoods / (likelihoods.sum() + DEFAULT_SETTINGS.epsilon))
    summed = best.reshape(conditions, -1).sum(axis=0)
    expected = np.log([summed[:2].max(), summed[2:].max()])
    np.testing.assert_allclose(
        compute_equation_9(models, DEFAULT_SETTINGS, compute_streams(test_frames))[0],
        expected,
        atol=1e-4,
    )


@given(seeds, st.sampled_from(["similarity", "similarity-subbands"]))
def test_fast_selection_stays_near_equations_7_and_9(seed, name):
    """Within 0.06 in the mean log posterior of five frames. The speakers differ by about 1."""
    backend = SimilarityBackend(name, replace(DEFAULT_SETTINGS, model_frames=96))
    models = [
        backend.enrol_speaker(make_enrolment(speaker_name, 2))["model"] for speaker_name in NAMES
    ]
    test_frames = compute_streams(
        np.random.default_rng(seed).choice(extract_log_mel(make_clip("Ada").audio), 5)
    )
    fast = OptimalSubbands(models, DEFAULT_SETTINGS)(test_frames)
    literal = compute_equation_9(models, DEFAULT_SETTINGS, test_frames)
    np.testing.assert_allclose(fast.mean(axis=0), literal.mean(axis=0), atol=0.06)


def test_fast_selection_picks_the_speaker_that_equation_9_picks(corpus):
    settings = replace(TELEPHONE, model_frames=64, frame_stride=2)
    same = compare_decisions(
        TelephoneCorpus.from_speakers(read_adults(corpus, 3)),
        settings,
        Clip,
        clip_count=17,
        clip_s=0.5,
    )
    assert same.mean() >= 0.98


def test_noise_added_to_a_model_is_near_noise_added_to_its_audio():
    speech, noise = make_clip("Ada").audio, make_white_noise(2, 0.01)[::-1]
    powers = compute_mel_powers(noise, DEFAULT_SETTINGS.edges_hz).mean(axis=0)
    errors = (
        add_model_noise(extract_log_mel(speech), powers)[:, 0]
        - extract_log_mel(speech + noise)[:, 0]
    )
    assert np.abs(errors).mean() < 0.4  # nepers: the noise's frame-to-frame variance remains


def test_matching_the_room_widens_the_margin_in_noise():
    def compute_margin(name):
        backend = SimilarityBackend(name)
        identify = create_system(
            backend.build_gallery(
                [backend.enrol_speaker(make_enrolment(speaker_name)) for speaker_name in NAMES]
            )
        )
        ada, ben = (
            identify(
                make_clip(speaker_name, noise=make_band_noise(1000) + make_white_noise(4, 0.02))
            )
            for speaker_name in NAMES
        )
        return min(ada[0] - ada[1], ben[1] - ben[0])

    assert compute_margin("similarity-room") > max(0, compute_margin("similarity-plain"))
