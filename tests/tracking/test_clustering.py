"""Online clustering, and the filter over speaker changes, on the demo's voices."""

import numpy as np
import pytest

from harness.audio import join_with_pauses, read_demo_voice
from spkstream.pipeline.batch import BatchScorer
from spkstream.tracking.clustering import NEW_VOICE, ClusterMemory, Reference, assign_segment


@pytest.fixture(scope="module")
def segments(synthetic_recogniser):
    found = {}
    for name in ("Ada", "Ben"):
        scorer = BatchScorer(synthetic_recogniser.model)
        scorer.feed(join_with_pauses(*np.split(read_demo_voice(name, 16)[-128_000:], 4)))
        results = sorted(scorer.finish(), key=lambda result: -result.segment.span.frame_count)
        found[name] = [result.statistics for result in results]
    return found


def add_segment(model, memory, statistics, now_s=0, is_clean=True):
    assignment = assign_segment(memory.priors, model.compare_voiceprints(statistics, memory.table))
    return memory.add_segment(statistics, assignment, now_s, is_clean=is_clean)


def test_each_voice_forms_one_cluster_with_its_identity(synthetic_recogniser, segments):
    model = synthetic_recogniser.model
    memory = ClusterMemory(model)
    for index in range(3):
        for name in ("Ada", "Ben"):
            add_segment(model, memory, segments[name][index])
    assert [cluster.posterior.argmax() for cluster in memory.clusters] == [0, 1]


@pytest.mark.parametrize(("change_probability", "expected"), [(0.1, 0.93), (1, 0.35)])
def test_without_evidence_the_previous_voice_continues_unless_a_change_was_detected(
    synthetic_recogniser, segments, change_probability, expected
):
    model = synthetic_recogniser.model
    memory = ClusterMemory(model)
    for name in ("Ada", "Ben"):
        add_segment(model, memory, segments[name][0])
    priors, llrs = memory.compute_priors(change_probability), np.zeros(len(memory.priors))
    assignment = assign_segment(priors, llrs)
    assert assignment[[0, 1, NEW_VOICE]].sum() == pytest.approx(1)
    assert assignment[1] == pytest.approx(expected, abs=0.05)
    llrs[:2] = 8, -8
    assert assign_segment(priors, llrs)[0] > 0.99


@pytest.mark.parametrize(("is_corrected", "expected"), [(True, [1, 2]), (False, [2, 2])])
def test_only_a_corrected_voice_names_a_cluster_and_only_the_one_that_it_matches(
    synthetic_recogniser, segments, is_corrected, expected
):
    model = synthetic_recogniser.model
    memory = ClusterMemory(model)
    for name in ("Ada", "Ben"):
        cluster = add_segment(model, memory, segments[name][0])
        cluster.llrs = np.array([-9, -1], np.float32)  # the enrolments take both for guests
    memory.set_references([Reference(segments["Ada"][1], 1, is_corrected)])
    assert [cluster.posterior.argmax() for cluster in memory.clusters] == expected
    memory.set_references([])
    assert [cluster.posterior.argmax() for cluster in memory.clusters] == [2, 2]


def test_an_overlapped_segment_changes_no_cluster(synthetic_recogniser, segments):
    model = synthetic_recogniser.model
    memory = ClusterMemory(model)
    before = add_segment(model, memory, segments["Ada"][0]).statistics.copy()
    for name in ("Ada", "Ben"):
        add_segment(model, memory, segments[name][1], is_clean=False)
    (cluster,) = memory.clusters
    np.testing.assert_array_equal(cluster.statistics, before)


def test_a_missed_change_of_speaker_stays_out_of_the_previous_cluster(
    synthetic_recogniser, segments
):
    model = synthetic_recogniser.model
    memory = ClusterMemory(model)
    first = add_segment(model, memory, segments["Ada"][0])
    certain = np.eye(len(memory.priors))[0]
    assert memory.add_segment(segments["Ben"][0], certain, 1, is_clean=True) is not first
    np.testing.assert_array_equal(first.statistics, segments["Ada"][0])


@pytest.mark.parametrize(("probability", "expected"), [(0.9, "guest-1"), (0.6, None)])
def test_a_new_cluster_keeps_the_guest_id_of_a_likely_one(
    synthetic_recogniser, segments, probability, expected
):
    model = synthetic_recogniser.model
    memory = ClusterMemory(model)
    add_segment(model, memory, segments["Ada"][0]).guest_id = "guest-1"
    assignment = np.zeros(len(memory.priors))
    assignment[[0, NEW_VOICE]] = probability, 1 - probability
    assert memory.add_segment(segments["Ben"][0], assignment, 1, is_clean=True).guest_id == expected


def test_clusters_are_bounded_and_expire(synthetic_recogniser, segments, monkeypatch):
    monkeypatch.setattr("spkstream.tracking.clustering.MAX_CLUSTERS", 1)
    model = synthetic_recogniser.model
    memory = ClusterMemory(model)
    add_segment(model, memory, segments["Ada"][0], now_s=0)
    latest = add_segment(model, memory, segments["Ben"][0], now_s=10)
    memory.remove_clusters(before_s=10)
    assert memory.clusters == [latest]
    memory.remove_clusters(before_s=11)
    assert (memory.clusters, memory.memberships.any(), memory.table.voiceprints.any()) == (
        [],
        False,
        False,
    )
