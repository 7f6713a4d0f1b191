"""The expected calibration error of `identify` on sets of real utterances."""

from argparse import Namespace
from pathlib import Path

from benchmarks.accuracy.scoring import Rows, format_trials
from benchmarks.corpus import list_directory, read_directory
from benchmarks.experiment import MEMBER_COUNT, Experiment
from spkstream import Recogniser, SpkstreamError, read_audio
from spkstream.evaluation.metrics import compute_calibration_error
from spkstream.evaluation.trials import Trial
from spkstream.events import GUEST


def run_utterance_trials(
    experiment: Experiment, directory: Path, max_household_count: int
) -> list[Trial]:
    """Test disjoint households on all their members' clips, and on as many clips of guests."""
    speakers = [path for path in list_directory(directory) if (path / "enrol").is_dir()]
    if len(speakers) <= MEMBER_COUNT:
        raise SpkstreamError(
            f"{directory} has {len(speakers)} speakers with an enrol/ directory, "
            f"and needs over {MEMBER_COUNT}."
        )
    speakers, trials = experiment.simulator.draw_items(speakers, len(speakers)), []
    for index in range(min(max_household_count, len(speakers) // MEMBER_COUNT)):
        members = speakers[index * MEMBER_COUNT :][:MEMBER_COUNT]
        voices = [experiment.enrol_voice(m.name, read_directory(m / "enrol")) for m in members]
        recogniser = Recogniser(experiment.backends, voices)
        clips = [(m.name, path) for m in members for path in list_directory(m / "test")]
        guests = [speaker for speaker in speakers if speaker not in members]
        guest_clips = [(GUEST, path) for guest in guests for path in list_directory(guest / "test")]
        clips += experiment.simulator.draw_items(guest_clips, len(clips))
        trials += [Trial(name, recogniser.identify(read_audio(path)), 0, 0) for name, path in clips]
    return trials


def measure_calibration(experiment: Experiment, options: Namespace) -> Rows:
    for directory in options.utterances or list_directory(experiment.corpus / "utterances"):
        experiment.simulator.set_seed(options.seed)
        trials = run_utterance_trials(experiment, directory, options.size)
        error = compute_calibration_error(trials)
        yield directory.name, f"calibration error {error:.3f}; {format_trials(trials)}"
