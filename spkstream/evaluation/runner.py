"""Runs a user's labelled audio through the pipeline."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from spkstream.audio.framing import SAMPLE_RATE
from spkstream.codec.decoding import decode_recording
from spkstream.errors import SpkstreamError
from spkstream.evaluation.rttm import read_rttm
from spkstream.evaluation.trials import Trial, build_turn_trials, map_labels
from spkstream.events import GUEST, Posterior, Turn
from spkstream.pipeline.diarization import SpeakerSegment
from spkstream.pipeline.recogniser import Recogniser
from spkstream.pipeline.room import Room
from spkstream.pipeline.utterance import Utterance
from spkstream.progress import Progress, ProgressCallback
from spkstream.voices.audio_files import list_files_by_speaker


class EvaluationResult(NamedTuple):
    trials: Sequence[Trial]
    hypothesis: Sequence[SpeakerSegment]
    guest_labels: Sequence[str]
    """The reference labels that match no enrolled name."""


def _list_guest_labels(labels: Iterable[str], names: Sequence[str]) -> list[str]:
    return sorted(label for label, name in map_labels(labels, names).items() if name == GUEST)


def evaluate_directory(
    recogniser: Recogniser, directory: Path, report: ProgressCallback
) -> EvaluationResult:
    """Identify each file of each speaker's subdirectory. The trials' times are consecutive."""
    paths_by_label = list_files_by_speaker(directory)
    references, trials, end = map_labels(paths_by_label, recogniser.names), [], 0.0
    files = [(label, path) for label, paths in paths_by_label.items() for path in paths]
    for index, (label, path) in enumerate(files):
        report(Progress(path.name, index / len(files)))
        utterance, start = Utterance(recogniser), end
        for chunk in decode_recording(path, str(path)):
            utterance.feed(chunk)
            end += len(chunk) / SAMPLE_RATE
        trials.append(Trial(references[label], utterance.finish(), start, end))
    hypothesis = [
        SpeakerSegment(t.start, t.end, t.answer.speaker) for t in trials if t.answer.speaker
    ]
    return EvaluationResult(trials, hypothesis, _list_guest_labels(references, recogniser.names))


def evaluate_recording(
    recogniser: Recogniser, recording: Path, rttm: Path, report: ProgressCallback
) -> EvaluationResult:
    """Stream `recording` through a room, with one trial for each segment in `rttm`."""
    segments, room, events = read_rttm(rttm, recording.stem), Room(recogniser), []
    for chunk in decode_recording(recording, str(recording)):
        report(Progress(recording.name, min(1.0, room.t / (segments[-1].end + 1))))
        events += room.feed(chunk)
    events += room.flush()
    if segments[-1].start > room.t:
        raise SpkstreamError(
            f"{rttm} has a turn at {segments[-1].start:g} s, but {recording} ends at {room.t:g} s. "
            "Check that they belong together, and that the times are in seconds."
        )
    posteriors = [event for event in events if isinstance(event, Posterior)]
    turns = [event for event in events if isinstance(event, Turn)]
    return EvaluationResult(
        build_turn_trials(segments, posteriors, recogniser.names),
        [SpeakerSegment(turn.start, turn.end, turn.speaker) for turn in turns if turn.speaker],
        _list_guest_labels({segment.speaker for segment in segments}, recogniser.names),
    )
