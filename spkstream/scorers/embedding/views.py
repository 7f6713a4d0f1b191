"""A voice's views: its mean embedding under each of several conditions, before whitening."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from spkstream.audio.augmentation import (
    apply_impulse_response,
    change_speed,
    generate_coloured_noise,
    generate_impulse_response,
)
from spkstream.audio.frame_buffer import is_narrowband_audio
from spkstream.audio.framing import HOP_SAMPLES, FloatArray
from spkstream.audio.labelled import ENROLMENT_RMS
from spkstream.scorers.codebook import select_evenly
from spkstream.scorers.embedding.extractor import EmbeddingExtractor

RECORDED_FRAMES, MAX_RECORDED_EXCERPTS, MAX_NARROWED_EXCERPTS = 600, 5, 2
LONG_FRAMES, SHORT_FRAMES = 195, 90
MAX_CLEAN_EXCERPTS, MAX_AUGMENTED_EXCERPTS = 16, 10
MIN_AUGMENTED_EXCERPTS = 4  # or a short enrolment would take on the sound of one synthetic room
QUIET_SNR_DB, NOISY_SNR_DB = (20, 40), (0, 10)
SHIFTED_SPEEDS = (0.82, 1.22)  # another voice, with the same device, language and words
THREAD_COUNT = 2  # someone is waiting, but the rooms need a core too


def embed_recorded_views(extractor: EmbeddingExtractor, speech: Sequence[FloatArray]) -> FloatArray:
    """Return the views for a network that was tuned for rooms, so `WIDEBAND` equals `CLEAN`.

    Each recording is embedded in its own bandwidth, as a room would embed that device's audio.
    """
    bands: dict[bool, list[FloatArray]] = {False: [], True: []}
    for audio in speech:
        bands[is_narrowband_audio(audio)].append(audio)
    wide_count, narrow_count = (sum(map(len, band)) for band in bands.values())

    def embed_band(is_narrow: bool, max_count: int, *, narrowband: bool) -> FloatArray | float:
        if not bands[is_narrow]:
            return 0.0
        excerpts = _cut_excerpts(np.concatenate(bands[is_narrow]), RECORDED_FRAMES, max_count)
        return _average_embeddings(extractor, excerpts, narrowband=narrowband)

    wide, narrow = (embed_band(flag, MAX_RECORDED_EXCERPTS, narrowband=flag) for flag in bands)
    main = (wide_count * wide + narrow_count * narrow) / (wide_count + narrow_count)
    # Wideband speech makes up for what the narrowband recordings lack of one excerpt.
    if missing_count := min(wide_count, max(0, RECORDED_FRAMES * HOP_SAMPLES - narrow_count)):
        narrowed = embed_band(False, MAX_NARROWED_EXCERPTS, narrowband=True)
        narrow = (missing_count * narrowed + narrow_count * narrow) / (missing_count + narrow_count)
    is_mostly_narrow = narrow_count > wide_count
    shifted = _embed_shifted(extractor, np.concatenate(bands[is_mostly_narrow]), is_mostly_narrow)
    return np.array([main, narrow, main, shifted], np.float32)


def embed_augmented_views(
    extractor: EmbeddingExtractor, speech: Sequence[FloatArray]
) -> FloatArray:
    """Return the views for a network that a room or a device may mislead."""
    audio, rng = np.concatenate(speech), np.random.default_rng(0)
    clean = _cut_excerpts(audio, LONG_FRAMES, MAX_CLEAN_EXCERPTS)
    reverberant = _augment_excerpts(rng, audio, SHORT_FRAMES, QUIET_SNR_DB)
    noisy = _augment_excerpts(rng, audio, LONG_FRAMES, NOISY_SNR_DB)
    telephone = [*clean[::2], *reverberant[1::2], *noisy[1::3]]
    conditions = [_average_embeddings(extractor, each) for each in (clean, reverberant, noisy)]
    narrowband = _average_embeddings(extractor, telephone, narrowband=True)
    main = np.mean(conditions, axis=0)
    return np.stack([main, narrowband, conditions[0], _embed_shifted(extractor, audio, False)])


def _embed_shifted(
    extractor: EmbeddingExtractor, audio: FloatArray, narrowband: bool
) -> FloatArray:
    excerpts = [
        change_speed(excerpt, speed)[: LONG_FRAMES * HOP_SAMPLES]
        for speed in SHIFTED_SPEEDS
        for excerpt in _cut_excerpts(audio, LONG_FRAMES, 2)
    ]
    return _average_embeddings(extractor, excerpts, narrowband=narrowband)


def _average_embeddings(
    extractor: EmbeddingExtractor, excerpts: Sequence[FloatArray], *, narrowband: bool = False
) -> FloatArray:
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        embeddings = executor.map(lambda audio: extractor.embed_audio(audio, narrowband), excerpts)
        return np.mean(list(embeddings), axis=0)


def _cut_excerpts(audio: FloatArray, max_frames: int, max_count: int) -> list[FloatArray]:
    excerpts = np.array_split(audio, -(-len(audio) // (max_frames * HOP_SAMPLES)))
    return [excerpts[index] for index in select_evenly(len(excerpts), max_count)]


def _augment_excerpts(
    rng: np.random.Generator, audio: FloatArray, max_frames: int, snr_range_db: tuple[int, int]
) -> list[FloatArray]:
    excerpts = _cut_excerpts(audio, max_frames, MAX_AUGMENTED_EXCERPTS)
    return [
        apply_impulse_response(excerpt, generate_impulse_response(rng))
        + generate_coloured_noise(rng, len(excerpt))
        * (ENROLMENT_RMS * 10 ** (-rng.uniform(*snr_range_db) / 20))
        for excerpt in excerpts * -(-MIN_AUGMENTED_EXCERPTS // len(excerpts))
    ]
