"""Files that are damaged, joined, mislabelled, or have several tracks."""

import io
import os
import re
import struct
import threading

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.audio import encode_wav, read_demo_voice, resample
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.codec.decoding import decode_recording, read_audio
from spkstream.errors import SpkstreamError

DURATION_S = 8
# Name to container format, codec and muxer options.
FORMATS = {
    "mp3": ("mp3", "libmp3lame", {}),
    "untagged mp3": ("mp3", "libmp3lame", {"id3v2_version": "0"}),
    "m4a": ("ipod", "aac", {}),
    "aac": ("adts", "aac", {}),
    "flac": ("flac", "flac", {}),
    "opus": ("ogg", "libopus", {}),
    "webm": ("webm", "libopus", {}),
    "wav": ("wav", "pcm_s16le", {}),
    "aiff": ("aiff", "pcm_s16be", {}),
}
COMPRESSED_FORMATS = [name for name, (_, codec, _) in FORMATS.items() if "pcm" not in codec]
_encoded = {}


def encode_tracks(format_name, tracks, sample_rate=SAMPLE_RATE, default_index=None):
    container_format, codec, options = FORMATS[format_name]
    output = io.BytesIO()
    with av.open(output, "w", container_format, container_options=options) as container:
        streams = [container.add_stream(codec, rate=sample_rate, layout="mono") for _ in tracks]
        if default_index is not None:
            streams[default_index].disposition = av.stream.Disposition.default
        for stream, audio in zip(streams, tracks, strict=True):
            samples = resample(audio, sample_rate)[None]
            frame = av.AudioFrame.from_ndarray(samples, format="flt", layout="mono")
            frame.sample_rate, frame.pts = sample_rate, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return output.getvalue()


def encode_speech(format_name):
    if format_name not in _encoded:
        _encoded[format_name] = encode_tracks(format_name, [read_demo_voice("Ada", DURATION_S)])
    return _encoded[format_name]


def decode(recording):
    """Return the duration in seconds, and the warnings."""
    warnings = []
    return len(read_audio(recording, on_warning=warnings.append)) / SAMPLE_RATE, warnings


def overwrite(content, offset, replacement):
    return content[:offset] + replacement + content[offset + len(replacement) :]


@pytest.mark.parametrize("format_name", FORMATS)
def test_an_intact_file_gives_no_warning(format_name):
    assert decode(encode_speech(format_name)) == (pytest.approx(DURATION_S, abs=0.15), [])


@pytest.mark.parametrize("format_name", FORMATS)
def test_files_joined_with_cat_are_read_whole(format_name):
    first = encode_tracks(format_name, [read_demo_voice("Ben", 1)], 48_000)
    duration_s, _ = decode(first + encode_speech(format_name))
    assert duration_s == pytest.approx(1 + DURATION_S, abs=0.25)


