"""Slow consumers, slow rooms and failing rooms."""

import asyncio
import threading

import pytest

from harness.audio import make_white_noise, read_demo_voice
from harness.waiting import TIMEOUT_S
from spkstream.daemon.bus import MessageBus
from spkstream.daemon.load_shedding import MAX_LAG_S, RECOVERY_DELAY_S, LoadShedder
from spkstream.daemon.room_controller import RoomController
from spkstream.protocol.client import AsyncSubscriber
from spkstream.protocol.messages import Location
from spkstream.services.zeromq import Publisher
from spkstream.voices.loading import RecogniserLoader


def publish_locations(bus, count):
    return [bus.publish(Location, room="hall", t=0.0, speaker="Ada") for _ in range(count)]


@pytest.fixture
def bus():
    return MessageBus("test")


@pytest.fixture
def room(installation, bus):
    room = RoomController(
        "home",
        installation.build_config(),
        RecogniserLoader(installation.build_config()).load(),
        bus,
    )
    yield room
    room.worker.close()


def test_a_slow_consumer_loses_its_oldest_messages_and_no_other_does(bus):
    with bus.subscribe(size=3) as slow, bus.subscribe() as fast, bus.subscribe(["turn"]) as other:
        sent = publish_locations(bus, 10)
    assert asyncio.run(fast.get_batch()) == sent
    assert (asyncio.run(slow.get_batch()), slow.dropped_count) == (sent[-3:], 7)
    assert asyncio.run(other.get_batch()) == []


def test_a_lossless_publisher_waits_for_a_slow_subscriber(bus):
    async def exchange(publisher):
        async with AsyncSubscriber(
            publisher.endpoint, types=["location"], rooms=["hall"]
        ) as subscriber:
            await publisher.wait_for_subscriber()
            sending = asyncio.create_task(publisher.send(sent))
            await asyncio.sleep(0.3)
            assert not sending.done()
            received = [await subscriber.receive(TIMEOUT_S) for _ in sent]
            await sending
        return received

    bus.instance = "long" * 2500  # to overflow the kernel's buffers as well as ZeroMQ's
    sent, publisher = publish_locations(bus, 5000), Publisher("tcp://127.0.0.1:*", lossless=True)
    try:
        assert asyncio.run(exchange(publisher)) == sent
    finally:
        publisher.close()


def test_a_lagging_room_degrades_then_drops_audio_and_keeps_its_clock(room):
    async def overload_room():
        unblocked = threading.Event()
        room.worker.submit(lambda pipeline: unblocked.wait() and None)
        for _ in range(120):
            room.feed_live(make_white_noise(0.1))
            assert room.worker.lag_s <= MAX_LAG_S + 0.11
        unblocked.set()
        await room.worker.execute(lambda pipeline: None)
        return room.publish_status()

    status = asyncio.run(overload_room())
    assert (status.economy, status.lag_s) == (2, 0)
    assert (status.t, status.dropped_s) == pytest.approx((12, 10.2))


def test_the_degradation_level_drops_one_step_at_a_time():
    shedder = LoadShedder()
    lags_and_times = (
        (3, 0),
        (0, 1),
        (0, RECOVERY_DELAY_S + 1),
        (0, RECOVERY_DELAY_S + 2),
        (0, 2 * RECOVERY_DELAY_S + 2),
    )
    assert [shedder.update(*arguments) for arguments in lags_and_times] == [2, 2, 1, 1, 0]


def test_a_room_that_raises_is_replaced(room, bus, caplog):
    async def fail_and_feed():
        await room.feed_lossless(make_white_noise(1))
        room.worker.submit(lambda pipeline: 1 / 0)
        await room.feed_lossless(read_demo_voice("Ada", 3))
        await room.finish("Done.")

    asyncio.run(fail_and_feed())
    assert bus.latest["turn", "home"].t == pytest.approx(4)
    assert "recognition failed" in caplog.text
