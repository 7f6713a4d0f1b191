"""From a data directory to a `Recogniser`."""

import hashlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from spkstream.config.loading import load_config
from spkstream.config.settings import Config
from spkstream.errors import SpkstreamError
from spkstream.pipeline.recogniser import Recogniser, Voice
from spkstream.scorers.catalogue import choose
from spkstream.scorers.protocol import Arrays, Backend
from spkstream.tracking.fusion import ScoreFusion
from spkstream.voices import arrays
from spkstream.voices.cache import load_voice
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.manifest import Person
from spkstream.voices.models import ModelSource, get_calibration_path
from spkstream.voices.store import VoiceStore
from spkstream.voices.stored_calibration import read_score_fusion

if TYPE_CHECKING:
    from spkstream.scorers.network import SpeakerNetwork

log = logging.getLogger(__name__)


class BackendSet(NamedTuple):
    """Everything that recognition needs except the voices."""

    model: ModelSource
    network: "SpeakerNetwork | None"
    calibration_arrays: Arrays | None
    backends: Sequence[Backend]

    @property
    def version(self) -> str:
        """Equal for sets that can share speaker models."""
        versions = [(backend.name, backend.version) for backend in self.backends]
        return hashlib.sha256(repr(versions).encode()).hexdigest()[:16]

    @property
    def score_fusion(self) -> ScoreFusion:
        return read_score_fusion(self.calibration_arrays)


class EnrolmentSnapshot(NamedTuple):
    recogniser: Recogniser
    people: Sequence[Person]
    """Those whom the recogniser holds, ignored voices too."""
    backend_set: BackendSet


def open_network(path: Path, cache_directory: Path | None = None) -> "SpeakerNetwork":
    from spkstream.scorers.network import SpeakerNetwork

    return SpeakerNetwork(path, cache_directory=cache_directory)


class RecogniserLoader:
    """Loads a data directory repeatedly, keeping the model and the voices that have not changed."""

    def __init__(self, config: Config) -> None:
        self.home = DataDirectory(config.home)
        self.store = VoiceStore(self.home)
        self.settings = config.recognition
        self._cached: tuple[object, BackendSet] | None = None
        self._voices: dict[Person, Voice] = {}

    def get_model_source(self) -> ModelSource:
        return ModelSource.from_setting(self.home, self.settings.model)

    def load_backends(self) -> BackendSet:
        model = self.get_model_source()
        calibrations = self.home.models.glob(get_calibration_path(self.home, "*").name)
        key = model, model.needs_download, [path.stat().st_mtime_ns for path in calibrations]
        if self._cached is None or self._cached[0] != key:
            network = calibration = None
            if model.path and not model.needs_download:
                network = open_network(model.path, self.home.cache)
                path = get_calibration_path(self.home, network.fingerprint)
                calibration = arrays.load_arrays(path) or None
            backends = choose(self.settings.scorers, network, calibration=calibration)
            self._cached, self._voices = (
                (key, BackendSet(model, network, calibration, backends)),
                {},
            )
        return self._cached[1]

    def load_voice(self, person: Person) -> Voice:
        backends = self.load_backends().backends
        if person not in self._voices:
            self._voices[person] = load_voice(self.store, person, backends)
        return self._voices[person]

    def load(self) -> EnrolmentSnapshot:
        """A damaged voice is reported by name, and the others work."""
        backend_set, voices = self.load_backends(), {}
        for person in self.store.read_people():
            try:
                voices[person] = self.load_voice(person)
            except SpkstreamError as error:
                log.error("%s", error)
        self._voices = voices
        recogniser = Recogniser(
            backend_set.backends,
            list(voices.values()),
            strictness=self.settings.strictness,
            calibration=backend_set.score_fusion,
        )
        return EnrolmentSnapshot(recogniser, list(voices), backend_set)


def load_recogniser(
    home: str | os.PathLike[str] | None = None,
    *,
    model: str | os.PathLike[str] | None = None,
    scorers: Sequence[str] | None = None,
    strictness: float | None = None,
) -> Recogniser:
    """Load the voices enrolled in `home`. Omitted arguments default as for the commands."""
    flags = {
        "home": home,
        "recognition.model": model and os.fspath(model),
        "recognition.scorers": scorers,
        "recognition.strictness": strictness,
    }
    return RecogniserLoader(load_config(flags=flags)).load().recogniser
