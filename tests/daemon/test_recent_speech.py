import time

import pytest

from harness.audio import make_white_noise, read_demo_voice
from spkstream import events
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.daemon.recent_speech import MAX_CLIPS, RECORD_RETENTION_S
from tests.daemon.harness import run_daemon, wait_until_async


async def test_a_rename_applies_to_recent_turns_and_a_removal_erases_only_that_person(
    synthetic_installation,
):
    async with run_daemon(synthetic_installation) as daemon:
        for speaker in ("Ada", "Ben", "guest"):
            await daemon.inject_turn(speaker)
        await daemon.perform("rename", name="Ada", new_name="Mum")
        assert [turn["speaker"] for turn in await daemon.perform("turns")] == [
            "Mum",
            "Ben",
            "guest",
        ]
        await daemon.perform("remove", name="Ben")
        turns = await daemon.perform("turns")
        assert [turn["speaker"] for turn in turns] == ["Mum", "guest"]
        assert all(sum(turn["posteriors"].values()) == pytest.approx(1) for turn in turns)
        assert "Ben" not in str(turns)
        assert "Ada" not in str(turns)


async def test_audio_outlasts_the_room_buffer_only_on_request_and_within_limits(installation):
    async with run_daemon(installation) as daemon:
        recent = daemon.application.context.recent
        await daemon.inject_turn(None, make_white_noise(0.5))
        with recent.retain_audio():
            for _ in range(MAX_CLIPS + 2):
                await daemon.inject_turn(None, make_white_noise(0.5))
            await wait_until_async(lambda: recent.records[-1].clip)
        await daemon.rooms["hall"].worker.execute(lambda pipeline: pipeline.gap(30) and None)
        has_audio = [turn["has_audio"] for turn in await daemon.perform("turns")]
        assert has_audio == [False] * 3 + [True] * MAX_CLIPS
        await daemon.perform("mute")
        assert not any(record.clip for record in recent.records)
        recent.expire_records(time.time() + RECORD_RETENTION_S + 1)
        assert await daemon.perform("turns") == []


async def test_a_clips_speech_excludes_the_time_in_which_two_people_speak(installation):
    async with run_daemon(installation) as daemon:
        common = {"speaker": "guest", "posteriors": {"guest": 1.0}, "level_db": -30, "snr_db": 20}
        await daemon.inject_events(
            *(
                events.Posterior(
                    **common, t=tenths / 10, turn_id=1, overlap=True, speakers=("guest", "Ada")
                )
                for tenths in range(20, 31)
            )
        )
        await daemon.inject_turn("guest", read_demo_voice("Ada", 5))
        recent = daemon.application.context.recent
        clip = await recent.get_clip(recent.records[-1])
        assert len(clip.audio) / SAMPLE_RATE == pytest.approx(5, abs=0.1)
        assert len(clip.speech) / SAMPLE_RATE == pytest.approx(3.5, abs=0.1)
