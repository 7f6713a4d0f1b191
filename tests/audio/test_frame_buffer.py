import numpy as np

from spkstream.audio.augmentation import apply_telephone_band
from spkstream.audio.frame_buffer import BUFFER_FRAMES, FrameBuffer, compute_band_powers
from spkstream.audio.framing import HOP_SAMPLES, SAMPLE_RATE, FrameSpan
from spkstream.audio.spectra import prepend_lead


def make_noise(duration_s):
    return np.random.default_rng(0).normal(0, 0.1, duration_s * SAMPLE_RATE).astype(np.float32)


def test_frames_and_labels_survive_compaction():
    audio, buffer = make_noise(33), FrameBuffer()
    speech_mask = np.random.default_rng(1).random(3300) < 0.5
    for chunk, mask in zip(np.split(audio, 33), np.split(speech_mask, 33), strict=True):
        buffer.mark_speech(buffer.append(chunk), mask)
    span = FrameSpan(buffer.oldest_frame, buffer.frame_count)
    assert span == (3300 - BUFFER_FRAMES, 3300)
    np.testing.assert_array_equal(buffer.get_audio(span), audio[span.start * HOP_SAMPLES :])
    np.testing.assert_array_equal(buffer.get_speech_mask(span), speech_mask[span.start :])
    expected = compute_band_powers(prepend_lead(audio))[span.start :]
    np.testing.assert_allclose(buffer.get_band_powers(span), expected, rtol=1e-4)


def test_noise_spans_are_the_latest_frames_marked_as_noise():
    buffer = FrameBuffer()
    buffer.append(make_noise(1))
    for span in ((0, 10), (20, 50), (70, 80)):
        buffer.mark_noise(FrameSpan(*span))
    assert buffer.find_noise_spans(25) == [(35, 50), (70, 80)]


def test_only_audio_through_8_khz_is_narrowband():
    for audio, expected in ((make_noise(1), False), (apply_telephone_band(make_noise(1)), True)):
        buffer = FrameBuffer()
        buffer.append(audio)
        assert buffer.is_narrowband() == expected
