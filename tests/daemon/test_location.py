from itertools import groupby

import numpy as np
import pytest

from harness.audio import (
    READERS,
    TEST_RECORDING,
    make_white_noise,
    read_corpus_audio,
    write_wav,
)
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.daemon.location.observations import (
    LOCAL_NODE,
    ObservationIndex,
    RoomAddress,
    TurnObservation,
)

HALL, STUDY = RoomAddress(LOCAL_NODE, "hall"), RoomAddress(LOCAL_NODE, "study")
TURN_S, PAUSE_S, TURNS = 5.0, 1.5, 20


def test_a_person_is_placed_in_the_room_that_is_10_db_louder(corpus_installation, corpus):
    """Ada and Ben take turns, and change room for each, so that every placement shows as a move."""
    speech = {
        name: read_corpus_audio(corpus, READERS[name], TEST_RECORDING, 50)
        for name in ("Ada", "Ben")
    }
    script = [(("Ada", "Ben")[n % 2], ("hall", "study")[(n // 2 + n) % 2]) for n in range(TURNS)]
    step, length = round((TURN_S + PAUSE_S) * SAMPLE_RATE), round(TURN_S * SAMPLE_RATE)
    for shift, room in enumerate(("hall", "study")):
        audio = np.roll(make_white_noise(TURNS * (TURN_S + PAUSE_S) + PAUSE_S), 999 * shift)
        for n, (name, near) in enumerate(script):
            turn = speech[name][n // 2 * length :][:length]
            audio[(n + 1) * step - length :][:length] += turn * (1 if near == room else 10**-0.5)
        write_wav(corpus_installation.directory / f"{room}.wav", audio)
    corpus_installation.write_config(
        'rooms.hall.input = "hall.wav"\nrooms.study.input = "study.wav"'
    )
    messages = corpus_installation.run_json("run", "--fast", "--publish", "inproc://none")

    def get_turn_index(t):
        return int((t - PAUSE_S / 2) // (TURN_S + PAUSE_S))

    turns = [message for message in messages if message["type"] == "turn"]
    named = {get_turn_index(message["start"]) for message in turns if message["speaker"] in speech}
    assert len(named) >= 0.9 * TURNS
    assert len({message["room"] for message in turns if get_turn_index(message["start"]) == 0}) == 2

    present, rooms_by_name = {"hall": {}, "study": {}}, {name: [] for name in speech}
    for message in messages:
        if message["type"] == "presence":
            present[message["room"]] = message["people"]
            assert not present["hall"].keys() & present["study"].keys()
            assert message["guest"] is None
        elif message["type"] == "location":
            rooms_by_name[message["speaker"]].append(message["room"])
    missed_move_count = 0
    for name, rooms in rooms_by_name.items():  # once they are present: every move, and no other
        nearer = (script[n][1] for n in sorted(named) if script[n][0] == name)
        moves = [room for room, _ in groupby(nearer)]
        assert rooms == moves[-len(rooms) :]
        missed_move_count += len(moves) - len(rooms)
    assert missed_move_count <= 0.05 * len(named)


@pytest.mark.parametrize(
    ("speaker", "other", "previous_site", "expected_site"),
    [
        ("Ada", TurnObservation(STUDY, 1, "Ada", 10.5, 14.5, -5), None, STUDY),
        ("Ada", TurnObservation(STUDY, 1, "Ada", 10.0, 14.0, -9), HALL, HALL),
        ("Ada", TurnObservation(STUDY, 1, "Ada", 5.0, 9.8, 0), STUDY, HALL),
        ("Ada", TurnObservation(STUDY, 1, "Ben", 10.0, 14.0, 0), None, HALL),
        (None, TurnObservation(STUDY, 1, "Ben", 10.0, 14.0, 0), None, STUDY),
    ],
    ids=["a late camera", "between rooms", "walked on", "someone else", "through the wall"],
)
def test_find_nearest_compares_only_the_same_speech(speaker, other, previous_site, expected_site):
    observations, reference = ObservationIndex(), TurnObservation(HALL, 1, speaker, 10.0, 14.0, -10)
    observations.add(reference)
    observations.add(other)
    assert observations.find_nearest(reference, speaker, 15.0, previous_site).site == expected_site
