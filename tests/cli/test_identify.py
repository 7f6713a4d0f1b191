import os

import pytest

from harness.audio import READERS, join_with_pauses, make_conversation, write_wav
from tests.voices.builders import read_later_speech


def test_each_file_is_answered_in_order(corpus_installation, corpus):
    paths = [
        write_wav(corpus_installation.directory / f"{name}.wav", make_conversation(corpus, name))
        for name in READERS
    ]
    expected = [(str(path), path.stem) for path in paths]
    for flags in ([], ["--start", "1.5"]):
        answers = corpus_installation.run_json("identify", *flags, *paths)
        assert [(answer["file"], answer["speaker"]) for answer in answers] == expected
        assert sum(answers[0]["posteriors"].values()) == pytest.approx(1)


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_worker_processes_give_the_same_answers(synthetic_installation):
    paths = [
        write_wav(
            synthetic_installation.directory / f"{name}.wav", read_later_speech(name, seconds)
        )
        for name, seconds in (("Ada", 8), ("Ben", 1))
    ]
    serial = synthetic_installation.run_json("identify", *paths)
    assert synthetic_installation.run_json("identify", *paths * 3) == serial * 3


def test_an_unreadable_file_does_not_stop_the_others(synthetic_installation):
    write_wav(synthetic_installation.directory / "quiet.wav", join_with_pauses())
    status, output, errors = synthetic_installation.run_unchecked(
        "identify", *["missing.wav", "quiet.wav"] * 2
    )
    assert (status, output) == (1, "quiet.wav: (not sure)\n" * 2)
    assert errors.count("Cannot read missing.wav") == 2
