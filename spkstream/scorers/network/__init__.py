"""Speaker embedding models in sherpa-onnx's format, run with ONNX Runtime."""

from spkstream.scorers.network.speaker_network import SpeakerNetwork

__all__ = ["SpeakerNetwork"]
