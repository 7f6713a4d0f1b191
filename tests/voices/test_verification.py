"""The check before storing."""

import pytest

from harness.audio import READERS, TEST_RECORDING, read_corpus_audio, read_demo_voice
from spkstream.errors import ConfirmationRequiredError, SpkstreamError
from spkstream.voices import thresholds
from tests.voices.builders import count_recordings, make_request, read_later_speech, read_tree


@pytest.fixture
def read_speech(corpus):
    return lambda speaker: read_corpus_audio(corpus, READERS[speaker], TEST_RECORDING, 8)


@pytest.mark.parametrize(
    ("name", "speaker", "reason"),
    [
        ("Ada", "Ben", r"\(speech.wav\) sounds like Ben"),
        ("Mum", "Ada", "sounds like Ada"),
        ("Ada", "guest", "does not sound like Ada"),
    ],
)
def test_the_wrong_speaker_is_refused(corpus_installation, read_speech, name, speaker, reason):
    expected = read_tree(corpus_installation.home.path)
    with pytest.raises(ConfirmationRequiredError, match=reason):
        corpus_installation.create_actions().enrol([make_request(name, read_speech(speaker))])
    assert read_tree(corpus_installation.home.path) == expected


def test_the_right_speakers_need_no_confirmation(corpus_installation, read_speech):
    requests = [make_request("Ada", read_speech("Ada")), make_request("Cy", read_speech("guest"))]
    corpus_installation.create_actions().enrol(requests)
    assert count_recordings(corpus_installation.home) == {"Ada": 2, "Ben": 1, "Cy": 1}


def test_a_confirmed_enrolment_is_stored_once(synthetic_installation):
    actions = synthetic_installation.create_actions()
    with pytest.raises(ConfirmationRequiredError, match="already enrolled as Ben") as refusal:
        actions.enrol([make_request("Cy", read_demo_voice("Ben"))])
    (person,) = actions.confirm_enrolment(refusal.value.confirmation_id)
    assert person["added_recording_ids"] == [actions.list_recordings("Cy")[0]["id"]]
    with pytest.raises(SpkstreamError, match="expired"):
        actions.confirm_enrolment(refusal.value.confirmation_id)


def test_ignoring_a_member_by_enrolment_needs_confirmation(synthetic_installation):
    actions = synthetic_installation.create_actions()
    with pytest.raises(ConfirmationRequiredError, match="Ada is a member") as refusal:
        actions.enrol([make_request("Ada", read_later_speech("Ada"), ignored=True)])
    actions.discard_enrolment(refusal.value.confirmation_id)
    assert actions.pending.unconfirmed.list_values() == []
    assert not actions.list_people()[0]["ignored"]


def test_a_new_person_cannot_take_an_enrolled_name(synthetic_installation):
    request = make_request("ADA", read_later_speech("Ada"), new_person=True)
    with pytest.raises(SpkstreamError, match="Ada is already enrolled"):
        synthetic_installation.create_actions().enrol([request], confirmed=True)
    assert count_recordings(synthetic_installation.home) == {"Ada": 1, "Ben": 1}


def test_allow_similar_turns_the_refusal_into_a_warning(synthetic_installation):
    request = make_request("Twin", read_demo_voice("Ada"))
    (twin,) = synthetic_installation.create_actions().enrol([request], allow_similar=True)
    assert "Ada" in [warning["other_name"] for warning in twin["warnings"]]


def test_a_resemblance_below_the_same_voice_only_warns(synthetic_installation, monkeypatch):
    monkeypatch.setattr(thresholds, "SAME_VOICE_LLR", float("inf"))
    request = make_request("Twin", read_later_speech("Ada"))
    (twin,) = synthetic_installation.create_actions().enrol([request])
    (text,) = [item["text"] for item in twin["warnings"] if item["kind"] == "confusable"]
    assert "Twin and Ada sound alike" in text


def test_speech_that_fits_both_twins_may_be_added_to_either(synthetic_installation):
    actions = synthetic_installation.create_actions()
    actions.enrol([make_request("Twin", read_demo_voice("Ada", 7))], confirmed=True)
    (ada,) = actions.enrol([make_request("Ada", read_later_speech("Ada"))])
    assert ada["recordings"] == 2
