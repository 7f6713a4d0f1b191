"""Builds the daemon for one configuration, runs it, and shuts it down in order."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from itertools import count

from spkstream.config.settings import Config
from spkstream.daemon.bus import MessageBus
from spkstream.daemon.commands import CommandPublisher
from spkstream.daemon.context import ServiceContext
from spkstream.daemon.controls import Controls
from spkstream.daemon.corrections import Corrections
from spkstream.daemon.enrolment_actions import EnrolmentActions
from spkstream.daemon.enrolment_manager import EnrolmentManager, describe_snapshot
from spkstream.daemon.history_recorder import HistoryRecorder
from spkstream.daemon.lifecycle import SHUTDOWN_TIMEOUT_S, Lifecycle
from spkstream.daemon.location.locator import Locator
from spkstream.daemon.options import RunOptions
from spkstream.daemon.recent_speech import RecentSpeech
from spkstream.daemon.room_actions import RoomActions
from spkstream.daemon.room_controller import RoomController
from spkstream.daemon.source_reader import read_source
from spkstream.daemon.unknown_voices import UnknownVoices
from spkstream.errors import SpkstreamError
from spkstream.runtime.tasks import wait_first
from spkstream.server.services import create_services
from spkstream.sources.registry import hand_over_sources, open_source
from spkstream.sources.udp import UdpSource
from spkstream.voices.loading import RecogniserLoader

STATUS_INTERVAL_S = 2.0
STATUSES_PER_PRESENCE = 2
ADAPTATION_SAVE_INTERVAL_S = 300.0
log = logging.getLogger(__name__)


class Application:
    def __init__(self, config: Config, options: RunOptions) -> None:
        """Loads the voices, which blocks. Nothing is bound or opened until `run`."""
        self.config, self.options, replay = config, options, options.replay
        self.sources = {
            name: open_source(room, fast=options.fast) for name, room in config.rooms.items()
        }
        self.lifecycle, self.bus = Lifecycle(), MessageBus(config.instance)
        self.rooms: dict[str, RoomController] = {}
        self.enrolments = EnrolmentManager(RecogniserLoader(config), self.rooms, replay=replay)
        rooms, enrolments, bus = self.rooms, self.enrolments, self.bus
        for name in config.rooms:
            rooms[name] = RoomController(name, config, enrolments.snapshot, bus)
        locator = Locator(rooms, enrolments, bus, fade_s=config.presence.fade_s, fast=options.fast)
        self._unknown_voices = UnknownVoices(enrolments)
        self._recent = RecentSpeech(rooms, enrolments, self._unknown_voices)
        self._history = HistoryRecorder(rooms, enrolments, replay=replay)
        self._room_actions = RoomActions(
            rooms, enrolments.data_directory, self._recent, replay=replay
        )
        enrolment_actions = EnrolmentActions(enrolments, rooms, self._unknown_voices)
        self._corrections = Corrections(
            rooms, enrolments, enrolment_actions, self._recent, self._unknown_voices, self._history
        )
        self.controls = Controls(
            rooms=rooms,
            enrolments=enrolments,
            recent=self._recent,
            room_actions=self._room_actions,
            enrolment_actions=enrolment_actions,
            corrections=self._corrections,
            history=self._history,
        )
        commands = CommandPublisher(config, enrolments.data_directory, bus, rooms, replay=replay)
        commands.listeners.append(self._recent)
        enrolments.listeners.append(lambda snapshot: commands.policy.update_people(snapshot.people))
        self.context = ServiceContext(
            config=config,
            options=options,
            bus=bus,
            rooms=rooms,
            enrolments=enrolments,
            locator=locator,
            commands=commands,
            recent=self._recent,
            controls=self.controls,
            lifecycle=self.lifecycle,
            get_revisions=self._get_revisions,
        )
        self._inherited_room_names: set[str] = set()

    @property
    def is_alive(self) -> bool:
        """Whether no room's recognition has stalled. A missing input recovers by itself."""
        return not any(room.worker.is_stalled for room in self.rooms.values())

    async def check_udp_ports(self, running: "Application") -> None:
        """Raise if a UDP input cannot be bound, other than one that `running` will release."""
        held_ports = [source.address.port for source in _list_udp_sources(running)]
        with ExitStack() as stack:
            for source in _list_udp_sources(self):
                if source.address.port in held_ports:
                    held_ports.remove(source.address.port)
                else:
                    stack.enter_context(await source.bind())

    def inherit_state(self, previous: "Application") -> None:
        """Take over what a reload must not lose, from an application that has stopped."""
        shared_names = self.rooms.keys() & previous.rooms.keys()
        for name in shared_names:
            self.rooms[name].inherit_state(previous.rooms[name])
        hand_over_sources(previous.sources, self.sources)
        if self.config.home != previous.config.home:
            return
        self.enrolments.pending = previous.enrolments.pending
        self._recent.inherit_state(previous._recent)
        self._unknown_voices.inherit_state(previous._unknown_voices)
        self._corrections.inherit_state(previous._corrections)
        if self.config.recognition.adapt == previous.config.recognition.adapt:
            for name in shared_names:
                if self.rooms[name].worker.inherit_room(previous.rooms[name].worker):
                    self._inherited_room_names.add(name)

    async def run(self) -> None:
        """Run until `lifecycle.stop`, or until every input has ended."""
        lifecycle = self.lifecycle
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._release_resources)
            try:
                await self._prepare_rooms()
                for service in create_services(self.context):
                    await stack.enter_async_context(service)
                stack.push_async_callback(self._finish_rooms)
                log.info("%s", describe_snapshot(self.enrolments.snapshot))
                lifecycle.started.set()
                await wait_first(self._process_audio(), lifecycle.stopping.wait())
            except BaseException:
                lifecycle.stop()
                raise
        if lifecycle.error:
            raise lifecycle.error

    def close(self) -> None:
        """End the threads. `run` does so itself."""
        for room in self.rooms.values():
            room.worker.close()
        self.enrolments.close()
        self._history.close()

    def _get_revisions(self) -> dict[str, int]:
        return {
            "people": self.enrolments.revision,
            "unknown": self._unknown_voices.revision,
            "turns": self._recent.revision,
            "history": self._history.revision,
        }

    async def _prepare_rooms(self) -> None:
        new_rooms = []
        for name, room in self.rooms.items():
            if name in self._inherited_room_names:
                await room.worker.set_recogniser(self.enrolments.snapshot.recogniser)
            else:
                new_rooms.append(room)
        self.context.locator.restore_placements()
        self.context.commands.policy.update_people(self.enrolments.snapshot.people)
        await self.enrolments.poll_for_changes()
        await self.enrolments.restore_adaptation(new_rooms)
        self._room_actions.restore_mutes()

    async def _process_audio(self) -> None:
        for wait in self.context.before_audio:
            await wait()
        for name, source in self.sources.items():
            if not source.live:  # a file or a pipe is open from the start
                self.rooms[name].report_audio_available()
        errors = await wait_first(
            self._read_inputs(),
            self._publish_periodically(),
            self._recent.cut_clips_forever(),
            self._unknown_voices.cluster_clips_forever(),
            self._history.flush_forever(),
            _repeat(STATUS_INTERVAL_S, self.enrolments.poll_for_changes),
            _repeat(STATUS_INTERVAL_S, self._room_actions.save_pending_mutes),
            _repeat(ADAPTATION_SAVE_INTERVAL_S, self.enrolments.save_adaptation),
        )
        self.lifecycle.error = self.lifecycle.error or next(filter(None, errors), None)

    async def _read_inputs(self) -> list[SpkstreamError | None]:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._read_input(room)) for room in self.rooms.values()]
        return [task.result() for task in tasks]

    async def _read_input(self, room: RoomController) -> SpkstreamError | None:
        try:
            await read_source(self.sources[room.name], room)
        except SpkstreamError as error:
            if len(self.rooms) > 1:
                log.error("%s: %s", room.name, error)
            await room.finish(str(error))
            return error
        await room.finish("The input has ended.")
        return None

    async def _publish_periodically(self) -> None:
        """Publish status and presence, and expire what is kept in memory."""
        for tick in count():
            for room in self.rooms.values():
                room.publish_status()
                if room.presence.expire_entries() or tick % STATUSES_PER_PRESENCE == 0:
                    room.publish_presence()
            self._recent.expire_records(time.time())
            self._unknown_voices.expire_clips(time.time())
            self._corrections.expire_corrections()
            await asyncio.sleep(STATUS_INTERVAL_S)

    async def _finish_rooms(self) -> None:
        self.enrolments.cancel_changes()
        with suppress(TimeoutError):  # a model download may hold the lock, or a room may hang
            async with asyncio.timeout(3 * SHUTDOWN_TIMEOUT_S):
                await self._room_actions.save_pending_mutes()
                if self.lifecycle.stopping.is_set():
                    reason = self.lifecycle.stop_reason
                    await asyncio.gather(*(room.finish(reason) for room in self.rooms.values()))
                await asyncio.gather(self._history.flush(), self.enrolments.save_adaptation())

    async def _release_resources(self) -> None:
        await self.lifecycle.cancel_tasks()
        self.close()


def _list_udp_sources(application: Application) -> list[UdpSource]:
    return [source for source in application.sources.values() if isinstance(source, UdpSource)]


async def _repeat(interval_s: float, function: Callable[[], Awaitable[object]]) -> None:
    while True:
        await asyncio.sleep(interval_s)
        await function()
