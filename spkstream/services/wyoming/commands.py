"""The commands that are in progress on one room's port."""

from spkstream.config.rooms import PROXY_INPUT
from spkstream.daemon.commands import create_unsure_answer
from spkstream.daemon.context import ServiceContext
from spkstream.protocol.messages import Command
from spkstream.services.wyoming.identification import Identification


class CommandTracker:
    """Shared by all connections to a port. Every `begin_command` needs an `end_command`."""

    def __init__(self, context: ServiceContext, room: str) -> None:
        self.room = room
        self._context, self._controller = context, context.rooms[room]
        self._in_progress: set[Identification] = set()

    @property
    def can_drop(self) -> bool:
        """Whether the room's policy can withhold a command."""
        return self._context.commands.policy.can_drop(self.room)

    def begin_command(self) -> Identification:
        """Starts identifying a command. Commands that overlap are all aborted."""
        feeds_room = self._controller.settings.input == PROXY_INPUT and not self._in_progress
        recogniser = self._context.enrolments.snapshot.recogniser
        identification = Identification(self._controller, recogniser, feeds_room=feeds_room)
        self._in_progress.add(identification)
        if len(self._in_progress) > 1:  # the room has one sensor, for one name at a time
            for overlapping in self._in_progress:
                overlapping.abort("It overlaps another. Give each satellite its own port.")
        self._context.commands.begin(self.room)
        return identification

    async def publish_command(self, identification: Identification, text: str) -> Command:
        """Waits for the speaker, for `wyoming.wait_s` at most, and publishes it with `text`."""
        context = self._context
        answer = await identification.wait_for_answer(context.config.wyoming.wait_s)
        recogniser, audio = context.enrolments.snapshot.recogniser, identification.get_audio()
        if answer is None or recogniser is not identification.recogniser:
            answer = create_unsure_answer(recogniser)
        return await context.commands.publish(self.room, answer, text, audio)

    def end_command(self, identification: Identification) -> None:
        if identification in self._in_progress:
            self._in_progress.remove(identification)
            identification.close()
