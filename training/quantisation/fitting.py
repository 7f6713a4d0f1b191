"""Fits `campplus_int8.npz` to the tuned default model."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import onnx

from spkstream.audio.framing import FloatArray
from spkstream.nn.layers import normalise_vectors
from spkstream.scorers.network import SpeakerNetwork
from spkstream.scorers.network.campplus import compute_signature, read_layers
from spkstream.scorers.network.sessions import create_session
from spkstream.scorers.network.speaker_network import generate_probe_audio
from spkstream.scorers.network.tuning import apply_tuning
from training.quantisation.parameters import fit_parameters
from training.quantisation.statistics import collect_statistics

FRAME_COUNTS = (25, 30, 30, 44, 60, 30, 80, 110, 150) * 4
"""Of each batch. Short clips dominate, since their activations have the widest range."""
BATCH_FRAMES = 2500


def quantise_network(
    path: Path, updates: Mapping[str, np.ndarray], batches: Iterable[FloatArray]
) -> dict[str, np.ndarray]:
    """`batches` are (clips, frames, bins) inputs of the network in `path`, tuned by `updates`."""
    network, export = SpeakerNetwork(path, optimise=False), onnx.load(path)
    signature = compute_signature(export, read_layers(export))
    apply_tuning(export, updates)
    probe = network.normalise_features(network.compute_features(generate_probe_audio()))
    session = create_session(export.SerializeToString())
    (tuned_probe,) = session.run(None, {export.graph.input[0].name: probe[None]})
    return fit_parameters(read_layers(export), collect_statistics(export, batches)) | {
        "signature": signature,
        "probe_embedding": network.probe_embedding,
        "tuned_probe_embedding": normalise_vectors(tuned_probe[0]),
    }
