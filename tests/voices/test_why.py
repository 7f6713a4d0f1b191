import math
from dataclasses import replace

import pytest

from harness.audio import join_with_pauses, read_demo_voice
from spkstream.protocol.messages import Turn
from spkstream.voices.unknown import Clip
from spkstream.voices.why import explain_turn, summarise_turn

TURN = Turn(
    **{"room": "kitchen", "instance": "", "boot": "", "seq": 0, "time": 0, "t": 3, "turn_id": 1},
    **{"start": 0, "end": 3, "level_db": -25, "snr_db": 20},
    speaker="Ben",
    posteriors={"Ada": 0.01, "Ben": 0.9, "guest": 0.09},
    evidence={"embedding": {"Ada": -9, "Ben": 4}, "nmd-sum": {"Ada": 1, "Ben": -0.3}},
)


def test_the_summary_totals_each_persons_evidence_in_plain_words():
    ben, ada = summarise_turn(TURN)["people"]
    assert (ben["total"], ada["total"]) == (3.7, -8)
    assert ben["verdict"] == "It fits Ben about 40 times better than a stranger."
    assert ada["verdict"] == "It fits a stranger over 1000 times better than Ada."
    assert [scorer["label"] for scorer in ben["scorers"]] == [
        "Speaker model",
        "Speech without noise",
    ]


def test_two_scorers_of_one_family_keep_their_names_and_weak_evidence_is_called_even():
    shares = {"Ben": math.log(1.2)}
    turn = replace(TURN, evidence={"similarity": shares, "similarity-plain": shares}, end=1)
    summary = summarise_turn(turn)
    assert [scorer["label"] for scorer in summary["people"][0]["scorers"]] == list(turn.evidence)
    assert "about as well" in summary["people"][0]["verdict"]
    assert summary["advice"] == ["This was short. Two seconds of speech say much more."]


@pytest.mark.parametrize(
    ("scorer", "expected"),
    [("similarity", {"trust"}), ("nmd-sum", {"speech_db"}), ("similarity-learned", set())],
)
def test_only_a_scorer_that_took_part_is_drawn(scorer, expected):
    clip = Clip("kitchen", 0, join_with_pauses(read_demo_voice("Ben", 1), pause_s=0.5), 0.5)
    turn = replace(TURN, evidence={scorer: {"Ben": 1}})
    explanation = explain_turn(turn, clip, None, [])["explanation"] or {}
    assert explanation.keys() & {"trust", "speech_db"} == expected
