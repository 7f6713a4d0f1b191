"""Warnings about a stored enrolment. None of them refuses a voice."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.errors import SpkstreamError
from spkstream.pipeline.recogniser import Voice
from spkstream.voices import thresholds
from spkstream.voices.loading import BackendSet
from spkstream.voices.manifest import Recording
from spkstream.voices.requests import RECOMMENDED_SPEECH_S
from spkstream.voices.segments import SegmentScores, cut_segments, enrol_segment, score_segments
from spkstream.voices.speech_sample import Excerpt

SUFFICIENT_SPEECH_S = 10.0
SEGMENT_COUNT = 6


class EnrolmentWarning(NamedTuple):
    """A problem of one `kind`, with the recording at fault and the other person, if any."""

    kind: str
    text: str
    recording_id: str | None = None
    other_name: str | None = None


def review_enrolment(
    voice: Voice, sample: Sequence[Excerpt], others: Sequence[Voice] | None, backend_set: BackendSet
) -> list[EnrolmentWarning]:
    """Return the warnings about `voice`, whose speech is `sample`.

    Args:
        others: The other enrolled voices. None skips the checks that score speech, which are slow.
    """
    warnings = []
    if voice.speech_s < SUFFICIENT_SPEECH_S:
        text = (
            f"{voice.name} has only {voice.speech_s:.0f} s of speech, and will often be missed. "
            f"About {RECOMMENDED_SPEECH_S:.0f} s works better: enrol again to add more."
        )
        warnings.append(EnrolmentWarning("short", text))
    for recording, speech in sample:
        if measure_clipped_fraction(speech.audio) > thresholds.MAX_CLIPPED_FRACTION:
            text = (
                f"Recording {recording.label} of {voice.name} is clipped: it was too loud for the "
                "microphone. Record again with less gain or from further away, and remove it."
            )
            warnings.append(EnrolmentWarning("clipped", text, recording.id))
    if others is not None and (segments := cut_segments(sample, SEGMENT_COUNT)):
        with suppress(SpkstreamError):  # a scorer that needs more voices or more speech
            warnings += _compare_voices(voice, segments, others, backend_set)
    return warnings


def measure_clipped_fraction(audio: FloatArray) -> float:
    """Return the fraction of samples near the peak, which survives resampling and attenuation."""
    magnitudes = np.abs(audio)
    return float((magnitudes > 0.85 * np.quantile(magnitudes, 0.9995)).mean())


def _compare_voices(
    voice: Voice, segments: Sequence[Excerpt], others: Sequence[Voice], backend_set: BackendSet
) -> Iterator[EnrolmentWarning]:
    # `voice` was enrolled from every segment, so only a voice from one of them can test the rest.
    scores = score_segments(
        segments, [enrol_segment(segments[0], backend_set), *others], backend_set
    )
    if not voice.ignored and (recording := _find_second_voice(scores, backend_set)):
        text = (
            f"Recording {recording.label} of {voice.name} seems to hold a second voice, who could "
            f"then be named {voice.name}. Play it, and if so remove or move it."
        )
        yield EnrolmentWarning("second_voice", text, recording.id)
    medians = {key: np.median(rows, axis=0) for key, rows in scores.group_by_recording().items()}
    for column, other in enumerate(others, start=1):
        if voice.ignored and other.ignored:
            continue
        closest = max(medians, key=lambda recording: medians[recording][column])
        if medians[closest][column] > thresholds.SAME_VOICE_LLR:
            text = (
                f"{voice.name} sounds like the voice that is enrolled as {other.name}, in "
                f"recording {closest.label}. If it is {other.name}, move that recording or merge "
                "the two people, or neither will be named."
            )
            yield EnrolmentWarning("same_voice", text, closest.id, other.name)
        elif np.median(scores.llrs[:, column]) > thresholds.SIMILAR_VOICE_LLR:
            text = (
                f"{voice.name} and {other.name} sound alike, and may be confused. Unless they "
                "are one person, add speech to both, through the room's own microphone."
            )
            yield EnrolmentWarning("confusable", text, other_name=other.name)


def _find_second_voice(scores: SegmentScores, backend_set: BackendSet) -> Recording | None:
    """Return a recording with the minority speaker, if the segments have two speakers.

    Column 0 of `scores` is against the first segment. The segment least like the first must also
    reject the first.
    """
    segments, first_llrs = scores.segments, scores.llrs[:, 0]
    outlier = segments[int(first_llrs.argmin())]
    if first_llrs.min() > thresholds.SECOND_VOICE_LLR:
        return None
    outlier_voice = enrol_segment(outlier, backend_set)
    outlier_llrs = score_segments(segments, [outlier_voice], backend_set).llrs[:, 0]
    if outlier_llrs[0] >= thresholds.SECOND_VOICE_LLR:
        return None
    outlier_is_majority = (outlier_llrs > first_llrs).mean() > 0.5
    return (segments[0] if outlier_is_majority else outlier).recording
