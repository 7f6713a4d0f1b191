import asyncio

import numpy as np
import pytest

from harness.audio import make_white_noise, read_demo_voice, write_wav
from spkstream.config.rooms import RoomSettings
from spkstream.sources.level import measure_level


@pytest.mark.parametrize(
    ("gain", "expected"), [(0, "silence"), (0.003, "gain up"), (0.5, "with speech"), (30, "clips")]
)
def test_the_level_is_reported_for_each_block_and_classified(tmp_path, gain, expected):
    audio = np.clip(gain * np.concatenate([make_white_noise(1), read_demo_voice("Ada", 3)]), -1, 1)
    settings = RoomSettings(input=str(write_wav(tmp_path / "a.wav", audio, subtype="FLOAT")))
    updates = []
    level = asyncio.run(measure_level(settings, 3, updates.append))
    assert expected in str(level)
    assert (len(updates), updates[-1].fraction) == (30, 1)
    assert max(update.level_db for update in updates) == level.peak_db
