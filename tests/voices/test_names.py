from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkstream.errors import SpkstreamError
from spkstream.voices.names import normalise_name, validate_name


@pytest.mark.parametrize(
    ("spelling", "variant"),
    [("Ada", "ada"), ("Zoë", "ZOE\u0308"), ("Mary  Ann ", "mary\u00a0ann"), ("Groß", "GROSS")],
)
def test_spellings_of_one_name_have_one_key(spelling, variant):
    assert normalise_name(validate_name(spelling)) == normalise_name(validate_name(variant))


@pytest.mark.parametrize("name", ["李明", "عائشة", "Mary Ann O'Neil", "../a/b", "[bold]"])
def test_any_script_is_kept_as_typed(name):
    assert validate_name(name) == name


@pytest.mark.parametrize(
    "name", ["Guest", "UNKNOWN", "unavailable", " None", "", "a\x1bb", "x" * 65]
)
def test_an_invalid_name_is_refused(name):
    with pytest.raises(SpkstreamError):
        validate_name(name)


@given(st.text(max_size=20))
def test_a_stored_name_finds_the_person_it_was_typed_for(typed):
    with suppress(SpkstreamError):
        stored = validate_name(typed)
        assert normalise_name(stored) == normalise_name(typed)
