import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkstream.daemon.person_index import PersonIndex
from spkstream.services.mqtt.person_keys import assign_person_keys, derive_person_key
from spkstream.services.mqtt.topics import Topics
from spkstream.voices.manifest import Person

ADA_KEY = derive_person_key("Ada")
TEXT = st.text(min_size=1, max_size=12)


def make_person(number, name, ignored=False):
    return Person(id=f"{number:016x}", name=name, ignored=ignored)


@pytest.fixture
def assign_keys(tmp_path):
    """Each call loads the stored keys, as a restarted daemon does."""

    def assign_keys(people, names_on_broker=None, own_keys=()):
        index = PersonIndex(tmp_path / "keys.json")
        return assign_person_keys(index, people, names_on_broker or {}, own_keys)

    return assign_keys


def test_a_key_follows_the_id_and_a_reused_name_gets_another(assign_keys):
    assert assign_keys([make_person(1, "Ada")]) == {"Ada": ADA_KEY}
    assert assign_keys([make_person(1, "Ada", ignored=True)]) == {}
    new_ada = make_person(2, "Ada")
    assert assign_keys([new_ada, make_person(1, "Mum")]) == {"Ada": new_ada.id, "Mum": ADA_KEY}


def test_a_new_machine_adopts_the_key_of_a_renamed_person(assign_keys):
    people = [make_person(1, "Ada"), make_person(2, "mum")]
    assert assign_keys(people, {ADA_KEY: "Mum"}) == {"Ada": people[0].id, "mum": ADA_KEY}


def test_an_upgraded_machine_keeps_a_key_that_another_has_renamed(assign_keys):
    assert assign_keys([make_person(1, "Ada")], {ADA_KEY: "Mum"}, {ADA_KEY}) == {"Ada": ADA_KEY}


@pytest.mark.parametrize("content", [b"", b"\xff", b"[]", b'{"0000000000000001": "a/#"}'])
def test_a_damaged_file_is_rebuilt(assign_keys, tmp_path, content):
    (tmp_path / "keys.json").write_bytes(content)
    assert assign_keys([make_person(1, "Ada")]) == {"Ada": ADA_KEY}
    assert assign_keys([make_person(1, "Mum")]) == {"Mum": ADA_KEY}


def test_an_undone_removal_restores_the_key(tmp_path):
    index = PersonIndex(tmp_path / "keys.json")
    for people in [make_person(1, "Ada")], [], [make_person(1, "Mum")]:
        keys = assign_person_keys(index, people, {}, ())
    assert keys == {"Mum": ADA_KEY}


@given(TEXT, TEXT)
def test_a_name_cannot_inject_topic_syntax(name, other_topic):
    topics, key = Topics("spkstream", "homeassistant", "pi"), derive_person_key(name)
    assert re.fullmatch(r"[a-z0-9_-]+", key) and key != derive_person_key(f"{name}!")
    assert topics.is_clearable(topics.format_person_topic(key))
    assert topics.is_clearable(topics.format_discovery_topic(topics.format_person_device_id(key)))
    assert not any(map(topics.is_clearable, [f"lights/{key}", "spkstream/people/#", other_topic]))
