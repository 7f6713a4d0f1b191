"""sherpa-onnx's offline diarization, with pyannote segmentation-3.0 and the speaker model."""

import hashlib
import json
import tempfile
import time
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import sherpa_onnx
from huggingface_hub import hf_hub_download

from spkstream.voices.models import SEGMENTATION_MODEL

DEFAULT_THRESHOLD = 0.8  # with CAM++, sherpa-onnx's own default of 0.5 finds far too many speakers
# sherpa-onnx reads the model's geometry from ONNX metadata, which that export lacks.
SEGMENTATION_METADATA = {
    "sample_rate": "16000",
    "window_size": "160000",
    "receptive_field_size": "991",
    "receptive_field_shift": "270",
    "num_speakers": "3",
    "powerset_max_classes": "2",
    "num_classes": "7",
}


def fetch_segmentation_model() -> Path:
    owner, repository, filename = SEGMENTATION_MODEL.split("/", 2)
    return Path(hf_hub_download(f"{owner}/{repository}", filename))


class DiarizationResult(NamedTuple):
    segments: list[tuple[float, float, str]]
    """Start and end in seconds, and the speaker label."""
    cpu_s: float


class SherpaDiarizer:
    """Runs on one thread, and caches each result in `cache_directory`.

    Args:
        model: The speaker embedding model.
        threshold: The cosine distance at which agglomerative clustering stops.
        cache_directory: Holds one JSON file for each combination of audio, model, threshold and
            sherpa-onnx version.
    """

    def __init__(self, model: Path, threshold: float, cache_directory: Path) -> None:
        self._model, self._threshold, self._cache_directory = model, threshold, cache_directory
        self._configuration_hash = hashlib.sha256(model.read_bytes())
        self._configuration_hash.update(f"{threshold} {version('sherpa-onnx')}".encode())

    def diarize(self, audio: np.ndarray, *, refresh: bool = False) -> DiarizationResult:
        """Diarize float32 `audio` at 16 kHz. `refresh` replaces a cached result."""
        key = self._configuration_hash.copy()
        key.update(audio.tobytes())
        path = self._cache_directory / f"{key.hexdigest()[:32]}.json"
        if refresh or not path.exists():
            pipeline, start_cpu_s = self._pipeline, time.process_time()
            output = pipeline.process(audio).sort_by_start_time()
            segments = [(item.start, item.end, str(item.speaker)) for item in output]
            self._cache_directory.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps([segments, time.process_time() - start_cpu_s]))
        segments, cpu_s = json.loads(path.read_text())
        return DiarizationResult(list(map(tuple, segments)), cpu_s)

    @cached_property
    def _pipeline(self) -> sherpa_onnx.OfflineSpeakerDiarization:
        segmentation_model = onnx.load(fetch_segmentation_model())
        onnx.helper.set_model_props(segmentation_model, SEGMENTATION_METADATA)
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            onnx.save(segmentation_model, file.name)
            config = sherpa_onnx.OfflineSpeakerDiarizationConfig(
                segmentation=sherpa_onnx.OfflineSpeakerSegmentationModelConfig(
                    pyannote=sherpa_onnx.OfflineSpeakerSegmentationPyannoteModelConfig(file.name),
                    num_threads=1,
                ),
                embedding=sherpa_onnx.SpeakerEmbeddingExtractorConfig(
                    model=str(self._model), num_threads=1
                ),
                clustering=sherpa_onnx.FastClusteringConfig(threshold=self._threshold),
            )
            return sherpa_onnx.OfflineSpeakerDiarization(config)
