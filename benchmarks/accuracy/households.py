"""Turn error rates by household size, bandwidth, age and preceding noise."""

from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np

from benchmarks.accuracy.scoring import Rows, format_trials, run_turn_trials
from benchmarks.corpus import Speaker
from benchmarks.experiment import (
    GUEST_COUNT,
    HOME_DURATION_S,
    MEMBER_COUNT,
    Experiment,
    filter_events,
    process_audio,
)
from benchmarks.simulator import Scene
from spkstream import Room
from spkstream.audio.augmentation import apply_telephone_band
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.evaluation.trials import Trial, build_turn_trials
from spkstream.events import GUEST, Posterior, Turn
from spkstream.pipeline.diarization import SpeakerSegment


def _score_homes(experiment: Experiment, homes: Sequence[tuple[list[Speaker], Scene]]) -> str:
    runs = (
        run_turn_trials(experiment.build_recogniser(members), scene) for members, scene in homes
    )
    return format_trials([trial for trials in runs for trial in trials])


def measure_household_sizes(experiment: Experiment, options: Namespace) -> Rows:
    for member_count in (1, 30):
        homes = experiment.simulate_homes(options.size, member_count)
        yield f"{len(homes[0][0])} enrolled", _score_homes(experiment, homes)


def measure_narrowband(experiment: Experiment, options: Namespace) -> Rows:
    homes = [
        (members, scene._replace(audio=apply_telephone_band(scene.audio)))
        for members, scene in experiment.simulate_homes(options.size)
    ]
    yield "8 kHz audio", _score_homes(experiment, homes)


def measure_children(experiment: Experiment, options: Namespace) -> Rows:
    """Two adults and two children are enrolled, and a third child is a guest."""
    simulator, trials, named_as_adult = experiment.simulator, [], []
    for _ in range(options.size):
        adults = simulator.draw_items(experiment.adults, 2)
        children = simulator.draw_items(experiment.children, 3)
        adult_names = {adult.name for adult in adults}
        scene = simulator.simulate_conversation(adults + 2 * children, HOME_DURATION_S)
        scene = scene._replace(segments=[s for s in scene.segments if s.speaker not in adult_names])
        home_trials = run_turn_trials(experiment.build_recogniser(adults + children[:2]), scene)
        named_as_adult += [trial.answer.speaker in adult_names for trial in home_trials]
        trials += home_trials
    figures = f"{format_trials(trials)}, named as an adult {100 * np.mean(named_as_adult):.1f}%"
    yield "children's turns", figures


def measure_commands(experiment: Experiment, options: Namespace) -> Rows:
    trials: dict[int, list[Trial]] = defaultdict(list)
    for _ in range(options.size):
        speakers = experiment.simulator.draw_items(experiment.adults, MEMBER_COUNT + GUEST_COUNT)
        recogniser = experiment.build_recogniser(speakers[:MEMBER_COUNT])
        for speaker, snr_db in product(speakers, (30, 20, 10, 5)):
            scene = experiment.simulator.simulate_utterance(speaker, 1.5, snr_db=snr_db, lead_s=3)
            reference = speaker.name if speaker.name in recogniser.names else GUEST
            for lead_s in (0, 3):
                answer = recogniser.identify(scene.audio[(3 - lead_s) * SAMPLE_RATE :])
                trials[lead_s].append(Trial(reference, answer, 0, 0))
    for lead_s, group in trials.items():
        yield f"1.5 s commands after {lead_s} s of noise", format_trials(group)


def measure_onsets(experiment: Experiment, options: Namespace) -> Rows:
    """The same turn after 3 s and after 60 s of noise, and the false turns in that noise."""
    trials: dict[int, list[Trial]] = defaultdict(list)
    false_turns: Counter[str] = Counter()
    for _ in range(options.size):
        members = experiment.simulator.draw_items(experiment.adults, MEMBER_COUNT)
        recogniser = experiment.build_recogniser(members)
        for speaker, snr_db in product(members, (20, 10, 5, 0)):
            scene = experiment.simulator.simulate_utterance(speaker, 2, snr_db=snr_db, lead_s=60)
            for lead_s in (3, 60):
                events = process_audio(Room(recogniser), scene.audio[(60 - lead_s) * SAMPLE_RATE :])
                segments = [SpeakerSegment(lead_s, lead_s + 2, speaker.name)]
                posteriors = filter_events(events, Posterior)
                trials[lead_s] += build_turn_trials(segments, posteriors, recogniser.names)
            false_turns.update(
                "named" if turn.speaker in recogniser.names else str(turn.speaker)
                for turn in filter_events(events, Turn)
                if turn.end < 60
            )
    for lead_s, group in trials.items():
        yield f"2 s of speech after {lead_s} s of noise", format_trials(group)
    yield f"turns in those {len(trials[60])} minutes of noise", str(dict(false_turns))
