"""The contract of the nine scorers from the two papers."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from benchmarks.papers.trials import Clip, create_system
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.scorers import nmd, similarity
from tests.scorers.streaming import NAMES, make_clip, make_enrolment, score_in_blocks

BACKENDS = similarity.BACKENDS | nmd.BACKENDS
for_each_scorer = pytest.mark.parametrize("name", BACKENDS)


@cache
def build_gallery(name, speaker_names=NAMES, duration_s=5):
    backend = BACKENDS[name]()
    return backend.build_gallery(
        [
            backend.enrol_speaker(make_enrolment(speaker_name, duration_s))
            for speaker_name in speaker_names
        ]
    )


@for_each_scorer
def test_names_each_speaker_while_they_speak(name):
    for speaker, speaker_name in enumerate(NAMES):
        results = score_in_blocks(build_gallery(name).create_scorer(), make_clip(speaker_name))
        assert all(item.scores.argmax() == speaker for item in results[9:])
        assert results[-1].frame_count == 200


@for_each_scorer
def test_a_single_speaker_scores_above_an_impostor(name):
    member, impostor = (
        create_system(build_gallery(name, NAMES[:1]))(make_clip(speaker_name))
        for speaker_name in NAMES
    )
    assert member.shape == (1,)
    assert member > impostor


@pytest.mark.parametrize("name", [*similarity.BACKENDS, "nmd-sum", "nmd-dot"])
def test_a_second_and_a_half_of_enrolment_is_enough(name):
    identify = create_system(build_gallery(name, duration_s=1.5))
    assert [identify(make_clip(speaker_name)).argmax() for speaker_name in NAMES] == [0, 1]


@pytest.mark.parametrize("name", sorted(set(BACKENDS) - {"similarity-room"}))
def test_a_segment_scores_the_same_whole_as_in_blocks(name):
    clip, gallery = make_clip("Ada"), build_gallery(name)
    *partial_results, last = score_in_blocks(gallery.create_scorer(), clip, final_only=True)
    assert partial_results == [None] * 20
    np.testing.assert_allclose(last.scores, create_system(gallery)(clip), atol=2e-3)


@for_each_scorer
def test_a_subsampled_segment_skips_blocks_and_keeps_its_speaker(name):
    results = score_in_blocks(
        build_gallery(name).create_scorer(), make_clip("Ben"), subsample=True, trimmed_frames=7
    )
    assert sum(item is not None for item in results) <= 6
    assert results[-1].scores.argmax() == 1


@for_each_scorer
def test_a_new_segment_is_independent_of_the_previous(name):
    scorer, clip = build_gallery(name).create_scorer(), make_clip("Ada", 1)
    score_in_blocks(scorer, clip)
    later = clip.request._replace(
        span=clip.request.span._replace(start=clip.request.span.start + 50)
    )
    fresh = build_gallery(name).create_scorer().score_segment(clip.buffer, later)
    tolerance = 0.1 if name == "similarity-room" else 1e-6  # it keeps models within 3 dB
    np.testing.assert_allclose(
        scorer.score_segment(clip.buffer, later).scores, fresh.scores, atol=tolerance
    )


@for_each_scorer
@pytest.mark.parametrize("level", [0, 1])
def test_silence_and_clipping_give_finite_scores(name, level):
    audio = np.sign(make_clip("Ada", 0.5).audio) * level
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        scores = create_system(build_gallery(name))(Clip(audio, np.zeros(SAMPLE_RATE, np.float32)))
    assert np.isfinite(scores).all()


@for_each_scorer
def test_enrolment_is_deterministic(name):
    first, second = (BACKENDS[name]().enrol_speaker(make_enrolment("Ada")) for _ in range(2))
    np.testing.assert_equal(first, second)


def test_the_default_nmd_scorer_loads_neither_scipy_nor_scikit_learn():
    program = """
import sys, numpy as np
from spkstream.audio.labelled import LabelledAudio
from spkstream.scorers import explain, nmd
audio = np.random.default_rng(0).normal(0, 0.03, 32000).astype(np.float32)
speech, backend = [LabelledAudio(audio, np.ones(200, bool))], nmd.BACKENDS["nmd-sum"]()
backend.build_gallery([backend.enrol_speaker(speech)])
explain.explain_speech(audio, 1, speech)
print(sorted({"scipy", "sklearn"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@for_each_scorer
def test_the_latest_block_follows_a_speaker_change_within_a_segment(name):
    ada, ben = make_clip("Ada"), make_clip("Ben", 1)
    clip = Clip(np.concatenate([ada.audio, ben.audio]), ada.context)
    *results, closed = score_in_blocks(build_gallery(name).create_scorer(), clip)
    block_scores = np.array([result.latest_block.scores for result in results])
    assert [part.mean(axis=0).argmax() for part in np.split(block_scores, [20])] == [0, 1]
    assert {result.latest_block.frame_count for result in results[1:]} == {10}
    assert closed.latest_block is None
