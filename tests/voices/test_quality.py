import numpy as np
import pytest

from harness.audio import (
    ENROLMENT_RECORDING,
    READERS,
    TEST_RECORDING,
    encode_wav,
    read_corpus_audio,
    read_demo_voice,
)
from spkstream.codec.decoding import read_audio
from spkstream.voices.quality import measure_clipped_fraction
from spkstream.voices.thresholds import MAX_CLIPPED_FRACTION
from tests.voices.builders import make_request


def list_warning_kinds(people):
    return {warning["kind"] for person in people for warning in person["warnings"]}


def test_correct_enrolments_get_no_warning(corpus_installation):
    assert list_warning_kinds(corpus_installation.create_actions().check_voices()) == set()


def test_a_second_voice_is_found(corpus_installation, corpus):
    recordings = [
        read_corpus_audio(corpus, reader, ENROLMENT_RECORDING, 7)
        for reader in (READERS["guest"], "1988")
    ]
    assert "second_voice" in list_warning_kinds(
        corpus_installation.enrol({"Cy": np.concatenate(recordings)})
    )


def test_a_voice_enrolled_twice_is_reported(corpus_installation, corpus):
    request = make_request("Mum", read_corpus_audio(corpus, READERS["Ada"], TEST_RECORDING, 8))
    people = corpus_installation.create_actions().enrol([request], confirmed=True)
    assert list_warning_kinds(people) == {"same_voice", "short"}


def test_a_clipped_copy_is_reported_without_a_model(synthetic_installation):
    request = make_request("Copy", np.clip(12 * read_demo_voice("Ada"), -1, 1))
    people = synthetic_installation.create_actions().enrol([request], confirmed=True)
    assert "clipped" in list_warning_kinds(people)
    assert list_warning_kinds(people) & {"same_voice", "confusable"}


@pytest.mark.parametrize(("gain", "clipped"), [(0.01, False), (1, False), (4, True), (40, True)])
def test_clipping_is_found_after_resampling_and_attenuation(gain, clipped):
    audio = read_demo_voice("Ben") / np.abs(read_demo_voice("Ben")).max()
    stored = 0.3 * read_audio(encode_wav(np.clip(gain * audio, -1, 1), 44_100, "FLOAT"))
    assert (measure_clipped_fraction(stored) > MAX_CLIPPED_FRACTION) == clipped
