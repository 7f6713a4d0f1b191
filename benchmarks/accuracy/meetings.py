"""Excerpts of real meetings, with overlap."""

from argparse import Namespace
from collections import Counter

import numpy as np

from benchmarks.accuracy.scoring import (
    BLOCK_S,
    Rows,
    build_activity,
    collect_posteriors,
    count_block_errors,
    format_block_errors,
    format_trials,
)
from benchmarks.corpus import list_directory
from benchmarks.experiment import Experiment
from benchmarks.simulator import Scene
from spkstream import Recogniser, Room, Voice, read_audio
from spkstream.audio.framing import FRAMES_PER_S, split_frames
from spkstream.evaluation.rttm import read_rttm
from spkstream.evaluation.trials import build_turn_trials

MIN_ENROLMENT_S, MIN_TURN_S = 3, 0.8


def _enrol_speakers(experiment: Experiment, scene: Scene) -> list[Voice]:
    """Enrol everyone who has `MIN_ENROLMENT_S` of speech without overlap in `scene`."""
    frames, activity = split_frames(scene.audio), build_activity(scene, 1 / FRAMES_PER_S)
    is_single = np.sum(list(activity.values()), axis=0) == 1
    speech = {name: frames[(mask & is_single)[: len(frames)]] for name, mask in activity.items()}
    return [
        experiment.enrol_voice(name, [selected.ravel()])
        for name, selected in speech.items()
        if len(selected) >= MIN_ENROLMENT_S * FRAMES_PER_S
    ]


def measure_meetings(experiment: Experiment, options: Namespace) -> Rows:
    """Consecutive pairs of excerpts are from one meeting; each gives the other's enrolment."""
    directory, trials, counts = experiment.corpus / "meetings", [], Counter[str]()
    paths = [path for path in list_directory(directory) if path.suffix == ".flac"]
    scenes = [Scene(read_audio(p), read_rttm(directory / "turns.rttm", p.stem)) for p in paths]
    for index, scene in enumerate(scenes[: options.size]):
        recogniser = Recogniser(experiment.backends, _enrol_speakers(experiment, scenes[index ^ 1]))
        posteriors = collect_posteriors(Room(recogniser), scene)
        speaker_counts = np.sum(list(build_activity(scene).values()), axis=0)
        segments = [
            segment
            for segment in scene.segments
            if segment.end - segment.start >= MIN_TURN_S
            and speaker_counts[round(segment.end / BLOCK_S) - 2] == 1
        ]
        trials += build_turn_trials(segments, posteriors, recogniser.names)
        counts.update(count_block_errors(scene, posteriors, recogniser.names))
    yield f"meetings: turns from {MIN_TURN_S} s that end without overlap", format_trials(trials)
    yield "meetings: all speech", format_block_errors(counts)
