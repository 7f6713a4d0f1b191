"""Scores speech whose running result nobody waits for: commands, files and diarization."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import FRAMES_PER_S, HOP_SAMPLES, SAMPLE_RATE, FloatArray, FrameSpan
from spkstream.errors import SpkstreamError
from spkstream.segmentation.segmenter import Segment
from spkstream.segmentation.stream import SegmentStream, SegmentUpdate
from spkstream.tracking.ensemble import ScorerEnsemble
from spkstream.tracking.model import ScoringModel
from spkstream.tracking.statistics import FRAME_COUNT

MAX_SPEECH_FRAMES, MIN_SPEECH_FRAMES, PHRASE_FRAMES = 200, 10, 50
MAX_COMMAND_FRAMES = 310  # two whole segments, whose joint embedding beats the mean of two
PAUSE_FRAMES, MAX_PAUSE_FRAMES, MAX_SPAN_FRAMES = 40, 200, 800
CHANGE_PROBABILITY, LEVEL_CHANGE_DB = 0.5, 7.0
QUIET_SHARE = 0.02  # of the mean power: within a known utterance, only this is surely a pause
MAX_KNOWN_FRAMES = 280  # a short remainder is worth more as part of the segment before it
FULLY_SCORED_FRAMES, LONG_UTTERANCE_STRIDE = 900, 5  # more speech adds little to one answer


class ScoredSegment(NamedTuple):
    segment: Segment
    statistics: FloatArray


class BatchScorer:
    """Joins short segments of one voice, since a network call on each would cost and lose more.

    With `start_s`, all audio from there on is known to be speech, and all before it is noise.
    With `is_utterance`, segments may span pauses, and only a sample of a long recording is scored.
    """

    def __init__(
        self,
        model: ScoringModel,
        sample_rate: int = SAMPLE_RATE,
        start_s: float | None = None,
        *,
        is_utterance: bool = True,
    ) -> None:
        if start_s is not None and not 0 <= start_s < math.inf:
            raise SpkstreamError("An utterance starts at 0 seconds or later.")
        self._start = None if start_s is None else round(start_s * FRAMES_PER_S)
        self._stream, self._ensemble = (
            SegmentStream(sample_rate, self._start),
            ScorerEnsemble(model),
        )
        self._buffer, self._is_utterance = self._stream.frame_buffer, is_utterance
        self._pending: Segment | None = None
        self._scored_end = self._start or 0
        self.results: list[ScoredSegment] = []
        self.has_speech = False
        """The VAD found speech in some of `results`."""
        self._scored_frames, self._scored_level_db = 0, 0.0
        self._skipped: list[Segment] = []
        """The segments since the last that was scored."""

    def feed(self, samples: FloatArray) -> None:
        self._process_updates(self._stream.feed(samples))

    def finish(self) -> list[ScoredSegment]:
        self._process_updates(self._stream.flush())
        end = self._stream.sample_count // HOP_SAMPLES
        if self._start is None:
            self._score_pending()
        elif self._start and end <= self._start:
            duration_s = end / FRAMES_PER_S
            raise SpkstreamError(
                f"The audio ends at {duration_s:g} s, before the utterance starts."
            )
        else:
            self._score_known_speech(end)
        # A change of speaker may have been missed, and a command most often comes last.
        if self._skipped and self._skipped[-1].span.start >= self._buffer.oldest_frame:
            self._score_segment(self._skipped[-1])
        return self.results

    def _process_updates(self, updates: Iterable[SegmentUpdate]) -> None:
        for update in updates:
            frame = self._buffer.frame_count
            if self._start is not None:
                if frame - self._scored_end > MAX_KNOWN_FRAMES:
                    self._score_known_speech(self._scored_end + MAX_SPEECH_FRAMES)
                continue
            for segment in update.segments:
                if segment.closed:
                    self._add_segment(segment)
            # A command ends in a pause, so its answer need not wait for the end of the audio.
            if self._pending and not self._stream.segmenter.is_open:
                is_phrase = self._count_speech(self._pending.span) >= PHRASE_FRAMES
                pause_frames = frame - self._pending.span.end
                if pause_frames >= (PAUSE_FRAMES if is_phrase else MAX_PAUSE_FRAMES):
                    self._score_pending()

    def _add_segment(self, segment: Segment) -> None:
        pending = self._pending
        if pending is None or not self._can_join(pending, segment):
            self._score_pending()
            self._pending = segment
            return
        share = segment.span.frame_count / (segment.span.frame_count + pending.span.frame_count)
        self._pending = pending._replace(
            span=FrameSpan(pending.span.start, segment.span.end),
            overlap_share=(1 - share) * pending.overlap_share + share * segment.overlap_share,
            whisper_share=(1 - share) * pending.whisper_share + share * segment.whisper_share,
            is_confident=pending.is_confident or segment.is_confident,
        )

    def _can_join(self, first: Segment, second: Segment) -> bool:
        counts = self._count_speech(first.span), self._count_speech(second.span)
        max_frames = MAX_COMMAND_FRAMES if self._is_utterance else MAX_SPEECH_FRAMES
        if sum(counts) > max_frames or second.span.end - first.span.start > MAX_SPAN_FRAMES:
            return False
        is_same_voice = second.change_probability < CHANGE_PROBABILITY
        if not self._is_utterance:
            return is_same_voice and second.span.start - first.span.end < PAUSE_FRAMES
        if min(counts) < PHRASE_FRAMES // 2:
            return True
        level_change_db = abs(self._measure_level_db(first) - self._measure_level_db(second))
        return level_change_db < LEVEL_CHANGE_DB and (is_same_voice or min(counts) < PHRASE_FRAMES)

    def _count_speech(self, span: FrameSpan) -> int:
        return int(np.count_nonzero(self._buffer.get_speech_mask(span)))

    def _measure_level_db(self, segment: Segment) -> float:
        power = self._buffer.get_band_powers(segment.span).sum() / self._count_speech(segment.span)
        return 10 * math.log10(power)

    def _score_pending(self) -> None:
        segment, self._pending = self._pending, None
        if segment and self._count_speech(segment.span) >= MIN_SPEECH_FRAMES:
            self.has_speech = self.has_speech or segment.is_confident
            self._sample_segment(segment)

    def _score_known_speech(self, end: int) -> None:
        buffer, span = self._buffer, FrameSpan(self._scored_end, end)
        self._scored_end = end
        if span.frame_count < MIN_SPEECH_FRAMES:
            return
        self.has_speech = self.has_speech or self._count_speech(span) >= MIN_SPEECH_FRAMES
        whisper_share = self._stream.segmenter.describe_span(span, closed=True).whisper_share
        powers = buffer.get_band_powers(span).sum(axis=1)
        buffer.mark_speech(
            span, buffer.get_speech_mask(span) | (powers > QUIET_SHARE * powers.mean())
        )
        frames = span.start + buffer.get_speech_mask(span).nonzero()[0]
        if len(frames) >= MIN_SPEECH_FRAMES:
            span = FrameSpan(int(frames[0]), int(frames[-1]) + 1)
            self._sample_segment(Segment(span, whisper_share=whisper_share))

    def _is_redundant(self, segment: Segment, level_db: float) -> bool:
        """False for a new or louder voice, since a command may follow other long speech."""
        return (
            self._is_utterance
            and self._scored_frames >= FULLY_SCORED_FRAMES
            and len(self._skipped) + 1 < LONG_UTTERANCE_STRIDE
            and (self._start is not None or segment.change_probability < CHANGE_PROBABILITY)
            and level_db < self._scored_level_db + LEVEL_CHANGE_DB
        )

    def _sample_segment(self, segment: Segment) -> None:
        level_db = self._measure_level_db(segment)
        if self._is_redundant(segment, level_db):
            self._skipped.append(segment)
        else:
            self._skipped, self._scored_level_db = [], level_db
            self._score_segment(segment)

    def _score_segment(self, segment: Segment) -> None:
        statistics = self._ensemble.score_closed_segment(self._buffer, segment)
        if frame_count := int(statistics[FRAME_COUNT]):
            self._scored_frames += frame_count
            self.results.append(ScoredSegment(segment, statistics))
