import zlib

import numpy as np
import onnx
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

from harness.audio import read_demo_voice
from spkstream.audio.augmentation import apply_telephone_band
from spkstream.audio.framing import HOP_SAMPLES, SAMPLE_RATE
from spkstream.calibration.corpus import CleanSpeech
from spkstream.codec.decoding import read_audio
from spkstream.scorers.embedding.extractor import EmbeddingExtractor
from spkstream.scorers.network import SpeakerNetwork, int8_graph, int8_model
from spkstream.scorers.network.tuning import apply_tuning


@pytest.fixture(scope="module")
def recordings(corpus):
    """The first 3 s of one recording of each evaluation reader. None was used in fitting."""
    readers = sorted((corpus / "speech").iterdir())
    return [read_audio(min(reader.rglob("*.opus")))[: 3 * SAMPLE_RATE] for reader in readers]


@pytest.fixture(scope="module")
def noises(corpus):
    return [read_audio(path) for path in sorted((corpus / "noise/household").iterdir())[::4]]


@pytest.fixture(scope="module")
def cache_file(model, tmp_path_factory):
    SpeakerNetwork(model, cache_directory=(directory := tmp_path_factory.mktemp("cache")))
    (path,) = directory.iterdir()
    return path


@pytest.fixture(scope="module")
def tuned_network(model, tmp_path_factory):
    """The tuned weights in float32, in the export's own graph."""
    export, path = onnx.load(model), tmp_path_factory.mktemp("tuned") / "model.onnx"
    apply_tuning(export, np.load(int8_model.TUNING_PATH))
    onnx.save(export, path)
    return SpeakerNetwork(path, optimise=False)


def measure_cosine(network, other_network, audio):
    return network.embed_audio(audio) @ other_network.embed_audio(audio)


@pytest.mark.parametrize(("frame_count", "min_cosine"), [(30, 0.99), (100, 0.995)])
@pytest.mark.parametrize("condition", ["clean", "noisy", "telephone"])
def test_mean_cosine_to_float32(
    network, tuned_network, recordings, noises, condition, frame_count, min_cosine
):
    rng, sample_count, cosines = np.random.default_rng(0), frame_count * HOP_SAMPLES, []
    for audio in recordings * 2 if frame_count == 30 else recordings[::2]:
        starts = rng.integers(len(audio) - sample_count, size=3)
        clip = max((audio[start : start + sample_count] for start in starts), key=np.std)
        if condition == "noisy":
            noise = np.resize(noises[rng.integers(len(noises))][SAMPLE_RATE:], sample_count)
            clip = clip + noise * clip.std() / noise.std() * 10 ** (-rng.uniform(0, 15) / 20)
        elif condition == "telephone":
            clip = apply_telephone_band(clip)
        features = EmbeddingExtractor(network, {}).compute_input(clip, condition == "telephone")
        cosines.append(network.embed_features(features) @ tuned_network.embed_features(features))
    assert network.is_optimised
    assert np.mean(cosines) >= min_cosine


def test_tuning_keeps_the_embedding_space_of_the_export(network, exported_network, recordings):
    cosines = [measure_cosine(network, exported_network, audio) for audio in recordings[::2]]
    assert 0.85 < np.mean(cosines) < 0.99


def test_tuning_separates_telephone_speakers_better(network, exported_network, corpus):
    def read_start(directory, seconds):
        audio = CleanSpeech.from_audio(read_audio(min(directory.iterdir()))).limit_pauses(4).audio
        return audio[: round(seconds * SAMPLE_RATE)]

    speakers = sorted((corpus / "utterances/days").iterdir())
    parts = [
        [read_start(speaker / part, 1.9) for speaker in speakers] for part in ("enrol", "test")
    ]

    def measure_separation(each):
        embed = EmbeddingExtractor(each, {}).embed_audio
        enrolled, tests = (np.array([embed(a, narrowband=True) for a in part]) for part in parts)
        cosines, is_target = tests @ enrolled.T, np.eye(len(speakers), dtype=bool)
        impostors = cosines[~is_target]
        return (cosines[is_target].mean() - impostors.mean()) / impostors.std()

    assert measure_separation(network) > 1.1 * measure_separation(exported_network)


@settings(max_examples=6, deadline=None)
@given(st.integers(200, 600))
@example(200)
@example(201)
@example(403)
def test_inputs_with_several_pooling_segments_match_float32(network, tuned_network, frame_count):
    """The speaker changes at frame 200, so that the segments' means differ."""
    audio = np.concatenate([read_demo_voice("Ada", 2), read_demo_voice("Ben", 4)])
    assert measure_cosine(network, tuned_network, audio[: frame_count * HOP_SAMPLES]) > 0.995


