"""The state and helpers that all voice actions share."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from spkstream.errors import SpkstreamError
from spkstream.pipeline.recogniser import Voice
from spkstream.progress import Progress, ProgressCallback, ignore_progress
from spkstream.voices.loading import RecogniserLoader
from spkstream.voices.manifest import Person
from spkstream.voices.pending import PendingChanges
from spkstream.voices.store import VoiceStore

Summary = dict[str, Any]
MAX_WORKERS = 4  # each holds one person's speech sample, and they share the interpreter lock
T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class ActionContext:
    """The context of one action.

    Attributes:
        report: Receives progress and notes, on the calling thread.
        pending: The undo records and unconfirmed enrolments of this process.
        cancelled: Once it is set, an enrolment or import that has not been committed is abandoned.
        reserved_cores: The number of cores to leave to a daemon's rooms.
    """

    loader: RecogniserLoader
    report: ProgressCallback = ignore_progress
    pending: PendingChanges = field(default_factory=PendingChanges)
    cancelled: threading.Event = field(default_factory=threading.Event)
    reserved_cores: int = 1

    @property
    def store(self) -> VoiceStore:
        return self.loader.store

    def _raise_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise SpkstreamError("The enrolment was cancelled. Nothing was stored.")

    def _map_people(
        self, function: Callable[[T], R], items: Sequence[T], names: Sequence[str], verb: str
    ) -> list[R]:
        """Apply `function` to `items` in threads. Results, errors and progress keep their order."""
        core_count = (os.cpu_count() or 1) - self.reserved_cores
        pool = ThreadPoolExecutor(max(1, min(core_count, MAX_WORKERS)))
        try:
            # A single item runs on the calling thread, where Ctrl-C interrupts it.
            results = pool.map(function, items) if len(items) > 1 else map(function, items)
            collected = []
            for index, name in enumerate(names):
                self.report(Progress(f"{verb} {name}", index / len(names)))
                collected.append(next(results))
            return collected
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _load_voices(
        self, people: Sequence[Person], report: ProgressCallback = ignore_progress
    ) -> dict[Person, Voice]:
        """Return the voices of `people`, building their caches.

        A voice that cannot be loaded is omitted, and its error goes to `report`.
        """
        self.loader.load_backends()  # before the threads share it

        def load_voice(person: Person) -> Voice | SpkstreamError:
            try:
                return self.loader.load_voice(person)
            except SpkstreamError as error:
                return error

        results = self._map_people(load_voice, people, [item.name for item in people], "Learning")
        voices = {}
        for person, result in zip(people, results, strict=True):
            if isinstance(result, SpkstreamError):
                report(Progress(str(result)))
            else:
                voices[person] = result
        return voices

    def _warm_caches(self, people: Sequence[Person]) -> None:
        """Build the caches of `people` now, so that the next start is fast."""
        self._load_voices(people, self.report)

    def _summarise_person(self, person: Person) -> Summary:
        return {
            "id": person.id,
            "name": person.name,
            "ignored": person.ignored,
            "speech_s": round(person.speech_s, 2),
            "recordings": len(person.recordings),
            "damaged": self.store.list_intact_recordings(person) != person.recordings,
        }
