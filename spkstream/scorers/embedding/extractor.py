"""From speech to an embedding, with what calibration fitted for the network."""

import zlib
from typing import TYPE_CHECKING

from spkstream.audio.augmentation import apply_telephone_band
from spkstream.audio.framing import FloatArray
from spkstream.audio.labelled import ENROLMENT_RMS
from spkstream.nn.batching import BatchCall, Task, run_task
from spkstream.nn.layers import normalise_vectors
from spkstream.scorers.embedding.envelope import normalise_band, remove_envelope
from spkstream.scorers.protocol import Arrays

if TYPE_CHECKING:
    from spkstream.scorers.network import SpeakerNetwork


class EmbeddingExtractor:
    """`calibration` is the result of `calibration.cohort.fit_cohort`, a part of it, or empty."""

    def __init__(self, network: "SpeakerNetwork", calibration: Arrays) -> None:
        self.network, self.calibration = network, calibration
        spectrum = calibration["spectrum"].tobytes() if calibration else b""
        self.checksum = zlib.crc32(spectrum, network.tuning_checksum)

    def compute_features(self, audio: FloatArray) -> FloatArray:
        return self.network.compute_features(audio * (ENROLMENT_RMS / (audio.std() + 1e-9)))

    def compute_input(self, audio: FloatArray, narrowband: bool = False) -> FloatArray:
        """Return the normalised features that the network is given."""
        network = self.network
        if network.is_optimised:  # it was tuned on exactly this input
            return normalise_band(self.compute_features(audio), narrowband=narrowband)
        if narrowband:  # mean removal would amplify whatever a device leaves above 4 kHz
            return network.normalise_features(self.compute_features(apply_telephone_band(audio)))
        if self.calibration and network.removes_mean:
            return remove_envelope(self.compute_features(audio), self.calibration["spectrum"])
        return network.normalise_features(self.compute_features(audio))

    def embed_audio(self, audio: FloatArray, narrowband: bool = False) -> FloatArray:
        """Return an embedding of about unit length, before whitening."""
        return run_task(self.create_embed_task(audio, narrowband))

    def create_embed_task(self, audio: FloatArray, narrowband: bool) -> Task[FloatArray]:
        features = self.compute_input(audio, narrowband)
        embedding = yield BatchCall(self.network.embed_batch, features, releases_gil=True)
        return embedding - self.calibration.get("narrow_shift", 0) if narrowband else embedding

    def whiten_tests(self, embeddings: FloatArray) -> FloatArray:
        return self._whiten(embeddings, "heard_centre")

    def whiten_enrolments(self, embeddings: FloatArray) -> FloatArray:
        return self._whiten(embeddings, "voice_centre")

    def _whiten(self, embeddings: FloatArray, centre_key: str) -> FloatArray:
        if "whitening" in self.calibration:
            embeddings = (embeddings - self.calibration[centre_key]) @ self.calibration["whitening"]
        return normalise_vectors(embeddings)
