"""The four NMD systems on one factorisation of each clip."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from benchmarks.papers.trials import Clip, System
from spkstream.audio.framing import FloatArray
from spkstream.scorers.nmd.backend import TRAINED_CLASSIFIERS, NmdBackend
from spkstream.scorers.nmd.classifiers import Classifier
from spkstream.scorers.nmd.settings import NmdSettings
from spkstream.scorers.protocol import Arrays


def create_streaming_extractor(
    models: Sequence[Arrays], settings: NmdSettings
) -> Callable[[Clip], FloatArray]:
    gallery = NmdBackend("nmd-sum", settings).build_gallery(models)
    return lambda clip: gallery.create_scorer().compute_s_vector(clip.buffer, clip.request)


def create_nmd_systems(
    models: Sequence[Arrays],
    settings: NmdSettings,
    extract_vector: Callable[[Clip], FloatArray],
    classes: Sequence[FloatArray],
) -> dict[str, System]:
    """`classes` is the s-vectors that the classifiers train on."""
    classifiers = {"nmd-sum": NmdBackend("nmd-sum", settings).build_gallery(models).classifier}
    classifiers |= {name: train(classes) for name, (train, _) in TRAINED_CLASSIFIERS.items()}
    extract_cached = lru_cache(maxsize=1)(extract_vector)

    def bind_classifier(classifier: Classifier) -> System:
        return lambda clip: classifier(extract_cached(clip))

    return {name: bind_classifier(classifier) for name, classifier in classifiers.items()}
