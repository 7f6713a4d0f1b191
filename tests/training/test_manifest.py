import tomllib

from training.manifest import MANIFEST_PATH, read_dataset

TRAINING_DIRECTORIES = {"background", "training", "noise", "rooms", "timings"}


def test_the_manifest_lists_no_evaluation_data():
    manifest = tomllib.loads(MANIFEST_PATH.read_text())
    patterns = [domain["speakers"] for domain in manifest.pop("domains").values()]
    assert {p.partition("/")[0] for p in (*patterns, *manifest.values())} == TRAINING_DIRECTORIES


def test_speakers_with_several_sessions_are_held_back_from_training(corpus, tmp_path):
    sounds = MANIFEST_PATH.read_text().partition("[domains.")[0]
    domain = (
        '[domains.a]\nspeakers = "background/1[0-4]*"\nsessions = true\nheld_back = 0.4\nweight = 1'
    )
    (tmp_path / "manifest.toml").write_text(sounds + domain)
    training, held_back = read_dataset(corpus, tmp_path / "manifest.toml")
    assert not {s.name for s in training.speakers} & {s.name for s in held_back.speakers}
    assert max(len(speaker.sessions) for speaker in training.speakers) == 1
    assert max(len(speaker.sessions) for speaker in held_back.speakers) > 1
    assert training.timings[0][:2, :2].tolist() == [[3427, 4439], [4643, 5685]]
    assert len(training.noises) > len(held_back.noises) > 0
