"""A speaker model in sherpa-onnx's format, with the front end that its metadata specifies."""

import hashlib
import logging
import os
import zlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.errors import SpkstreamError
from spkstream.scorers.filterbank import Filterbank, build_fbank_options
from spkstream.scorers.network.int8_model import (
    PARAMETERS_PATH,
    TUNING_PATH,
    open_int8_session,
    run_int8_session,
)
from spkstream.scorers.network.sessions import open_exported_session

log = logging.getLogger(__name__)

FRAMEWORKS = ("3d-speaker", "wespeaker", "nemo")
MIN_SAME_MODEL_COSINE = 0.9995
"""Between the probe embeddings of two exports of one network."""
MIN_INT8_COSINE = 0.95
"""Between the probe embeddings of the tuned model and its 8-bit form. A self-test, which fails
only if ONNX Runtime computes a quantised operator incorrectly on this processor."""


def generate_probe_audio() -> FloatArray:
    """Return 0.5 s of an amplitude-modulated sawtooth sweep, whose embedding identifies a model."""
    time_s = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    sawtooth = (110 * time_s + 60 * time_s**2) % 1 - 0.5
    return (0.1 * sawtooth * (1.1 + np.sin(25 * time_s))).astype(np.float32)


class SpeakerNetwork:
    """Computes speaker embeddings with a 3D-Speaker, WeSpeaker or NeMo model. Thread-safe.

    Args:
        path: An ONNX file with sherpa-onnx's metadata.
        optimise: Whether the default model runs tuned and in 8 bits. Other models run as exported.
        cache_directory: Where the 8-bit form is stored. With None it is built on every opening.

    Attributes:
        is_optimised: Whether that form is in use.
        removes_mean: Whether `normalise_features` subtracts the mean of each bin and nothing else.
        probe_embedding: The embedding of `generate_probe_audio()`, shape (dimension,).

    Raises:
        SpkstreamError: if `path` cannot be read or is not such a model.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        optimise: bool = True,
        cache_directory: Path | None = None,
    ) -> None:
        path = Path(path)
        try:
            if not (optimise and self._try_int8_form(path, cache_directory)):
                self._use_session(open_exported_session(path), is_optimised=False)
        except OSError as error:
            raise SpkstreamError(f"Cannot read the model {path}: {error.strerror}.") from error
        except Exception as error:  # onnxruntime's errors have no common base class
            raise SpkstreamError(
                f"{path} is not a speaker model in sherpa-onnx's format (3D-Speaker, WeSpeaker or "
                "NeMo). `spkstream model set default` chooses one that is."
            ) from error

    def _try_int8_form(self, path: Path, cache_directory: Path | None) -> bool:
        """Use the 8-bit form if `path` is the default model and the form passes its self-test."""
        try:
            if (session := open_int8_session(path, cache_directory)) is None:
                return False
            self._use_session(session, is_optimised=True)
        except Exception as error:  # if the file is at fault, opening it as exported reports that
            log.debug("Cannot open the 8-bit form of %s: %s", path, error)
            return False
        cosine = self._compare_probe("tuned_probe_embedding")
        if not cosine > MIN_INT8_COSINE:
            log.warning("The 8-bit form of %s is not used: its probe cosine is %.3f.", path, cosine)
            return False
        return True

    def _use_session(self, session: Any, *, is_optimised: bool) -> None:
        metadata = session.get_modelmeta().custom_metadata_map
        framework = metadata["framework"]
        if framework not in FRAMEWORKS:
            raise ValueError(f"framework is {framework!r}, expected one of {FRAMEWORKS}")
        self._session, self.is_optimised, self._is_nemo = session, is_optimised, framework == "nemo"
        self._filterbank = Filterbank(build_fbank_options(metadata))
        self._sample_scale = 32768 if metadata.get("normalize_samples") == "0" else 1
        # WeSpeaker always subtracts the mean, which sherpa-onnx's metadata for it omits.
        default_normalisation = "global-mean" if framework == "wespeaker" else ""
        self._normalisation = metadata.get("feature_normalize_type") or default_normalisation
        self.removes_mean = self._normalisation == "global-mean"
        self._input_names = [tensor.name for tensor in session.get_inputs()]
        # The first output of a NeMo model is its classifier's logits.
        self._output_names = [session.get_outputs()[int(self._is_nemo)].name]
        dimension = int(metadata["output_dim"])
        self.probe_embedding = self.embed_audio(generate_probe_audio()).reshape(dimension)

    def _compare_probe(self, name: str) -> float:
        """Return the cosine to the stored embedding `name`, or 0 for another dimension."""
        with np.load(PARAMETERS_PATH) as parameters:
            expected = parameters[name]
        is_comparable = expected.shape == self.probe_embedding.shape
        return float(expected @ self.probe_embedding) if is_comparable else 0.0

    @cached_property
    def is_default_model(self) -> bool:
        """Whether the file is an export of the default network, whatever its bytes."""
        return self.is_optimised or self._compare_probe("probe_embedding") > MIN_SAME_MODEL_COSINE

    @cached_property
    def tuning_checksum(self) -> int:
        """Of the updates to the export's weights, or 0 if it runs as exported."""
        return zlib.crc32(TUNING_PATH.read_bytes()) if self.is_optimised else 0

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the network and its front end in cache keys and calibration file names."""
        if self.is_default_model:
            return "default"
        # Signs are unaffected by the rounding differences between processors.
        signs = np.packbits(self.probe_embedding[:48] > 0)
        return hashlib.sha256(signs.tobytes()).hexdigest()[:12]

    def compute_features(self, audio: FloatArray) -> FloatArray:
        """Return (frames, bins) log mel energies of `audio`: (samples,), 16 kHz, full scale 1."""
        return self._filterbank.compute_features(audio * self._sample_scale)

    def normalise_features(self, features: FloatArray) -> FloatArray:
        """Normalise each bin of `features` (frames, bins) over time, as in the model's training."""
        if self._normalisation:
            features = features - features.mean(axis=0)
        if self._normalisation == "per_feature":
            features = features / (np.sqrt(np.maximum(features.var(axis=0), 1e-5)) + 1e-5)
        return features

    def embed_features(self, features: FloatArray) -> FloatArray:
        """Return the unit-length embedding (dimension,) of normalised `features` (frames, bins)."""
        return self.embed_batch([features])[0]

    def embed_batch(self, utterances: Sequence[FloatArray]) -> list[FloatArray]:
        """`embed_features` for each of `utterances`. The 8-bit form takes them all in one call."""
        utterances = [features.astype(np.float32, copy=False) for features in utterances]
        if self.is_optimised:
            embeddings = list(run_int8_session(self._session, utterances))
        else:
            embeddings = list(map(self._run_export, utterances))
        return [embedding / (np.linalg.norm(embedding) + 1e-12) for embedding in embeddings]

    def _run_export(self, features: FloatArray) -> FloatArray:
        inputs = (
            [features.T[None], np.array([len(features)])] if self._is_nemo else [features[None]]
        )
        feeds = dict(zip(self._input_names, inputs, strict=True))
        return self._session.run(self._output_names, feeds)[0].ravel()

    def embed_audio(self, audio: FloatArray) -> FloatArray:
        """Return the unit-length embedding (dimension,) of `audio`: (samples,), 16 kHz."""
        return self.embed_features(self.normalise_features(self.compute_features(audio)))
