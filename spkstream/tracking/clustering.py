"""Online clustering of a room's recent speech. It is in memory only, and holds no audio.

A cluster is one voice. Its identity comes from all its speech, pooled and scored against the
enrolments and the voices that users corrected, so a wrong decision never feeds back.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.tracking.model import ScoringModel
from spkstream.tracking.statistics import FRAME_COUNT

RETENTION_S = 600.0
MAX_CLUSTERS, MAX_CLUSTER_FRAMES = 20, 3000
MIN_NEW_CLUSTER_FRAMES = 45
MERGE_LLR = 3.0
SAME_GUEST_PROBABILITY = 0.8
NEW_VOICE_PRIOR = 0.3
MIN_CHANGE_PRIOR = 0.05
MAX_LLR = 12.0
# The enrolment and a corrected voice share errors, and one corrected turn may be atypical.
CORRECTION_WEIGHT, CORRECTION_LLRS = 0.7, (-2, 8)
ROW_MULTIPLE, NEW_VOICE = 32, -1
PRIOR_SPEECH_FRAMES, MAX_HEARD_FRAMES = 300, 5000  # for `speech_shares`


@dataclass(eq=False)
class SpeakerCluster:
    statistics: FloatArray
    updated_s: float
    llrs: FloatArray = field(init=False)
    """(speakers,), from the enrolments."""
    posterior: np.ndarray = field(init=False)
    """(speakers + 1,), from those and from users' corrections."""
    is_guest: bool = False
    """A user's correction marked it so."""
    guest_id: str | None = None
    merged_into: "SpeakerCluster | None" = None

    def resolve(self) -> "SpeakerCluster":
        return self.merged_into.resolve() if self.merged_into else self


class Reference(NamedTuple):
    """A voiceprint of known identity: an adapted voice, or a turn corrected to a guest."""

    voiceprint: FloatArray
    speaker: int
    is_corrected: bool = False
    """It holds a recent turn that a user corrected to this member."""


def assign_segment(priors: np.ndarray, llrs: np.ndarray) -> np.ndarray:
    """Return the probability that a segment belongs to each row of a `ClusterMemory`."""
    odds = priors * np.exp(np.minimum(llrs, MAX_LLR))
    return odds / odds.sum(axis=-1, keepdims=True)


