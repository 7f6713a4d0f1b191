"""Reading Wyoming events, and decoding their audio."""

import asyncio
import io
import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from wyoming.audio import AudioChunk
from wyoming.event import Event, write_event

from spkstream.errors import SpkstreamError
from spkstream.sources.wyoming_events import ChunkDecoder, read_event
from tests.support.json_strategies import JSON_VALUES, SHORT_TEXT, build_json_objects


def read_all_events(data):
    async def read():
        reader = asyncio.StreamReader()
        reader.feed_data(data)
        reader.feed_eof()
        received_events = []
        while received := await read_event(reader):
            received_events.append(received)
        return received_events

    return asyncio.run(read())


@given(
    st.lists(
        st.builds(Event, SHORT_TEXT, build_json_objects("ab"), st.none() | st.binary(min_size=1))
    ),
    st.data(),
)
def test_wyoming_events_come_whole_with_their_bytes_wherever_the_stream_is_cut(events, data):
    stream, end_offsets = io.BytesIO(), []
    for event in events:
        write_event(event, stream)
        end_offsets.append(stream.tell())
    cut_offset = data.draw(st.sampled_from([0, *end_offsets]) | st.integers(0, stream.tell()))
    received_events = read_all_events(stream.getvalue()[:cut_offset])
    assert [received.event for received in received_events] == events[
        : sum(end <= cut_offset for end in end_offsets)
    ]
    assert stream.getvalue().startswith(b"".join(received.raw for received in received_events))


@given(
    JSON_VALUES | build_json_objects({"type", "data", "data_length", "payload_length"}), st.binary()
)
def test_what_is_not_wyoming_is_refused(header, rest):
    with suppress(SpkstreamError):
        for event, _ in read_all_events(json.dumps(header).encode() + b"\n" + rest):
            assert isinstance(event.type, str) and isinstance(event.data, dict)


@pytest.mark.parametrize(
    "line", [b"GET / HTTP/1.1", b"[" * 50_000, b"\xff", b"a" * 100_000], ids=len
)
def test_another_protocol_is_named(line):
    with pytest.raises(SpkstreamError, match="does not speak Wyoming"):
        read_all_events(line + b"\n")


@given(st.integers(2, 4), st.integers(1, 3), st.integers(100, 999))
def test_audio_of_any_width_decodes_the_same_however_it_is_cut(width, channels, size):
    values = range(-32_000, 32_000, 20)  # two blocks: channel selection delays a partial one
    data = b"".join(
        (v << 8 * (width - 2)).to_bytes(width, "little", signed=True) * channels for v in values
    )
    decoder = ChunkDecoder()
    parts = (data[start : start + size] for start in range(0, len(data), size))
    audio = [decoder.feed(AudioChunk(16_000, width, channels, part).event()) for part in parts]
    np.testing.assert_allclose(np.concatenate(audio), np.array(values) / 32_768, atol=1e-6)


@given(build_json_objects({"rate", "width", "channels"}))
def test_an_impossible_format_is_named(audio_format):
    with pytest.raises(SpkstreamError, match="must be from"):
        ChunkDecoder().feed(
            Event("audio-chunk", audio_format | {"rate": [audio_format.get("rate")]}, b"ab")
        )
