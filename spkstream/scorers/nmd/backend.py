"""Enrolment for exemplar NMD, and the training of its classifiers."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spkstream.audio.framing import FRAMES_PER_S, BoolArray, FloatArray
from spkstream.audio.labelled import LabelledAudio
from spkstream.errors import SpkstreamError
from spkstream.nn.weights import load_weights
from spkstream.scorers.codebook import select_evenly
from spkstream.scorers.nmd import classifiers
from spkstream.scorers.nmd.atoms import (
    build_speaker_atoms,
    build_speech_atoms,
    compute_enrolment_powers,
    compute_spectrogram,
    extract_speech_windows,
    load_background_atoms,
    load_impostor_spectrograms,
)
from spkstream.scorers.nmd.deconvolution import normalise_rows
from spkstream.scorers.nmd.scorer import NmdGallery
from spkstream.scorers.nmd.settings import DEFAULT_NMD_SETTINGS, NmdSettings
from spkstream.scorers.nmd.sliding import (
    SplitDictionary,
    build_dictionary,
    compress_activations,
    factorise_spectrogram,
)
from spkstream.scorers.protocol import Arrays

REVISION = 1
FOLD_COUNT = 3
SEGMENT_FRAMES = FRAMES_PER_S
MAX_SEGMENTS = 24
Solver = Callable[[FloatArray, SplitDictionary, NmdSettings], FloatArray]
"""A function with the signature of `factorise_spectrogram`."""
Trainer = Callable[[Sequence[FloatArray]], classifiers.Classifier]
# scorer name: (training function, minimum seconds of speech for each speaker)
TRAINED_CLASSIFIERS: dict[str, tuple[Trainer, int]] = {
    "nmd-dot": (classifiers.train_dot_classifier, 1),
    "nmd-plda": (classifiers.train_plda_classifier, 4),
    "nmd-sda": (classifiers.train_sda_classifier, 4),
}


@dataclass(frozen=True)
class NmdBackend:
    name: str
    """`nmd-sum`, or a key of `TRAINED_CLASSIFIERS`."""
    settings: NmdSettings = DEFAULT_NMD_SETTINGS

    @property
    def version(self) -> str:
        band_weights = np.log(load_weights("nmd")["speech_bands"]).round(2).tolist()
        return f"{REVISION}-{zlib.crc32(repr((self.settings, band_weights)).encode()):08x}"

    def enrol_speaker(self, recordings: Sequence[LabelledAudio]) -> Arrays:
        if self.name in TRAINED_CLASSIFIERS:
            return self._build_folds(*compute_enrolment_powers(recordings, self.settings))
        return {"atoms": build_speaker_atoms(recordings, self.settings)}

    def build_gallery(self, models: Sequence[Arrays]) -> NmdGallery:
        groups = [*(model["atoms"] for model in models), *load_background_atoms(self.settings)]
        if self.name in TRAINED_CLASSIFIERS:
            classifier = self._train_classifier(models)
        else:
            classifier = classifiers.build_sum_classifier([len(group) for group in groups])
        return NmdGallery(np.concatenate(groups), classifier, len(models), self.settings)

    def compute_training_vectors(
        self, models: Sequence[Arrays], solve: Solver = factorise_spectrogram
    ) -> list[FloatArray]:
        """Return (segments, atoms) unit s-vectors for each speaker, then for any impostors."""
        settings = self.settings
        groups = [*(model["atoms"] for model in models), *load_background_atoms(settings)]
        atoms, offsets = np.concatenate(groups), np.cumsum([0, *map(len, groups)])

        def iter_vectors(
            segments: Sequence[FloatArray], excluded: np.ndarray
        ) -> Iterator[FloatArray]:
            indices = np.delete(np.arange(len(atoms)), excluded)
            dictionary = build_dictionary(atoms[indices], atoms[:0], settings)
            for segment in segments:
                vector = np.zeros(len(atoms), np.float32)
                activations = solve(segment, dictionary, settings)
                vector[indices] = compress_activations(activations, len(indices), settings).sum(0)
                yield normalise_rows(vector)

        classes = []
        for model, offset in zip(models, offsets, strict=False):
            segments = np.split(model["segments"], model["segment_ends"][:-1])
            vectors: list[FloatArray] = []
            for fold in np.unique(model["segment_folds"]):
                fold_segments = [
                    segments[i] for i in np.flatnonzero(model["segment_folds"] == fold)
                ]
                excluded = offset + np.flatnonzero(model["atom_folds"] == fold)
                vectors += iter_vectors(fold_segments, excluded)
            classes.append(np.stack(vectors))
        if settings.use_background:
            impostors = load_impostor_spectrograms(settings)
            classes.append(np.stack(list(iter_vectors(impostors, np.zeros(0, int)))))
        return classes

    def _train_classifier(self, models: Sequence[Arrays]) -> classifiers.Classifier:
        train, min_speech_s = TRAINED_CLASSIFIERS[self.name]
        if len(models) < 2 and not self.settings.use_background:
            raise SpkstreamError(
                f"{self.name} needs two people without background atoms, and has {len(models)}. "
                "Enrol another, or use nmd-sum."
            )
        speech_s = min(float(model["speech_s"]) for model in models)
        if speech_s < min_speech_s:
            raise SpkstreamError(
                f"{self.name} needs {min_speech_s} s of speech from each speaker to estimate "
                f"within-speaker variance, and one has {speech_s:.1f} s. Enrol more, or use "
                "nmd-sum."
            )
        return train(self.compute_training_vectors(models))

    def _build_folds(self, powers: FloatArray, speech_mask: BoolArray) -> Arrays:
        """Split the speech into folds, each of which gives atoms and training segments."""
        settings, speech_frames = self.settings, np.flatnonzero(speech_mask)
        parts = np.array_split(speech_frames, max(FOLD_COUNT, len(speech_frames) // SEGMENT_FRAMES))
        folds = np.arange(len(parts)) * FOLD_COUNT // len(parts)
        atoms = []
        for fold in range(FOLD_COUNT):
            fold_mask = np.zeros_like(speech_mask)
            fold_mask[np.concatenate([parts[i] for i in np.flatnonzero(folds == fold)])] = True
            exemplars = extract_speech_windows(powers, fold_mask, settings)
            max_count = (settings.speaker_atom_count + fold) // FOLD_COUNT
            atoms.append(build_speech_atoms(exemplars, max_count))
        indices = select_evenly(len(parts), MAX_SEGMENTS)
        return pack_trainable_model(
            np.concatenate(atoms),
            np.repeat(np.arange(FOLD_COUNT), [len(group) for group in atoms]),
            [compute_spectrogram(powers[parts[index]], settings) for index in indices],
            folds[indices],
            len(speech_frames) / FRAMES_PER_S,
        )


def pack_trainable_model(
    atoms: FloatArray,
    atom_folds: np.ndarray,
    segments: Sequence[FloatArray],
    segment_folds: np.ndarray,
    speech_s: float,
) -> Arrays:
    """Return the speaker model of a trained classifier.

    Args:
        atoms: (atoms, atom_steps * bands).
        atom_folds: (atoms,) fold indices.
        segments: (steps, bands) spectrograms. Each is factorised without the atoms of its fold.
        segment_folds: (segments,) fold indices.
        speech_s: The duration of the enrolled speech.
    """
    return {
        "atoms": atoms,
        "atom_folds": atom_folds,
        "segments": np.concatenate(segments),
        "segment_ends": np.cumsum([len(segment) for segment in segments]),
        "segment_folds": segment_folds,
        "speech_s": np.array(speech_s),
    }
