"""Recent turns in every room, and which room heard the same speech best. It has no clock."""

from typing import NamedTuple

from spkstream.protocol.messages import Posterior, Turn

LOCAL_NODE = ""
MAX_OBSERVATIONS = 1024
COMPARISON_WINDOW_S = 3.0  # the end of a turn tells where its speaker is now
MAX_SKEW_S = 1.0  # a camera's audio can arrive this much later than a microphone's
MIN_SHARED_FRACTION = 2 / 3  # of the window, for two turns to count as the same speech
MAX_SNR_DB = 30.0  # a higher SNR shows only that a microphone gates its noise
HYSTERESIS_DB = 1.5  # keeps a person between two microphones from alternating


class RoomAddress(NamedTuple):
    node: str
    """Another daemon's name on the broker, or `LOCAL_NODE`."""
    room: str


class TurnObservation(NamedTuple):
    """A turn so far, with its times on the clock that all rooms share."""

    site: RoomAddress
    turn_id: int
    speaker: str | None
    start_s: float
    end_s: float
    nearness_db: float
    media_playing: bool = False


def compute_nearness_db(turn: Posterior | Turn) -> float:
    """Average level and SNR: level is biased where gains differ, and SNR where noise does."""
    return (turn.level_db + min(turn.snr_db, MAX_SNR_DB)) / 2


def get_likely_speaker(turn: Posterior | Turn) -> str | None:
    """Return the decision, else any speaker above 0.5. It counts only if another room is sure."""
    likely_names = (name for name, probability in turn.posteriors.items() if probability > 0.5)
    return turn.speaker or next(likely_names, None)


class ObservationIndex:
    def __init__(self) -> None:
        self._observations: dict[tuple[RoomAddress, int], TurnObservation] = {}

    def get(self, site: RoomAddress, turn_id: int) -> TurnObservation | None:
        return self._observations.get((site, turn_id))

    def add(self, observation: TurnObservation) -> None:
        """Insert or replace `observation`, evicting the least recently updated one if full."""
        key = observation.site, observation.turn_id
        self._observations.pop(key, None)
        self._observations[key] = observation
        if len(self._observations) > MAX_OBSERVATIONS:
            del self._observations[next(iter(self._observations))]

    def find_nearest(
        self,
        reference: TurnObservation,
        speaker: str | None,
        time_s: float,
        previous_site: RoomAddress | None,
    ) -> TurnObservation:
        """Return the observation of the same speech as `reference` with the highest nearness.

        Args:
            reference: It is always a candidate.
            speaker: Other rooms count only if they heard this speaker. None accepts anyone.
            time_s: Speech after this shared-clock time is not compared.
            previous_site: Where the speaker was last placed. It gains `HYSTERESIS_DB`.
        """
        end_s = min(time_s, reference.end_s)
        start_s = max(reference.start_s, end_s - COMPARISON_WINDOW_S)

        def is_same_speech(other: TurnObservation) -> bool:
            shared_s = min(other.end_s, end_s + MAX_SKEW_S) - max(
                other.start_s, start_s - MAX_SKEW_S
            )
            return (
                other.site != reference.site
                and speaker in (None, other.speaker)
                and shared_s >= (end_s - start_s) * MIN_SHARED_FRACTION
            )

        return max(
            [reference, *filter(is_same_speech, self._observations.values())],
            key=lambda other: other.nearness_db + HYSTERESIS_DB * (other.site == previous_site),
        )
