import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spkstream.audio.framing import FRAMES_PER_S
from spkstream.voices.speech_sample import MAX_SAMPLE_FRAMES, select_frames

HOUR_FRAMES = 3600 * FRAMES_PER_S


@given(st.lists(st.integers(1, 60_000), min_size=1, max_size=40), st.floats(0.05, 1))
def test_the_sample_is_bounded_and_never_empty(frame_counts, speech_fraction):
    rng = np.random.default_rng(0)
    masks = [rng.random(frame_count) < speech_fraction for frame_count in frame_counts]
    selections = select_frames(masks)
    assert list(map(len, selections)) == frame_counts
    assert sum(selection.sum() for selection in selections) <= MAX_SAMPLE_FRAMES
    assert np.concatenate(masks)[np.concatenate(selections)].any() == np.concatenate(masks).any()


def test_short_recordings_are_taken_whole():
    masks = [np.arange(2000) % 2 == 0, np.zeros(300, bool)]
    assert [selection.sum() for selection in select_frames(masks)] == [2000, 0]


def test_an_hour_is_sampled_evenly_and_does_not_displace_a_short_recording():
    long, short = select_frames([np.ones(HOUR_FRAMES, bool), np.ones(300, bool)])
    assert short.all()
    assert long.sum() > 0.9 * MAX_SAMPLE_FRAMES
    assert long.reshape(12, -1).any(axis=1).all()


def test_sparse_speech_is_found():
    mask = np.zeros(HOUR_FRAMES, bool)
    mask[100_000:102_000] = True
    assert select_frames([mask])[0][mask].all()


def test_many_short_recordings_fill_the_sample():
    selections = select_frames([np.ones(100, bool)] * 1000)
    assert np.concatenate(selections).sum() == MAX_SAMPLE_FRAMES
