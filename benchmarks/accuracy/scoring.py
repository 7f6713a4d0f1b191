"""Scores a room's events against a scene's reference labels, by turn and by block."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import binary_dilation

from benchmarks.experiment import filter_events, process_audio
from benchmarks.simulator import Scene
from spkstream import Recogniser, Room
from spkstream.audio.framing import BLOCK_SAMPLES, SAMPLE_RATE, BoolArray
from spkstream.evaluation.metrics import compute_error_rates
from spkstream.evaluation.trials import Trial, build_turn_trials
from spkstream.events import Posterior

Rows = Iterator[tuple[str, str]]
"""A label and its formatted figures."""
BLOCK_S = BLOCK_SAMPLES / SAMPLE_RATE
COLLAR_BLOCKS = 3  # a name this close to its speaker's speech is not wrong


def collect_posteriors(room: Room, scene: Scene) -> list[Posterior]:
    return filter_events(process_audio(room, scene.audio), Posterior)


def run_turn_trials(recogniser: Recogniser, scene: Scene) -> list[Trial]:
    """Return one trial for each turn of `scene`, in a new room."""
    posteriors = collect_posteriors(Room(recogniser), scene)
    return build_turn_trials(scene.segments, posteriors, recogniser.names)


def format_trials(trials: Sequence[Trial]) -> str:
    rates = compute_error_rates(trials).items()
    figures = (f"{name.replace('_', ' ')} {rate:.1f}%" for name, rate in rates if rate is not None)
    return f"{len(trials)} turns: {', '.join(figures)}"


def build_activity(scene: Scene, step_s: float = BLOCK_S) -> dict[str, BoolArray]:
    """Return each speaker's reference activity, with one flag for each `step_s`."""
    step_count = round(len(scene.audio) / SAMPLE_RATE / step_s) + 1
    activity = {segment.speaker: np.zeros(step_count, bool) for segment in scene.segments}
    for start, end, speaker in scene.segments:
        activity[speaker][round(start / step_s) : round(end / step_s)] = True
    return activity


def count_block_errors(
    scene: Scene, posteriors: Sequence[Posterior], names: Sequence[str]
) -> Counter[str]:
    """Count 100 ms blocks, each against the `speakers` of the posterior at its end."""
    activity, counts = build_activity(scene), Counter[str]()
    speaker_counts = np.sum(list(activity.values()), axis=0)
    for name in names:
        is_active = activity.get(name, np.zeros(len(speaker_counts), bool))
        is_named = np.zeros_like(is_active)
        is_named[[round(p.t / BLOCK_S) - 1 for p in posteriors if name in p.speakers]] = True
        is_missed, is_overlap = is_active & ~is_named, speaker_counts > 1
        counts.update(
            member=is_active.sum(),
            missed=is_missed.sum(),
            overlap=(is_active & is_overlap).sum(),
            overlap_missed=(is_missed & is_overlap).sum(),
            wrong=(is_named & ~binary_dilation(is_active, iterations=COLLAR_BLOCKS)).sum(),
        )
    return counts


def format_block_errors(counts: Counter[str]) -> str:
    """Missed speech and wrong names are relative to the members' speech."""
    missed, wrong = (100 * counts[kind] / max(1, counts["member"]) for kind in ("missed", "wrong"))
    overlap_missed = 100 * counts["overlap_missed"] / max(1, counts["overlap"])
    return (
        f"identification error {missed + wrong:.1f}% (missed {missed:.1f}%, wrong {wrong:.1f}%), "
        f"overlapped speech missed {overlap_missed:.1f}%"
    )