@pytest.mark.parametrize("frame_count", [1, 2, 3, 25])
@pytest.mark.parametrize("amplitude", [0, 1000])
def test_degenerate_features_give_a_unit_vector(network, frame_count, amplitude):
    features = np.random.default_rng(0).normal(0, amplitude, (frame_count, 80))
    assert np.linalg.norm(network.embed_features(features)) == pytest.approx(1, abs=1e-4)


@settings(max_examples=8)
@given(st.lists(st.integers(1, 90), min_size=2, max_size=4))
@example([231, 1, 40])
def test_utterances_in_one_batch_do_not_affect_each_other(network, frame_counts):
    voices = (network.compute_features(read_demo_voice(name, 4)) for name in ("Ada", "Ben") * 2)
    utterances = [
        network.normalise_features(features)[50:][:count]
        for features, count in zip(voices, frame_counts, strict=False)
    ]
    alone = np.array(list(map(network.embed_features, utterances)))
    assert np.vecdot(network.embed_batch(utterances), alone).min() > 0.9995


def test_no_pair_of_products_can_saturate_16_bits(cache_file):
    graph = onnx.load(cache_file).graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    nodes = [node for node in graph.node if node.op_type in ("QGemm", "QLinearConv")]
    assert len(nodes) == 123
    for node in nodes:
        weight = numpy_helper.to_array(tensors[node.input[3]]).astype(int)
        # The kernels pair consecutive input channels, the innermost axis of the reduction.
        pairs = (weight.T if node.op_type == "QGemm" else np.moveaxis(weight, 1, -1)).reshape(-1, 2)
        assert 255 * np.abs(pairs.sum(axis=1)).max() < 2**15


def test_a_network_with_one_different_layer_runs_as_exported(model, tmp_path):
    export = onnx.load(model)
    tensor = next(tensor for tensor in export.graph.initializer if tensor.dims == [512, 1024, 1])
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * 1.01, tensor.name))
    onnx.save(export, tmp_path / "fine-tuned.onnx")
    assert not SpeakerNetwork(tmp_path / "fine-tuned.onnx").is_optimised


def test_an_intact_cache_is_used_without_building(model, network, cache_file, monkeypatch):
    monkeypatch.delattr(int8_graph, "build_int8_model")
    cached = SpeakerNetwork(model, cache_directory=cache_file.parent)
    np.testing.assert_array_equal(cached.probe_embedding, network.probe_embedding)


@pytest.mark.parametrize("damage", ["empty", "one bit", "older revision"])
def test_a_damaged_or_outdated_cache_is_replaced(model, network, cache_file, tmp_path, damage):
    content, name = bytearray(cache_file.read_bytes()), cache_file.name
    if damage == "empty":
        content.clear()
    elif damage == "one bit":
        content[len(content) // 2] ^= 1
    else:
        name = name.replace(f"network.{int8_model.GRAPH_REVISION}-", "network.0-")
    (tmp_path / name).write_bytes(content)
    rebuilt = SpeakerNetwork(model, cache_directory=tmp_path)
    np.testing.assert_array_equal(rebuilt.probe_embedding, network.probe_embedding)
    assert [path.name for path in tmp_path.iterdir()] == [cache_file.name]
    assert (tmp_path / cache_file.name).read_bytes() == cache_file.read_bytes()


def test_an_unwritable_cache_gives_the_same_embeddings(model, network, tmp_path):
    (tmp_path / "file").touch()
    uncached = SpeakerNetwork(model, cache_directory=tmp_path / "file/cache")
    np.testing.assert_array_equal(uncached.probe_embedding, network.probe_embedding)


def test_a_form_that_fails_the_self_test_is_not_used(
    model, exported_network, cache_file, tmp_path, caplog
):
    faulty = onnx.load(cache_file)
    node = next(node for node in faulty.graph.node if node.op_type == "Relu")
    node.op_type = "Neg"
    content = faulty.SerializeToString()
    stem = cache_file.name.rsplit(".", 2)[0]
    (tmp_path / f"{stem}.{zlib.crc32(content):08x}.onnx").write_bytes(content)
    network = SpeakerNetwork(model, cache_directory=tmp_path)
    assert (network.is_optimised, network.is_default_model) == (False, True)
    assert "8-bit form" in caplog.text
    np.testing.assert_array_equal(network.probe_embedding, exported_network.probe_embedding)
