"""The streaming core: audio in, events out. It does no I/O and has no clock."""

from collections.abc import Iterable, Mapping

import numpy as np

from spkstream.audio.framing import FRAMES_PER_S, SAMPLE_RATE, FloatArray, FrameSpan
from spkstream.events import Event
from spkstream.nn.batching import Task, run_task
from spkstream.pipeline.recogniser import Recogniser
from spkstream.scorers.protocol import Arrays
from spkstream.segmentation.speech import power_to_db
from spkstream.segmentation.stream import SegmentStream, SegmentUpdate
from spkstream.tracking.tracker import Tracker


class Room:
    """One microphone. The same audio gives the same events however it is cut into chunks."""

    def __init__(self, recogniser: Recogniser, *, rate: int = SAMPLE_RATE) -> None:
        self.adapting = True
        """Whether sure turns teach the room how each voice sounds in it."""
        self.degradation_level = 0
        """At 1 the network waits for closed segments, and posteriors come every second block. At 2
        they come every third, and every scorer subsamples."""
        self._tracker = Tracker(recogniser.model, recogniser.policy)
        self._sample_rate, self._stream = rate, SegmentStream(rate)
        self._origin_samples = 0

    @property
    def t(self) -> float:
        """Seconds of audio consumed, gaps included."""
        return (self._origin_samples + self._stream.sample_count) / SAMPLE_RATE

    @property
    def level_db(self) -> float:
        return power_to_db(self._stream.detector.power)

    @property
    def speaking(self) -> bool:
        return self._tracker.is_speaking

    def feed(self, samples: FloatArray) -> list[Event]:
        return run_task(self.create_feed_task(samples))

    def create_feed_task(self, samples: FloatArray) -> Task[list[Event]]:
        """`feed`, as a task whose network calls can be batched with those of other rooms."""
        stream, events = self._stream, []
        for group in stream.split_groups(samples):
            for block in (yield from stream.extractor.create_extract_task(group)):
                update = yield from stream.process_block(block)
                events += yield from self._create_update_task(update)
        return events

    def flush(self) -> list[Event]:
        """The audio has ended."""
        return self.gap(0)

    def gap(self, seconds: float) -> list[Event]:
        """This much audio was lost. It ends the turn, and the room forgets the audio it held."""
        events = self._process_updates(self._stream.flush()) + self._tracker.end_turns(self.t)
        self._origin_samples += self._stream.sample_count + round(seconds * SAMPLE_RATE)
        if self._stream.sample_count:
            self._stream = SegmentStream(self._sample_rate)
        self._tracker.start_stream(self.t)
        self._tracker.expire_memory(self.t)
        return events

    def use(self, recogniser: Recogniser) -> list[Event]:
        """Listen for other voices from now on. It ends the turn."""
        events = self._process_updates([self._stream.close_segment()])
        events += self._tracker.end_turns(self.t)
        origin_s = self._origin_samples / SAMPLE_RATE
        self._tracker.use_model(recogniser.model, recogniser.policy, origin_s)
        return events

    def adaptation(self) -> dict[str, Arrays]:
        """What the room has learnt, by voice id."""
        return self._tracker.export_adaptation()

    def restore(self, states: Mapping[str, Arrays]) -> None:
        """Replace what the room has learnt, and forget its recent speech."""
        self._tracker.restore_adaptation(states)

    def forget(self, voice_id: str | None = None) -> None:
        """Forget what the room has learnt of one voice, or of all."""
        states = self.adaptation() if voice_id else {}
        self.restore({key: state for key, state in states.items() if key != voice_id})

    def forget_recent_speech(self) -> None:
        """Drop the voiceprints of recent turns and guests, which are in memory only."""
        self._tracker.forget_recent_speech()

    def correct(self, turn_id: int, voice_id: str | None) -> bool:
        """Say whose a finished turn was; None is a guest. False if the turn is not in memory."""
        return self._tracker.label_turn(turn_id, voice_id, is_corrected=True)

    def undo_correction(self, turn_id: int) -> bool:
        return self._tracker.label_turn(turn_id, None, is_corrected=False)

    def audio(self, start_s: float, end_s: float) -> FloatArray:
        """Return the part of this range that lies in the last 20 s, and after the last gap."""
        buffer, origin_s = self._stream.frame_buffer, self._origin_samples / SAMPLE_RATE
        frames = np.rint((np.array([start_s, end_s]) - origin_s) * FRAMES_PER_S)
        span = FrameSpan(*frames.clip(buffer.oldest_frame, buffer.frame_count).astype(int))
        return buffer.get_audio(span).copy()

    def _process_updates(self, updates: Iterable[SegmentUpdate]) -> list[Event]:
        return [event for each in updates for event in run_task(self._create_update_task(each))]

    def _create_update_task(self, update: SegmentUpdate) -> Task[list[Event]]:
        tracker = self._tracker
        tracker.adapting, tracker.degradation_level = self.adapting, self.degradation_level
        return tracker.process_update(self._stream.frame_buffer, update, self.t)
