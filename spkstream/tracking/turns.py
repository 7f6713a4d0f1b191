"""Groups segments into turns: the main speaker's, and those of others who talk over them."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spkstream.audio.framing import BLOCK_FRAMES, FRAMES_PER_S, FloatArray
from spkstream.events import GUEST, Answer
from spkstream.segmentation.segmenter import HISTORY_BLOCKS, Segment
from spkstream.tracking.clustering import SpeakerCluster
from spkstream.tracking.observation import Observation
from spkstream.tracking.statistics import FRAME_COUNT

ENDING_PAUSE_FRAMES = FRAMES_PER_S
MAX_TURN_FRAMES = 30 * FRAMES_PER_S
MIN_EVIDENCE_FRAMES = 50  # an unnamed voice gets this long before it counts as another speaker
LIKELY_CHANGE, CERTAIN_CHANGE = 0.5, 0.9
MIN_OVERLAP_BLOCKS, OVERLAP_PAUSE_FRAMES = 2, 50


@dataclass(eq=False)
class OpenTurn:
    """Times are frames since the stream began."""

    start: int
    end: int
    answer: Answer
    """That of the latest closed segment, until the turn is reported."""
    id: int = 0
    """0 while an overlapping turn is too short to report."""
    closed_statistics: list[FloatArray] = field(default_factory=list)
    judged_segments: list[tuple[float, Answer]] = field(default_factory=list)
    """The frame count and the answer of each closed segment whose voice could be judged."""
    clean_statistics: list[FloatArray] = field(default_factory=list)
    """Those of `closed_statistics` that had no second speaker."""
    latest_statistics: FloatArray | None = None
    """Of the open segment, or for an overlapping turn, of the segment that it was last in."""
    cluster: SpeakerCluster | None = None
    block_count: int = 0
    present_speaker: str | None = None
    presence_due: int = 0

    def sum_statistics(self) -> FloatArray:
        latest = [] if self.latest_statistics is None else [self.latest_statistics]
        return np.add.reduce([*self.closed_statistics, *latest])


class TurnBuilder:
    """Methods return the turns that ended. `create_id` is called once for each turn.

    An overlapping turn ends only between segments, since the open one may turn out to be the same
    speaker's.
    """

    def __init__(self, create_id: Callable[[], int]) -> None:
        self._create_id = create_id
        self.main: OpenTurn | None = None
        self._overlapping: dict[str, OpenTurn] = {}
        self._answers: deque[tuple[int, Answer]] = deque(maxlen=HISTORY_BLOCKS)
        self._overlap_frame = -1
        self._reported_ends: dict[str, int] = {}

    def find_answer(self, frame: int) -> Answer | None:
        """Return the answer at `frame`. A segment may be split well after its voice has ended."""
        earlier = [answer for end, answer in self._answers if end <= frame]
        return earlier[-1] if earlier else None

    def add_segment(
        self,
        segment: Segment,
        observation: Observation,
        answer: Answer,
        frame: int,
        *,
        is_judged: bool,
    ) -> list[OpenTurn]:
        span, ended = segment.span, []
        if self.main and self._is_speaker_change(self.main, segment, observation, answer):
            ended = self._end_main()
        if self.main is None:
            overlapping = self._overlapping.pop(answer.speaker or "", None)
            self.main = overlapping or OpenTurn(span.start, span.end, answer)
            self.main.id = self.main.id or self._create_id()
        turn = self.main
        if segment.closed:
            turn.closed_statistics.append(observation.statistics)
            if is_judged and (frame_count := float(observation.statistics[FRAME_COUNT])):
                turn.judged_segments.append((frame_count, answer))
            if self._overlap_frame <= span.start:
                turn.clean_statistics.append(observation.statistics)
            turn.latest_statistics, turn.end, turn.answer = None, span.end, answer
            turn.cluster = observation.cluster or turn.cluster
            self._join_overlapping(turn)
            ended += self._end_overlapping(frame)
            if span.end - turn.start >= MAX_TURN_FRAMES:
                ended += self._end_main()
        else:
            turn.latest_statistics = observation.statistics
            self._answers.append((frame, answer))
        return ended

    def add_overlap(
        self,
        speakers: Sequence[str],
        activity: Mapping[str, float],
        statistics: FloatArray,
        frame: int,
    ) -> None:
        """`speakers` are all who are speaking in the block that ends at `frame`."""
        if len(speakers) < 2 or self.main is None:
            return
        self._overlap_frame = frame
        main_speaker = self.main.answer.speaker if self.main.closed_statistics else speakers[0]
        for speaker in speakers:
            if speaker == (main_speaker if main_speaker in speakers else speakers[0]):
                continue
            answer = _build_overlap_answer(speaker, activity)
            turn = self._overlapping.setdefault(speaker, OpenTurn(frame - BLOCK_FRAMES, 0, answer))
            if answer.posteriors[speaker] > turn.answer.posteriors[speaker]:
                turn.answer = answer
            turn.end, turn.latest_statistics = frame, statistics
            turn.block_count += 1
            if not turn.id and turn.block_count >= MIN_OVERLAP_BLOCKS:
                turn.id = self._create_id()

    def end_turns(self, frame: float, *, is_segment_open: bool) -> list[OpenTurn]:
        """End the turns whose speakers have been silent for long enough before `frame`."""
        if is_segment_open:
            return []
        ended = self._end_overlapping(frame)
        if self.main and frame - self.main.end >= ENDING_PAUSE_FRAMES:
            ended += self._end_main()
        return ended

    def trim_turn(self, turn: OpenTurn) -> bool:
        """Start an ended turn, whose answer is final, after its speaker's earlier turns.

        Returns False if too little of an overlapping turn is left to report.
        """
        if (speaker := turn.answer.speaker) is None:
            return True
        previous_end = self._reported_ends.get(speaker, 0)
        turn.start = max(turn.start, min(previous_end, turn.end - 1))
        is_long = turn.end - turn.start >= MIN_OVERLAP_BLOCKS * BLOCK_FRAMES
        if is_reported := is_long or bool(turn.closed_statistics):
            self._reported_ends[speaker] = max(previous_end, turn.end)
        return is_reported

    def _join_overlapping(self, turn: OpenTurn) -> None:
        """The main speaker may have been taken for a second one before their segment closed."""
        if own := self._overlapping.pop(turn.answer.speaker or "", None):
            turn.start = min(turn.start, own.start)

    def _end_overlapping(self, frame: float) -> list[OpenTurn]:
        ended = [
            self._overlapping.pop(speaker)
            for speaker, turn in list(self._overlapping.items())
            if frame - turn.end >= OVERLAP_PAUSE_FRAMES
        ]
        return [turn for turn in ended if turn.id]

    def _end_main(self) -> list[OpenTurn]:
        turn, self.main = self.main, None
        return [replace(turn, latest_statistics=None)] if turn else []

    def _is_speaker_change(
        self, turn: OpenTurn, segment: Segment, observation: Observation, answer: Answer
    ) -> bool:
        if not turn.closed_statistics:
            return False
        before, now, change = turn.answer.speaker, answer.speaker, observation.change_probability
        was_named, is_named = before not in (None, GUEST), now not in (None, GUEST)
        has_evidence = observation.statistics[FRAME_COUNT] >= MIN_EVIDENCE_FRAMES
        if not (is_named or segment.closed or has_evidence):
            return False
        if was_named and is_named:
            return before != now
        if before != now and None not in (before, now):
            return change > LIKELY_CHANGE or (was_named and bool(has_evidence))
        return change > CERTAIN_CHANGE


def _build_overlap_answer(speaker: str, activity: Mapping[str, float]) -> Answer:
    """The speaker's activity is their posterior; the rest is shared by all the others."""
    rest = (1 - activity[speaker]) / (len(activity) - 1)
    posteriors = {name: activity[name] if name == speaker else rest for name in activity}
    return Answer(speaker=speaker, posteriors=posteriors)
