"""The effect of correcting each member's first two missed turns."""

import json
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.accuracy.scoring import Rows, format_trials, run_turn_trials
from benchmarks.corpus import list_directory, read_directory
from benchmarks.experiment import HOME_DURATION_S, MEMBER_COUNT, Experiment, filter_events
from benchmarks.simulator import Scene
from spkstream import Recogniser, Room, read_audio
from spkstream.audio.framing import BLOCK_SAMPLES
from spkstream.evaluation.trials import COLLAR_S, Trial, build_turn_trials
from spkstream.events import Event, Posterior, Turn
from spkstream.pipeline.diarization import SpeakerSegment

MAX_CORRECTION_COUNT = 2  # for each member
REACTION_S = 2.0  # from the end of a turn to its correction


def read_homes(experiment: Experiment, directory: Path) -> Iterator[tuple[Recogniser, Scene]]:
    """Read `truth.json`: {"homes": [{"enrol", "file", "turns": [{"start", "end", "speaker"}]}]}.

    `file` is a recording and `enrol` a directory of SPEAKER/*, both relative to `directory`.
    """
    for home in json.loads((directory / "truth.json").read_text())["homes"]:
        members = list_directory(directory / home["enrol"])
        voices = [experiment.enrol_voice(path.name, read_directory(path)) for path in members]
        segments = [SpeakerSegment(t["start"], t["end"], t["speaker"]) for t in home["turns"]]
        scene = Scene(read_audio(directory / home["file"]), segments)
        yield Recogniser(experiment.backends, voices), scene


def simulate_homes(experiment: Experiment) -> Iterator[tuple[Recogniser, Scene]]:
    while True:
        speakers = experiment.simulator.draw_items(experiment.adults, MEMBER_COUNT + 3)
        scene = experiment.simulator.simulate_conversation(speakers, 2 * HOME_DURATION_S)
        yield experiment.build_recogniser(speakers[:MEMBER_COUNT]), scene


def find_turn(turns: Sequence[Turn], segment: SpeakerSegment) -> Turn | None:
    """Return the turn that overlaps `segment` most, of those that lie mostly within it."""
    overlaps_s = [min(t.end, segment.end) - max(t.start, segment.start) for t in turns]
    candidates = [
        (overlap_s, turn)
        for overlap_s, turn in zip(overlaps_s, turns, strict=True)
        if overlap_s > (turn.end - turn.start) / 2
    ]
    return max(candidates, key=lambda pair: pair[0])[1] if candidates else None


def run_with_corrections(
    recogniser: Recogniser, scene: Scene
) -> tuple[list[Trial], dict[str, list[int]]]:
    """Return a trial for each segment, and each member's corrected segment indices."""
    room, voice_ids = Room(recogniser), {voice.name: voice.id for voice in recogniser.voices}
    events: list[Event] = []
    corrected: dict[str, list[int]] = defaultdict(list)
    pending = sorted(enumerate(scene.segments), key=lambda pair: pair[1].end, reverse=True)
    for start in range(0, len(scene.audio), BLOCK_SAMPLES):
        events += room.feed(scene.audio[start : start + BLOCK_SAMPLES])
        while pending and room.t > pending[-1][1].end + COLLAR_S + REACTION_S:
            index, segment = pending.pop()
            name = segment.speaker
            if name not in voice_ids or len(corrected[name]) == MAX_CORRECTION_COUNT:
                continue
            (trial,) = build_turn_trials([segment], filter_events(events, Posterior), [name])
            turn = find_turn(filter_events(events, Turn), segment)
            if (
                trial.answer.speaker != name
                and turn
                and room.correct(turn.turn_id, voice_ids[name])
            ):
                corrected[name].append(index)
    posteriors = filter_events(events + room.flush(), Posterior)
    return build_turn_trials(scene.segments, posteriors, recogniser.names), corrected


def measure_corrections(experiment: Experiment, options: Namespace) -> Rows:
    """Score the same turns with and without corrections.

    The rows "after N" hold each member's turns after their Nth correction, and all guests' turns.
    """
    homes = read_homes(experiment, options.scenes) if options.scenes else simulate_homes(experiment)
    groups: dict[tuple[int, str], list[Trial]] = defaultdict(list)
    correction_count = 0
    for _, (recogniser, scene) in zip(range(options.size), homes, strict=False):
        trials, corrected = run_with_corrections(recogniser, scene)
        correction_count += sum(map(len, corrected.values()))
        uncorrected = run_turn_trials(recogniser, scene) if any(corrected.values()) else trials
        runs = {"not corrected": uncorrected, "corrected": trials}
        for index, (_, _, name) in enumerate(scene.segments):
            earlier_count = sum(other < index for other in corrected.get(name, []))
            if name not in recogniser.names:
                earlier_count = MAX_CORRECTION_COUNT
            for count in range(earlier_count + 1):
                for label, run in runs.items():
                    groups[count, label].append(run[index])
    yield "corrections", str(correction_count)
    for (count, label), trials in sorted(groups.items()):
        yield f"{f'after {count}' if count else 'all turns'}, {label}", format_trials(trials)
