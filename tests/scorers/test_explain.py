import json
from dataclasses import asdict

import numpy as np
import pytest

from spkstream.audio.framing import SAMPLE_RATE
from spkstream.errors import SpkstreamError
from spkstream.scorers.explain import explain_speech
from tests.scorers.streaming import make_band_noise, make_clip, make_enrolment


def explain_clip(noise, recordings):
    clip = make_clip("Ada", noise=noise)
    return explain_speech(np.concatenate([clip.context, clip.audio]), 2, recordings)


@pytest.mark.parametrize("centre_hz", [300, 2750, 5500])
@pytest.mark.parametrize("is_enrolled", [True, False])
def test_band_noise_lowers_its_subband_trust_and_goes_to_the_noise_spectrogram(
    centre_hz, is_enrolled
):
    recordings = make_enrolment("Ada") if is_enrolled else []
    quiet = explain_clip(None, recordings)
    noisy = explain_clip(make_band_noise(centre_hz), recordings)
    subband = np.searchsorted(noisy.subband_edges_hz, centre_hz) - 1
    assert np.argmin(noisy.trust) == subband
    assert noisy.trust[subband] < 0.25 < quiet.trust[subband]
    snr_db = np.mean(np.subtract(noisy.speech_db, noisy.noise_db), axis=0)
    noise_band, speech_band = np.searchsorted(noisy.band_centres_hz, [centre_hz, 1500])
    assert snr_db[noise_band] < -3
    assert snr_db[speech_band] > 10


@pytest.mark.parametrize(
    ("duration_s", "start_s", "steps"), [(0.1, 0, 2), (1.03, -1, 20), (40, 25, 200)]
)
def test_any_length_gives_plain_json_of_bounded_size(duration_s, start_s, steps):
    explanation = explain_speech(np.zeros(round(duration_s * SAMPLE_RATE), np.float32), start_s, [])
    fields = json.loads(json.dumps(asdict(explanation), allow_nan=False))
    assert np.shape(fields["speech_db"]) == np.shape(fields["noise_db"]) == (steps, 64)
    assert len(fields["trust"]) == len(fields["subband_edges_hz"]) - 1 == 7


def test_no_speech_is_refused():
    with pytest.raises(SpkstreamError, match="too little speech"):
        explain_speech(np.zeros(SAMPLE_RATE, np.float32), 1, [])
