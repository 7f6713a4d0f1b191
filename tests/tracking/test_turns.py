from itertools import count

import numpy as np
import pytest

from spkstream.audio.framing import FrameSpan
from spkstream.events import Answer
from spkstream.segmentation.segmenter import Segment
from spkstream.tracking.observation import Observation
from spkstream.tracking.turns import OpenTurn, TurnBuilder

STATISTICS = np.full(6, 100.0)


def create_answer(speaker):
    return Answer(speaker=speaker, posteriors={})


def create_builder(activities):
    """Ada's turn is open, and Ben is listed with each of `activities`, from frame 100."""
    builder = TurnBuilder(count(2).__next__)
    builder.main = OpenTurn(0, 100, create_answer("Ada"), id=1)
    for index, activity in enumerate(activities):
        by_name = {"Ada": 0.9, "Ben": activity, "guest": 0.0}
        builder.add_overlap(("Ada", "Ben"), by_name, STATISTICS, 100 + 10 * index)
    return builder


@pytest.mark.parametrize(
    ("activities", "expected"), [([0.95], []), ([0.8, 0.85], [("Ben", 90, 110)])]
)
def test_an_overlapping_turn_needs_two_blocks(activities, expected):
    ended = create_builder(activities).end_turns(190, is_segment_open=False)
    assert [(turn.answer.speaker, turn.start, turn.end) for turn in ended] == expected


@pytest.mark.parametrize(("speaker", "expected"), [("Ada", ["Ben", "Ada"]), ("Ben", ["Ben"])])
def test_an_overlapping_turn_joins_a_segment_of_the_same_speaker(speaker, expected):
    builder = create_builder([0.9, 0.9])
    assert not builder.end_turns(200, is_segment_open=True)
    observation = Observation(STATISTICS, None, 0, 0, None, None, None)
    ended = builder.add_segment(
        Segment(FrameSpan(0, 200)), observation, create_answer(speaker), 210, is_judged=True
    )
    ended += builder.end_turns(1000, is_segment_open=False)
    assert [turn.answer.speaker for turn in ended] == expected


@pytest.mark.parametrize(
    ("speaker", "end", "is_main", "expected_start"),
    [
        ("Ada", 300, False, 200),
        ("Ada", 210, False, None),
        ("Ada", 210, True, 200),
        ("Ben", 210, False, 100),
    ],
)
def test_a_speaker_has_one_turn_at_a_time(speaker, end, is_main, expected_start):
    builder = create_builder([])
    assert builder.trim_turn(OpenTurn(0, 200, create_answer("Ada")))
    turn = OpenTurn(100, end, create_answer(speaker), closed_statistics=[STATISTICS] * is_main)
    assert (turn.start if builder.trim_turn(turn) else None) == expected_start
