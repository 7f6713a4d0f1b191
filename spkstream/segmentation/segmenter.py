"""Cuts speech into short segments, at pauses and likely speaker changes."""

import math
from collections import deque
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import BLOCK_FRAMES, FloatArray, FrameSpan
from spkstream.nn.layers import ROW_FRAMES
from spkstream.segmentation import network
from spkstream.segmentation.vad import VAD_DELAY_FRAMES, VadResult

ONSET_FRAMES = 4
DIP_FRAMES, PAUSE_FRAMES = 12, 25
CONFIDENT_LOGIT = 2.5
MIN_FRAMES = 20  # a change nearer than this to a segment's start is that start
MAX_FRAMES = 150
SPLIT_PROBABILITY = 0.4
WHISPER_SHARE = 0.5
HISTORY_BLOCKS = 32  # longer than a segment and the pause that closes it


class Segment(NamedTuple):
    span: FrameSpan
    closed: bool = True
    change_probability: float = 1.0
    """That another voice began with this segment."""
    gap_frames: int = 0
    """The pause before it."""
    overlap_share: float = 0.0
    whisper_share: float = 0.0
    is_confident: bool = True
    """Some of it was beyond doubt speech."""

    @property
    def is_whispered(self) -> bool:
        return self.whisper_share > WHISPER_SHARE


class _BlockLabels(NamedTuple):
    centre: int
    overlap: float
    whisper: float


def compute_sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


def _compute_change_ages(logits: FloatArray) -> list[float]:
    """The probability that the voice changed 0, 1, and up to `MAX_AGE_BLOCKS` - 1 blocks ago."""
    values = logits[network.AGE].tolist()
    highest = max(values)
    odds = [math.exp(value - highest) for value in values]
    total = sum(odds)
    return [each / total for each in odds[:-1]]


class Segmenter:
    def __init__(self, buffer: FrameBuffer) -> None:
        self._buffer = buffer
        self._start: int | None = None
        self._previous_end = self._gap_frames = self._confident_end = self.speech_end = 0
        self._change_probability = 1.0
        self._history: deque[_BlockLabels] = deque(maxlen=HISTORY_BLOCKS)
        self.change_ages: list[float] = []
        """The result of `_compute_change_ages` for the latest block that had logits."""

    @property
    def is_open(self) -> bool:
        return self._start is not None

    def update(self, result: VadResult) -> list[Segment]:
        """Return the segment that this block closes, if any, and then the one that is open."""
        block, logits = result
        if logits is None:
            return self.close() if block.end - self.speech_end >= PAUSE_FRAMES else []
        ages = self.change_ages = _compute_change_ages(logits)
        first = max(self._start or self._previous_end, block.end - VAD_DELAY_FRAMES)
        speech_frames = self._find_speech(FrameSpan(first, block.end)).tolist()
        if self._start is None:
            if len(speech_frames) < ONSET_FRAMES or speech_frames[-1] < block.start:
                return []
            self._start = speech_frames[0]
            self._gap_frames = self._start - self._previous_end
        if speech_frames:
            self.speech_end = speech_frames[-1] + 1
        if block.end - self.speech_end >= PAUSE_FRAMES:
            return self.close()
        overlap, whisper = map(compute_sigmoid, logits[network.OVERLAP :].tolist())
        self._history.append(_BlockLabels(block.start + BLOCK_FRAMES // 2, overlap, whisper))
        # Ages below this index are changes well after the segment's start.
        inner_count = max(0, (block.start - self._start - MIN_FRAMES) // BLOCK_FRAMES + 1)
        closed = []
        if dip := self._find_dip(block, logits, self._start):
            closed, inner_count = self._split(dip.end - min(dip.frame_count // 2, 6)), 0
            self._gap_frames = dip.frame_count
        elif sum(ages[:inner_count]) > SPLIT_PROBABILITY:
            age = ages.index(max(ages[:inner_count]))
            closed, inner_count = self._split(block.start - BLOCK_FRAMES * age), 0
        elif self.speech_end - self._start >= MAX_FRAMES + BLOCK_FRAMES:
            closed = self._split(self._start + MAX_FRAMES)
        if closed or block.start - self._start < (network.MAX_AGE_BLOCKS - 1) * BLOCK_FRAMES:
            near_count = (block.start - self._start + MIN_FRAMES) // BLOCK_FRAMES + 1
            self._change_probability = min(1.0, sum(ages[inner_count:near_count]))
        return [*closed, self.describe_span(FrameSpan(self._start, block.end), closed=False)]

    def close(self) -> list[Segment]:
        if self._start is None:
            return []
        span = FrameSpan(self._start, max(self.speech_end, self._start + 1))
        self._start, self._previous_end = None, span.end
        return [self.describe_span(span, closed=True)]

    def _find_speech(self, span: FrameSpan) -> np.ndarray:
        return span.start + self._buffer.get_speech_mask(span).nonzero()[0]

    def describe_span(self, span: FrameSpan, *, closed: bool) -> Segment:
        (start, end), count, overlap, whisper = span, 0, 0.0, 0.0
        for block in reversed(self._history):
            if block.centre < start:
                break
            if block.centre < end:
                count += 1
                overlap += block.overlap
                whisper += block.whisper
        return Segment(
            span,
            closed,
            self._change_probability,
            self._gap_frames,
            overlap / max(1, count),
            whisper / max(1, count),
            span.start < self._confident_end,
        )

    def _find_dip(self, block: FrameSpan, logits: FloatArray, start: int) -> FrameSpan | None:
        """Doubtful speech that has just ended. In reverberation and noise, a gap is no more."""
        rows = (logits[network.SPEECH] > CONFIDENT_LOGIT).nonzero()[0]
        confident = (block.end - VAD_DELAY_FRAMES + rows * ROW_FRAMES).tolist()
        if not confident:
            return None
        frames = [min(self._confident_end, confident[0]), *confident]
        self._confident_end = confident[-1]
        for before, after in pairwise(frames):
            if after - before > DIP_FRAMES and before - start >= MIN_FRAMES:
                return FrameSpan(before + ROW_FRAMES, after)
        return None

    def _split(self, frame: int) -> list[Segment]:
        """The silence around `frame` goes to neither segment."""
        start = self._start or 0
        speech_frames = self._find_speech(FrameSpan(start, self._buffer.frame_count))
        before, after = speech_frames[speech_frames < frame], speech_frames[speech_frames >= frame]
        end = int(before[-1]) + 1 if len(before) else frame
        self._start, self._previous_end = int(after[0]) if len(after) else frame, end
        closed = self.describe_span(FrameSpan(start, end), closed=True)
        self._gap_frames = self._start - end
        return [closed]
