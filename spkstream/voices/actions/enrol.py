"""Actions that add speech, and check it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from spkstream.errors import ConfirmationRequiredError, SpkstreamError
from spkstream.progress import Progress
from spkstream.voices import transfer
from spkstream.voices.actions.context import Summary
from spkstream.voices.actions.model import ModelActions
from spkstream.voices.cache import load_sample, save_speech_masks
from spkstream.voices.download import download_missing_model
from spkstream.voices.enrolment import AudioFile, PreparedEnrolment, prepare_recordings
from spkstream.voices.manifest import Person
from spkstream.voices.models import NO_MODEL_HINT
from spkstream.voices.names import validate_name
from spkstream.voices.people import find_person, require_person, validate_unused_name
from spkstream.voices.quality import review_enrolment
from spkstream.voices.requests import EnrolmentRequest
from spkstream.voices.upload import Upload
from spkstream.voices.verification import find_conflicts

MAX_COMPARED_PEOPLE = 12
MAX_REPORTED_CONFLICTS = 5
AudioFiles = Sequence[tuple[str, AudioFile]]


class EnrolmentActions(ModelActions):
    """An enrolment stores all its recordings or none.

    It returns each person's summary with `found_s` (the speech in the given recordings),
    `added_recording_ids` and `warnings`. Unless `confirmed`, a probable mistake raises
    `ConfirmationRequiredError`.
    """

    def enrol(
        self,
        enrolments: Sequence[EnrolmentRequest],
        confirmed: bool = False,
        allow_similar: bool = False,
    ) -> list[Summary]:
        """Add recordings to people. `allow_similar` accepts speech that matches someone else."""
        jobs = [(request, request.recordings) for request in enrolments]
        return self._verify_and_commit(self._prepare(jobs), confirmed, allow_similar)

    def enrol_files(
        self,
        files_by_name: Mapping[str, AudioFiles],
        ignored: bool | None,
        confirmed: bool,
        allow_similar: bool,
    ) -> list[Summary]:
        """`enrol`, streaming from labelled files. It takes paths, so it is not registered."""
        jobs = [
            (EnrolmentRequest(name, (), ignored), files) for name, files in files_by_name.items()
        ]
        return self._verify_and_commit(self._prepare(jobs), confirmed, allow_similar)

    def upload_block(self, block: bytes, upload_id: str | None = None) -> str:
        """Append `block` to the upload `upload_id`, or start one. Return its id."""
        home, uploads = self.loader.home, self.pending.uploads
        try:
            upload_id = upload_id or uploads.insert(Upload(home))
            self._require_upload(upload_id).append(block)
        except OSError as error:
            uploads.discard(upload_id or "")
            raise home.make_write_error(error) from None
        return upload_id

    def enrol_upload(
        self,
        upload_id: str,
        files: Sequence[tuple[str, str, int]],
        ignored: bool | None = None,
        confirmed: bool = False,
        allow_similar: bool = False,
    ) -> list[Summary]:
        """`enrol` from an upload. `files` gives the person, label and size of each file in it."""
        upload = self._require_upload(upload_id)
        self.pending.uploads.discard(upload_id)
        files_by_name = defaultdict(list)
        readers = upload.split([size_bytes for _, _, size_bytes in files])
        for (name, label, _), reader in zip(files, readers, strict=True):
            files_by_name[name].append((label, reader))
        return self.enrol_files(files_by_name, ignored, confirmed, allow_similar)

    def validate_enrolment(self, name: str, new_person: bool = False) -> None:
        """Raise what an enrolment under `name` would, before anyone is asked to talk."""
        name = validate_name(name)
        if new_person:
            validate_unused_name(self.store.read_people(), name)

    def confirm_enrolment(self, confirmation_id: str) -> list[Summary]:
        """Store the enrolment or import that was refused with `confirmation_id`."""
        enrolments = self.pending.unconfirmed.get(confirmation_id)
        if enrolments is None:
            raise SpkstreamError("That enrolment has expired, and nothing was stored. Try again.")
        summaries = self._commit(enrolments)
        self.discard_enrolment(confirmation_id)
        return summaries

    def discard_enrolment(self, confirmation_id: str) -> None:
        """Drop the audio of the enrolment that was refused with `confirmation_id`."""
        self.pending.unconfirmed.discard(confirmation_id)

    def import_voices(
        self, content: bytes, label: str = "The file", confirmed: bool = False
    ) -> list[Summary]:
        """Add the export `content`. An enrolled person gains the recordings that they lack."""
        people = self.store.read_people()
        imported = transfer.read_export(content, label, self.loader.home, self.report)
        enrolments = [transfer.match_import(item, people, self.report) for item in imported]
        return self._verify_and_commit(enrolments, confirmed, allow_similar=True)

    def check_voices(self, names: Sequence[str] = ()) -> list[Summary]:
        """Return the people called `names`, by default everyone, each with `warnings`."""
        everyone = self.store.read_people()
        people = [require_person(everyone, name) for name in names] or everyone
        return self._review(people, compare=True)

    def _require_upload(self, upload_id: str) -> Upload:
        if upload := self.pending.uploads.get(upload_id):
            return upload
        raise SpkstreamError("That upload has expired, and nothing was stored. Try again.")

    def _prepare(
        self, jobs: Sequence[tuple[EnrolmentRequest, AudioFiles]]
    ) -> list[PreparedEnrolment]:
        for request, _ in jobs:
            self.validate_enrolment(request.name, request.new_person)
        names = [validate_name(request.name) for request, _ in jobs]
        notes: list[list[Progress]] = [[] for _ in jobs]

        def iterate_until_cancelled(files: AudioFiles) -> Iterator[tuple[str, AudioFile]]:
            for file in files:
                self._raise_if_cancelled()
                yield file

        def prepare_person(index: int) -> PreparedEnrolment:
            (request, files), name = jobs[index], names[index]
            recordings = prepare_recordings(
                name,
                iterate_until_cancelled(files),
                self.loader.home,
                notes[index].append,
                request.source,
            )
            return PreparedEnrolment(name, recordings, request.ignored, request.new_person)

        enrolments = self._map_people(prepare_person, range(len(jobs)), names, "Reading")
        for note in (note for person_notes in notes for note in person_notes):
            self.report(note)
        return enrolments

    def _verify_and_commit(
        self, enrolments: Sequence[PreparedEnrolment], confirmed: bool, allow_similar: bool
    ) -> list[Summary]:
        people = self.store.read_people()  # a home that cannot be opened is left untouched
        model = self.loader.get_model_source()
        try:
            download_missing_model(model, self.report)
        except SpkstreamError as error:
            self.report(Progress(f"{error} {NO_MODEL_HINT}"))
        self.loader.load_backends()  # an invalid model or scorer fails before anything is stored
        if not confirmed and (conflicts := self._find_conflicts(enrolments, people, allow_similar)):
            self._raise_if_cancelled()
            if (omitted_count := len(conflicts) - MAX_REPORTED_CONFLICTS) > 0:
                conflicts[MAX_REPORTED_CONFLICTS:] = [f"{omitted_count} more are doubtful."]
            confirmation_id = self.pending.unconfirmed.insert(enrolments)
            raise ConfirmationRequiredError(" ".join(conflicts), confirmation_id)
        return self._commit(enrolments)

    def _find_conflicts(
        self, enrolments: Sequence[PreparedEnrolment], people: Sequence[Person], allow_similar: bool
    ) -> list[str]:
        targets = [find_person(people, enrolment.name) for enrolment in enrolments]
        relevant = [person for person in people if person in targets or not allow_similar]
        verify = partial(
            find_conflicts,
            voices=self._load_voices(relevant),
            backend_set=self.loader.load_backends(),
            allow_similar=allow_similar,
        )
        conflicts = self._map_people(
            lambda pair: verify(*pair),
            list(zip(enrolments, targets, strict=True)),
            [enrolment.name for enrolment in enrolments],
            "Checking",
        )
        return [conflict for person_conflicts in conflicts for conflict in person_conflicts]

    def _commit(self, enrolments: Sequence[PreparedEnrolment]) -> list[Summary]:
        self._raise_if_cancelled()
        for enrolment in enrolments:  # the name may have been taken while it waited
            self.validate_enrolment(enrolment.name, enrolment.new_person)
        previous_ids = {person.id: person.recording_ids for person in self.store.read_people()}
        people = self.store.add([enrolment.to_addition() for enrolment in enrolments])
        for person, enrolment in zip(people, enrolments, strict=True):
            save_speech_masks(self.store, person, enrolment.recordings)
        compare = len(people) <= MAX_COMPARED_PEOPLE
        if not compare:
            self.report(Progress("`spkstream speakers check` looks for voices that are alike."))
        summaries = self._review(people, compare=compare)
        for summary, enrolment in zip(summaries, enrolments, strict=True):
            recordings = [item.recording for item in enrolment.recordings]
            summary["found_s"] = sum(recording.speech_s for recording in recordings)
            summary["added_recording_ids"] = [
                item.id for item in recordings if item.id not in previous_ids.get(summary["id"], ())
            ]
        return summaries

    def _review(self, people: Sequence[Person], *, compare: bool) -> list[Summary]:
        """Summarise `people` with their `warnings`. `compare` enables the checks that score."""
        voices = self._load_voices(self.store.read_people() if compare else people)
        backend_set = self.loader.load_backends()

        def review_person(person: Person) -> Summary:
            warnings = []
            if person in voices:  # otherwise the summary says that it is damaged
                sample = load_sample(self.store, person, self.store.list_intact_recordings(person))
                others = [voices[other] for other in voices if other != person] if compare else None
                warnings = review_enrolment(voices[person], sample, others, backend_set)
            return self._summarise_person(person) | {
                "warnings": [warning._asdict() for warning in warnings]
            }

        return self._map_people(review_person, people, [item.name for item in people], "Checking")
