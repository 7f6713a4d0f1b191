"""Diarization error rate and time, beside sherpa-onnx."""
