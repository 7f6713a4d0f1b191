import kaldi_native_fbank as kaldi
import numpy as np
import soxr
from hypothesis import given
from hypothesis import strategies as st

from harness.audio import read_demo_voice
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.scorers.filterbank import Filterbank, build_fbank_options
from tests.support.models import FRAMEWORK_METADATA, NEMO_FRAMING


@given(
    st.sampled_from([*FRAMEWORK_METADATA]),
    st.sampled_from([8000, SAMPLE_RATE]),
    st.integers(1000, 5000),
)
def test_features_equal_kaldi_native_fbank_at_any_length(framework, sample_rate, sample_count):
    options = build_fbank_options(
        {"framework": framework, "sample_rate": sample_rate, **NEMO_FRAMING}
    )
    audio, reference = read_demo_voice("Ada")[:sample_count] + 0.01, kaldi.OnlineFbank(options)
    reference.accept_waveform(sample_rate, soxr.resample(audio, SAMPLE_RATE, sample_rate).tolist())
    reference.input_finished()
    expected = [reference.get_frame(index) for index in range(reference.num_frames_ready)]
    np.testing.assert_allclose(Filterbank(options).compute_features(audio), expected, atol=0.01)
