"""What the core reports. Times are seconds of a room's audio; the daemon adds the wall clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field

GUEST = "guest"


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """Who spoke: a name, `guest`, or None while the evidence is insufficient."""

    speaker: str | None
    posteriors: Mapping[str, float]
    """Each enrolled name and `guest`; they sum to 1."""
    ignored: bool = False
    """The guest is a voice that was enrolled to be ignored."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Posterior(Answer):
    """The running answer for the main speaker, ten times a second during speech."""

    t: float
    turn_id: int
    overlap: bool
    level_db: float
    """The turn's speech so far, noise subtracted, in dBFS."""
    snr_db: float
    speakers: tuple[str, ...] = ()
    """Everyone who is speaking now: names, and `guest`."""
    activity: Mapping[str, float] = field(default_factory=dict)
    """Each enrolled name and `guest`, to the probability that they are speaking now."""
    guest_id: str | None = None
    """Which of the room's recent guests is the main speaker, such as `guest-1`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn(Answer):
    """The final answer for a turn, exactly once. Turns of two speakers may overlap in time."""

    t: float
    turn_id: int
    start: float
    end: float
    level_db: float
    snr_db: float
    evidence: Mapping[str, Mapping[str, float]]
    """Scorer, then name, to its contribution to that person's log odds against a guest."""
    guest_id: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Present:
    """Enough evidence for presence, which needs more than a name does.

    Sent when a turn first has it, every few seconds from then, and just before that turn's `Turn`.
    `speaker` is a name or `guest`, never an ignored voice.
    """

    t: float
    turn_id: int
    speaker: str


Event = Posterior | Turn | Present
