import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.audio import read_demo_voice
from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import FrameSpan
from spkstream.nn.weights import load_weights
from spkstream.scorers.learned.encoder import WINDOW_FRAMES, WINDOW_HOP_FRAMES, encode_windows
from spkstream.scorers.learned.scorer import LOOKAHEAD_FRAMES
from spkstream.scorers.protocol import ScoringRequest


@given(st.integers(10, 60), st.lists(st.integers(5, 30), min_size=1, max_size=6))
def test_accumulator_equals_the_weighted_mean_of_nearest_matches(
    synthetic_recogniser, start, steps
):
    buffer, ends = FrameBuffer(), (start + np.cumsum(steps)).tolist()
    buffer.mark_speech(buffer.append(read_demo_voice("Ben", 3)))
    scorer = synthetic_recogniser.model.galleries[0].create_scorer()
    for end in ends:
        result = scorer.score_segment(buffer, ScoringRequest(FrameSpan(start, end)))
    window_ends = [
        frame + 1 + LOOKAHEAD_FRAMES
        for frame in range(start, ends[-1])
        if (frame + 1) % WINDOW_HOP_FRAMES == 0
    ]
    windows = [buffer.get_band_powers(FrameSpan(end - WINDOW_FRAMES, end)) for end in window_ends]
    encoded = encode_windows(load_weights("encoder"), np.stack(windows), buffer.noise_powers)
    for voice, score in zip(synthetic_recogniser.voices, result.scores, strict=True):
        enrolled = voice.speaker_models["similarity-learned"]["frame_embeddings"].astype(float)
        nearest = (encoded.frame_embeddings @ enrolled.T).max(axis=1)
        expected = np.average(nearest - encoded.score_offsets, weights=encoded.frame_weights + 1e-4)
        assert score == pytest.approx(expected, abs=1e-4)
