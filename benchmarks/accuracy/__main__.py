"""Measures recognition accuracy, in simulated homes and on labelled recordings.

python -m benchmarks.accuracy CORPUS MODEL [PART...] [--size N] [--built-in]
"""

from pathlib import Path

from benchmarks.accuracy import ablation, adaptation, calibration, households, presence
from benchmarks.accuracy.corrections import measure_corrections
from benchmarks.accuracy.meetings import measure_meetings
from benchmarks.arguments import create_parser, parse_parts, run_main
from benchmarks.experiment import MAX_ADULT_COUNT, Experiment

PARTS = {
    "ablation": ablation.measure_ablation,
    "calibration": calibration.measure_calibration,
    "strangers": presence.measure_strangers,
    "corrections": measure_corrections,
    "sizes": households.measure_household_sizes,
    "adaptation": adaptation.measure_adaptation,
    "camera": households.measure_narrowband,
    "children": households.measure_children,
    "commands": households.measure_commands,
    "onsets": households.measure_onsets,
    "meetings": measure_meetings,
    "noises": presence.measure_noises,
    "presence": presence.measure_presence,
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--size", type=int, default=8, help="households in each part; default 8")
    parser.add_argument("--seed", type=int, default=0, help="draws other scenes")
    parser.add_argument("--adults", type=int, default=MAX_ADULT_COUNT, help="speakers to read")
    parser.add_argument("--built-in", action="store_true", help="do not use MODEL")
    parser.add_argument("--plot", type=Path, help="ablation: write a reliability diagram here")
    parser.add_argument(
        "--utterances",
        type=Path,
        action="append",
        help="calibration: a directory of SPEAKER/enrol/* and SPEAKER/test/*; may be repeated. "
        "By default each directory in CORPUS/utterances",
    )
    parser.add_argument(
        "--scenes", type=Path, help="corrections: use the homes in this directory's truth.json"
    )
    options = parse_parts(parser, PARTS)
    if options.size < 1:
        parser.error(f"--size must be at least 1, not {options.size}")
    model = None if options.built_in else options.model
    experiment = Experiment(options.corpus, model, options.adults)
    for part in options.parts:
        experiment.simulator.set_seed(options.seed)  # a part does not depend on the parts before it
        for label, figures in PARTS[part](experiment, options):
            print(f"{label:52} {figures}", flush=True)


if __name__ == "__main__":
    run_main(main)
