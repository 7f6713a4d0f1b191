"""Enrolment for the similarity accumulator on learned frame embeddings."""

import zlib
from collections.abc import Sequence
from functools import cache

import numpy as np

from spkstream.audio.augmentation import (
    apply_impulse_response,
    apply_telephone_band,
    generate_impulse_response,
)
from spkstream.audio.frame_buffer import BAND_COUNT, POWER_FLOOR, compute_band_powers
from spkstream.audio.framing import HOP_SAMPLES, FloatArray
from spkstream.audio.labelled import LabelledAudio
from spkstream.audio.spectra import prepend_lead
from spkstream.nn.weights import load_weights
from spkstream.scorers.codebook import select_evenly
from spkstream.scorers.learned.encoder import (
    EMBEDDING_SIZE,
    FRAME_EMBEDDING_SIZE,
    WINDOW_FRAMES,
    EncodedWindows,
    encode_windows,
)
from spkstream.scorers.learned.gallery import FrameGallery
from spkstream.scorers.learned.scorer import whiten_embeddings
from spkstream.scorers.protocol import Arrays

REVISION = 2
CONDITION_WINDOWS = (320, 320, 160)  # as recorded, in a room, and in a room at 8 kHz
MAX_EXCERPTS, EXCERPT_FRAMES = 20, 200
ROOM_RT60_S, ROOM_DIRECT_DB = 0.45, -2.0


@cache
def _compute_checksum() -> int:
    checksum = zlib.crc32(load_weights("encoder")["output"].tobytes())
    return zlib.crc32(load_weights("encoder_cohort")["whitening"].tobytes(), checksum)


def encode_audio(audio: FloatArray, max_windows: int) -> EncodedWindows:
    """Encode evenly spaced windows of `audio`, which is speech without long pauses."""
    audio = np.resize(audio, max(len(audio), WINDOW_FRAMES * HOP_SAMPLES))
    powers = compute_band_powers(prepend_lead(audio))
    starts = 2 * select_evenly((len(powers) - WINDOW_FRAMES) // 2 + 1, max_windows)
    windows = powers[starts[:, None] + np.arange(WINDOW_FRAMES)]
    noise = np.full(BAND_COUNT, POWER_FLOOR, np.float32)
    return encode_windows(load_weights("encoder"), windows, noise)


def pool_embeddings(encoded: EncodedWindows) -> FloatArray:
    return encoded.frame_weights @ encoded.speaker_embeddings / encoded.frame_weights.sum()


class LearnedSimilarityBackend:
    name = "similarity-learned"

    @property
    def version(self) -> str:
        return f"{REVISION}-{_compute_checksum():08x}"

    def enrol_speaker(self, recordings: Sequence[LabelledAudio]) -> Arrays:
        audio = np.concatenate([recording.remove_pauses() for recording in recordings])
        excerpts = np.array_split(audio, max(1, len(audio) // (EXCERPT_FRAMES * HOP_SAMPLES)))
        audio = np.concatenate([excerpts[i] for i in select_evenly(len(excerpts), MAX_EXCERPTS)])
        response = generate_impulse_response(np.random.default_rng(0), ROOM_RT60_S, ROOM_DIRECT_DB)
        reverberant = apply_impulse_response(audio, response)
        conditions = audio, reverberant, apply_telephone_band(reverberant)
        encoded = list(map(encode_audio, conditions, CONDITION_WINDOWS))
        frame_embeddings = np.concatenate([windows.frame_embeddings for windows in encoded])
        dry, wet, narrowband = map(pool_embeddings, encoded)
        # A long or an average-sounding enrolment is near to more of anyone's frames.
        nearest = (load_weights("encoder_cohort")["frames"] @ frame_embeddings.T).max(axis=1)
        return {
            "frame_embeddings": frame_embeddings.astype(np.float16),
            "views": np.stack([(dry + wet) / 2, narrowband]),
            "impostor_score": nearest.mean(),
        }

    def build_gallery(self, speaker_models: Sequence[Arrays]) -> FrameGallery:
        views = np.reshape([m["views"] for m in speaker_models], (-1, 2, EMBEDDING_SIZE))
        frames = [model["frame_embeddings"] for model in speaker_models]
        return FrameGallery(
            whiten_embeddings(views.swapaxes(0, 1).astype(np.float32)),
            np.concatenate([np.zeros((0, FRAME_EMBEDDING_SIZE)), *frames], dtype=np.float32),
            np.cumsum([0, *map(len, frames)])[:-1],
            np.array([model["impostor_score"] for model in speaker_models], np.float32),
        )

    def build_empty_gallery(self) -> FrameGallery:
        return self.build_gallery([])
