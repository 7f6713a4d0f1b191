"""Runs one pipeline `Room` on the worker pool, off the event loop."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.daemon.worker_pool import get_worker_pool
from spkstream.events import Event
from spkstream.nn.batching import BatchCall, Task
from spkstream.pipeline.recogniser import Recogniser
from spkstream.pipeline.room import Room
from spkstream.runtime.threads import run_into_future

T = TypeVar("T")
Step = Callable[[Room], Sequence[Event] | None]
STALL_TIMEOUT_S = 20.0
MAX_DEFERRED_CHUNKS, MAX_DEFERRED_S = 4, 0.45
log = logging.getLogger(__name__)


class _Gap(NamedTuple):
    duration_s: float


class _AwaitedAudio(NamedTuple):
    samples: FloatArray
    future: Future[None]


_WorkItem = FloatArray | _AwaitedAudio | _Gap | Callable[[], None]


class RoomWorker:
    """Called on the event loop. Work runs in order, and wakes the loop only if it causes events."""

    def __init__(self, name: str, recogniser: Recogniser, on_events: Callable[[], None]) -> None:
        self._name, self._recogniser, self._on_events = name, recogniser, on_events
        self._room = Room(recogniser)
        self._queue: deque[_WorkItem] = deque()
        self._queued_samples = 0
        self._is_scheduled = False
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._pending_since: float | None = None
        self._last_error_type: type[Exception] | None = None
        self.events: deque[Event] = deque()
        self.t = 0.0
        """The room's clock, in seconds. It advances only after earlier events are in `events`."""
        self.audio_start_t = 0.0
        """The clock at the last gap, before which the room holds no audio."""
        self.epoch = object()
        """Replaced when the room forgets its turns, after which their ids must not be used."""
        self.adapting = True
        self.degradation_level = 0

    @property
    def level_db(self) -> float:
        return float(self._room.level_db)

    @property
    def lag_s(self) -> float:
        """The duration of the queued audio."""
        return self._queued_samples / SAMPLE_RATE

    @property
    def is_stalled(self) -> bool:
        """Whether no step has succeeded for `STALL_TIMEOUT_S`: one hangs, or all fail."""
        since = self._pending_since
        return since is not None and time.monotonic() - since > STALL_TIMEOUT_S

    def inherit_room(self, previous: "RoomWorker") -> bool:
        """Take over the `Room` of a closed worker, unless a thread is still inside it.

        Returns whether it did. `set_recogniser` must follow.
        """
        if previous._pending_since is not None:
            return False
        self._room, self.t, self.epoch = previous._room, previous.t, previous.epoch
        self.audio_start_t = previous.t
        return True

    def feed(self, samples: FloatArray, *, quiet: bool = False) -> None:
        """Queue `samples` (mono, 16 kHz) without waiting. `discard` can still drop them.

        Waking a thread costs more than processing a block, so between turns `quiet` audio is
        batched. It causes no events, so none is delayed.
        """
        can_defer = (
            quiet
            and len(self._queue) < MAX_DEFERRED_CHUNKS
            and self.lag_s + len(samples) / SAMPLE_RATE < MAX_DEFERRED_S
            and not self._room.speaking
        )
        self._enqueue(samples, urgent=not can_defer)

    async def process(self, samples: FloatArray) -> None:
        """Return once `samples` (mono, 16 kHz) have been processed."""
        future: Future[None] = Future()
        self._enqueue(_AwaitedAudio(samples, future))
        await asyncio.wrap_future(future)

    def insert_gap(self, duration_s: float) -> None:
        """Queue a discontinuity, which ends open turns and clears the room's audio buffer."""
        self._enqueue(_Gap(duration_s))

    def discard(self) -> float:
        """Replace the queued audio with a gap, and return its duration in seconds."""
        with self._lock:
            self._queue = deque(item for item in self._queue if not isinstance(item, np.ndarray))
            duration_s, self._queued_samples = self.lag_s, 0
        self.insert_gap(duration_s)
        return duration_s

    async def forget_speech(self) -> None:
        """Drop the room's audio and in-memory voiceprints. Open turns end first."""
        self.discard()
        self.epoch = object()
        await self.query(lambda room: room.forget_recent_speech())
        self.epoch = object()  # again, for the turns that have just ended

    def submit(self, step: Step) -> Future[None]:
        return self._submit_call(lambda: self._run_step(step))

    async def execute(self, step: Step) -> None:
        """Run `step`, and return once its events are in `events`."""
        await asyncio.wrap_future(self.submit(step))

    async def set_recogniser(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        await self.execute(lambda room: room.use(recogniser))

    async def query(self, function: Callable[[Room], T]) -> T:
        """Return `function(room)`, for calls that cause no events."""
        future = self._submit_call(lambda: function(self._room), monitored=False)
        return await asyncio.wrap_future(future)

    def close(self) -> None:
        with self._lock:
            self._queue.clear()
            self._queued_samples = 0

    def _submit_call(self, function: Callable[[], T], *, monitored: bool = True) -> Future[T]:
        future: Future[T] = Future()
        self._enqueue(partial(run_into_future, future, function), monitored=monitored)
        return future

    def _enqueue(self, item: _WorkItem, *, monitored: bool = True, urgent: bool = True) -> None:
        """`monitored` work starts the stall timer, and `urgent` work wakes a thread."""
        self._loop = asyncio.get_running_loop()
        with self._lock:
            if monitored and urgent and self._pending_since is None:
                self._pending_since = time.monotonic()
            last_item = self._queue[-1] if self._queue else None
            if isinstance(item, np.ndarray):
                self._queued_samples += len(item)
            elif isinstance(item, _Gap) and isinstance(last_item, _Gap):
                self._queue.pop()  # merged, so that the queue of a hung room stays bounded
                item = _Gap(last_item.duration_s + item.duration_s)
            self._queue.append(item)
            if urgent and not self._is_scheduled:
                self._is_scheduled = True
                get_worker_pool().schedule(self._run_next_item())

    def _take_next_item(self) -> _WorkItem | None:
        """Between turns, queued chunks are joined, since their spectra cost less together."""
        max_samples = 0 if self._room.speaking else MAX_DEFERRED_S * SAMPLE_RATE
        chunks: list[FloatArray] = []
        with self._lock:
            queue, taken_samples = self._queue, 0
            while queue and isinstance(queue[0], np.ndarray) and taken_samples <= max_samples:
                chunks.append(queue[0])
                taken_samples += len(queue[0])
                queue.popleft()
            self._queued_samples -= taken_samples
            if not chunks:
                return queue.popleft() if queue else None
        return np.concatenate(chunks)

    def _run_next_item(self) -> Task[None]:
        item = self._take_next_item()
        with suppress(Exception):  # it has been logged, and other rooms need this thread
            if isinstance(item, np.ndarray):
                yield from self._feed_room(item)
            elif isinstance(item, _AwaitedAudio):
                yield from self._feed_awaited_audio(item)
            elif isinstance(item, _Gap):
                self._run_step(lambda room: room.gap(item.duration_s))
                self.audio_start_t = self.t
            elif item:
                item()
        with self._lock:
            self._is_scheduled = bool(self._queue)
            if self._is_scheduled:
                get_worker_pool().schedule(self._run_next_item())

    def _feed_awaited_audio(self, item: _AwaitedAudio) -> Task[None]:
        if item.future.set_running_or_notify_cancel():
            try:
                yield from self._feed_room(item.samples)
            except Exception as error:
                item.future.set_exception(error)
            else:
                item.future.set_result(None)

    def _feed_room(self, samples: FloatArray) -> Task[None]:
        room = self._room
        room.adapting, room.degradation_level = self.adapting, self.degradation_level
        with self._restart_on_error():
            events = yield from room.create_feed_task(samples)
        self._finish_step(events)
        if events:
            yield BatchCall(RoomWorker._notify_loop, self, self._loop)

    def _run_step(self, step: Step) -> None:
        with self._restart_on_error():
            events = step(self._room)
        self._finish_step(events or ())
        if events:
            self._notify_loop([self])

    @contextmanager
    def _restart_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # The room's state may be inconsistent now, so it is replaced.
            if type(error) is not self._last_error_type:
                log.exception("%s: recognition failed, and restarts.", self._name)
            self._last_error_type = type(error)
            self._room, self.epoch = Room(self._recogniser), object()
            self._room.gap(self.t)
            self.audio_start_t = self.t
            raise

    def _finish_step(self, events: Sequence[Event]) -> None:
        self.events.extend(events)
        self.t, self._pending_since = self._room.t, None

    @staticmethod
    def _notify_loop(workers: Sequence["RoomWorker"]) -> list[None]:
        """Wake their event loop once, since that costs more than publishing a message."""

        def call_listeners() -> None:
            for worker in workers:
                worker._on_events()

        if loop := workers[0]._loop:
            loop.call_soon_threadsafe(call_listeners)
        return [None] * len(workers)
