"""One room of the daemon: its state, its switches, and the messages that report them."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from spkstream import events
from spkstream.audio.framing import FloatArray
from spkstream.config.rooms import PROXY_INPUT
from spkstream.config.settings import Config
from spkstream.daemon.bus import MessageBus
from spkstream.daemon.listeners import Listeners
from spkstream.daemon.load_shedding import MAX_LAG_S, LoadShedder
from spkstream.daemon.log_throttle import LogThrottle
from spkstream.daemon.presence import PresenceTable
from spkstream.daemon.queues import DropOldestQueue
from spkstream.daemon.room_worker import RoomWorker
from spkstream.daemon.silence import SilenceDetector
from spkstream.daemon.speaker_names import index_member_ids, map_renames
from spkstream.errors import SpkstreamError
from spkstream.protocol import messages
from spkstream.voices.loading import EnrolmentSnapshot

SILENCE_DB = -120.0
TAP_QUEUE_SIZE = 200  # chunks
MAX_OVERLAP_TIMES = 300  # 30 s of posteriors, which exceeds the room's audio buffer
OPENING_REASON = "Opening the input."
DEAD_INPUT_REASON = (
    "The input has sent only digital silence for 5 minutes. Is the microphone muted?"
)
STALLED_WORKER_REASON = "Recognition has stopped working. Restart the daemon."
_FIELD_NAMES = {
    event_class: [field.name for field in fields(event_class)]
    for event_class in (events.Posterior, events.Turn)
}
log = logging.getLogger(__name__)


class RoomController:
    def __init__(
        self, name: str, config: Config, snapshot: EnrolmentSnapshot, bus: MessageBus
    ) -> None:
        self.name, self.settings = name, config.rooms[name]
        self.is_proxy_only = self.settings.input == PROXY_INPUT
        self.worker = RoomWorker(name, snapshot.recogniser, self._publish_events)
        self.presence = PresenceTable(config.presence.fade_s)
        self.present_listeners: Listeners[[events.Present]] = Listeners()
        """Evidence for presence, which the locator turns into `presence` entries."""
        self.turn_listeners: Listeners[[messages.Turn]] = Listeners()
        self.presence_listeners: Listeners[[messages.Presence]] = Listeners()
        self.member_ids = index_member_ids(snapshot.people)
        """Name to person id, for the names in this room's messages."""
        self.guest_epoch = object()
        """Replaced when the room's guest ids start again."""
        self.overlap_times: deque[float] = deque(maxlen=MAX_OVERLAP_TIMES)
        """The `t` of each recent posterior with more than one speaker."""
        self.muted = False
        self.mute_changed = asyncio.Event()
        self.media_playing = False
        self.dropped_s = 0.0
        self.turn_count = 0
        self._bus, self._snapshot = bus, snapshot
        self._adapt = self.worker.adapting = config.recognition.adapt
        self._error_reason: str | None = OPENING_REASON
        self._error_logged = True
        self._log_throttle = LogThrottle()
        self._silence = SilenceDetector()
        self._load_shedder = LoadShedder()
        self._taps: set[DropOldestQueue[FloatArray]] = set()
        self._finish_reason: str | None = None
        self._published_t = self._displayed_t = 0.0
        # A proxy-only room has no audio between commands, so its clock follows this one instead.
        self._idle_since = time.monotonic() if self.is_proxy_only else None

    @property
    def state(self) -> messages.State:
        return "muted" if self.muted else "no-audio" if self.reason else "listening"

    @property
    def reason(self) -> str | None:
        """Why the state is `no-audio`, or None."""
        if self.muted:
            return None
        return STALLED_WORKER_REASON if self.worker.is_stalled else self._error_reason

    @property
    def level_db(self) -> float:
        """The level of the latest block in dBFS, or `SILENCE_DB` without audio."""
        has_audio = self.state == "listening" and self._idle_since is None
        return max(SILENCE_DB, self.worker.level_db) if has_audio else SILENCE_DB

    @property
    def clock_s(self) -> float:
        """The room's clock, interpolated between the commands of a proxy-only room."""
        idle_s = 0.0 if self._idle_since is None else time.monotonic() - self._idle_since
        self._displayed_t = max(self._displayed_t, self.worker.t + idle_s)
        return self._displayed_t

    def get_clock(self) -> float:
        """Return `t` for a message published now, after publishing all earlier events."""
        t = self.worker.t
        self._publish_events()
        self._published_t = max(self._published_t, t)
        return self._published_t

    async def get_adaptation(self) -> dict[str, Any]:
        """Return `Room.adaptation()`, after the work that is already queued."""
        return await self.worker.query(lambda room: room.adaptation())

    def inherit_state(self, previous: "RoomController") -> None:
        """Take presence and the switches from the room of the same name, at a reload."""
        self.presence.inherit_state(previous.presence)
        self.presence.rename(map_renames(previous.member_ids, self._snapshot.people))
        self.muted, self.dropped_s = previous.muted, previous.dropped_s
        self.media_playing = previous.media_playing
        self.worker.adapting = self._adapt and not self.media_playing

    def feed_live(self, samples: FloatArray) -> None:
        """Queue `samples` (mono, 16 kHz). A lagging room degrades, and finally drops audio."""
        self._advance_idle_clock(command_starts=len(samples) > 0)
        worker, lag_s = self.worker, self.worker.lag_s
        previous_level = worker.degradation_level
        worker.degradation_level = self._load_shedder.update(lag_s, time.monotonic())
        if lag_s > MAX_LAG_S:
            self.dropped_s += worker.discard()
            if self._log_throttle.should_log("dropping"):
                log.warning("%s: %.1f s behind, so it drops that audio.", self.name, lag_s)
        if worker.degradation_level != previous_level:
            if worker.degradation_level > previous_level and self._log_throttle.should_log("lag"):
                log.warning("%s: %.1f s behind, so it does less work for now.", self.name, lag_s)
            self.publish_status()
        self._inspect_audio(samples)
        worker.feed(samples, quiet=self._silence.is_quiet)

    async def feed_lossless(self, samples: FloatArray) -> None:
        """Return once `samples` (mono, 16 kHz) are processed and the outputs have caught up."""
        self._inspect_audio(samples)
        await self.worker.process(samples)
        await self._bus.wait_for_consumers()

    def end_command(self) -> None:
        """End the audio that a proxy-only room was fed with `feed_live`."""
        self.worker.insert_gap(0)
        self._idle_since = self._idle_since or time.monotonic()

    def report_audio_available(self) -> None:
        if self._error_reason and not self.muted:
            self._error_reason = None
            if self._error_logged:
                log.info("%s: listening.", self.name)
            self.publish_status()

    def report_audio_lost(self, reason: str, *, log_level: int = logging.WARNING) -> None:
        is_new = self._log_throttle.should_log(reason)
        if reason != self._error_reason:
            self._error_logged = is_new or (self._error_logged and bool(self._error_reason))
            if is_new:
                log.log(log_level, "%s: %s", self.name, reason)
            self._error_reason = reason
            self.worker.insert_gap(0)
            self.publish_status()

    async def set_muted(self, muted: bool) -> None:
        """Change the state in memory only. The `mute` action also persists it."""
        if muted == self.muted:
            return
        self.muted, self._error_reason, self._silence = muted, OPENING_REASON, SilenceDetector()
        self.mute_changed.set()
        log.info("%s: %s.", self.name, "muted" if muted else "no longer muted")
        if muted:
            self._close_taps()
            await self.worker.forget_speech()
        self.publish_status()

    def set_media_playing(self, playing: bool) -> None:
        """Suspend or resume adaptation and the presence of guests."""
        self.media_playing = playing
        self.worker.adapting = self._adapt and not playing
        self.publish_status()

    async def apply_snapshot(self, snapshot: EnrolmentSnapshot) -> None:
        """Switch to other voices or another model. Open turns end, under the old names."""
        await self.worker.set_recogniser(snapshot.recogniser)
        self._publish_events()
        self.presence.rename(map_renames(self.member_ids, snapshot.people))
        self._snapshot, self.member_ids = snapshot, index_member_ids(snapshot.people)
        self.guest_epoch = object()
        self.publish_status()
        self.publish_presence()

    @contextmanager
    def open_tap(self) -> Iterator[AsyncIterator[FloatArray]]:
        """Yield the room's chunks from now on. The iterator never ends: it raises instead."""
        self.require_input()
        queue: DropOldestQueue[FloatArray] = DropOldestQueue(TAP_QUEUE_SIZE)

        async def iterate_chunks() -> AsyncIterator[FloatArray]:
            async for chunk in queue:
                yield chunk
            self.require_input()
            raise SpkstreamError(f"A mute of {self.name} interrupted the recording. Try again.")

        self._taps.add(queue)
        try:
            yield iterate_chunks()
        finally:
            self._taps.remove(queue)

    def require_input(self) -> None:
        """Raise if the room is muted, or its input has ended for good."""
        if self.muted:
            raise SpkstreamError(
                f"{self.name} is muted. Run `spkstream unmute {self.name}`, and try again."
            )
        if self._finish_reason:
            raise SpkstreamError(
                f"Cannot record in {self.name}, so nothing was stored. {self._finish_reason}"
            )

    async def finish(self, reason: str) -> None:
        """End the room's input for good: abort recordings, end open turns, and report `reason`."""
        self._finish_reason = reason
        self._close_taps()
        await self.worker.execute(lambda room: room.flush())
        self.report_audio_lost(reason, log_level=logging.DEBUG)
        await self.worker.query(lambda room: None)  # a reload inherits only an idle room

    def publish_presence(self, t: float | None = None) -> messages.Presence:
        t = self.get_clock() if t is None else t
        people = self.presence.get_last_heard()
        guest = people.pop(events.GUEST, None)
        presence = self._bus.publish(
            messages.Presence, room=self.name, t=t, people=people, guest=guest
        )
        self.presence_listeners.emit(presence)
        return presence

    def publish_status(self) -> messages.Status:
        recogniser, backend_set = self._snapshot.recogniser, self._snapshot.backend_set
        return self._bus.publish(
            messages.Status,
            room=self.name,
            t=self.get_clock(),
            state=self.state,
            reason=self.reason,
            level_db=round(self.level_db, 1),
            lag_s=round(self.worker.lag_s, 3),
            dropped_s=round(self.dropped_s, 3),
            scorers=list(recogniser.scorers),
            model=backend_set.model.name if backend_set.network else None,
            enrolled=len(recogniser.names),
            media_playing=self.media_playing,
            economy=self.worker.degradation_level,
        )

    def _advance_idle_clock(self, *, command_starts: bool) -> None:
        if self._idle_since is not None:
            now = time.monotonic()
            self.worker.insert_gap(now - self._idle_since)
            self._idle_since = None if command_starts else now

    def _close_taps(self) -> None:
        for queue in self._taps:
            queue.close()

    def _inspect_audio(self, samples: FloatArray) -> None:
        self._silence.update(samples)
        if self._silence.is_dead:
            self.report_audio_lost(DEAD_INPUT_REASON)
        else:
            self.report_audio_available()
        for queue in self._taps:
            queue.put(samples)

    def _publish_events(self) -> None:
        while self.worker.events:
            event = self.worker.events.popleft()
            self._published_t = event.t
            if isinstance(event, events.Present):
                if not (self.media_playing and event.speaker == events.GUEST):
                    self.present_listeners.emit(event)
                continue
            values = {name: getattr(event, name) for name in _FIELD_NAMES[type(event)]}
            if isinstance(event, events.Turn):
                self.turn_count += 1
                self.turn_listeners.emit(self._bus.publish(messages.Turn, room=self.name, **values))
            else:
                values["speakers"] = list(event.speakers)
                if len(event.speakers) > 1:
                    self.overlap_times.append(event.t)
                self._bus.publish(messages.Posterior, room=self.name, **values)
