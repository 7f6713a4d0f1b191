from itertools import islice

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spkstream.calibration.turn_taking import MAX_GAP_FRAMES, plan_turns

# A long turn with a backchannel inside it, a reply after 0.5 s, and then a long silence.
TIMINGS = np.array([[0, 250, 0], [100, 140, 1], [300, 400, 2], [2000, 2100, 0]])


def test_real_timings_keep_their_speakers_lengths_and_gaps():
    rng = np.random.default_rng(0)
    plans = [list(islice(plan_turns(rng, [TIMINGS]), 6)) for _ in range(20)]
    real_plans = [plan for plan in plans if plan[0].role is not None]
    assert 0 < len(real_plans) < len(plans)
    for plan in real_plans:
        assert set(plan) == {(1, 40, -150), (2, 100, 50), (0, 100, MAX_GAP_FRAMES)}


@given(st.integers(0, 1000))
def test_without_timings_anybody_takes_each_turn(seed):
    for turn in islice(plan_turns(np.random.default_rng(seed), []), 20):
        assert turn.role is None
        assert turn.frame_count >= 35
        assert turn.gap_frames <= MAX_GAP_FRAMES
