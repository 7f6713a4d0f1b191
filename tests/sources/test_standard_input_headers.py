"""Standard input distinguishes PCM, WAV and encoded audio by their first bytes."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.audio import encode_pcm, encode_wav, make_white_noise
from spkstream.codec.decoding import read_audio
from spkstream.config.rooms import RoomSettings
from spkstream.errors import SpkstreamError
from spkstream.sources.standard_input import read_pcm
from tests.support.strategies import corrupt_bytes
from tests.voices.builders import STORED_DIRECTORY


def read_piped(content):
    return np.concatenate(list(read_pcm(io.BufferedReader(io.BytesIO(content)), RoomSettings())))


@settings(max_examples=150)
@given(
    corrupt_bytes(encode_wav(make_white_noise(0.05)), st.integers(0, 44)),
    st.sampled_from([read_piped, read_audio]),
)
def test_a_damaged_wav_header_gives_audio_or_names_the_cause(content, read):
    try:
        assert np.isfinite(read(content)).all()
    except SpkstreamError as error:
        assert str(error).startswith(("Standard input takes", "The recording", "The audio"))


def test_standard_input_tells_pcm_from_wav_and_from_encoded_audio():
    assert np.allclose(
        read_piped(encode_wav(make_white_noise(1))),
        read_piped(encode_pcm(make_white_noise(1))),
        atol=1e-4,
    )
    with pytest.raises(SpkstreamError, match="--input FILE"):
        read_piped(next(STORED_DIRECTORY.rglob("*.flac")).read_bytes())
