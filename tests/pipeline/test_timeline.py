import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spkstream.pipeline.diarization.clustering import Clustering
from spkstream.pipeline.diarization.segmentation import STEP_FRAMES, WINDOW_FRAMES, merge_windows
from spkstream.pipeline.diarization.timeline import build_timeline

SILENCE, FIRST, SECOND, THIRD, FIRST_AND_SECOND = range(5)


def make_clustering(*turns):
    """Each turn is (start frame, end frame, label), with two clusters and no doubt."""
    spans, labels = np.array(turns)[:, :2], np.array(turns)[:, 2]
    return Clustering(spans, labels, 20 * np.eye(2)[labels] - 10, [])


def label_window(clustering, classes):
    counts = np.array([0, 1, 1, 1, 2])[classes]
    return build_timeline(clustering, ["Ada", "Ben"], counts, [np.eye(7)[classes]])


def test_a_speaker_of_the_window_is_followed_into_overlap():
    classes = np.repeat([SECOND, FIRST_AND_SECOND, FIRST], [450, 100, 450])
    actual = label_window(make_clustering((0, 550, 0), (550, 1000, 1)), classes)
    assert actual == [(0, 5.5, "Ada"), (4.5, 10, "Ben")]


def test_two_clusters_of_one_member_keep_the_whole_turn_when_they_overlap():
    clustering = make_clustering((0, 100, 0), (100, 200, 1), (200, 400, 0))
    actual = build_timeline(clustering, ["Ada", "Ada"], np.repeat([1, 2, 1], [100, 100, 200]), [])
    assert actual == [(0, 4, "Ada")]


def test_a_voice_without_a_scored_segment_gets_no_name():
    classes = np.repeat([FIRST, SILENCE, THIRD], [200, 700, 100])
    assert label_window(make_clustering((0, 200, 0)), classes) == [(0, 2, "Ada")]


@given(st.integers(1, 6), st.integers(0, 1000))
def test_merging_windows_of_one_signal_restores_it(window_count, seed):
    signal = np.random.default_rng(seed).random(((window_count + 1) * STEP_FRAMES, 2))
    windows = [signal[i * STEP_FRAMES :][:WINDOW_FRAMES] for i in range(window_count)]
    np.testing.assert_allclose(np.concatenate(list(merge_windows(windows))), signal)