class ClusterMemory:
    """Its public arrays have a row for each cluster, and then one for each reference.

    They are padded to a multiple of `ROW_MULTIPLE`, so that those of different rooms can be
    stacked. The last row is always padding, and stands for a new voice.
    """

    def __init__(self, model: ScoringModel) -> None:
        self._model = model
        self.clusters: list[SpeakerCluster] = []
        self.previous: SpeakerCluster | None = None
        """The cluster of the last closed segment."""
        self._references: Sequence[Reference] = ()
        self.rebuild_tables()

    def set_references(self, references: Sequence[Reference]) -> None:
        self._references = references
        self.rebuild_tables()

    def compute_priors(self, change_probability: float) -> np.ndarray:
        """Return a segment's prior for each row, from the segmenter's `change_probability`."""
        if not self.previous:
            return self.priors
        change = max(change_probability, MIN_CHANGE_PRIOR)
        priors = self.priors * change
        priors[self.clusters.index(self.previous)] += 1 - change
        return priors

    def find_cluster(self, assignment: np.ndarray) -> tuple[SpeakerCluster | None, float]:
        """Return the likeliest cluster, and its probability against the others and a new voice."""
        if not self.clusters:
            return None, 0.0
        probabilities = assignment[: len(self.clusters)].tolist()
        highest, total = max(probabilities), sum(probabilities) + float(assignment[NEW_VOICE])
        return self.clusters[probabilities.index(highest)], highest / total

    def add_segment(
        self, statistics: FloatArray, assignment: np.ndarray, now_s: float, *, is_clean: bool
    ) -> SpeakerCluster | None:
        """Return the closed segment's cluster. Unless it `is_clean`, it changes no cluster.

        It starts a cluster, which merges on voiceprints alone. The prior in `assignment` would put
        a missed change of speaker into the previous voice, for as long as that cluster lasts.
        """
        likeliest, probability = self.find_cluster(assignment)
        if not is_clean or statistics[FRAME_COUNT] < MIN_NEW_CLUSTER_FRAMES:
            self.previous = likeliest if probability > 0.5 else None
            return self.previous
        cluster = SpeakerCluster(statistics.copy(), now_s)
        cluster.is_guest = bool(assignment @ self.guest_marks > 0.5)
        if likeliest and probability >= SAME_GUEST_PROBABILITY:
            cluster.guest_id = likeliest.guest_id
        self.clusters.append(cluster)
        while merged := self._merge_nearest(cluster):
            cluster = merged
        if len(self.clusters) > MAX_CLUSTERS:
            self.clusters.remove(min(self.clusters[:-1], key=lambda c: _rank_cluster(c, now_s)))
        self.previous = cluster
        cluster.statistics *= min(1, MAX_CLUSTER_FRAMES / cluster.statistics[FRAME_COUNT])
        cluster.llrs = self._model.compute_llrs(cluster.statistics)
        self.rebuild_tables()
        return cluster

    def remove_clusters(self, before_s: float) -> None:
        """Forget the clusters that were last updated before `before_s`."""
        if any(cluster.updated_s < before_s for cluster in self.clusters):
            self.clusters = [cluster for cluster in self.clusters if cluster.updated_s >= before_s]
            self.previous = None
            self.rebuild_tables()

    def rebuild_tables(self) -> None:
        """Call it after changing a cluster's `is_guest`."""
        model, clusters, references = self._model, self.clusters, self._references
        guest = len(model.speakers)
        voiceprints = [c.statistics for c in clusters] + [r.voiceprint for r in references]
        row_count = (len(voiceprints) // ROW_MULTIPLE + 1) * ROW_MULTIPLE
        self.table = model.build_voiceprint_table(voiceprints, row_count)
        self._identify_clusters()
        self.memberships = np.zeros((4, row_count, guest + 1))
        """How each row relates to each speaker. In order:

        - identities: the posterior of each row;
        - masses: how far each row stands for each speaker;
        - prototypes: for each speaker, weights that select the row which is most surely theirs;
        - adapted voices: 1 at each. Such a row is from another time, so no rival to a cluster.
        """
        identities, masses, prototypes, adapted = self.memberships
        self.guest_marks = np.zeros(row_count)
        """1 for each row that a user marked as a guest, else 0."""
        for row, cluster in enumerate(clusters):
            if cluster.is_guest:
                identities[row, guest] = self.guest_marks[row] = 1
            else:
                identities[row] = cluster.posterior
        frame_counts = self.table.voiceprints[:, FRAME_COUNT]
        heard = frame_counts @ identities
        heard *= MAX_HEARD_FRAMES / max(MAX_HEARD_FRAMES, heard.sum())
        self.heard_frames = float(heard.sum())
        heard += PRIOR_SPEECH_FRAMES * np.exp(model.log_prior)
        self.speech_shares = heard / heard.sum()
        """Each speaker's share of the recent speech, as a prior for who speaks next."""
        reliabilities = frame_counts / (frame_counts + 150)
        for row, reference in enumerate(references, len(clusters)):
            if reference.speaker == guest:
                identities[row, guest] = self.guest_marks[row] = 1
            else:
                adapted[row, reference.speaker], reliabilities[row] = 1, 0
        total = reliabilities.sum(dtype=float) + 1e-9
        self.priors = reliabilities * ((1 - NEW_VOICE_PRIOR) / total)
        self.priors[NEW_VOICE] = NEW_VOICE_PRIOR
        masses[:] = identities * reliabilities[:, None]
        self.familiarities = masses.max(axis=0)
        odds = masses * np.minimum(1 / (1.001 - identities), 300)
        prototypes[:] = odds * (self.familiarities / (odds.sum(axis=0) + 1e-9))

    def _identify_clusters(self) -> None:
        """A cluster's match with a corrected voice is evidence, beside that with the enrolment."""
        model, clusters = self._model, self.clusters
        if not clusters:
            return
        llrs = np.array([cluster.llrs for cluster in clusters])
        corrected = {
            row: reference.speaker
            for row, reference in enumerate(self._references, len(clusters))
            if reference.is_corrected
        }
        if corrected:
            statistics = np.array([cluster.statistics for cluster in clusters])
            matches = model.compare_voiceprints(statistics, self.table)[:, list(corrected)]
            llrs[:, list(corrected.values())] += CORRECTION_WEIGHT * matches.clip(*CORRECTION_LLRS)
        for cluster, posterior in zip(clusters, model.compute_posterior(llrs), strict=True):
            cluster.posterior = posterior

    def _merge_nearest(self, cluster: SpeakerCluster) -> SpeakerCluster | None:
        """Return the cluster that now holds `cluster`, or None if no other is the same voice."""
        others = [other for other in self.clusters if other is not cluster]
        if not others:
            return None
        table = self._model.build_voiceprint_table([other.statistics for other in others])
        llrs = self._model.compare_voiceprints(cluster.statistics, table)
        if llrs.max() < MERGE_LLR:
            return None
        kept, removed = sorted((cluster, others[llrs.argmax()]), key=self.clusters.index)
        kept.statistics, kept.updated_s = kept.statistics + removed.statistics, cluster.updated_s
        kept.is_guest = kept.is_guest or removed.is_guest
        kept.guest_id, removed.merged_into = kept.guest_id or removed.guest_id, kept
        self.clusters.remove(removed)
        return kept


def _rank_cluster(cluster: SpeakerCluster, now_s: float) -> tuple[bool, float]:
    """The lowest is evicted first: one that is small and old."""
    return cluster.is_guest, cluster.statistics[FRAME_COUNT] / (30 + now_s - cluster.updated_s)
