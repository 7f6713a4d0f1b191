"""Serialises changes to the data directory, and applies each one to every room."""

import asyncio
import logging
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from spkstream.daemon.listeners import Listeners
from spkstream.daemon.memory import trim_heap
from spkstream.daemon.room_controller import RoomController
from spkstream.daemon.speaker_names import list_ids
from spkstream.errors import SpkstreamError
from spkstream.pipeline.room import Room
from spkstream.runtime.threads import WorkerThread
from spkstream.voices.adaptation import load_adaptation, save_adaptation
from spkstream.voices.loading import EnrolmentSnapshot, RecogniserLoader
from spkstream.voices.pending import PendingChanges

T = TypeVar("T")
MAX_LOGGED_NAMES = 8
log = logging.getLogger(__name__)


class EnrolmentManager:
    def __init__(
        self, loader: RecogniserLoader, rooms: Mapping[str, RoomController], *, replay: bool
    ) -> None:
        """Loads the voices, which blocks. `rooms` may be filled afterwards."""
        self.loader, self.data_directory = loader, loader.home
        self._change_stamp = self.data_directory.get_change_stamp()
        self.snapshot = loader.load()
        self.listeners: Listeners[[EnrolmentSnapshot]] = Listeners()
        """Called after each change of voices or model, once the rooms have applied it."""
        self.revision = 0
        self.pending = PendingChanges()
        self._rooms = rooms
        self._saves_adaptation = loader.settings.adapt and not replay
        self._saved_turn_counts: dict[str, int | None] = {}  # None forces the next save
        self._cleared_ids: dict[str, set[str]] = {}
        self._cancellations: set[threading.Event] = set()
        self._is_stopping = False
        self._lock = asyncio.Lock()
        self._worker = WorkerThread("voices")

    async def apply_change(
        self,
        change: Callable[[threading.Event], T],
        update_rooms: Callable[[T], Callable[[Room], None] | None] = lambda result: None,
    ) -> T:
        """Run a blocking `change`, and return its result once the rooms have applied it.

        Args:
            change: Receives an event that is set if the caller is cancelled or the daemon stops.
                If it commits all the same, the rooms still apply it.
            update_rooms: Maps the result to a step to run on each room, or to None.
        """
        cancelled = threading.Event()
        self._cancellations.add(cancelled)
        task = asyncio.create_task(self._run_change(change, update_rooms, cancelled))
        task.add_done_callback(lambda task: task.cancelled() or task.exception())  # marks it seen
        try:
            return await asyncio.shield(task)
        finally:
            cancelled.set()
            self._cancellations.remove(cancelled)

    def cancel_changes(self) -> None:
        """Abandon the changes that are not committed yet, and refuse new ones."""
        self._is_stopping = True
        for cancelled in self._cancellations:
            cancelled.set()

    def discard_pending_changes(self) -> None:
        """End every undo window, so that the last history flush completes those removals."""
        self.pending = PendingChanges()

    async def poll_for_changes(self) -> None:
        """Apply what another process wrote, as a command does while there is no control socket."""
        async with self._lock:
            try:
                await self._reload_voices()
            except (SpkstreamError, OSError) as error:
                log.error("%s The voices stay as they were.", error)

    def read_retained_ids(self) -> set[str]:
        """Return the ids of everyone who is enrolled, or whom an undo could restore. Blocks."""
        undoable_ids = self.pending.list_undoable_person_ids()
        people = self.loader.store.read_people()
        enrolled_ids = {person_id for person in people for person_id in list_ids(person)}
        # Read on both sides of the manifest, since a removal or an undo may be in progress.
        return undoable_ids | enrolled_ids | self.pending.list_undoable_person_ids()

    async def restore_adaptation(
        self, rooms: Collection[RoomController], voice_ids: Collection[str] | None = None
    ) -> None:
        """Load the saved adaptation of `voice_ids`, by default of every voice, into `rooms`."""
        if not self.loader.settings.adapt:
            return
        for room in rooms:
            saved = await self._worker.call(
                partial(load_adaptation, self.data_directory, room.name)
            )
            states = {key: saved[key] for key in saved if voice_ids is None or key in voice_ids}
            if states:  # `Room.restore` also makes the room forget its recent turns
                with suppress(Exception):  # the worker has logged it, and the room adapts again
                    await room.worker.execute(partial(_merge_adaptation, states))

    def mark_adaptation_changed(self, room: str, cleared_ids: Collection[str] = ()) -> None:
        """Have the next save include `room`, and delete the saved state of `cleared_ids`."""
        self._saved_turn_counts[room] = None
        self._cleared_ids.setdefault(room, set()).update(cleared_ids)

    async def save_adaptation(self) -> list[SpkstreamError]:
        """Save the rooms that changed. Failures are logged, returned, and retried next time."""
        errors = []
        async with self._lock:
            for room in self._rooms.values() if self._saves_adaptation else ():
                try:
                    await self._save_room_adaptation(room)
                except SpkstreamError as error:
                    log.warning("%s: its adaptation is not saved. %s", room.name, error)
                    errors.append(error)
        return errors

    def close(self) -> None:
        self._worker.close()

    async def _run_change(
        self,
        change: Callable[[threading.Event], T],
        update_rooms: Callable[[T], Callable[[Room], None] | None],
        cancelled: threading.Event,
    ) -> T:
        async with self._lock:
            if self._is_stopping or cancelled.is_set():
                raise SpkstreamError("The daemon is stopping or reloading. Nothing was changed.")
            try:
                result = await self._worker.call(partial(change, cancelled))
                if step := update_rooms(result):
                    for room in self._rooms.values():
                        await room.worker.execute(step)
                await self._reload_voices()
                return result
            finally:
                self._worker.submit(trim_heap)

    async def _reload_voices(self) -> None:
        if (change_stamp := self.data_directory.get_change_stamp()) == self._change_stamp:
            return
        self._change_stamp, previous = change_stamp, self.snapshot
        snapshot = await self._worker.call(self.loader.load)
        if snapshot.people == previous.people and snapshot.backend_set is previous.backend_set:
            return  # a new recogniser would end every open turn for no reason
        self.snapshot = snapshot
        for room in self._rooms.values():
            await room.apply_snapshot(snapshot)
        log.info("%s", describe_snapshot(snapshot))
        self.revision += 1
        self.listeners.emit(snapshot)

    async def _save_room_adaptation(self, room: RoomController) -> None:
        previous_count = self._saved_turn_counts.get(room.name, 0)
        if room.turn_count == previous_count:
            return  # an idle room writes nothing, which spares an SD card
        self._saved_turn_counts[room.name] = room.turn_count
        cleared_ids = self._cleared_ids.pop(room.name, set())
        try:
            states: dict[str, Any] = {voice_id: {} for voice_id in cleared_ids}
            states |= await room.get_adaptation()
            await self._worker.call(
                partial(save_adaptation, self.data_directory, room.name, states)
            )
        except BaseException:
            self.mark_adaptation_changed(room.name, cleared_ids)
            raise


def describe_snapshot(snapshot: EnrolmentSnapshot) -> str:
    """Return the log line that says who can be recognised."""
    names = snapshot.recogniser.names
    if not names:
        return "Nobody is enrolled, so every voice is a guest. Run `spkstream enroll NAME`."
    people = ", ".join(names) if len(names) <= MAX_LOGGED_NAMES else f"{len(names)} people"
    if snapshot.backend_set.model.needs_download:
        return f"Recognising {people}, with no speaker model. `spkstream model fetch` adds it."
    return f"Recognising {people}."


def _merge_adaptation(states: Mapping[str, Any], room: Room) -> None:
    room.restore({**room.adaptation(), **states})
