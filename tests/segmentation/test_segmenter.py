"""The segmenter on scripted network outputs. In a script, a character is one block."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import BLOCK_FRAMES, BLOCK_SAMPLES, FrameSpan
from spkstream.segmentation import network
from spkstream.segmentation.segmenter import MAX_FRAMES, Segmenter
from spkstream.segmentation.vad import VadResult

SPEECH_LOGITS = {".": -8, "s": 8, "?": 1, "c": 8, "o": 8, "w": 8}


def run_script(script):
    """`.` silence, `s` speech, `?` doubtful speech, `c` a new voice, `o` overlap, `w` whisper."""
    buffer, segments = FrameBuffer(), []
    segmenter, padded = Segmenter(buffer), ".." + script
    for index, symbol in enumerate(script):
        block, recent = buffer.append(np.zeros(BLOCK_SAMPLES, np.float32)), padded[index:][:3]
        buffer.mark_speech(block, symbol != ".")
        logits = np.full(network.WHISPER + 1, -8, np.float32)
        logits[network.SPEECH] = np.repeat([SPEECH_LOGITS[s] for s in recent], network.BLOCK_ROWS)
        change = script.rfind("c", 0, index + 1)
        age = network.MAX_AGE_BLOCKS if change < 0 else min(index - change, network.MAX_AGE_BLOCKS)
        logits[network.AGE][age] = 8
        logits[network.OVERLAP :] = [8 if symbol == flag else -8 for flag in "ow"]
        segments += segmenter.update(VadResult(block, None if recent == "..." else logits))
    return [segment for segment in segments + segmenter.close() if segment.closed]


@pytest.mark.parametrize(
    ("script", "expected_spans"),
    [
        ("....", []),
        ("..sssss....", [(20, 70)]),
        ("ssss.ssss", [(0, 90)]),
        ("ssss....ssss", [(0, 40), (80, 120)]),
        ("ssssscssss", [(0, 50), (50, 100)]),
        ("scssssss", [(0, 80)]),
        ("ssss??ssss", [(0, 54), (54, 100)]),
        ("s" * 20, [(0, 150), (150, 200)]),
    ],
)
def test_segments_end_at_pauses_dips_changes_and_the_maximum_length(script, expected_spans):
    assert [segment.span for segment in run_script(script)] == expected_spans


def test_only_a_new_voice_has_a_high_change_probability():
    probabilities = [s.change_probability for s in run_script("c" + "s" * 22 + "cssss")]
    assert np.round(probabilities).tolist() == [1, 0, 1]


def test_shares_describe_each_segment_alone():
    first, second, third = run_script("ssoo....wwww....????")
    assert (first.overlap_share, first.whisper_share) == pytest.approx((0.5, 0), abs=0.01)
    assert (second.overlap_share, second.whisper_share) == pytest.approx((0, 1), abs=0.01)
    assert (first.is_confident, third.is_confident) == (True, False)


@given(st.text("..ssss?c", max_size=80))
def test_segments_are_ordered_bounded_and_cover_all_speech(script):
    spans = [segment.span for segment in run_script(script)]
    assert all(first.end <= second.start for first, second in pairwise(spans))
    assert all(0 < span.frame_count <= MAX_FRAMES + 3 * BLOCK_FRAMES for span in spans)
    covered = {frame for span in spans for frame in range(*span)}
    assert all(BLOCK_FRAMES * i + 5 in covered for i, symbol in enumerate(script) if symbol != ".")


def test_the_change_ages_are_those_of_the_latest_block():
    segmenter, logits = Segmenter(FrameBuffer()), np.zeros(network.WHISPER + 1, np.float32)
    for age in (2, 0):
        logits[network.AGE] = 20 * np.eye(network.MAX_AGE_BLOCKS + 1)[age]
        segmenter.update(VadResult(FrameSpan(0, 10), logits))
        expected = np.eye(network.MAX_AGE_BLOCKS)[age]
        np.testing.assert_allclose(segmenter.change_ages, expected, atol=1e-6)
