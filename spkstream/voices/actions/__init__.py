"""Every action on the enrolled voices, implemented once for all interfaces.

Arguments and results are plain data, so that they cross the control socket unchanged. Every call
blocks; a daemon runs those that write one at a time, off its event loop.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from spkstream.voices.actions.context import Summary as Summary
from spkstream.voices.actions.enrol import EnrolmentActions
from spkstream.voices.actions.people import PeopleActions


class VoiceActions(EnrolmentActions, PeopleActions):
    """All actions. `ActionContext` describes the constructor's arguments."""


class ActionSpec(NamedTuple):
    """A method of `VoiceActions`. A `read_only` one changes no voice, so needs no queue."""

    method: Callable[..., Any]
    read_only: bool = False


# The keys and the methods' parameter names are the control socket's protocol.
VOICE_ACTIONS: Mapping[str, ActionSpec] = {
    "people": ActionSpec(VoiceActions.list_people, read_only=True),
    "list_recordings": ActionSpec(VoiceActions.list_recordings, read_only=True),
    "read_recording": ActionSpec(VoiceActions.read_recording, read_only=True),
    "export_voices": ActionSpec(VoiceActions.export_voices, read_only=True),
    "create_backup": ActionSpec(VoiceActions.create_backup, read_only=True),
    "validate_enrolment": ActionSpec(VoiceActions.validate_enrolment, read_only=True),
    "discard_enrolment": ActionSpec(VoiceActions.discard_enrolment, read_only=True),
    "upload_block": ActionSpec(VoiceActions.upload_block, read_only=True),
    "enrol": ActionSpec(VoiceActions.enrol),
    "enrol_upload": ActionSpec(VoiceActions.enrol_upload),
    "confirm_enrolment": ActionSpec(VoiceActions.confirm_enrolment),
    "import_voices": ActionSpec(VoiceActions.import_voices),
    "check_voices": ActionSpec(VoiceActions.check_voices),
    "rename": ActionSpec(VoiceActions.rename_person),
    "set_ignored": ActionSpec(VoiceActions.set_ignored),
    "reset_adaptation": ActionSpec(VoiceActions.reset_adaptation),
    "remove": ActionSpec(VoiceActions.remove_person),
    "remove_recording": ActionSpec(VoiceActions.remove_recording),
    "move_recording": ActionSpec(VoiceActions.move_recording),
    "merge": ActionSpec(VoiceActions.merge_people),
    "undo": ActionSpec(VoiceActions.undo_change),
    "model": ActionSpec(VoiceActions.describe_model),
    "fetch_model": ActionSpec(VoiceActions.fetch_model),
    "set_model": ActionSpec(VoiceActions.set_model),
    "save_calibration": ActionSpec(VoiceActions.save_calibration),
}
