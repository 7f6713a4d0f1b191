"""Actions that list and repair enrolled people."""

import io
from collections.abc import Sequence

from spkstream.errors import SpkstreamError
from spkstream.voices import adaptation, transfer
from spkstream.voices.actions.context import ActionContext, Summary
from spkstream.voices.backup import write_backup
from spkstream.voices.history import prune_history
from spkstream.voices.manifest import Person, Recording
from spkstream.voices.people import require_person, require_recording
from spkstream.voices.undo import Snapshot, UndoRecord


class PeopleActions(ActionContext):
    """Destructive actions erase from the disk at once, and return `undo_id` and `undo_s`.

    With `undoable`, a copy stays in memory for `undo_s` seconds; otherwise `undo_id` is None.
    `reset_ids` in a result lists the people whose adaptation was erased, since the rooms may have
    adapted to a wrong speaker.
    """

    def list_people(self) -> list[Summary]:
        """Return a summary of each person, in the order of enrolment."""
        return [self._summarise_person(person) for person in self.store.read_people()]

    def list_recordings(self, name: str) -> list[Summary]:
        """Return a summary of each recording of `name`."""
        person = self._require_person(name)
        intact = self.store.list_intact_recordings(person)
        return [
            recording.model_dump(exclude={"crc32"})
            | {"name": person.name, "damaged": recording not in intact}
            for recording in person.recordings
        ]

    def read_recording(self, name: str, recording_id: str) -> bytes:
        """Return one recording of `name` as FLAC."""
        person = self._require_person(name)
        return self.store.read_flac(person, require_recording(person, recording_id))

    def export_voices(self, names: Sequence[str] = ()) -> bytes:
        """Return a ZIP file of the people called `names`, by default everyone."""
        return transfer.export_voices(self.store, names)

    def create_backup(self) -> bytes:
        """Return a backup of the home. It omits the configuration, which may hold passwords."""
        buffer = io.BytesIO()
        write_backup(buffer, self.loader.home, None, self.report)
        return buffer.getvalue()

    def rename_person(self, name: str, new_name: str) -> Summary:
        """Rename a person. `new_name` must not be another person's."""
        return self._summarise_person(self.store.rename(name, new_name))

    def set_ignored(self, name: str, ignored: bool = True) -> Summary:
        """Start or stop ignoring a person."""
        return self._summarise_person(self.store.set_ignored(name, ignored))

    def reset_adaptation(self, name: str | None = None) -> str | None:
        """Erase the adaptation of `name` and return their id; with None, erase everyone's."""
        voice_id = None if name is None else self._require_person(name).id
        adaptation.reset_adaptation(self.loader.home, voice_id)
        return voice_id

    def remove_person(self, name: str, undoable: bool = False) -> Summary:
        """Erase a person's recordings and everything derived from them."""
        person = self._require_person(name)
        snapshot = self._capture(person, person.recordings, undoable)
        self.store.remove(name)
        return {"id": person.id, "name": person.name} | self._finish_removal(snapshot)

    def remove_recording(self, name: str, recording_id: str, undoable: bool = False) -> Summary:
        """Erase one recording, which must not be the person's only one."""
        person = self._require_person(name)
        snapshot = self._capture(person, [require_recording(person, recording_id)], undoable)
        self.store.remove_recording(name, recording_id)
        return self._finish_repair(person, person, snapshot)

    def move_recording(
        self, name: str, recording_id: str, new_name: str, undoable: bool = False
    ) -> Summary:
        """Move one recording to `new_name`. Moving a person's only recording merges them."""
        source = self._require_person(name)
        snapshot = self._capture(source, [require_recording(source, recording_id)], undoable)
        target = self.store.move_recording(name, recording_id, new_name)
        adaptation.reset_adaptation(self.loader.home, source.id)
        return self._finish_repair(source, target, snapshot)

    def merge_people(self, name: str, new_name: str, undoable: bool = False) -> Summary:
        """Move every recording of `name` to `new_name`, and remove `name`."""
        source = self._require_person(name)
        snapshot = self._capture(source, source.recordings, undoable)
        return self._finish_repair(source, self.store.merge(name, new_name), snapshot)

    def undo_change(self, undo_id: str) -> Summary:
        """Revert the change that returned `undo_id`. `restored_ids` have their adaptation back."""
        record = self.pending.undo_records.get(undo_id)
        if record is None:
            raise SpkstreamError("It is too late to undo that change.")
        people = record.revert(self.store)
        self.pending.undo_records.discard(undo_id)
        self._warm_caches(people)
        return {
            "people": [self._summarise_person(person) for person in people],
            "restored_ids": [record.snapshot.source.id],
        }

    def _require_person(self, name: str) -> Person:
        return require_person(self.store.read_people(), name)

    def _capture(
        self, source: Person, recordings: Sequence[Recording], undoable: bool
    ) -> Snapshot | None:
        return Snapshot.capture(self.store, source, recordings) if undoable else None

    def _finish_removal(self, snapshot: Snapshot | None) -> Summary:
        people, records = self.store.read_people(), self.pending.undo_records
        undo_id = records.insert(UndoRecord(snapshot, people)) if snapshot else None
        person_ids = {key for person in people for key in (person.id, *person.merged_ids)}
        prune_history(self.loader.home, person_ids | self.pending.list_undoable_person_ids())
        return {"undo_id": undo_id, "undo_s": records.timeout_s}

    def _finish_repair(self, source: Person, target: Person, snapshot: Snapshot | None) -> Summary:
        people = [item for item in self.store.read_people() if item.id in (source.id, target.id)]
        self._warm_caches(people)
        summaries = [self._summarise_person(person) for person in people]
        return {"people": summaries, "reset_ids": [source.id]} | self._finish_removal(snapshot)
