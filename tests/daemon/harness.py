"""A whole daemon in the test's own process, whose rooms the test feeds directly."""

import asyncio
from contextlib import asynccontextmanager
from itertools import count

import numpy as np

from harness.audio import join_with_pauses
from harness.waiting import TIMEOUT_S
from spkstream import events
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.daemon.options import RunOptions
from spkstream.server.application import Application


class IdleSource:
    """A live input that stays open and delivers no samples."""

    live = True

    async def stream(self):
        while True:
            yield np.zeros(0, np.float32)
            await asyncio.sleep(0.5)


class InProcessDaemon:
    def __init__(self, application):
        self.application, self.rooms = application, application.rooms
        self.notes = []
        self._turn_ids = count(1001)  # above any id that the pipeline assigns in a test

    async def perform(self, action, **arguments):
        def collect_note(progress):
            if progress.fraction is None:
                self.notes.append(progress.text)

        return await self.application.controls.perform(action, arguments, collect_note)

    async def speak(self, speech, room="hall"):
        """Feed `speech` between pauses, and return the last turn that the pipeline found."""
        await self.rooms[room].feed_lossless(join_with_pauses(speech))
        self.rooms[room].get_clock()
        return self.application.bus.latest["turn", room]

    async def inject_events(self, *pipeline_events, room="hall"):
        await self.rooms[room].worker.execute(lambda pipeline: pipeline_events)
        self.rooms[room].get_clock()

    async def inject_turn(self, speaker, speech=None, room="hall", **fields):
        """Publish a turn with a chosen decision, for tests that must not depend on recognition.

        `speech` goes into the room's buffer, and the pipeline's own events for it are dropped.
        """
        worker = self.rooms[room].worker
        start = worker.t
        if speech is not None:
            await worker.execute(lambda pipeline: pipeline.feed(speech) and None)
        end = worker.t if speech is not None else start + 2
        names = *self.application.enrolments.snapshot.recogniser.names, events.GUEST
        values = {
            "speaker": speaker,
            "posteriors": {name: float(name == (speaker or events.GUEST)) for name in names},
            "t": worker.t,
            "turn_id": next(self._turn_ids),
            "start": start,
            "end": end,
            "level_db": -30.0,
            "snr_db": 20.0,
            "evidence": {"scorer": dict.fromkeys(names[:-1], 0.5)},
        }
        await self.inject_events(events.Turn(**values | fields), room=room)
        return self.application.bus.latest["turn", room]

    async def send_command(self, audio, speaker, room):
        """Pass a command through `room` as the Wyoming proxy does."""
        commands, controller = self.application.context.commands, self.rooms[room]
        commands.begin(room)
        for start in range(0, len(audio), SAMPLE_RATE):
            controller.feed_live(audio[start : start + SAMPLE_RATE])
            await controller.get_adaptation()  # waits for the queue, so that nothing is shed
        names = *self.application.enrolments.snapshot.recogniser.names, events.GUEST
        posteriors = {name: float(name == speaker) for name in names}
        answer = events.Answer(speaker=speaker, posteriors=posteriors)
        command = await commands.publish(room, answer, "open the blinds", audio)
        controller.end_command()
        await controller.get_adaptation()
        controller.get_clock()
        return command


@asynccontextmanager
async def run_daemon(installation, rooms=("hall",), previous=None, **sections):
    """Yield a started daemon. With `previous`, a stopped one, this is its reload."""
    room_tables = rooms if isinstance(rooms, dict) else {name: {} for name in rooms}
    config = installation.build_config(
        rooms=room_tables, web={"listen": False}, zeromq={"publish": "inproc://none"}, **sections
    )
    application = Application(config, RunOptions())
    application.sources = {name: IdleSource() for name in room_tables}
    if previous:
        application.inherit_state(previous.application)
    running = asyncio.create_task(application.run())
    try:
        await wait_until_async(
            lambda: (
                running.done()
                or (
                    all(room.state != "no-audio" for room in application.rooms.values())
                    and application.lifecycle.started.is_set()
                )
            )
        )
        yield InProcessDaemon(application)
    finally:
        application.lifecycle.stop()
        await running


async def wait_until_async(condition):
    """Poll `condition()`, which may be a coroutine function, and return its first truthy value."""
    async with asyncio.timeout(TIMEOUT_S):
        while True:
            value = condition()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.01)
