"""What a room learns, what users correct, and how long voiceprints last."""

import numpy as np
import pytest

from harness.audio import (
    READERS,
    TEST_RECORDING,
    join_with_pauses,
    make_conversation,
    make_white_noise,
    read_continuous_speech,
)
from spkstream import Recogniser, Room, Utterance
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.calibration.effects import apply_codec
from spkstream.events import Posterior, Turn
from spkstream.tracking import tracker
from spkstream.tracking.clustering import RETENTION_S
from tests.support.events import filter_events, list_speakers, process_audio


def make_turns(corpus, name, count, seconds=4):
    speech = read_continuous_speech(corpus, READERS[name], TEST_RECORDING, count * seconds) * 0.05
    return [join_with_pauses(turn) for turn in np.split(speech, count)]


def process_turn(room, audio):
    (turn,) = filter_events(Turn, process_audio(room, audio))
    return turn


def test_only_the_speaker_adapts(recogniser, corpus):
    room, (first, second) = Room(recogniser), make_turns(corpus, "Ada", 2, 8)
    process_audio(room, first)
    states = room.adaptation()
    assert list(states) == ["Ada"]
    process_audio(room, make_conversation(corpus, "guest", "Ben", "guest", turn_s=8))
    np.testing.assert_equal(room.adaptation()["Ada"], states["Ada"])
    room.forget("Ben")
    assert list(room.adaptation()) == ["Ada"]
    room.forget()
    room.adapting = False
    process_audio(room, second)
    assert room.adaptation() == {}


def test_adaptation_is_bounded_and_restorable(recogniser, corpus):
    room, turns = Room(recogniser), make_turns(corpus, "Ada", 5)
    process_audio(room, np.concatenate(turns * 4))
    states, restored = room.adaptation(), Room(recogniser)
    assert states["Ada"]["known_s"] == pytest.approx(60)
    restored.restore(states)
    for key, array in restored.adaptation()["Ada"].items():
        np.testing.assert_allclose(array, states["Ada"][key], rtol=1e-5)


@pytest.mark.parametrize("name", ["Ada", "Ben"])
def test_adaptation_helps_on_its_channel_and_hardly_harms_on_another(recogniser, corpus, name):
    def measure_gain(states, audio):
        restored = Room(recogniser)
        restored.restore(states)
        adapted, fresh = (
            np.mean([p.posteriors[name] for p in filter_events(Posterior, process_audio(x, audio))])
            for x in (restored, recogniser)
        )
        return adapted - fresh

    *earlier, later = make_turns(corpus, name, 5)
    camera, microphone = Room(recogniser), Room(recogniser)
    process_audio(microphone, np.concatenate(earlier))
    for turn in earlier:
        camera.correct(process_turn(camera, apply_codec(turn, 300, 3400, 8)).turn_id, name)
    later = apply_codec(later, 300, 3400, 8)
    assert measure_gain(camera.adaptation(), later) > 0
    assert measure_gain(microphone.adaptation(), later) > -0.06


def test_the_state_of_another_scorer_version_is_dropped(synthetic_recogniser):
    room = Room(synthetic_recogniser)
    room.restore({"Ada": {"known_s": np.array(9.0), "older.1": np.ones(3)}})
    assert room.adaptation() == {}


def test_a_correction_names_the_next_turn_and_can_be_undone(recogniser, corpus):
    room, turns = Room(recogniser), make_turns(corpus, "guest", 3)
    first = process_turn(room, turns[0])
    assert first.speaker == "guest"
    assert room.correct(first.turn_id, "Ben")
    assert process_turn(room, turns[1]).speaker == "Ben"
    command = Utterance(recogniser, adaptation=room.adaptation())
    command.feed(turns[1])
    assert command.finish().speaker == "Ben"
    assert room.undo_correction(first.turn_id)
    assert room.adaptation() == {}
    assert process_turn(room, turns[2]).speaker == "guest"


def test_a_voice_marked_as_a_guest_is_unlearnt_and_not_named_again(recogniser, corpus):
    room, turns = Room(recogniser), make_turns(corpus, "Ada", 3, 6)
    first = process_turn(room, turns[0])
    assert (first.speaker, list(room.adaptation())) == ("Ada", ["Ada"])
    assert room.correct(first.turn_id, None)
    assert process_turn(room, turns[1]).speaker == "guest"
    room.use(Recogniser(recogniser.backends, recogniser.voices[::-1]))
    assert process_turn(room, turns[2]).speaker == "guest"
    assert room.adaptation() == {}


def test_a_correction_does_not_name_the_cluster_of_another_voice(recogniser, corpus):
    room, guest_turns = Room(recogniser), make_turns(corpus, "guest", 2)
    guest = process_turn(room, guest_turns[0])
    member = process_turn(room, make_turns(corpus, "Ada", 1)[0])
    recent = room._tracker._adaptation.recent_turns
    recent[member.turn_id].cluster = recent[guest.turn_id].cluster  # as after a wrong assignment
    assert room.correct(member.turn_id, "Ada")
    assert process_turn(room, guest_turns[1]).speaker == "guest"


def test_an_unknown_turn_or_voice_is_not_corrected(recogniser, corpus):
    room = Room(recogniser)
    turn = process_turn(room, make_turns(corpus, "guest", 1)[0])
    assert not room.correct(turn.turn_id + 1, "Ada")
    assert not room.correct(turn.turn_id, "Nobody")
    assert room.adaptation() == {}


def count_voiceprint_values(held, visited):
    """Count the non-zero floats in all that `held` refers to, except the shared model."""
    if id(held) in visited:
        return 0
    visited.add(id(held))
    if isinstance(held, np.ndarray):
        return np.count_nonzero(held) if held.dtype.kind == "f" and held.size > 50 else 0
    if isinstance(held, dict):
        children = held.values()
    elif isinstance(held, list | tuple):
        children = held
    else:
        fields = getattr(held, "__dict__", {}).items()
        children = [v for k, v in fields if k not in ("_model", "_weights", "_gallery")]
    return sum(count_voiceprint_values(child, visited) for child in children)


@pytest.mark.parametrize("cause", ["silence", "gap", "request"])
def test_a_guest_leaves_no_voiceprint(recogniser, corpus, monkeypatch, cause):
    monkeypatch.setattr(tracker, "RETENTION_S", 8)
    room = Room(recogniser)
    (turn,) = filter_events(Turn, room.feed(make_turns(corpus, "guest", 1)[0]))
    assert count_voiceprint_values(room._tracker, set()) > 200
    if cause == "silence":
        room.feed(make_white_noise(9))
    elif cause == "gap":
        room.gap(RETENTION_S)
    else:
        room.forget_recent_speech()
    assert count_voiceprint_values(room._tracker, set()) == 0
    assert not room.correct(turn.turn_id, "Ada")


def test_a_reset_in_mid_turn_does_not_end_the_turn(recogniser, corpus):
    room, (audio,) = Room(recogniser), make_turns(corpus, "Ada", 1, 6)
    room.feed(audio[: 5 * SAMPLE_RATE])
    room.forget()
    assert list_speakers(room.feed(audio[5 * SAMPLE_RATE :])) == ["Ada"]
