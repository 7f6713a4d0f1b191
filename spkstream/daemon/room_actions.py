"""The actions that report and switch rooms."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any

from spkstream.daemon.recent_speech import RecentSpeech
from spkstream.daemon.room_controller import RoomController
from spkstream.errors import SpkstreamError
from spkstream.progress import Progress, ProgressCallback, ignore_progress
from spkstream.sources.registry import parse_scheme
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.mutes import create_mute_directory, is_muted, save_mute

log = logging.getLogger(__name__)


def select_rooms(rooms: Mapping[str, RoomController], name: str | None) -> list[RoomController]:
    """Return the room called `name`, or every room for None."""
    if name is None:
        return list(rooms.values())
    if name not in rooms:
        raise SpkstreamError(f"There is no room {name!r}. Rooms: {', '.join(rooms)}.")
    return [rooms[name]]


class RoomActions:
    def __init__(
        self,
        rooms: Mapping[str, RoomController],
        data_directory: DataDirectory,
        recent: RecentSpeech,
        *,
        replay: bool,
    ) -> None:
        """A replay neither reads nor writes saved mutes."""
        self._rooms, self._data_directory = rooms, data_directory
        self._recent, self._replay = recent, replay
        self._unsaved_mutes: set[str] = set()
        self._mute_lock = asyncio.Lock()

    def restore_mutes(self) -> None:
        """Apply the saved mutes, before any input is opened."""
        if self._replay:
            return
        try:
            create_mute_directory(self._data_directory)
        except OSError as error:
            log.warning("A mute may not survive a restart: %s.", error.strerror)
        for name, room in self._rooms.items():
            if is_muted(self._data_directory, name):
                room.muted = True
                log.info("%s: muted. `spkstream unmute %s` turns it on.", name, name)
            elif room.muted:  # inherited at a reload
                self._unsaved_mutes.add(name)

    async def save_pending_mutes(self) -> SpkstreamError | None:
        """Try to persist the mutes that are in effect but not saved. Returns the error, if any."""
        async with self._mute_lock:
            for name in sorted(self._unsaved_mutes):
                try:
                    await asyncio.to_thread(save_mute, self._data_directory, name, True)
                except SpkstreamError as error:
                    return error
                self._unsaved_mutes.remove(name)
        return None

    async def get_status(self) -> list[dict[str, Any]]:
        """Return each room's `status` message, with `source`, `people` and `mute_unsaved`."""
        return [
            room.publish_status().to_map()
            | {
                "source": parse_scheme(room.settings.input) or "file",
                "people": room.presence.get_last_heard(),
                "mute_unsaved": name in self._unsaved_mutes,
            }
            for name, room in self._rooms.items()
        ]

    async def set_muted(
        self,
        room: str | None = None,
        muted: bool = True,
        report: ProgressCallback = ignore_progress,
    ) -> list[str]:
        """Mute or unmute `room`, by default every room. Returns the rooms' names.

        A mute takes effect even if it cannot be saved. An unmute that cannot be saved fails.
        """
        rooms = select_rooms(self._rooms, room)
        await asyncio.shield(self._mute(rooms, report) if muted else self._unmute(rooms))
        return [controller.name for controller in rooms]

    async def set_media_playing(self, room: str | None = None, playing: bool = True) -> list[str]:
        """Switch `room`, by default every room. Returns the rooms' names."""
        rooms = select_rooms(self._rooms, room)
        for controller in rooms:
            controller.set_media_playing(playing)
        return [controller.name for controller in rooms]

    async def _mute(self, rooms: list[RoomController], report: ProgressCallback) -> None:
        async with self._mute_lock:
            # In parallel with saving: neither a slow disk nor a hung room may delay the other.
            muting = asyncio.gather(*(room.set_muted(True) for room in rooms))
            await asyncio.sleep(0)
            for room in rooms:
                self._recent.forget_audio(room.name)
                if not self._replay:
                    self._unsaved_mutes.add(room.name)
        if error := await self.save_pending_mutes():
            warning = (
                "The mute is in effect, but is not saved yet, so a restart would end it. "
                f"The daemon keeps trying. {error}"
            )
            log.warning("%s", warning)
            report(Progress(warning))
        await muting

    async def _unmute(self, rooms: list[RoomController]) -> None:
        async with self._mute_lock:
            for room in rooms:
                if not self._replay:
                    await asyncio.to_thread(save_mute, self._data_directory, room.name, False)
                self._unsaved_mutes.discard(room.name)
                await room.set_muted(False)
