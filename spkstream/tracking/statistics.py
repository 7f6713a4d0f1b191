"""The evidence of some speech as one vector of sums, so that pooling is addition.

The vector holds the quality sums, each scorer's frame count, each embedding, and last each
scorer's scores. All but the scores make a *voiceprint*, which does not depend on who is enrolled.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from spkstream.audio.frame_buffer import BAND_COUNT, FrameBuffer
from spkstream.audio.framing import FloatArray, FrameSpan
from spkstream.scorers.protocol import SegmentScores
from spkstream.segmentation.segmenter import WHISPER_SHARE
from spkstream.segmentation.speech import power_to_db

QUALITY_SIZE = 6
FRAME_COUNT, POWER, NOISE_POWER, LOG_SNR, NARROWBAND, WHISPER = range(QUALITY_SIZE)
MAX_LOG_SNR = 7
_ONES = np.ones(BAND_COUNT, np.float32)


class StatisticsLayout:
    def __init__(self, embedding_sizes: Sequence[int], speaker_count: int) -> None:
        """`embedding_sizes` has an entry for each scorer: 0 if it has no embedding."""
        self.scorer_count, self.speaker_count = len(embedding_sizes), speaker_count
        sizes = [self.scorer_count, *embedding_sizes, *[speaker_count] * self.scorer_count]
        edges = list(accumulate(sizes, initial=QUALITY_SIZE))
        self.frame_counts, *parts = (slice(*pair) for pair in pairwise(edges))
        self.embeddings, self.scores = parts[: self.scorer_count], parts[self.scorer_count :]
        self.voiceprint_size, self.size = edges[1 + self.scorer_count], edges[-1]

    def create_zeros(self) -> FloatArray:
        return np.zeros(self.size, np.float32)

    def write_scores(
        self, statistics: FloatArray, scorer: int, result: SegmentScores, frame_count: float
    ) -> None:
        statistics[QUALITY_SIZE + scorer] = frame_count
        statistics[self.scores[scorer]] = result.scores * frame_count
        if result.embedding is not None:
            statistics[self.embeddings[scorer]] = result.embedding * frame_count


def measure_quality(
    buffer: FrameBuffer, span: FrameSpan, narrowband: bool, whisper_share: float
) -> tuple[float, ...]:
    """Return the quality sums. `LOG_SNR` is a mean over bands, so a hum hardly lowers it."""
    speech_mask = buffer.get_speech_mask(span)
    if not (count := int(np.count_nonzero(speech_mask))):
        return (0.0,) * QUALITY_SIZE
    powers, noise = speech_mask.dot(buffer.get_band_powers(span)), buffer.noise_powers
    power, noise_power, log_ratio = np.dot([powers, noise, np.log(powers / noise)], _ONES).tolist()
    log_snr = min(log_ratio / BAND_COUNT - math.log(count), MAX_LOG_SNR)
    sums = log_snr * count, narrowband * count, whisper_share * count
    return count, power, noise_power * count, *sums


def compute_level_and_snr_db(statistics: FloatArray) -> tuple[float, float]:
    """The level of the speech with the noise subtracted, in dBFS, and its ratio to the noise."""
    frame_count, power, noise_power = statistics[:LOG_SNR].tolist()
    speech_power, frame_count = max(power - noise_power, power / 20), max(frame_count, 1)
    level_db = power_to_db(speech_power / frame_count)
    return level_db, level_db - power_to_db(noise_power / frame_count)


def is_whispered(statistics: FloatArray) -> bool:
    return bool(statistics[WHISPER] > statistics[FRAME_COUNT] * WHISPER_SHARE)
