import kaldi_native_fbank as kaldi
import numpy as np
import onnx
import pytest
import sherpa_onnx

from harness.audio import read_demo_voice
from spkstream import SpkstreamError
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.scorers.network import SpeakerNetwork, sessions
from tests.support.models import FRAME_MAJOR_GRAPH, write_stub_model

POOLING_GRAPH = """<ir_version: 8, opset_import: ["" : 13]>
stub (float[N, T, 80] x) => (float[N, 80] y) {
    a = Abs(x)  b = Transpose<perm=[0, 2, 1]>(a)
    c = AveragePool<kernel_shape=[100], strides=[100], ceil_mode=1, count_include_pad=1, pads=[0, 0]>(b)
    d = AveragePool<kernel_shape=[3], count_include_pad=1, pads=[1, 1]>(c)
    y = ReduceMean<axes=[2], keepdims=0>(d) }"""  # noqa: E501


def embed_with_sherpa(path, audio):
    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(path))
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)
    stream = extractor.create_stream()
    stream.accept_waveform(SAMPLE_RATE, audio)
    stream.input_finished()
    embedding = np.array(extractor.compute(stream))
    return embedding / np.linalg.norm(embedding)


def test_the_unoptimised_model_equals_sherpa_onnx(exported_network, model):
    audio = read_demo_voice("Ada", 3)
    expected = embed_with_sherpa(model, audio)
    assert not exported_network.is_optimised
    np.testing.assert_allclose(exported_network.embed_audio(audio), expected, atol=1e-4)


@pytest.mark.parametrize("framework", ["3d-speaker", "nemo"])
def test_the_front_end_equals_sherpa_onnx(tmp_path, framework):
    path, audio = write_stub_model(tmp_path / "stub.onnx", framework), read_demo_voice("Ben", 2)
    np.testing.assert_allclose(
        SpeakerNetwork(path).embed_audio(audio), embed_with_sherpa(path, audio), atol=1e-4
    )


def test_a_wespeaker_model_gets_a_hamming_window_and_mean_subtraction(tmp_path):
    audio, options = read_demo_voice("Ben", 2), kaldi.FbankOptions()  # Kaldi's defaults
    options.frame_opts.dither, options.frame_opts.window_type = 0, "hamming"
    options.mel_opts.num_bins = 80
    reference = kaldi.OnlineFbank(options)
    reference.accept_waveform(SAMPLE_RATE, (audio * 32768).tolist())
    reference.input_finished()
    features = np.array([reference.get_frame(index) for index in range(reference.num_frames_ready)])
    expected = np.abs(features - features.mean(axis=0)).mean(axis=0)
    network = SpeakerNetwork(write_stub_model(tmp_path / "stub.onnx", "wespeaker"))
    assert network.removes_mean
    np.testing.assert_allclose(
        network.embed_audio(audio), expected / np.linalg.norm(expected), atol=1e-4
    )


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"<html>",
        b"AveragePool count_include_pad\x18\x01",
        onnx.parser.parse_model(FRAME_MAJOR_GRAPH).SerializeToString(),
    ],
)
def test_a_file_that_is_not_a_speaker_model_is_named_in_the_error(tmp_path, content):
    (path := tmp_path / "other.onnx").write_bytes(content)
    with pytest.raises(SpkstreamError, match=r"other\.onnx is not a speaker model"):
        SpeakerNetwork(path)


def test_an_unreadable_file_is_reported_with_its_cause(tmp_path):
    with pytest.raises(SpkstreamError, match=r"Cannot read .*missing\.onnx: No such file"):
        SpeakerNetwork(tmp_path / "missing.onnx")


@pytest.mark.parametrize("optimise", [True, False])
def test_both_exports_of_the_default_model_give_equal_embeddings(
    hub_export, network, exported_network, optimise
):
    other = SpeakerNetwork(hub_export, optimise=optimise)
    assert (other.is_default_model, other.fingerprint) == (True, "default")
    assert other.is_optimised == optimise
    for duration_s in (0.5, 2.5):
        audio = read_demo_voice("Ada", duration_s)
        expected = (network if optimise else exported_network).embed_audio(audio)
        np.testing.assert_allclose(other.embed_audio(audio), expected, atol=1e-5)


def test_count_include_pad_is_cleared_only_where_there_is_no_padding(tmp_path, monkeypatch):
    """Checks the graph, since the attribute changes results only before onnxruntime 1.29."""
    monkeypatch.setattr(sessions, "create_session", onnx.load_from_string)
    path = write_stub_model(tmp_path / "stub.onnx", graph=POOLING_GRAPH)
    values = [
        attribute.i
        for node in sessions.open_exported_session(path).graph.node
        for attribute in node.attribute
        if attribute.name == "count_include_pad"
    ]
    assert values == [0, 1]


def test_another_model_with_average_pooling_runs_as_exported(tmp_path):
    path = write_stub_model(tmp_path / "stub.onnx", graph=POOLING_GRAPH)
    network = SpeakerNetwork(path, cache_directory=tmp_path / "cache")
    assert (network.is_optimised, network.is_default_model) == (False, False)
    assert not (tmp_path / "cache").exists()
