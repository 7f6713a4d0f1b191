"""Pairs published answers with reference labels."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from spkstream.events import GUEST, Answer, Posterior
from spkstream.pipeline.diarization import SpeakerSegment
from spkstream.voices.names import normalise_name

COLLAR_S = 0.2  # an answer this soon after the end of a turn belongs to that turn
EMPTY_ANSWER = Answer(speaker=None, posteriors={})


class Trial(NamedTuple):
    reference: str
    """An enrolled name, or `guest`."""
    answer: Answer
    start: float
    """In seconds, like `end`."""
    end: float


def map_labels(labels: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """Map each reference label to one of the enrolled `names`, or to `guest`."""

    def normalise_label(label: str) -> str:
        return normalise_name(label.replace("_", " "))  # RTTM writes a space as an underscore

    by_key = {normalise_label(name): name for name in names}
    return {
        label: label if label in names else by_key.get(normalise_label(label), GUEST)
        for label in labels
    }


def select_posteriors(
    posteriors: Sequence[Posterior], start: float, end: float
) -> Sequence[Posterior]:
    """Return those of the time-ordered `posteriors` with `start < t <= end + COLLAR_S`."""
    first, last = (
        bisect_right(posteriors, t, key=attrgetter("t")) for t in (start, end + COLLAR_S)
    )
    return posteriors[first:last]


def build_turn_trials(
    segments: Sequence[SpeakerSegment], posteriors: Sequence[Posterior], names: Sequence[str]
) -> list[Trial]:
    """Pair each reference turn in `segments` with the last posterior published during it."""
    references = map_labels({segment.speaker for segment in segments}, names)
    trials = []
    for start, end, speaker in segments:
        answers = select_posteriors(posteriors, start, end)
        answer = answers[-1] if answers else EMPTY_ANSWER
        trials.append(Trial(references[speaker], answer, start, end))
    return trials
