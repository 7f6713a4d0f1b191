"""Presence of members, and false presence and adaptation from strangers and noise."""

from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from benchmarks.accuracy.scoring import Rows
from benchmarks.corpus import Speaker, apply_band_pass, read_directory, scale_level
from benchmarks.experiment import MEMBER_COUNT, Experiment, filter_events, process_audio
from benchmarks.simulator import ENROLMENT_SAMPLES, Acoustics, ConversationStyle
from spkstream import Recogniser, Room
from spkstream.audio.augmentation import apply_telephone_band
from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.events import GUEST, Posterior, Present, Turn

# The adults, Arabic speakers and children in each household, in a cycle.
COMPOSITIONS = ((2, 0, 3), (0, 5, 0), (5, 0, 0), (2, 2, 1))
STRANGERS_PER_GROUP = 8
STRANGER_STYLE = ConversationStyle(turn_range_s=(2, 20))
SCENE_COUNT, SCENE_S = 3, 300  # for each household, so 8 households make two hours
ENROLMENT_SNR_DB = 25


def _format_hits(hits: Sequence[bool]) -> str:
    return f"{sum(hits)} of {len(hits)} turns, {100 * np.mean(hits):.1f}%"


def measure_presence(experiment: Experiment, options: Namespace) -> Rows:
    """A member's 5 s turn is a hit if `Present` names them within 2 s of its end."""
    hits: dict[str, list[bool]] = defaultdict(list)
    first_hits: list[bool] = []
    for _ in range(options.size):
        members = experiment.simulator.draw_items(experiment.adults, MEMBER_COUNT)
        scene = experiment.simulator.simulate_conversation(members, 240, ConversationStyle((5, 5)))
        room = Room(experiment.build_recogniser(members))
        presences, first = filter_events(process_audio(room, scene.audio), Present), {}
        for start, end, name in scene.segments:
            hits[name].append(any(p.speaker == name and start < p.t < end + 2 for p in presences))
            first.setdefault(name, hits[name][-1])
        first_hits += first.values()
    yield "members present after 5 s", _format_hits([h for group in hits.values() for h in group])
    yield "... in their first turn in the room", _format_hits(first_hits)
    yield "... the worst speaker", _format_hits(min(hits.values(), key=np.mean))


def _apply_device(audio: FloatArray, is_camera: bool) -> FloatArray:
    return apply_telephone_band(apply_band_pass(audio, (300, 3400))) if is_camera else audio


def _record_enrolment(experiment: Experiment, speaker: Speaker, acoustics: Acoustics) -> FloatArray:
    simulator = experiment.simulator
    speech = simulator.reverberate_speech(speaker.enrolment[:ENROLMENT_SAMPLES], acoustics)
    speech = np.pad(speech, (SAMPLE_RATE, 0))
    return speech + simulator.generate_noise(len(speech), acoustics, ENROLMENT_SNR_DB)


def _copy_adaptation(room: Room) -> dict[str, dict[str, bytes]]:
    return {
        voice_id: {key: array.tobytes() for key, array in state.items()}
        for voice_id, state in room.adaptation().items()
    }


def count_stranger_errors(room: Room, audio: FloatArray) -> Counter[str]:
    """Feed `audio` of strangers only. A voice whose adaptation changes at all counts once."""
    before, events = _copy_adaptation(room), process_audio(room, audio)
    turns, presences = filter_events(events, Turn), filter_events(events, Present)
    return Counter(
        {
            "turns": len(turns),
            "turns named": sum(turn.speaker not in (None, GUEST) for turn in turns),
            "false presences": len({p.turn_id for p in presences if p.speaker != GUEST}),
            "adaptations": sum(s != before.get(key) for key, s in _copy_adaptation(room).items()),
        }
    )


def measure_strangers(experiment: Experiment, options: Namespace) -> Rows:
    """15 minutes of strangers for each household, through the room and device of its enrolment.

    The device alternates between a microphone and a 300 to 3400 Hz camera. In half of the
    households, the room first adapts to two minutes of its members.
    """
    simulator, total = experiment.simulator, Counter[str]()
    groups = experiment.adults, experiment.arabic_speakers, experiment.children
    for index in range(options.size):
        composition, members, strangers = COMPOSITIONS[index % len(COMPOSITIONS)], [], []
        is_camera, is_adapted = (index + index // 4) % 2 == 1, index % 4 in (1, 2)
        for group, count in zip(groups, composition, strict=True):
            speakers = simulator.draw_items(group, count + STRANGERS_PER_GROUP)
            members, strangers = members + speakers[:count], strangers + speakers[count:]
        acoustics, voices, counts = simulator.draw_acoustics(), [], Counter[str]()
        for member in members:
            enrolment = _apply_device(_record_enrolment(experiment, member, acoustics), is_camera)
            voices.append(experiment.enrol_voice(member.name, [enrolment]))
        room = Room(Recogniser(experiment.backends, voices))
        if is_adapted:
            scene = simulator.simulate_conversation(members, 120, acoustics=acoustics)
            process_audio(room, _apply_device(scene.audio, is_camera))
        for _ in range(SCENE_COUNT):
            scene = simulator.simulate_conversation(strangers, SCENE_S, STRANGER_STYLE, acoustics)
            counts.update(count_stranger_errors(room, _apply_device(scene.audio, is_camera)))
        total.update(counts)
        label = "{} adults, {} Arabic, {} children".format(*composition)
        label += f"; {'camera' if is_camera else 'microphone'}{', adapted' * is_adapted}"
        yield label, _format_counts(counts)
    yield (
        f"{options.size * SCENE_COUNT * SCENE_S // 60} minutes of strangers",
        _format_counts(total),
    )


def _format_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def measure_noises(experiment: Experiment, options: Namespace) -> Rows:
    """Every noise recording of the corpus, at the level of speech."""
    directories = (experiment.corpus / "noise" / kind for kind in ("household", "music"))
    audio = np.concatenate([scale_level(x) for path in directories for x in read_directory(path)])
    members = experiment.simulator.draw_items(experiment.adults, MEMBER_COUNT)
    events = process_audio(Room(experiment.build_recogniser(members)), audio)
    named_count = sum(p.speaker not in (None, GUEST) for p in filter_events(events, Posterior))
    yield (
        f"{len(audio) // (60 * SAMPLE_RATE)} minutes of noise and music",
        f"{named_count} posteriors with a name, {len(filter_events(events, Present))} presences",
    )
