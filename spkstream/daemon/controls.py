"""Every action that a running daemon performs, registered once for all interfaces."""

import asyncio
from collections.abc import Mapping
from typing import Any

from spkstream.daemon.action_registry import ActionRegistry
from spkstream.daemon.corrections import Corrections
from spkstream.daemon.enrolment_actions import EnrolmentActions
from spkstream.daemon.enrolment_manager import EnrolmentManager
from spkstream.daemon.history_recorder import HistoryRecorder
from spkstream.daemon.memory import trim_heap
from spkstream.daemon.recent_speech import RecentSpeech
from spkstream.daemon.room_actions import RoomActions, select_rooms
from spkstream.daemon.room_controller import RoomController
from spkstream.progress import ProgressCallback, ignore_progress
from spkstream.protocol.messages import Command, Turn
from spkstream.voices.actions import VOICE_ACTIONS, Summary
from spkstream.voices.why import explain_turn


class Controls(ActionRegistry):
    """The table below, and `VOICE_ACTIONS`. The server adds the actions that need its layer.

    Action names and parameter names are the protocol of the control socket and the HTTP API.
    """

    def __init__(
        self,
        *,
        rooms: Mapping[str, RoomController],
        enrolments: EnrolmentManager,
        recent: RecentSpeech,
        room_actions: RoomActions,
        enrolment_actions: EnrolmentActions,
        corrections: Corrections,
        history: HistoryRecorder,
    ) -> None:
        super().__init__()
        self._rooms, self._enrolments, self._recent = rooms, enrolments, recent
        self._enrolment_actions = enrolment_actions
        self._explanation_lock = asyncio.Lock()  # one at a time bounds the memory
        self.enrol_stream = enrolment_actions.enrol_stream
        self.register_all(
            {
                "status": room_actions.get_status,
                "mute": room_actions.set_muted,
                "set_media_playing": room_actions.set_media_playing,
                "turns": self._list_turns,
                "commands": self._list_commands,
                "why": self._explain_turn,
                "correct": corrections.correct,
                "undo_correction": corrections.undo_correction,
                "enrol_in_room": enrolment_actions.enrol_in_room,
                "unknown_voices": enrolment_actions.list_unknown_voices,
                "collect_unknown": enrolment_actions.set_collecting,
                "unknown_audio": enrolment_actions.encode_unknown_audio,
                "name_unknown": enrolment_actions.name_unknown,
                "ignore_unknown": enrolment_actions.ignore_unknown,
                "forget_unknown": enrolment_actions.forget_unknown,
                "history": history.list_rows,
                "history_timeline": history.get_timeline,
                "history_settings": history.get_settings,
                "set_history": history.configure,
            }
        )

    async def perform(
        self, action: str, arguments: Mapping[str, Any], report: ProgressCallback = ignore_progress
    ) -> Any:
        if action in VOICE_ACTIONS:
            return await self._enrolment_actions.run_voice_action(action, arguments, report)
        return await super().perform(action, arguments, report)

    async def _list_turns(self) -> list[Summary]:
        return self._recent.summarise(Turn)

    async def _list_commands(self) -> list[Summary]:
        return self._recent.summarise(Command)

    async def _explain_turn(self, room: str | None = None, turn_id: int | None = None) -> Summary:
        """Explain a turn, by default the latest. `explanation` is None once its audio is gone."""
        select_rooms(self._rooms, room)
        record = self._recent.find_record(room, turn_id, turns_only=True)
        turn, clip = record.message, await self._recent.get_clip(record)
        assert isinstance(turn, Turn)
        store, people = self._enrolments.loader.store, self._enrolments.snapshot.people
        async with self._explanation_lock:
            explanation = await asyncio.to_thread(explain_turn, turn, clip, store, people)
            await asyncio.to_thread(trim_heap)
        return turn.to_map() | explanation
