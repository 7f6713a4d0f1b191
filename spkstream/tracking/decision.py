"""From probabilities to the names that users are told."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spkstream.events import GUEST, Answer
from spkstream.nn.layers import Array
from spkstream.nn.weights import load_weights
from spkstream.tracking.fusion import get_fit_key
from spkstream.tracking.model import EnrolledSpeaker, compute_softmax

MIN_POSTERIOR = 0.55
STABLE_LEAD_BLOCKS = 4
POOLED_WEIGHT = 0.25  # of a turn's pooled speech, beside the mean of its segments' answers
_POSTERIOR_FLOOR = 1e-4


class Thresholds(NamedTuple):
    """`training.thresholds` searches for them on held-back speakers."""

    utterance: float
    """The posterior that names a command or a file."""
    name: float
    """The result of `compute_confidence` that names a live speaker at once."""
    hold: float
    """The same, for a member who has led for `STABLE_LEAD_BLOCKS` or is already named."""
    rival_weight: float
    """The cost of confusing two members, relative to that of naming a guest."""
    activity: float
    """The activity that lists a speaker beside the main one."""
    presence_llr: float
    """The LLR of a turn against the enrolment alone that makes a member present."""
    guest_presence_llr: float
    """The highest such LLR over all members at which a guest is present."""
    adaptation_llr: float
    """The LLR from which a turn is learnt into the member's voice."""


class Lead(NamedTuple):
    """The speaker with the highest posterior, and for how many consecutive blocks."""

    speaker_index: int = -1
    block_count: int = 0


def load_thresholds(fusion_names: Sequence[str]) -> Thresholds:
    """A mix that has no thresholds of its own gets the strictest that were found."""
    fits = load_weights("thresholds")
    return Thresholds(*fits.get(get_fit_key("thresholds", fusion_names), fits["default"]).tolist())


def compute_confidence(best: Array, guest: Array, rival_weight: Array) -> Array:
    """Return the posterior `best` of a member, with the other members' at `rival_weight`.

    At a change of speaker the doubt is mostly between members, and lasts a block or two.
    """
    confidence = best / (best + guest + rival_weight * (1 - best - guest) + 1e-12)
    return confidence * (best >= MIN_POSTERIOR)


def _decide_answer(
    posteriors: dict[str, float], is_ignored: bool, threshold: float, rival_weight: float
) -> Answer:
    """`is_ignored` is whether a guest would be an ignored voice."""
    best = max(posteriors, key=posteriors.__getitem__)
    if best == GUEST:
        is_decided = posteriors[GUEST] >= MIN_POSTERIOR
    else:
        confidence = compute_confidence(posteriors[best], posteriors[GUEST], rival_weight)
        is_decided = confidence >= threshold
    speaker = best if is_decided else None
    return Answer(speaker=speaker, posteriors=posteriors, ignored=speaker == GUEST and is_ignored)


class DecisionPolicy:
    """Ignored speakers count as the guest. A probability array has the guest last."""

    def __init__(self, speakers: Sequence[EnrolledSpeaker], thresholds: Thresholds) -> None:
        self.thresholds = thresholds
        self.indices = {s.name: index for index, s in enumerate(speakers) if not s.ignored}
        self.ignored_indices = [index for index, s in enumerate(speakers) if s.ignored]

    def generate_guest_ids(self, numbers: Iterable[int]) -> Iterator[str]:
        """Yield `guest-1` and so on, skipping any that is a member's name."""
        names = {name.casefold() for name in self.indices}
        return (guest_id for number in numbers if (guest_id := f"{GUEST}-{number}") not in names)

    def decide_speaker(
        self, posterior: np.ndarray, threshold: float, rival_weight: float = 1
    ) -> Answer:
        probabilities = posterior.tolist()
        ignored = sum(probabilities[index] for index in self.ignored_indices)
        posteriors = {name: probabilities[index] for name, index in self.indices.items()}
        posteriors[GUEST] = probabilities[-1] + ignored
        return _decide_answer(posteriors, ignored > probabilities[-1], threshold, rival_weight)

    def decide_turn(self, segments: Sequence[tuple[float, Answer]], pooled: np.ndarray) -> Answer:
        """Return the answer for a whole turn: a weighted geometric mean of posteriors.

        Args:
            segments: The frame count and the answer of each of its segments. The last alone would
                not do, since it is often short, or holds the start of the next voice.
            pooled: The posterior of all its speech, against the enrolments.
        """
        scale = (1 - POOLED_WEIGHT) / sum(frame_count for frame_count, _ in segments)
        weights = np.array([*(frame_count * scale for frame_count, _ in segments), POOLED_WEIGHT])
        answers = [*(answer for _, answer in segments), self.decide_speaker(pooled, 1)]
        rows = np.array([list(answer.posteriors.values()) for answer in answers])
        mean = compute_softmax(weights @ np.log(rows + _POSTERIOR_FLOOR))
        posteriors = dict(zip(answers[0].posteriors, mean.tolist(), strict=True))
        votes = [1 if a.ignored else -1 if a.speaker == GUEST else 0 for a in answers]
        is_ignored, thresholds = bool(weights @ votes > 0), self.thresholds
        return _decide_answer(posteriors, is_ignored, thresholds.hold, thresholds.rival_weight)

    def decide_live_speaker(self, posterior: np.ndarray, lead: Lead) -> tuple[Answer, Lead]:
        """Return the answer for one block, and the `lead` for the next.

        A guest's first blocks often resemble whoever spoke before, so a new lead needs more.
        """
        thresholds, index = self.thresholds, int(posterior.argmax())
        block_count = lead.block_count if index == lead.speaker_index else 0
        threshold = thresholds.hold if block_count >= STABLE_LEAD_BLOCKS else thresholds.name
        answer = self.decide_speaker(posterior, threshold, thresholds.rival_weight)
        if answer.speaker in self.indices:
            return answer, Lead(index, STABLE_LEAD_BLOCKS)
        return answer, Lead(index, block_count + 1 if posterior[index] >= MIN_POSTERIOR else 0)

    def list_speakers(
        self, activity: np.ndarray, main: str | None
    ) -> tuple[tuple[str, ...], dict[str, float]]:
        """Return everyone who is speaking, with `main` first, and the activity of each name."""
        probabilities = activity.tolist()
        by_name = {name: probabilities[index] for name, index in self.indices.items()}
        by_name[GUEST] = max(probabilities[index] for index in (*self.ignored_indices, -1))
        active = [name for name, value in by_name.items() if value >= self.thresholds.activity]
        return tuple(dict.fromkeys([main, *active] if main else active)), by_name
