"""The same conversations in a new room, and in one that has adapted to its members."""

from argparse import Namespace
from collections import defaultdict

import numpy as np

from benchmarks.accuracy.scoring import Rows, collect_posteriors, format_trials
from benchmarks.experiment import MEMBER_COUNT, Experiment, process_audio
from benchmarks.simulator import ConversationStyle
from spkstream import Room
from spkstream.evaluation.trials import Trial, build_turn_trials

GUEST_COUNT = 4
ADAPTATION_S, TEST_S = 600, 240
ADAPTATION_STYLE = ConversationStyle(turn_range_s=(2, 8))


def measure_adaptation(experiment: Experiment, options: Namespace) -> Rows:
    """Adaptation uses the first half of each member's test recording, and the test the rest."""
    simulator = experiment.simulator
    trials: dict[str, list[Trial]] = defaultdict(list)
    for _ in range(options.size):
        speakers = simulator.draw_items(experiment.adults, MEMBER_COUNT + GUEST_COUNT)
        members, guests = speakers[:MEMBER_COUNT], speakers[MEMBER_COUNT:]
        earlier, later = (
            [member._replace(test=np.array_split(member.test, 2)[half]) for member in members]
            for half in (0, 1)
        )
        acoustics, recogniser = simulator.draw_acoustics(), experiment.build_recogniser(members)
        history = simulator.simulate_conversation(
            earlier, ADAPTATION_S, ADAPTATION_STYLE, acoustics
        )
        scene = simulator.simulate_conversation(later + guests, TEST_S, acoustics=acoustics)
        process_audio(adapted := Room(recogniser), history.audio)
        for label, states in (("new rooms", {}), ("adapted rooms", adapted.adaptation())):
            room = Room(recogniser)
            room.restore(states)
            posteriors = collect_posteriors(room, scene)
            trials[label] += build_turn_trials(scene.segments, posteriors, recogniser.names)
    for label, group in trials.items():
        yield label, format_trials(group)
