"""A corrupt manifest or cache file is detected."""

import json
from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from spkstream.voices.arrays import load_arrays, pack_arrays
from spkstream.voices.manifest import Person, decode_manifest, encode_manifest
from tests.support.strategies import JSON_VALUES
from tests.voices.builders import STORED_DIRECTORY

MANIFEST = (STORED_DIRECTORY / "format-1/home/voices.json").read_bytes()


@settings(max_examples=150)
@given(st.sampled_from(list(Person.model_fields)), JSON_VALUES)
def test_a_manifest_with_any_value_is_refused_or_round_trips(key, value):
    document = json.loads(MANIFEST)
    document["people"][0][key] = value
    with suppress(ValueError):
        people = decode_manifest(json.dumps(document).encode(), "it")
        assert decode_manifest(encode_manifest(people), "it") == people
        assert all(person.id.isalnum() and person.name and person.recordings for person in people)


def test_a_cache_with_any_byte_changed_is_refused_or_reads_the_same(tmp_path):
    expected = {"a": np.arange(3000, dtype=np.uint16), "b.c": np.array(2.0)}
    content, path = pack_arrays(expected), tmp_path / "a.npz"
    for offset in (*range(200), *range(len(content) - 300, len(content))):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 0x41]) + content[offset + 1 :])
        if (loaded := load_arrays(path)) is not None:
            np.testing.assert_equal(loaded, expected)
    path.write_bytes(content)
    np.testing.assert_equal(load_arrays(path), expected)


def test_a_cache_of_pickled_objects_is_not_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", a=np.array([{}]))
    assert load_arrays(tmp_path / "a.npz") is None
