"""Who speaks next in a simulated conversation, when, and for how long."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import FRAMES_PER_S
from spkstream.calibration.noise import Generator, draw_log_uniform

REAL_TIMING_SHARE = 0.5
MIN_PLANNED_FRAMES, MAX_GAP_FRAMES = 30, 4 * FRAMES_PER_S


class PlannedTurn(NamedTuple):
    role: int | None
    """Turns with one role are one speaker's. None is anybody."""
    frame_count: int
    gap_frames: int
    """After the end of all earlier turns. Negative in overlap."""


def plan_turns(rng: Generator, timings: Sequence[np.ndarray]) -> Iterator[PlannedTurn]:
    """Yield turns without end: random ones, or those of one of `Corpus.timings`."""
    max_turn_s = rng.choice([3, 6, 6, 12])
    if timings and rng.random() < REAL_TIMING_SHARE:
        turns = timings[int(rng.integers(len(timings)))]
        gaps = turns[1:, 0] - np.maximum.accumulate(turns[:-1, 1])
        lengths = np.clip(
            turns[1:, 1] - turns[1:, 0], MIN_PLANNED_FRAMES, max_turn_s * FRAMES_PER_S
        )
        rows = np.column_stack([turns[1:, 2], lengths, gaps.clip(max=MAX_GAP_FRAMES)]).tolist()
        yield from islice(cycle(map(PlannedTurn._make, rows)), int(rng.integers(len(rows))), None)
    overlap_share, pause_share = rng.choice([0, 0, 0.15, 0.4]), rng.choice([0.2, 0.6])
    while True:
        gap_s = rng.uniform(0.7, 4) if rng.random() < pause_share else rng.uniform(0, 0.7)
        gap_s = -rng.uniform(0, 2) if rng.random() < overlap_share else gap_s
        duration_s = draw_log_uniform(rng, 0.35, max_turn_s)
        yield PlannedTurn(None, int(duration_s * FRAMES_PER_S), int(gap_s * FRAMES_PER_S))
