"""Overload, a hung room, clock steps, and samples that no microphone should send."""

import asyncio
import json
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

from harness.audio import (
    join_with_pauses,
    make_conversation,
    make_white_noise,
    read_demo_voice,
    write_wav,
)
from harness.daemon import connect_stalled_subscriber, list_turn_speakers
from harness.waiting import TIMEOUT_S, wait_until
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.daemon.bus import MessageBus
from spkstream.daemon.load_shedding import MAX_LAG_S
from spkstream.daemon.room_controller import (
    DEAD_INPUT_REASON,
    STALLED_WORKER_REASON,
    RoomController,
)
from spkstream.daemon.room_worker import RoomWorker
from spkstream.daemon.silence import DEAD_INPUT_TIMEOUT_S
from spkstream.daemon.worker_pool import THREAD_COUNT
from spkstream.protocol.client import AsyncSubscriber
from spkstream.protocol.messages import Location
from spkstream.services.zeromq import Publisher
from spkstream.voices import arrays
from spkstream.voices.loading import RecogniserLoader


def test_a_hung_room_sheds_load_stops_the_watchdog_and_recovers(
    synthetic_installation, systemd, microphone
):
    synthetic_installation.env |= microphone.env | {"WATCHDOG_USEC": "3000000"}
    synthetic_installation.command = (
        sys.executable,
        Path(__file__).with_name("stubs") / "hanging.py",
    )
    synthetic_installation.env["PYTHONSAFEPATH"] = "1"  # leaves the stubs off the import path
    daemon = synthetic_installation.start_daemon()
    daemon.wait_for("status", state="listening")
    systemd.wait_for("WATCHDOG=1")
    (hang := synthetic_installation.directory / "hang").touch()
    daemon.wait_for("status", economy=1)
    daemon.wait_for("status", economy=2)
    stalled_status = daemon.wait_for(
        "status", lambda status: status.dropped_s, reason=STALLED_WORKER_REASON
    )
    assert stalled_status.lag_s <= MAX_LAG_S + 0.2
    systemd.read()
    daemon.wait_for("status", reason=STALLED_WORKER_REASON)
    assert "WATCHDOG=1" not in systemd.read()
    hang.unlink()
    systemd.wait_for("WATCHDOG=1")
    (status,) = synthetic_installation.send_request("status")
    assert status["state"] == "listening"
    daemon.wait_for("status", lambda status: status.lag_s < 0.6 and status.t > stalled_status.t + 5)


def test_many_rooms_share_the_threads_and_each_keeps_its_order(installation):
    async def run_rooms():
        recogniser, clock_futures = (
            RecogniserLoader(installation.build_config()).load().recogniser,
            [],
        )
        rooms = [RoomWorker(f"r{n}", recogniser, lambda: None) for n in range(3 * THREAD_COUNT)]
        for _ in range(10):
            for room in rooms:
                room.feed(make_white_noise(0.1))
                room.insert_gap(0.2)
                room.insert_gap(0.2)
                clock_futures.append(asyncio.ensure_future(room.query(lambda core: core.t)))
            await asyncio.sleep(0)
        return np.reshape(await asyncio.gather(*clock_futures), (10, -1))

    assert np.allclose(asyncio.run(run_rooms()).T, np.arange(1, 11) / 2)


