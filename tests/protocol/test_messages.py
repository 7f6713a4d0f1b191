import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from harness.audio import join_with_pauses, read_demo_voice
from harness.waiting import wait_until
from spkstream.errors import SpkstreamError
from spkstream.protocol.messages import DEFAULT_ENDPOINT, TYPES, Location, parse_frames, parse_map

PAGE = Path(__file__).parents[2] / "docs/messages.md"
MESSAGE = Location(room="hall", instance="pi", boot="b", seq=0, time=1.5, t=0.1, speaker="李明")


def test_a_message_round_trips_under_its_topic():
    frames = MESSAGE.to_frames()
    assert (frames[0], parse_frames(frames)) == (b"location/hall/", MESSAGE)


def test_unknown_fields_and_types_are_ignored():
    assert parse_map(MESSAGE.to_map() | {"mood": "fine"}) == MESSAGE
    assert parse_map(MESSAGE.to_map() | {"type": "weather"}) is None
    with pytest.raises(SpkstreamError, match="version 2"):
        parse_map(MESSAGE.to_map() | {"v": 2})
    with pytest.raises(SpkstreamError, match="not a spkstream message"):
        parse_frames([b"status/hall/", b"text"])


def test_every_field_is_described():
    names = {field.name for message_class in TYPES.values() for field in fields(message_class)}
    assert names - set(re.findall(r"`(\w+)`", PAGE.read_text())) == set()


def test_the_subscriber_in_the_docs_works(installation):
    daemon, output = installation.start_daemon("--input", "-"), installation.directory / "output"
    code = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    assert len(code.splitlines()) <= 10
    command = sys.executable, "-uc", code.replace(DEFAULT_ENDPOINT, daemon.endpoint)

    def has_printed_turn():
        daemon.send_audio(join_with_pauses(read_demo_voice("Ada", 3)))
        daemon.wait_for("turn")
        return "home guest" in output.read_text()

    with output.open("w") as file, subprocess.Popen(command, stdout=file) as subscriber:
        try:
            wait_until(has_printed_turn, "the subscriber")
        finally:
            subscriber.kill()
