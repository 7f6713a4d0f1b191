"""Clusters guests' speech by guest id and by voice. Nothing here is written to disk."""

import secrets
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.pipeline.recogniser import Voice
from spkstream.voices.comparing import SpeakerComparator
from spkstream.voices.loading import EnrolmentSnapshot

MAX_CLUSTERS = 8
MAX_AUDIO_S = 30.0
STABLE_MODEL_S = 12.0  # a cluster's model is not refitted once it has this much speech
GUEST_ID_LIFETIME_S = 600.0
# Log odds against an impostor, which very few pairs of background speakers reach. Two people
# in one cluster are worse than two clusters for one person.
MATCH_LOG_ODDS = 3.0


class GuestKey(NamedTuple):
    scope: Hashable
    """Identifies the room, and the period within which its guest ids are unique."""
    guest_id: str


class Clip(NamedTuple):
    """The audio of one turn or command."""

    room: str
    time: float
    """Unix seconds."""
    audio: FloatArray
    """Shape (sample_count,), at 16 kHz: `lead_s` of room noise, then the speech."""
    lead_s: float
    overlaps: tuple[tuple[float, float], ...] = ()
    """The (start, end) seconds of `audio` in which someone else speaks too."""
    guest_key: GuestKey | None = None

    @property
    def speech(self) -> FloatArray:
        """The samples after the lead in which only this speaker is active."""
        first_sample = round(self.lead_s * SAMPLE_RATE)
        if not self.overlaps:
            return self.audio[first_sample:]
        mask = np.arange(len(self.audio)) >= first_sample
        for start_s, end_s in self.overlaps:
            mask[round(max(0, start_s) * SAMPLE_RATE) : round(max(0, end_s) * SAMPLE_RATE)] = False
        return self.audio[mask]

    def remove_overlaps(self) -> "Clip":
        lead = self.audio[: round(self.lead_s * SAMPLE_RATE)]
        return self._replace(audio=np.concatenate([lead, self.speech]), overlaps=())


@dataclass(frozen=True, eq=False)
class SpeakerCluster:
    id: str
    voice: Voice
    clips: tuple[Clip, ...]
    """Oldest first."""
    turn_count: int = 1

    @property
    def audio_s(self) -> float:
        return sum(len(clip.speech) for clip in self.clips) / SAMPLE_RATE

    def concatenate_speech(self) -> FloatArray:
        return np.concatenate([clip.speech for clip in self.clips])

    def summarise(self) -> dict[str, object]:
        return {
            "id": self.id,
            "turns": self.turn_count,
            "audio_s": round(self.audio_s, 1),
            "rooms": sorted({clip.room for clip in self.clips}),
            "last_heard": self.clips[-1].time,
        }

    def list_guest_ids(self, clip: Clip) -> set[str]:
        """Return this cluster's guest ids that are comparable with the one of `clip`."""
        return {
            other.guest_key.guest_id
            for other in self.clips
            if clip.guest_key
            and other.guest_key
            and other.guest_key.scope == clip.guest_key.scope
            and abs(other.time - clip.time) <= GUEST_ID_LIFETIME_S
        }


def add_clip(
    clusters: Sequence[SpeakerCluster], clip: Clip, snapshot: EnrolmentSnapshot
) -> list[SpeakerCluster]:
    """Return `clusters` with `clip` added, or unchanged if it matches an enrolled voice.

    Within a room, the guest id decides. Across rooms and time the voice does, and a clip that has
    one cluster's guest id and another's voice merges the two.
    """
    guest_ids = {cluster: cluster.list_guest_ids(clip) for cluster in clusters}
    guest_id = clip.guest_key and clip.guest_key.guest_id
    matches = [cluster for cluster in clusters if guest_id in guest_ids[cluster]]
    candidates = [cluster for cluster in clusters if not guest_ids[cluster]]
    if voices := [*(cluster.voice for cluster in candidates), *snapshot.recogniser.voices]:
        comparator = SpeakerComparator(snapshot.backend_set, voices)
        log_odds = comparator.compute_log_odds(clip.audio, clip.lead_s)
        if log_odds.max() >= MATCH_LOG_ODDS:
            if (best_index := int(log_odds.argmax())) >= len(candidates):
                return list(clusters)
            matches.append(candidates[best_index])
    others = [cluster for cluster in clusters if cluster not in matches]
    return insert_cluster(others, _merge_clusters(matches, clip, snapshot))


def insert_cluster(
    clusters: Sequence[SpeakerCluster], cluster: SpeakerCluster
) -> list[SpeakerCluster]:
    """Return the clusters by descending turn count, evicting the last of the others if full."""
    others = [other for other in clusters if other.id != cluster.id]
    return sorted([cluster, *others[: MAX_CLUSTERS - 1]], key=lambda other: -other.turn_count)


def filter_clips(
    clusters: Sequence[SpeakerCluster], predicate: Callable[[Clip], bool]
) -> list[SpeakerCluster]:
    """Keep the clips that satisfy `predicate`, and the clusters that still have any."""
    filtered = (replace(item, clips=tuple(filter(predicate, item.clips))) for item in clusters)
    return [cluster for cluster in filtered if cluster.clips]


def remove_enrolled(
    clusters: Sequence[SpeakerCluster], snapshot: EnrolmentSnapshot
) -> list[SpeakerCluster]:
    """Drop the clusters that are now identified as a member or an ignored voice."""

    def is_enrolled(cluster: SpeakerCluster) -> bool:
        speech = cluster.concatenate_speech()[-round(STABLE_MODEL_S * SAMPLE_RATE) :]
        answer = snapshot.recogniser.identify(speech)
        return answer.ignored or answer.speaker in snapshot.recogniser.names

    return [cluster for cluster in clusters if not is_enrolled(cluster)]


def _merge_clusters(
    clusters: Sequence[SpeakerCluster], clip: Clip, snapshot: EnrolmentSnapshot
) -> SpeakerCluster:
    """Join `clip` and `clusters`, keeping the latest `MAX_AUDIO_S`. There may be no clusters."""
    clips = [other for cluster in clusters for other in cluster.clips]
    clips = [*sorted(clips, key=lambda other: other.time), clip]
    while sum(len(other.speech) for other in clips) > MAX_AUDIO_S * SAMPLE_RATE:
        del clips[0]
    largest = max(clusters, key=lambda cluster: cluster.turn_count, default=None)
    if largest and largest.voice.speech_s >= STABLE_MODEL_S:
        voice = largest.voice
    else:
        recordings = [other.speech for other in clips]
        voice = Voice.learn("the voice", recordings, snapshot.backend_set.backends)
    turn_count = 1 + sum(cluster.turn_count for cluster in clusters)
    cluster_id = largest.id if largest else secrets.token_hex(3)
    return SpeakerCluster(cluster_id, voice, tuple(clips), turn_count)
