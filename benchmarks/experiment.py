"""The speakers, simulator and recognisers that the in-process benchmarks share."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from benchmarks.corpus import Speaker, read_adults, read_arabic_speakers, read_children
from benchmarks.simulator import (
    ENROLMENT_SAMPLES,
    HOME_STYLE,
    ConversationStyle,
    HomeSimulator,
    Scene,
)
from spkstream import Recogniser, Room, Voice
from spkstream.audio.framing import FloatArray
from spkstream.events import Event
from spkstream.scorers.catalogue import choose
from spkstream.scorers.network import SpeakerNetwork

T = TypeVar("T")
MAX_ADULT_COUNT = 40
MEMBER_COUNT, GUEST_COUNT = 5, 3
HOME_DURATION_S = 120


def process_audio(room: Room, audio: FloatArray) -> list[Event]:
    return room.feed(audio) + room.flush()


def filter_events(events: Sequence[Event], event_type: type[T]) -> list[T]:
    return [event for event in events if isinstance(event, event_type)]


def measure_cpu_s(function: Callable[[], T]) -> tuple[T, float]:
    """Return the result of `function`, and the CPU seconds of all threads during the call."""
    start_s = time.process_time()
    result = function()
    return result, time.process_time() - start_s


class Experiment:
    """Reads each part of `corpus` on first use, and enrols each recording once.

    Args:
        corpus: A directory laid out as in docs/papers.md.
        model: The speaker model, or None for the built-in scorers only.
        adult_count: The maximum number of adults to read.
    """

    def __init__(self, corpus: Path, model: Path | None, adult_count: int = MAX_ADULT_COUNT):
        self.corpus, self._adult_count = corpus, adult_count
        self.network = SpeakerNetwork(model) if model else None
        self.backends = choose(network=self.network)
        self._voices: dict[tuple[str, int], Voice] = {}

    @cached_property
    def simulator(self) -> HomeSimulator:
        return HomeSimulator(self.corpus)

    @cached_property
    def adults(self) -> list[Speaker]:
        return read_adults(self.corpus, self._adult_count)

    @cached_property
    def children(self) -> list[Speaker]:
        return read_children(self.corpus)

    @cached_property
    def arabic_speakers(self) -> list[Speaker]:
        return read_arabic_speakers(self.corpus)

    def enrol_voice(self, name: str, recordings: Sequence[FloatArray]) -> Voice:
        key = name, hash(tuple(audio.tobytes() for audio in recordings))
        if key not in self._voices:
            self._voices[key] = Voice.learn(name, recordings, self.backends)
        return self._voices[key]

    def build_recogniser(
        self, members: Sequence[Speaker], scorer_names: Sequence[str] = ()
    ) -> Recogniser:
        """Enrol `members` from 20 s each. `scorer_names` is a subset of the default scorers."""
        voices = [self.enrol_voice(m.name, [m.enrolment[:ENROLMENT_SAMPLES]]) for m in members]
        backends = choose(scorer_names, network=self.network) if scorer_names else self.backends
        return Recogniser(backends, voices)

    def simulate_homes(
        self, count: int, member_count: int = MEMBER_COUNT, style: ConversationStyle = HOME_STYLE
    ) -> list[tuple[list[Speaker], Scene]]:
        """Return each home's members, and two minutes of up to five of them with three guests."""
        homes = []
        for _ in range(count):
            speakers = self.simulator.draw_items(self.adults, GUEST_COUNT + member_count)
            present = speakers[: GUEST_COUNT + MEMBER_COUNT]
            scene = self.simulator.simulate_conversation(present, HOME_DURATION_S, style)
            homes.append((speakers[GUEST_COUNT:], scene))
        return homes
