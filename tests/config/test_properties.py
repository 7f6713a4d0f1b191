"""Any configuration text gives the right table, or an error that names the cause."""

from hypothesis import given, settings
from hypothesis import strategies as st

from spkstream.config.loading import validate_config
from spkstream.config.rooms import RoomSettings
from spkstream.config.section import Section
from spkstream.config.settings import Config
from spkstream.config.toml import parse_toml
from spkstream.errors import SpkstreamError
from tests.support.strategies import JSON_VALUES


@settings(max_examples=150)
@given(
    quotes=st.sampled_from(['""', "''", "\u201c\u201d", "\u201e\u201c", "\u2018\u2019"]),
    space=st.text(" \t\u00a0\u202f\u3000\u200b", max_size=2),
    end=st.sampled_from(["\n", "\r\n", "\r", " # Ada\u2019s \u201cmic\u201d\n"]),
    name=st.text("abé #=[]\u00a0", min_size=1),
)
def test_toml_reads_the_same_however_it_is_typed(quotes, space, end, name):
    lines = "[rooms.hall]", f"{space}input{space}={space}{name.join(quotes)}", 'b = "\u201cé\u201d"'
    expected = {"rooms": {"hall": {"input": name, "b": "\u201cé\u201d"}}}
    assert parse_toml(end.join(lines), "it") == expected
    assert parse_toml(end.join(["```toml", *lines, "```"]), "it") == expected


@settings(max_examples=150)
@given(st.text("ab1 =.,#\n\\\"'[]{}\u201c\u201d\u2018\0"))
def test_any_text_is_a_table_or_is_refused(text):
    try:
        assert isinstance(parse_toml(text, "it"), dict)
    except SpkstreamError as error:
        assert "it is not valid TOML" in str(error)


def list_config_keys():
    for name, field in Config.model_fields.items():
        yield (name,)
        if isinstance(field.default, Section):
            yield from ((name, key) for key in type(field.default).model_fields)
    yield from (("rooms", "hall", key) for key in RoomSettings.model_fields)


@settings(max_examples=400)
@given(st.sampled_from(list(list_config_keys())), JSON_VALUES)
def test_any_value_is_accepted_or_its_section_is_named(keys, value):
    for key in reversed(keys):
        value = {key: value}
    try:
        validate_config(value, "it")
    except SpkstreamError as error:
        assert keys[0] in str(error)
