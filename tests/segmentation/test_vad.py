import numpy as np

from harness.audio import READERS, TEST_RECORDING, read_continuous_speech
from spkstream.audio.augmentation import generate_coloured_noise
from spkstream.audio.framing import FRAMES_PER_S, SAMPLE_RATE
from spkstream.segmentation.speech import detect_speech


def test_faint_speech_is_detected_after_long_noise(corpus):
    rng, detected_shares = np.random.default_rng(0), []
    for reader in [*READERS.values()] * 3:
        speech = read_continuous_speech(corpus, reader, TEST_RECORDING, 1)
        audio = generate_coloured_noise(rng, 41 * SAMPLE_RATE)
        audio[-SAMPLE_RATE:] += speech * 0.7
        speech_mask = detect_speech(audio * 0.03).speech_mask
        assert not speech_mask[3 * FRAMES_PER_S : 39 * FRAMES_PER_S].any()
        detected_shares.append(speech_mask[-FRAMES_PER_S:].mean())
    assert np.mean(detected_shares) > 0.7
