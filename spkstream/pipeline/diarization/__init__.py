"""Who spoke when in a whole recording. Unlike a room, it may look ahead."""

from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.events import GUEST
from spkstream.pipeline.batch import BatchScorer
from spkstream.pipeline.diarization.clustering import cluster_segments
from spkstream.pipeline.diarization.segmentation import (
    SegmentationModel,
    WindowSegmenter,
    estimate_speaker_counts,
    merge_speaker_counts,
)
from spkstream.pipeline.diarization.timeline import SpeakerSegment, build_timeline
from spkstream.pipeline.recogniser import Recogniser

__all__ = ["SegmentationModel", "SpeakerSegment", "diarize"]

MAX_SILENT_SHARE, MIN_SINGLE_SHARE = 0.5, 0.7  # of a segment: to be labelled, and to be pooled


def diarize(
    recogniser: Recogniser,
    chunks: Iterable[FloatArray],
    segmentation_model: SegmentationModel | None = None,
) -> list[SpeakerSegment]:
    """Label 16 kHz audio. The result is sorted by start, and two speakers may overlap.

    Without `segmentation_model`, speech and overlap are detected as in a room.
    """
    scorer = BatchScorer(recogniser.model, is_utterance=False)
    segmenter = segmentation_model and WindowSegmenter(segmentation_model)
    for chunk in chunks:
        scorer.feed(chunk)
        if segmenter:
            segmenter.feed(chunk)
    results = scorer.finish()
    if segmenter:
        windows = segmenter.finish()
        counts, frame_count = merge_speaker_counts(windows), segmenter.frame_count
    else:
        counts = estimate_speaker_counts([result.segment for result in results])
        windows, frame_count = [], len(counts)
    shares = np.reshape([counts[slice(*r.segment.span)].mean(axis=0) for r in results], (-1, 3))
    is_speech = shares[:, 0] < MAX_SILENT_SHARE
    if not is_speech.any():
        return []
    results = [result for result, is_kept in zip(results, is_speech, strict=True) if is_kept]
    clustering = cluster_segments(
        recogniser.model, results, is_clean=shares[is_speech, 1] > MIN_SINGLE_SHARE
    )
    names = _name_clusters(recogniser, clustering.voices)
    speaker_counts = counts[:frame_count].argmax(axis=1)
    return _renumber_guests(recogniser, build_timeline(clustering, names, speaker_counts, windows))


def _renumber_guests(
    recogniser: Recogniser, segments: Sequence[SpeakerSegment]
) -> list[SpeakerSegment]:
    """The timeline may omit a cluster, or start it before its first segment."""
    policy = recogniser.policy
    guests = dict.fromkeys(s.speaker for s in segments if s.speaker not in policy.indices)
    guest_ids = dict(zip(guests, policy.generate_guest_ids(count(1)), strict=False))
    return [s._replace(speaker=guest_ids.get(s.speaker, s.speaker)) for s in segments]


def _name_clusters(recogniser: Recogniser, voices: Sequence[FloatArray]) -> list[str]:
    model, policy = recogniser.model, recogniser.policy
    names, guest_ids = [], policy.generate_guest_ids(count(1))
    for voice in voices:
        posterior = model.compute_posterior(model.compute_llrs(voice), model.strictness)
        name = policy.decide_speaker(posterior, policy.thresholds.utterance).speaker
        names.append(next(guest_ids) if name is None or name == GUEST else name)
    return names
