"""Collects guests' speech for "Who was that?", while it is enabled, in memory only."""

import logging
import time
from collections.abc import Callable
from functools import partial

from spkstream.audio.framing import SAMPLE_RATE
from spkstream.daemon.enrolment_manager import EnrolmentManager
from spkstream.daemon.memory import trim_heap
from spkstream.daemon.queues import DropOldestQueue
from spkstream.errors import SpkstreamError
from spkstream.runtime.threads import WorkerThread
from spkstream.voices.loading import EnrolmentSnapshot
from spkstream.voices.unknown import Clip, SpeakerCluster, add_clip, filter_clips, remove_enrolled

MIN_UNKNOWN_S = 1.5
UNKNOWN_RETENTION_S = 1800.0
QUEUE_SIZE = 8  # clips
log = logging.getLogger(__name__)


class UnknownVoices:
    def __init__(self, enrolments: EnrolmentManager) -> None:
        self.clusters: list[SpeakerCluster] = []
        self.collecting = False
        self.revision = 0
        self._enrolments = enrolments
        self._backend_version = enrolments.snapshot.backend_set.version
        # None requests only a comparison of the clusters with the enrolled voices.
        self._queue: DropOldestQueue[Clip | None] = DropOldestQueue(QUEUE_SIZE)
        self._snapshot_time = 0.0
        self._needs_comparison = False
        # Incremented by each deletion, so that work in progress cannot restore what was deleted.
        self._generation = 0
        enrolments.listeners.append(self._on_snapshot)

    def inherit_state(self, previous: "UnknownVoices") -> None:
        self.collecting = previous.collecting
        if self._backend_version == previous._backend_version:
            self.clusters = previous.clusters

    def get_cluster(self, cluster_id: str) -> SpeakerCluster:
        for cluster in self.clusters:
            if cluster.id == cluster_id:
                return cluster
        raise SpkstreamError(f"There is no unknown voice {cluster_id!r}. It may have expired.")

    def set_collecting(self, on: bool) -> None:
        self.collecting = on
        self.revision += 1
        if not on:
            self.delete_clips(lambda clip: True)

    def submit(self, clip: Clip) -> None:
        """Queue a guest's `clip` for clustering, if it has `MIN_UNKNOWN_S` of their speech."""
        if self.collecting and len(clip.speech) >= MIN_UNKNOWN_S * SAMPLE_RATE:
            self._queue.put(clip.remove_overlaps())

    def delete_cluster(self, cluster_id: str) -> None:
        self._generation += 1
        self._set_clusters([cluster for cluster in self.clusters if cluster.id != cluster_id])

    def delete_clips(self, predicate: Callable[[Clip], bool]) -> None:
        """Delete the clips that satisfy `predicate`, whether clustered or still queued."""
        self._generation += 1
        self._queue.discard(lambda clip: clip is not None and predicate(clip))
        self._set_clusters(filter_clips(self.clusters, lambda clip: not predicate(clip)))

    def expire_clips(self, now: float) -> None:
        """`now` is Unix time. The age is absolute, so setting the clock back extends nothing."""

        def is_expired(clip: Clip) -> bool:
            return abs(now - clip.time) > UNKNOWN_RETENTION_S

        if any(is_expired(clip) for cluster in self.clusters for clip in cluster.clips):
            self.delete_clips(is_expired)

    async def cluster_clips_forever(self) -> None:
        with WorkerThread("unknown voices") as worker:
            while True:
                await self._process(await self._queue.get(), worker)
                await worker.call(trim_heap)

    async def _process(self, clip: Clip | None, worker: WorkerThread) -> None:
        if clip:
            await self._update_clusters(partial(add_clip, clip=clip), worker)
            # A turn that ended before an enrolment was scored without that person's voice.
            self._needs_comparison |= clip.time <= self._snapshot_time
        while self._needs_comparison:
            self._needs_comparison = False
            if not await self._update_clusters(remove_enrolled, worker):
                self._needs_comparison = True

    async def _update_clusters(
        self, update: Callable[..., list[SpeakerCluster]], worker: WorkerThread
    ) -> bool:
        """Run `update` off the loop. Returns False if a deletion made its result obsolete."""
        generation, snapshot = self._generation, self._enrolments.snapshot
        try:
            clusters = await worker.call(partial(update, self.clusters, snapshot=snapshot))
        except SpkstreamError:  # the clip has too little speech
            return True
        except Exception:
            log.exception("Clustering an unknown voice failed.")
            return True
        if generation == self._generation:
            self._set_clusters(clusters)
        return generation == self._generation

    def _set_clusters(self, clusters: list[SpeakerCluster]) -> None:
        self.clusters = clusters
        self.revision += 1

    def _on_snapshot(self, snapshot: EnrolmentSnapshot) -> None:
        if snapshot.backend_set.version != self._backend_version:  # the models are incompatible
            self._backend_version = snapshot.backend_set.version
            self.delete_clips(lambda clip: True)
        if self.collecting:
            self._snapshot_time, self._needs_comparison = time.time(), True
            self._queue.put(None)
