import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from spkstream.errors import SpkstreamError
from spkstream.voices import adaptation, cache
from spkstream.voices.loading import RecogniserLoader
from spkstream.voices.store import Addition, VoiceStore
from tests.voices.builders import make_recording, read_later_speech, read_tree


def load_names(installation):
    return list(RecogniserLoader(installation.build_config()).load().recogniser.names)


def list_ids(installation):
    return [person.id for person in VoiceStore(installation.home).read_people()]


def test_everything_is_readable_by_its_owner_only(synthetic_installation):
    paths = [synthetic_installation.home.path, *synthetic_installation.home.path.rglob("*")]
    assert any(path.suffix == ".flac" for path in paths)
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


def test_a_name_in_another_case_adds_to_the_same_person(synthetic_installation):
    (ada,) = synthetic_installation.enrol({"aDA": read_later_speech("Ada", 3)})
    assert (ada["name"], ada["recordings"]) == ("Ada", 2)
    assert ada["speech_s"] > ada["found_s"] > 1.5


def test_a_copied_home_and_a_renamed_person_use_the_cache(synthetic_installation, monkeypatch):
    monkeypatch.setattr(cache, "load_sample", None)
    actions = synthetic_installation.create_actions()
    actions.rename_person("ada", "Ада Л")
    assert load_names(synthetic_installation) == ["Ада Л", "Ben"]
    with pytest.raises(SpkstreamError, match="already enrolled"):
        actions.rename_person("Ben", "ада л")


def test_a_removal_erases_every_file_and_reference(synthetic_installation):
    home, (ada_id, _) = synthetic_installation.home, list_ids(synthetic_installation)
    adaptation.save_adaptation(home, "hall", {ada_id: {"state": np.ones(3)}})
    synthetic_installation.create_actions().remove_person("Ada")
    for path, content in read_tree(home.path).items():
        assert ada_id not in path
        assert not path.endswith(".json") or b"Ada" not in content
    assert load_names(synthetic_installation) == ["Ben"]


def test_a_corrupt_cache_is_rebuilt_identically(synthetic_installation):
    home = synthetic_installation.home
    expected = read_tree(home.path)
    for path in home.cache.rglob("*.npz"):
        path.write_bytes(path.read_bytes()[:100])
    assert load_names(synthetic_installation) == ["Ada", "Ben"]
    assert read_tree(home.path) == expected


def test_a_damaged_voice_is_reported_and_the_others_load(synthetic_installation, caplog):
    ada_id, _ = list_ids(synthetic_installation)
    for path in synthetic_installation.home.path.glob(f"*/{ada_id}/*"):
        path.write_bytes(b"damaged")
    assert load_names(synthetic_installation) == ["Ben"]
    assert "The voice of Ada is damaged" in caplog.text
    people = synthetic_installation.create_actions().list_people()
    assert [person["damaged"] for person in people] == [True, False]


def test_a_damaged_recording_is_reported_while_its_cache_works(synthetic_installation, caplog):
    ada_id, _ = list_ids(synthetic_installation)
    next((synthetic_installation.home.audio / ada_id).iterdir()).write_bytes(b"")
    assert load_names(synthetic_installation) == ["Ada", "Ben"]
    assert "A recording of Ada is damaged" in caplog.text


def test_a_corrupt_manifest_is_read_from_its_copy(synthetic_installation):
    synthetic_installation.home.manifest.write_bytes(b"{")
    assert load_names(synthetic_installation) == ["Ada", "Ben"]


def test_a_newer_format_is_refused_and_left_unchanged(synthetic_installation):
    home = synthetic_installation.home
    home.manifest.write_text(json.dumps({"format": 99}))
    expected = read_tree(home.path)
    with pytest.raises(SpkstreamError, match="Upgrade spkstream"):
        synthetic_installation.create_actions().remove_person("Ada")
    assert read_tree(home.path) == expected


def test_concurrent_threads_lose_no_enrolment(installation):
    def add_person(name):
        VoiceStore(installation.home).add([Addition(name, recordings)])

    recordings, names = [make_recording("Ada")], set("ABCDEF")
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(add_person, names))
    assert {person.name for person in VoiceStore(installation.home).read_people()} == names


def test_adaptation_is_stored_by_room_until_it_is_reset(synthetic_installation):
    home, (ada_id, ben_id) = synthetic_installation.home, list_ids(synthetic_installation)
    states = {voice_id: {"state": np.ones(3)} for voice_id in (ada_id, ben_id)}
    adaptation.save_adaptation(home, "hall", states)
    assert adaptation.load_adaptation(home, "hall").keys() == {ada_id, ben_id}
    assert (
        adaptation.load_adaptation(home, "attic") == adaptation.load_adaptation(home, "hal") == {}
    )
    synthetic_installation.create_actions().reset_adaptation("Ada")
    assert adaptation.load_adaptation(home, "hall").keys() == {ben_id}
    adaptation.save_adaptation(home, "hall", {ben_id: {}})
    assert list(home.adaptation.rglob("*.npz")) == []
