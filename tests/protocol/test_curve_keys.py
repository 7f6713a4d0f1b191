"""Parsing CURVE key files."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkstream.errors import SpkstreamError
from spkstream.protocol.curve import CurveKey, generate_keys


@given(st.integers(0, 101), st.characters(codec="ascii"))
def test_a_damaged_key_is_refused_or_is_still_a_key(index, character):
    text = generate_keys()["subscriber"]
    assert CurveKey.parse(f"\ufeff{text}\r\n") == CurveKey.parse(text)
    with suppress(SpkstreamError):
        assert len(CurveKey.parse(text[:index] + character + text[index + 1 :]).public) == 40
    for damaged in text[:index], text[:-5] + "#####":
        with pytest.raises(SpkstreamError, match="spkstream keys"):
            CurveKey.parse(damaged)
