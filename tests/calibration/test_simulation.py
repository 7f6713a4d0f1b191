import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.audio import read_demo_voice
from spkstream.audio.framing import HOP_SAMPLES, SAMPLE_RATE
from spkstream.calibration.corpus import CleanSpeech, Corpus, Speaker
from spkstream.calibration.effects import shift_voice
from spkstream.calibration.simulation import SceneSimulator


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_a_conversation_labels_its_speech_and_repeats_none(seed):
    speech = [CleanSpeech.from_audio(read_demo_voice(name)) for name in ("Ada", "Ben")]
    simulator = SceneSimulator(Corpus([Speaker("Ada", "", speech)]), seed)
    conversation = simulator.simulate_conversation(speech, simulator.draw_channel(), 60)
    for mask, source in zip(conversation.speech_masks, speech, strict=True):
        assert source.speech_mask.sum() - 25 <= mask.sum() <= source.speech_mask.sum()
    powers = np.square(conversation.audio.reshape(-1, HOP_SAMPLES)).mean(axis=1)
    is_speech = conversation.speech_masks.any(axis=0)
    assert powers[is_speech].mean() > 5 * powers[~is_speech].mean()


@pytest.mark.parametrize("pitch", [0.8, 1.25])
def test_pitch_shifts_without_the_formant(pitch):
    harmonics_hz, times_s = np.arange(100, 4000, 100), np.arange(SAMPLE_RATE) / SAMPLE_RATE
    amplitudes = 0.05 + np.exp(-(((harmonics_hz - 1500) / 400) ** 2))
    audio = (amplitudes @ np.sin(2 * np.pi * np.outer(harmonics_hz, times_s))).astype(np.float32)
    spectrum = np.abs(np.fft.rfft(shift_voice(audio, pitch, 1), SAMPLE_RATE))
    assert spectrum.argmax() == pytest.approx(1500, abs=100)
    assert spectrum.argmax() % (100 * pitch) == 0
