"""The timeline, the DET curve and the reliability diagram. Needs the `plots` extra."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from spkstream.evaluation.metrics import compute_det_curve, compute_reliability
from spkstream.evaluation.trials import Trial
from spkstream.events import GUEST
from spkstream.pipeline.diarization import SpeakerSegment

DET_TICKS_PERCENT = np.array([0.1, 1, 5, 20, 50, 80])
DET_LIMITS = 5e-4, 0.9
ROW_HEIGHT = 0.7


def draw_timeline(
    axes: Axes, names: Sequence[str], tracks: Sequence[tuple[str, str, Sequence[SpeakerSegment]]]
) -> None:
    """Draw a row for each of `names`, with a lane in it for each (label, colour, segments)."""
    height = ROW_HEIGHT / len(tracks)
    for row, name in enumerate(names):
        for lane, (label, colour, segments) in enumerate(tracks):
            spans = [(start, end - start) for start, end, speaker in segments if speaker == name]
            top = row - ROW_HEIGHT / 2 + lane * height
            axes.broken_barh(spans, (top, height), color=colour, label=None if row else label)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="seconds", ylim=(len(names) - 0.4, -0.6))


def draw_det_curve(axes: Axes, trials: Sequence[Trial]) -> None:
    axes.plot(
        *(ndtri(rates.clip(*DET_LIMITS)) for rates in compute_det_curve(trials)), clip_on=False
    )
    limits = ndtri(DET_LIMITS)
    axes.set(title="DET", xlabel="false alarms, %", ylabel="misses, %", xlim=limits, ylim=limits)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ndtri(DET_TICKS_PERCENT / 100), [f"{tick:g}" for tick in DET_TICKS_PERCENT])
    axes.grid(alpha=0.3)


def draw_reliability(axes: Axes, trials: Sequence[Trial], label: str | None = None) -> None:
    means, accuracies, _ = compute_reliability(trials)
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    axes.plot(means, accuracies, "o-", label=label)
    axes.set(title="Reliability", xlabel="highest posterior", ylabel="accuracy")


def save_evaluation_plot(
    path: Path, trials: Sequence[Trial], hypothesis: Sequence[SpeakerSegment]
) -> None:
    figure = Figure((10, 8), layout="constrained")
    axes = figure.subplot_mosaic("tt;dr")
    reference = [SpeakerSegment(trial.start, trial.end, trial.reference) for trial in trials]
    names = sorted({s.speaker for s in (*reference, *hypothesis)}, key=lambda n: (n == GUEST, n))
    draw_timeline(axes["t"], names, [("reference", "0.7", reference), ("answer", "C0", hypothesis)])
    axes["t"].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    draw_det_curve(axes["d"], trials)
    draw_reliability(axes["r"], trials)
    figure.savefig(path)


def save_timeline_plot(
    path: Path, names: Sequence[str], segments: Sequence[SpeakerSegment], duration_s: float
) -> None:
    """Write an image of `segments`, with the rows in the order of `names`."""
    figure = Figure((10, 1.2 + 0.35 * len(names)), layout="constrained")
    axes = figure.subplots()
    draw_timeline(axes, names, [("speech", "C0", segments)])
    axes.set_xlim(0, duration_s)
    figure.savefig(path)
