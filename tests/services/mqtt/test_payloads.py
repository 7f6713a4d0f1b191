"""Payloads from other daemons."""

import json

from hypothesis import given
from hypothesis import strategies as st

from spkstream.services.mqtt.payloads import (
    PersonLocation,
    RetainedTopicIndex,
    SharedObservation,
    parse_payload,
)
from tests.support.json_strategies import build_json_objects


@given(st.sampled_from([SharedObservation, RetainedTopicIndex, PersonLocation]), st.data())
def test_an_invalid_payload_is_ignored(payload_type, data):
    payloads = st.binary() | build_json_objects(payload_type.model_fields).map(
        lambda table: json.dumps(table).encode()
    )
    parsed = parse_payload(payload_type, data.draw(payloads))
    assert (
        parsed is None or parse_payload(payload_type, parsed.model_dump_json().encode()) == parsed
    )
