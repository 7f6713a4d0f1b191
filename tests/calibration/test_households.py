import numpy as np
import pytest

from harness.audio import read_demo_voice
from spkstream.audio.framing import FRAMES_PER_S
from spkstream.calibration.corpus import CleanSpeech, Corpus, Speaker
from spkstream.calibration.households import draw_scene, simulate_household
from spkstream.calibration.simulation import SceneSimulator


@pytest.fixture(scope="module")
def simulator():
    sessions = [CleanSpeech.from_audio(read_demo_voice("Ada", 8))]
    simulator = SceneSimulator(Corpus([Speaker(str(n), "", sessions) for n in range(12)]), 0)
    simulator.noises = [simulator.generate_noise()]
    return simulator


@pytest.fixture(scope="module")
def household(simulator):
    return simulate_household(simulator, [])


def test_the_amount_of_speech_is_no_evidence_of_a_guest(household):
    frame_counts = [len(speech.frames) for speech in household.speech]
    members, visitors = np.split(frame_counts, [len(household.voices)])
    assert visitors.mean() == pytest.approx(members.mean(), rel=0.2)


def test_only_a_lengthened_scene_repeats_speech(simulator, household):
    available_frames = max(len(speech.frames) for speech in household.speech)
    plain, lengthened = (draw_scene(simulator, household, factor).speech for factor in (1, 3))
    assert max(len(speech.frames) for speech in plain) <= available_frames
    assert min(len(speech.frames) for speech in lengthened) > 10 * FRAMES_PER_S > available_frames
