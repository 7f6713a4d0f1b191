"""The background models that the papers' scorers measure every speaker against.

Only cluster centres are kept, as coarse spectra, so none of it is a piece of a recording.
"""

from collections.abc import Sequence

import numpy as np

from spkstream.audio.framing import FRAMES_PER_S
from spkstream.audio.labelled import ENROLMENT_RMS, LabelledAudio
from spkstream.calibration.corpus import Speaker
from spkstream.scorers.codebook import select_evenly
from spkstream.scorers.nmd.atoms import (
    build_speech_atoms,
    compute_enrolment_powers,
    extract_speech_windows,
)
from spkstream.scorers.nmd.settings import DEFAULT_NMD_SETTINGS, NmdSettings
from spkstream.scorers.protocol import Arrays
from spkstream.scorers.similarity.models import build_speaker_model
from spkstream.scorers.similarity.settings import DEFAULT_SETTINGS

SPEAKER_COUNT, SPEAKER_FRAMES = 240, 8 * FRAMES_PER_S
IMPOSTOR_COUNT, IMPOSTOR_ATOMS, BACKGROUND_ATOMS = 24, 16, 256


def fit_backgrounds(speakers: Sequence[Speaker]) -> dict[str, Arrays]:
    """Return the arrays of the `similarity` and `nmd` files."""
    excerpts = (speaker.sessions[0].select_frames(slice(SPEAKER_FRAMES)) for speaker in speakers)
    recordings = [LabelledAudio(each.audio * ENROLMENT_RMS, each.speech_mask) for each in excerpts]
    codebooks = {
        conditions: build_speaker_model(recordings, conditions, DEFAULT_SETTINGS).astype(np.float16)
        for conditions in ("noises", "rooms")
    }
    return {"similarity": codebooks, "nmd": fit_atoms(recordings, DEFAULT_NMD_SETTINGS)}


def fit_atoms(recordings: Sequence[LabelledAudio], settings: NmdSettings) -> Arrays:
    """The impostors give no background atoms, like the guests whom they stand for."""
    spectra = [compute_enrolment_powers([recording], settings) for recording in recordings]
    magnitudes = [np.sqrt(powers[speech_mask]).mean(axis=0) for powers, speech_mask in spectra]
    speech_bands = np.square(np.mean(magnitudes, axis=0))
    windows = [extract_speech_windows(*spectrum, settings, speech_bands) for spectrum in spectra]
    impostors = select_evenly(len(recordings), min(IMPOSTOR_COUNT, len(recordings) // 2))
    others = [exemplars for index, exemplars in enumerate(windows) if index not in impostors]
    impostor_atoms = [build_speech_atoms(windows[index], IMPOSTOR_ATOMS) for index in impostors]
    return {
        "speech_bands": speech_bands,
        "atoms": build_speech_atoms(np.concatenate(others), BACKGROUND_ATOMS).astype(np.float16),
        "strangers": np.concatenate(impostor_atoms).astype(np.float16),
        "stranger_ends": np.cumsum([len(atoms) for atoms in impostor_atoms]),
    }
