"""Publishes voice commands, from whichever service received them."""

import asyncio
import secrets
from collections.abc import Mapping
from typing import Protocol

from spkstream.audio.framing import FloatArray
from spkstream.config.settings import Config
from spkstream.daemon.bus import MessageBus
from spkstream.daemon.command_policy import CommandPolicy
from spkstream.daemon.person_index import PersonIndex
from spkstream.daemon.room_controller import RoomController
from spkstream.events import GUEST, Answer
from spkstream.pipeline.recogniser import Recogniser
from spkstream.protocol.messages import Command
from spkstream.voices.data_directory import DataDirectory

MAX_TEXT_LENGTH = 10_000
POLICY_FILE_NAME = "command-policy.json"


def create_unsure_answer(recogniser: Recogniser) -> Answer:
    """Returns the answer for a command that was not scored: no speaker, and equal posteriors."""
    labels = *recogniser.names, GUEST
    return Answer(speaker=None, posteriors=dict.fromkeys(labels, 1 / len(labels)))


class CommandListener(Protocol):
    def on_command_start(self, room: str) -> None:
        """The audio of a command has started in `room`."""

    async def on_command(self, command: Command, audio: FloatArray | None) -> None:
        """`command` was published. Its transcript is not returned until this completes."""


class CommandPublisher:
    """Applies the command policy, publishes `Command` messages and notifies `listeners`."""

    def __init__(
        self,
        config: Config,
        data_directory: DataDirectory,
        bus: MessageBus,
        rooms: Mapping[str, RoomController],
        *,
        replay: bool = False,
    ) -> None:
        self.listeners: list[CommandListener] = []
        index = PersonIndex(data_directory.path / POLICY_FILE_NAME, read_only=replay)
        self.policy = CommandPolicy(config.rooms, index)
        """Its owner calls `update_people` at the start and after every enrolment change."""
        self._bus, self._rooms = bus, rooms

    def begin(self, room: str) -> None:
        """Tells the listeners that a command has started, so that none keeps the previous name."""
        for listener in self.listeners:
            listener.on_command_start(room)

    async def publish(
        self, room: str, answer: Answer, text: str, audio: FloatArray | None
    ) -> Command:
        """Publishes one command, and waits for the listeners.

        Args:
            room: The room in which it was given.
            answer: Who gave it.
            text: Its transcript. It is not published if the command is dropped or the room muted.
            audio: Shape (sample_count,), mono at 16 kHz, or None if it was not scored.

        Returns:
            The message. If `dropped` is true, the assistant must get an empty transcript.
        """
        controller, dropped = self._rooms[room], self.policy.should_drop(room, answer)
        text = "" if dropped or controller.muted else text[:MAX_TEXT_LENGTH]
        command = self._bus.publish(
            Command,
            room=room,
            t=controller.get_clock(),
            command_id=secrets.token_hex(8),
            text=text.encode(errors="replace").decode(),  # JSON allows lone surrogates
            speaker=answer.speaker,
            posteriors=answer.posteriors,
            ignored=answer.ignored,
            dropped=dropped,
        )
        for listener in list(self.listeners):
            await listener.on_command(command, None if controller.muted else audio)
        await asyncio.sleep(0)  # lets the ZeroMQ task send the message before the transcript
        return command
