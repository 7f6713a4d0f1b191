"""Short segments of enrolment speech, and their scores against voices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import FRAMES_PER_S, HOP_SAMPLES
from spkstream.audio.labelled import LabelledAudio
from spkstream.pipeline.recogniser import Voice
from spkstream.scorers.codebook import select_evenly
from spkstream.voices.comparing import SpeakerComparator
from spkstream.voices.loading import BackendSet
from spkstream.voices.manifest import Recording
from spkstream.voices.speech_sample import Excerpt

SEGMENT_FRAMES = 5 * FRAMES_PER_S // 2
MAX_RECORDINGS = 12
MIN_SEGMENTS_PER_RECORDING = 2


class SegmentScores(NamedTuple):
    """Segments, and their log-likelihood ratios `llrs` of shape (segments, voices)."""

    segments: Sequence[Excerpt]
    llrs: np.ndarray

    def group_by_recording(self) -> dict[Recording, np.ndarray]:
        """Return the rows of `llrs` for each recording."""
        recordings = [segment.recording for segment in self.segments]
        return {key: self.llrs[[item == key for item in recordings]] for key in recordings}


def cut_segments(sample: Sequence[Excerpt], target_count: int) -> list[Excerpt]:
    """Cut about `target_count` evenly spaced segments of about `SEGMENT_FRAMES` speech frames.

    Each recording contributes up to `MIN_SEGMENTS_PER_RECORDING` even beyond `target_count`. Of
    more than `MAX_RECORDINGS`, the first and the latest are used.
    """
    excerpts = [item for item in sample if item.speech.speech_mask.sum() >= SEGMENT_FRAMES // 2]
    excerpts = [*excerpts[:1], *excerpts[1:][1 - MAX_RECORDINGS :]]
    segments = []
    for recording, (audio, speech_mask) in excerpts:
        speech_frames = np.flatnonzero(speech_mask)
        groups = np.array_split(speech_frames, max(1, len(speech_frames) // SEGMENT_FRAMES))
        quota = max(MIN_SEGMENTS_PER_RECORDING, target_count // len(excerpts))
        for index in select_evenly(len(groups), quota):
            start, end = groups[index][0], groups[index][-1] + 1
            samples = audio[start * HOP_SAMPLES : end * HOP_SAMPLES]
            segments.append(Excerpt(recording, LabelledAudio(samples, speech_mask[start:end])))
    return segments


def score_segments(
    segments: Sequence[Excerpt], voices: Sequence[Voice], backend_set: BackendSet
) -> SegmentScores:
    """Score each of `segments` against each of `voices`. Neither may be empty."""
    comparator = SpeakerComparator(backend_set, voices)
    llrs = [comparator.compute_log_odds(segment.speech.audio) for segment in segments]
    return SegmentScores(segments, np.array(llrs))


def enrol_segment(segment: Excerpt, backend_set: BackendSet) -> Voice:
    """Return a temporary voice that is enrolled from `segment` alone."""
    return Voice(
        id=segment.recording.id,
        name=segment.recording.id,
        speaker_models={
            backend.name: backend.enrol_speaker([segment.speech])
            for backend in backend_set.backends
        },
        speech_s=int(segment.speech.speech_mask.sum()) / FRAMES_PER_S,
    )