def test_quiet_audio_is_batched_and_no_message_is_delayed(synthetic_installation):
    async def play(audio):
        bus, settings = MessageBus("test"), synthetic_installation.build_config()
        room, deferred_count, delays_s = (
            RoomController("home", settings, RecogniserLoader(settings).load(), bus),
            0,
            [],
        )
        with bus.subscribe(["posterior", "turn"]) as queue:
            for number, block in enumerate(audio.reshape(-1, SAMPLE_RATE // 10), 1):
                room.feed_live(block)
                await asyncio.to_thread(wait_until, lambda: not room.worker._is_scheduled)
                deferred_count += room.worker.lag_s > 0
                messages = await queue.get_batch() if len(queue) else []
                delays_s += [round(number / 10 - message.t, 3) for message in messages]
        return deferred_count, delays_s

    deferred_count, delays_s = asyncio.run(
        play(join_with_pauses(read_demo_voice("Ada", 2), pause_s=3))
    )
    assert deferred_count > 12
    assert len(delays_s) > 10
    assert set(delays_s) == {0}


def test_a_subscriber_that_never_reads_costs_the_others_nothing():
    async def exchange(publisher, bus):
        with connect_stalled_subscriber(publisher.endpoint) as stalled_subscriber:
            async with AsyncSubscriber(publisher.endpoint) as subscriber:
                while not stalled_subscriber.poll(10) or not await try_receive(subscriber, 0.01):
                    await publisher.send([bus.publish(Location, room="a", t=0.0, speaker="Ada")])
                while await try_receive(subscriber, 0.3):
                    pass
                for _ in range(
                    30
                ):  # far more than ZeroMQ and the kernel hold for the stalled subscriber
                    sent = [
                        bus.publish(Location, room="a", t=0.0, speaker="Ada") for _ in range(100)
                    ]
                    await publisher.send(sent)
                    assert [await subscriber.receive(TIMEOUT_S) for _ in sent] == sent

    async def try_receive(subscriber, timeout_s):
        with suppress(TimeoutError):
            return await subscriber.receive(timeout_s)

    with closing(Publisher("tcp://127.0.0.1:*", lossless=False)) as publisher:
        asyncio.run(exchange(publisher, MessageBus("long" * 2500)))


def test_digital_silence_is_flagged_only_after_minutes(installation):
    daemon = installation.start_daemon("--input", "-")
    daemon.send_audio(np.zeros((DEAD_INPUT_TIMEOUT_S + 1) * SAMPLE_RATE, np.float32))
    flagged = daemon.wait_for("status", state="no-audio", reason=DEAD_INPUT_REASON)
    assert flagged.t > DEAD_INPUT_TIMEOUT_S - 10
    daemon.send_audio(make_white_noise(1))
    daemon.wait_for("status", state="listening")
    assert daemon.log.count(DEAD_INPUT_REASON) == 1


def test_nan_infinity_dc_and_clipping_do_not_affect_later_speech(corpus_installation, corpus):
    speech = make_conversation(corpus, "Ben", "Ada", turn_s=6)
    corrupted = speech[: 5 * SAMPLE_RATE].copy()
    corrupted[::501], corrupted[1::703], corrupted[2::907] = np.nan, np.inf, -3e38
    faults = (
        corrupted,
        np.full(SAMPLE_RATE, np.nan),
        np.full(SAMPLE_RATE, 0.9),
        np.sign(speech[: 4 * SAMPLE_RATE]),
    )
    fault_s = sum(map(len, faults)) / SAMPLE_RATE + 4
    audio = np.concatenate([*faults, make_white_noise(4), speech]).astype(np.float32)
    write_wav(corpus_installation.directory / "bad.wav", audio, subtype="FLOAT")
    corpus_installation.write_config('[rooms.hall]\ninput = "bad.wav"')
    lines = corpus_installation.run(
        "run", "--fast", "--json", "--publish", "inproc://none"
    ).splitlines()
    messages = [json.loads(line, parse_constant=pytest.fail) for line in lines]
    assert list_turn_speakers(x for x in messages if x.get("start", 0) > fault_s) == ["Ben", "Ada"]
    saved_arrays = [
        x
        for path in corpus_installation.home.adaptation.glob("*/*")
        for x in arrays.load_arrays(path).values()
    ]
    assert saved_arrays
    assert all(np.isfinite(array).all() for array in saved_arrays)


def test_a_clock_step_neither_clears_presence_nor_stops_the_room(corpus_installation, corpus):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if library is None:
        pytest.skip("needs libfaketime")
    (clock := corpus_installation.directory / "clock").write_text("+0")
    corpus_installation.env |= {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(clock),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
    }
    daemon = corpus_installation.start_daemon("--input", "-")
    daemon.send_audio(make_conversation(corpus, "Ben", turn_s=8))
    daemon.wait_for("presence", lambda message: "Ben" in message.people)
    for days in (400, -400):
        clock.with_name("next").write_text(f"{days:+}d")
        clock.with_name("next").replace(clock)
        expected_time = pytest.approx(time.time() + days * 86_400, abs=300)
        daemon.wait_for("status", time=expected_time)
        assert corpus_installation.send_request("status")[0]["people"] == {"Ben": expected_time}
    daemon.send_audio(make_conversation(corpus, "Ada"))
    daemon.wait_for("turn", speaker="Ada")
    daemon.stop()