@pytest.mark.parametrize("damaged_fraction", [0.02, 0.2])
@pytest.mark.parametrize("format_name", COMPRESSED_FORMATS)
def test_damage_is_skipped_and_its_duration_reported(format_name, damaged_fraction):
    content = encode_speech(format_name)
    damage = bytes(round(damaged_fraction * len(content)))
    duration_s, (warning,) = decode(overwrite(content, len(content) * 2 // 5, damage))
    assert duration_s > DURATION_S * (1 - damaged_fraction) - 2  # WebM loses the rest of a cluster
    skipped_s = float(re.search(r"skipped about ([\d.]+) s", warning)[1])
    assert duration_s + skipped_s == pytest.approx(DURATION_S, abs=0.6)


def test_the_warning_is_logged_by_default(caplog):
    read_audio(overwrite(encode_speech("mp3"), 4000, bytes(512)), label="talk.mp3")
    assert "talk.mp3 is damaged or incomplete: skipped about" in caplog.text


def test_a_mostly_corrupt_file_is_refused():
    content = encode_speech("m4a")
    with pytest.raises(SpkstreamError, match=r"too damaged to use: \d\.\d s can be decoded"):
        read_audio(overwrite(content, len(content) // 5, bytes(len(content) * 7 // 10)))


def test_too_many_channels_are_refused():
    with pytest.raises(SpkstreamError, match="65 channels, more than 64"):
        read_audio(encode_wav(np.zeros((1600, 65), np.float32)))


def test_a_trailing_tag_is_not_damage():
    tag = b"APETAGEX" + np.random.default_rng(0).bytes(20_000)
    assert decode(encode_speech("mp3") + tag) == (pytest.approx(DURATION_S, abs=0.15), [])


@settings(max_examples=40, deadline=None)
@given(st.sampled_from(list(FORMATS)), st.floats(0, 1), st.binary(min_size=1, max_size=600))
def test_any_damage_gives_finite_audio_or_a_clear_error(format_name, position, damage):
    content = encode_speech(format_name)
    try:
        audio = read_audio(overwrite(content, int(position**3 * len(content)), damage))
    except SpkstreamError:
        return
    assert np.isfinite(audio).all()


@pytest.mark.parametrize("declared_bytes", [0, 3200, 3201])
@pytest.mark.parametrize(
    ("file_format", "chunk_id", "field_offset", "field_format"),
    [("WAV", b"data", 4, "<I"), ("AIFF", b"SSND", 4, ">I"), ("RF64", b"ds64", 16, "<Q")],
)
def test_a_header_that_understates_the_length_is_corrected(
    file_format, chunk_id, field_offset, field_format, declared_bytes
):
    output = io.BytesIO()
    soundfile.write(output, read_demo_voice("Ada", 3), SAMPLE_RATE, "PCM_16", format=file_format)
    content = output.getvalue()
    offset = content.index(chunk_id) + field_offset
    unfinished = overwrite(content, offset, struct.pack(field_format, declared_bytes))
    np.testing.assert_array_equal(read_audio(unfinished), read_audio(content))


@pytest.mark.parametrize("tag", [b"LIST\x04\x10\0\0INFO" + b"x" * 4096, b"TAG" + b"x" * 125])
def test_tags_after_wav_data_are_not_decoded_as_audio(tag):
    content = encode_wav(read_demo_voice("Ada", 1))
    np.testing.assert_array_equal(read_audio(content + tag), read_audio(content))


def test_a_named_pipe_is_read_past_its_declared_length(tmp_path):
    content = encode_speech("wav")
    unfinished = overwrite(content, content.index(b"data") + 4, struct.pack("<I", 3200))
    os.mkfifo(pipe := tmp_path / "pipe.wav")
    threading.Thread(target=pipe.write_bytes, args=[unfinished], daemon=True).start()
    assert decode(pipe) == (DURATION_S, [])


@pytest.mark.parametrize("default_index", [0, 1])
@pytest.mark.parametrize("format_name", ["m4a", "webm"])
def test_the_default_track_is_decoded(format_name, default_index):
    speech = read_demo_voice("Ada", 2)
    tracks = [0 * speech]
    tracks.insert(default_index, speech)
    content = encode_tracks(format_name, tracks, default_index=default_index)
    assert read_audio(content).std() == pytest.approx(speech.std(), rel=0.1)


def test_a_file_with_channels_of_opposite_polarity_is_not_silent():
    speech = read_demo_voice("Ada", 2)
    decoded = read_audio(encode_wav(np.stack([speech, -speech], axis=1), 44_100))
    assert decoded.std() == pytest.approx(speech.std(), rel=0.05)


def test_an_open_file_is_decoded_like_its_content(tmp_path):
    (path := tmp_path / "talk").write_bytes(encode_speech("flac"))
    with path.open("rb") as file:
        decoded = np.concatenate(list(decode_recording(file, "talk", chunk_s=1)))
    np.testing.assert_array_equal(decoded, read_audio(path))
