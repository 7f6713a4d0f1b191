import asyncio
from contextlib import closing

import pytest

from harness.waiting import TIMEOUT_S
from spkstream.daemon.bus import MessageBus
from spkstream.protocol.client import AsyncSubscriber
from spkstream.protocol.curve import CurveKey, generate_keys
from spkstream.protocol.messages import Command
from spkstream.services.zeromq import Publisher

TEXT = "unlock the door"


@pytest.mark.parametrize(
    ("endpoint", "has_key", "command_text", "expected_text"),
    [
        ("tcp://127.0.0.1:*", False, None, ""),
        ("tcp://127.0.0.1:*", False, True, TEXT),
        ("tcp://127.0.0.1:*", True, None, TEXT),
        ("tcp://127.0.0.1:*", True, False, ""),
        ("ipc://socket", False, None, TEXT),
        ("ipc://@{unique_name}", False, None, ""),
    ],
)
def test_command_text_goes_only_to_restricted_endpoints_unless_configured(
    tmp_path, monkeypatch, endpoint, has_key, command_text, expected_text
):
    async def receive_command(publisher):
        subscriber_key = keys["subscriber"] if has_key else None
        async with AsyncSubscriber(publisher.endpoint, key=subscriber_key) as subscriber:
            await publisher.wait_for_subscriber()
            await publisher.send([command])
            return await subscriber.receive(TIMEOUT_S)

    monkeypatch.chdir(tmp_path)
    bus, keys = MessageBus("test"), generate_keys()
    command = bus.publish(
        Command, room="hall", t=0.0, speaker="Ada", posteriors={}, command_id="1", text=TEXT
    )
    key = CurveKey.parse(keys["daemon"]) if has_key else None
    endpoint = endpoint.format(unique_name=bus.boot)
    with closing(
        Publisher(endpoint, lossless=True, key=key, command_text=command_text)
    ) as publisher:
        received = asyncio.run(receive_command(publisher))
    assert received.to_map() == command.to_map() | {"text": expected_text}
