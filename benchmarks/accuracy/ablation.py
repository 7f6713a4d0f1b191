"""What each default scorer contributes, in homes without and with overlapped speech."""

from argparse import Namespace
from collections import Counter
from functools import partial
from itertools import combinations

from matplotlib.figure import Figure

from benchmarks.accuracy.scoring import (
    Rows,
    collect_posteriors,
    count_block_errors,
    format_block_errors,
    format_trials,
)
from benchmarks.experiment import HOME_DURATION_S, Experiment, measure_cpu_s
from benchmarks.simulator import OVERLAP_STYLE
from spkstream import Room
from spkstream.evaluation.metrics import compute_calibration_error
from spkstream.evaluation.plots import draw_reliability
from spkstream.evaluation.trials import build_turn_trials, select_posteriors
from spkstream.scorers.catalogue import choose


def measure_ablation(experiment: Experiment, options: Namespace) -> Rows:
    """Every subset of the default scorers. The calibration error is over every posterior."""
    homes = experiment.simulate_homes(options.size)
    overlap_homes = experiment.simulate_homes(options.size, style=OVERLAP_STYLE)
    names, built_in = (tuple(b.name for b in bs) for bs in (experiment.backends, choose()))
    figure = Figure((5, 4.5), layout="constrained")
    axes = figure.subplots()
    for subset in (s for size in range(len(names), 0, -1) for s in combinations(names, size)):
        turn_trials, block_trials, total_cpu_s, counts = [], [], 0.0, Counter[str]()
        for members, scene in homes:
            recogniser = experiment.build_recogniser(members, subset)
            posteriors, cpu_s = measure_cpu_s(partial(collect_posteriors, Room(recogniser), scene))
            total_cpu_s += cpu_s
            for trial in build_turn_trials(scene.segments, posteriors, recogniser.names):
                turn_trials.append(trial)
                answers = select_posteriors(posteriors, trial.start, trial.end)
                block_trials += [trial._replace(answer=answer) for answer in answers]
        for members, scene in overlap_homes:
            recogniser = experiment.build_recogniser(members, subset)
            posteriors = collect_posteriors(Room(recogniser), scene)
            counts.update(count_block_errors(scene, posteriors, recogniser.names))
        yield (
            " + ".join(subset),
            f"{format_trials(turn_trials)}, "
            f"calibration error {compute_calibration_error(block_trials):.3f}, "
            f"CPU {100 * total_cpu_s / (len(homes) * HOME_DURATION_S):.2f}%",
        )
        yield "... with overlap", format_block_errors(counts)
        if subset in (names, built_in):
            draw_reliability(
                axes, block_trials, "built in" if subset == built_in else "with the model"
            )
    if options.plot:
        axes.legend()
        figure.savefig(options.plot, dpi=90)
