import numpy as np
import pytest
from scipy.signal import correlate

from harness.audio import encode_wav, read_demo_voice, write_encoded, write_wav
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.codec import decoding
from spkstream.codec.decoding import decode_recording, probe_duration_s, read_audio
from spkstream.errors import SpkstreamError


@pytest.fixture
def speech():
    return read_demo_voice("Ben", 3)


def assert_same_audio(decoded, speech):
    assert decoded.dtype == np.float32
    assert len(decoded) / SAMPLE_RATE == pytest.approx(len(speech) / SAMPLE_RATE, abs=0.15)
    similarity = correlate(decoded, speech).max() / np.linalg.norm(decoded) / np.linalg.norm(speech)
    assert similarity > 0.93


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100, 96_000])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "DOUBLE", "ULAW"])
def test_wav_of_any_depth_and_rate(speech, rate, subtype):
    decoded = read_audio(encode_wav(speech, rate, subtype))
    assert_same_audio(decoded, speech)
    assert decoded.std() == pytest.approx(speech.std(), rel=0.1)


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.flac", "flac", 96_000),
        ("a.mp3", "libmp3lame", 44_100),
        ("a.m4a", "aac", 44_100),
        ("lossless.m4a", "alac", 48_000),
        ("a.opus", "libopus", 48_000),
        ("a.webm", "libopus", 48_000),
    ],
)
def test_compressed_formats_from_a_path_and_from_memory(speech, tmp_path, name, codec, rate):
    path = write_encoded(tmp_path / name, speech, codec, rate)
    assert_same_audio(read_audio(path), speech)
    np.testing.assert_array_equal(read_audio(path.read_bytes()), read_audio(path))


@pytest.mark.parametrize("channel_count", [2, 6, 8])
def test_channels_are_mixed_or_chosen(speech, channel_count):
    channels = np.zeros((len(speech), channel_count), np.float32)
    channels[:, -1] = speech
    content = encode_wav(channels, 48_000)
    assert_same_audio(read_audio(content), speech)
    assert np.abs(np.concatenate(list(decode_recording(content, "it", channel=1)))).max() < 1e-4
    with pytest.raises(SpkstreamError, match=f"no channel 9: the audio has {channel_count}"):
        list(decode_recording(content, "it", channel=9))


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.wav", "pcm_s24le"), ("a.flac", "flac"), ("a.mp3", "libmp3lame"), ("a.webm", "libopus")],
)
def test_a_truncated_file_is_decoded_to_its_end(speech, tmp_path, name, codec):
    content = write_encoded(tmp_path / name, speech, codec, SAMPLE_RATE).read_bytes()
    decoded = read_audio(content[: len(content) * 2 // 3])
    assert 1.4 < len(decoded) / SAMPLE_RATE < 2.5
    assert_same_audio(decoded, speech[: len(decoded)])


def test_a_name_with_a_colon_is_a_file_and_not_a_protocol(speech, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_wav(tmp_path / "take:1 100%d.wav", speech)
    assert_same_audio(read_audio("take:1 100%d.wav"), speech)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"Dear diary, " * 100, "is not audio"),
        (encode_wav(np.zeros(0, np.float32)), "holds no audio"),
        (None, "No such file"),
    ],
    ids=["empty", "text", "header", "missing"],
)
def test_the_error_names_the_file_and_the_cause(tmp_path, content, cause):
    path = tmp_path / "voice.wav"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SpkstreamError, match=rf"voice\.wav.*{cause}"):
        read_audio(path)


def test_an_overlong_recording_is_refused(speech, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_RECORDING_DURATION_S", 2)
    with pytest.raises(SpkstreamError, match="is longer than"):
        read_audio(encode_wav(speech))


def test_a_title_in_another_encoding_is_ignored(speech):
    title = b"INFOINAM" + (4).to_bytes(4, "little") + "Zoë\0".encode("latin-1")
    tagged = encode_wav(speech).replace(
        b"data", b"LIST" + len(title).to_bytes(4, "little") + title + b"data", 1
    )
    assert_same_audio(read_audio(tagged), speech)


def test_the_declared_duration_is_probed_without_errors(speech, tmp_path):
    assert probe_duration_s(write_wav(tmp_path / "a.wav", speech)) == pytest.approx(3)
    assert probe_duration_s(tmp_path / "missing.wav") is None
