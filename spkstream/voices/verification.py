"""The check before storing: reasons to ask for confirmation of an enrolment."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from spkstream.errors import SpkstreamError
from spkstream.pipeline.recogniser import Voice
from spkstream.voices import thresholds
from spkstream.voices.enrolment import PreparedEnrolment
from spkstream.voices.loading import BackendSet
from spkstream.voices.manifest import Person, Recording
from spkstream.voices.segments import cut_segments, score_segments
from spkstream.voices.speech_sample import read_sample

SEGMENT_COUNT = 3


def find_conflicts(
    enrolment: PreparedEnrolment,
    target: Person | None,
    voices: Mapping[Person, Voice],
    backend_set: BackendSet,
    *,
    allow_similar: bool,
) -> list[str]:
    """Return a sentence for each reason why `enrolment` may be a mistake.

    Args:
        target: The enrolled person whom it adds to, or None for a new person.
        voices: The enrolled voices, except those that cannot be loaded.
        allow_similar: Whether to accept speech that matches another person.
    """
    conflicts = []
    if target and enrolment.ignored and not target.ignored:
        conflicts.append(f"{target.name} is a member, and would be ignored from now on.")
    ignored = bool(target and target.ignored) if enrolment.ignored is None else enrolment.ignored
    others = {
        person: voice
        for person, voice in voices.items()
        if not (allow_similar or person == target or (ignored and person.ignored))
    }
    target_voice = voices.get(target) if target else None
    stored_ids = target.recording_ids if target else set()
    owners = {recording.id: person for person in others for recording in person.recordings}
    unseen = []
    for item in enrolment.recordings:
        if item.recording.id in stored_ids:
            continue
        if owner := owners.get(item.recording.id):
            conflicts.append(f"{_describe(item.recording)} is already enrolled as {owner.name}.")
        else:
            unseen.append(item)
    if others or target_voice:
        with suppress(SpkstreamError):  # a scorer that needs more voices or more speech
            unseen_enrolment = enrolment._replace(recordings=unseen, ignored=ignored)
            conflicts += _compare_speech(
                unseen_enrolment, target_voice, list(others.values()), backend_set
            )
    return conflicts


def _compare_speech(
    enrolment: PreparedEnrolment, target: Voice | None, others: list[Voice], backend_set: BackendSet
) -> Iterator[str]:
    segments = cut_segments(read_sample(enrolment.recordings), SEGMENT_COUNT)
    if not segments:
        return
    scores = score_segments(segments, [*others, target] if target else others, backend_set)
    mismatch_llr = (
        thresholds.MISMATCH_LLR if backend_set.network else thresholds.MISMATCH_WITHOUT_MODEL_LLR
    )
    for recording, llrs in scores.group_by_recording().items():
        medians = np.median(llrs, axis=0)
        best = int(medians.argmax())
        # Two people who sound alike both score high, so the other must also win by a margin.
        margin = medians[best] - medians[-1] if target else np.inf
        if medians[best] > thresholds.SAME_VOICE_LLR and margin > thresholds.SIMILAR_VOICE_LLR:
            yield f"{_describe(recording)} sounds like {others[best].name}, who is enrolled."
        # An ignored voice, such as a television, may be many speakers.
        elif target and not enrolment.ignored and llrs[:, -1].max() < mismatch_llr:
            yield f"{_describe(recording)} does not sound like {target.name}."


def _describe(recording: Recording) -> str:
    return f"The recording ({recording.source or recording.id})"
