import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkstream.tracking.decision import (
    STABLE_LEAD_BLOCKS,
    DecisionPolicy,
    Lead,
    Thresholds,
    load_thresholds,
)
from spkstream.tracking.model import EnrolledSpeaker, compute_log_prior, compute_softmax
from training.thresholds import decide_names

THRESHOLDS = Thresholds(0.8, 0.9, 0.7, 0.2, 0.6, 5, -3, 7)


def create_policy(names=("Ada", "Ben", "TV")):
    speakers = [
        EnrolledSpeaker(id=name, name=name, speaker_models={}, speech_s=9, ignored=name == "TV")
        for name in names
    ]
    return DecisionPolicy(speakers, THRESHOLDS)


@pytest.mark.parametrize(
    ("posterior", "shown", "speaker", "ignored"),
    [
        ([0.91, 0, 0, 0.09], None, "Ada", False),
        ([0.89, 0, 0, 0.11], None, None, False),
        ([0.89, 0, 0.11, 0], None, None, False),
        ([0.71, 0, 0, 0.29], "Ada", "Ada", False),
        ([0.69, 0, 0, 0.31], "Ada", None, False),
        ([0.05, 0.8, 0, 0.15], "Ada", None, False),
        ([0.65, 0.35, 0, 0], None, "Ada", False),
        ([0.63, 0.37, 0, 0], None, None, False),
        ([0.54, 0.46, 0, 0], "Ada", None, False),
        ([0.4, 0, 0.1, 0.5], None, "guest", False),
        ([0.4, 0, 0.5, 0.1], None, "guest", True),
        ([0.47, 0, 0, 0.53], None, None, False),
    ],
)
def test_live_decisions(posterior, shown, speaker, ignored):
    lead = Lead(0, STABLE_LEAD_BLOCKS) if shown else Lead()
    answer, _ = create_policy().decide_live_speaker(np.array(posterior), lead)
    assert (answer.speaker, answer.ignored) == (speaker, ignored)


def decide_sequence(policy, posteriors):
    lead, speakers = Lead(), []
    for posterior in posteriors:
        answer, lead = policy.decide_live_speaker(np.array(posterior), lead)
        speakers.append(answer.speaker)
    return speakers


@pytest.mark.parametrize(
    ("ada_posteriors", "first_named_index"),
    [
        ([0.8] * 6, 4),
        ([0.8, 0.95, 0.8, 0.8], 1),
        ([0.8, 0.8, 0.5, 0.8, 0.8, 0.8, 0.8, 0.8], 7),
        ([0.6] * 8, 8),
    ],
)
def test_a_stable_lead_needs_less_confidence(ada_posteriors, first_named_index):
    speakers = decide_sequence(create_policy(), ([p, 0, 0, 1 - p] for p in ada_posteriors))
    assert speakers == [None] * first_named_index + ["Ada"] * (len(speakers) - first_named_index)


ADA, GUEST, TV = [0.98, 0, 0, 0.02], [0.1, 0, 0, 0.9], [0.1, 0, 0.8, 0.1]
DOUBTFUL = [0.5, 0, 0, 0.5]


def decide_turn(segments, pooled):
    policy = create_policy()
    answers = [(count, policy.decide_speaker(np.array(p), 0.9)) for count, p in segments]
    return policy.decide_turn(answers, np.array(pooled))


@pytest.mark.parametrize(
    ("segments", "pooled", "speaker", "ignored"),
    [
        ([(150, ADA), (150, ADA), (30, GUEST)], ADA, "Ada", False),
        ([(150, ADA), (150, ADA), (30, TV)], ADA, "Ada", False),
        ([(150, GUEST)] * 5 + [(150, ADA)], GUEST, "guest", False),
        ([(150, DOUBTFUL)] * 9 + [(150, ADA)], DOUBTFUL, None, False),
        ([(150, DOUBTFUL)], ADA, "Ada", False),
        ([(150, TV), (40, GUEST)], TV, "guest", True),
        ([(150, GUEST), (40, TV)], GUEST, "guest", False),
    ],
)
def test_a_turn_is_decided_by_all_its_speech(segments, pooled, speaker, ignored):
    answer = decide_turn(segments, pooled)
    assert (answer.speaker, answer.ignored) == (speaker, ignored)
    assert sum(answer.posteriors.values()) == pytest.approx(1)


def test_a_turn_that_a_user_marked_as_a_guests_is_not_named_by_the_enrolment():
    assert decide_turn([(150, [0, 0, 0, 1])], [1, 0, 0, 0]).speaker == "guest"


@given(st.lists(st.tuples(st.lists(st.floats(0, 4), min_size=3, max_size=3), st.integers(1, 6))))
def test_the_threshold_search_decides_as_a_room_does(runs):
    logits = [row for row, count in runs for _ in range(count)]
    posteriors = compute_softmax(np.reshape(logits, (-1, 3)))
    candidates = np.array([[THRESHOLDS.name, THRESHOLDS.hold, THRESHOLDS.rival_weight]])
    indices = decide_names(posteriors, np.zeros(len(logits), bool), candidates)[:, 0]
    speakers = decide_sequence(policy := create_policy(["Ada", "Ben"]), posteriors)
    assert indices.tolist() == [policy.indices.get(speaker, -1) for speaker in speakers]


@pytest.mark.parametrize(("activity", "expected"), [(0.59, ()), (0.61, ("Ada",))])
def test_a_speaker_is_listed_from_the_activity_threshold(activity, expected):
    assert create_policy().list_speakers(np.array([activity, 0.5, 0, 0]), None)[0] == expected


@given(st.lists(st.floats(0.001, 1), min_size=4, max_size=4))
def test_posteriors_sum_to_one_and_never_name_an_ignored_voice(odds):
    answer = create_policy().decide_speaker(np.array(odds) / sum(odds), 0)
    assert list(answer.posteriors) == ["Ada", "Ben", "guest"]
    assert sum(answer.posteriors.values()) == pytest.approx(1)
    assert answer.speaker != "TV"


def test_speakers_start_with_the_main_one_and_count_ignored_voices_as_guests():
    speakers, activity = create_policy().list_speakers(np.array([0.7, 0.2, 0.9, 0.1]), "Ben")
    assert speakers == ("Ben", "Ada", "guest")
    assert activity == {"Ada": 0.7, "Ben": 0.2, "guest": 0.9}


def test_guest_ids_skip_the_names_of_members():
    assert list(create_policy(["Guest-2"]).generate_guest_ids([1, 2, 3])) == ["guest-1", "guest-3"]


def test_fifty_members_leave_guests_a_prior():
    priors = [np.exp(compute_log_prior(count)) for count in (0, 1, 5, 50)]
    assert [prior.sum() for prior in priors] == pytest.approx([1] * 4)
    assert priors[-1][-1] > 0.2


def test_an_unfitted_mix_is_at_least_as_strict_as_the_default():
    default = load_thresholds(["similarity-learned", "nmd-sum", "embedding"])
    other = load_thresholds(["nmd-dot"])
    assert other.adaptation_llr >= default.adaptation_llr > default.presence_llr > 0
    assert other.name >= default.name >= default.hold > 0.5
