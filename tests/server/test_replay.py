import subprocess
from collections import Counter, defaultdict

import pytest

from harness.audio import (
    encode_wav,
    join_with_pauses,
    make_conversation,
    read_demo_voice,
    write_wav,
)
from harness.daemon import list_turn_speakers
from harness.waiting import TIMEOUT_S
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.codec.decoding import read_audio
from spkstream.demo import CONVERSATION_PATH
from spkstream.protocol.messages import parse_map


def list_decisions(messages):
    return [(m["type"], m["t"], m["posteriors"]) for m in messages if "posteriors" in m]


def test_a_conversation_is_named_and_the_message_invariants_hold(corpus_installation, corpus):
    audio = make_conversation(corpus, "Ada", "Ben", "guest", "Ada", turn_s=6)
    messages = corpus_installation.replay(
        write_wav(corpus_installation.directory / "talk.wav", audio)
    )
    assert list_turn_speakers(messages) == ["Ada", "Ben", "guest", "Ada"]
    assert messages[0]["state"] == "listening"
    by_type = defaultdict(list)
    for message in messages:
        by_type[message["type"]].append(message)
        assert parse_map(message).to_map() == message
    for sent in by_type.values():
        assert [message["seq"] for message in sent] == list(range(len(sent)))
    clock = [message["t"] for message in messages]
    assert clock == sorted(clock)
    assert clock[-1] == pytest.approx(len(audio) / SAMPLE_RATE, abs=0.1)
    turns = Counter(turn["turn_id"] for turn in by_type["turn"])
    assert set(turns.values()) == {1}
    assert turns.keys() >= {message["turn_id"] for message in by_type["posterior"]}
    for posterior in by_type["posterior"]:
        assert posterior["posteriors"].keys() == {"Ada", "Ben", "guest"}
        assert sum(posterior["posteriors"].values()) == pytest.approx(1)
        assert set(posterior["speakers"]) <= posterior["activity"].keys() == {"Ada", "Ben", "guest"}
    assert by_type["presence"][-1]["people"].keys() == {"Ada", "Ben"}
    assert not corpus_installation.home.adaptation.exists()


def test_fast_real_time_and_a_pipe_decide_the_same(synthetic_installation):
    audio = join_with_pauses(read_demo_voice("Ada", 2), pause_s=0.5)
    file, flags = (
        write_wav(synthetic_installation.directory / "a.wav", audio),
        ("--publish", "inproc://none"),
    )
    fast = list_decisions(synthetic_installation.replay(file))
    assert len(fast) > 10
    assert list_decisions(synthetic_installation.run_json("run", "--input", file, *flags)) == fast
    assert (
        list_decisions(
            synthetic_installation.run_json("run", "--input", "-", *flags, stdin=encode_wav(audio))
        )
        == fast
    )


def test_a_subscriber_gets_every_message_of_a_fast_replay(synthetic_installation):
    daemon = synthetic_installation.start_daemon("--input", CONVERSATION_PATH, "--fast", "--json")
    received = [message.to_json() for message in daemon.finish()]
    assert len(received) > 150
    assert received == [line for line in daemon.log.splitlines() if line.startswith("{")]


def test_a_replay_runs_beside_a_daemon_and_a_second_daemon_does_not(synthetic_installation):
    daemon = synthetic_installation.start_daemon("--input", "-")
    file = write_wav(synthetic_installation.directory / "a.wav", read_demo_voice("Ada", 1))
    assert "home " in synthetic_installation.run(
        "run", "--input", file, "--publish", "inproc://none"
    )
    assert "already running" in synthetic_installation.run_failing(
        "run", "--input", "-", "--publish", "inproc://none"
    )
    assert "--publish" in synthetic_installation.run_failing(
        "run", "--input", file, "--publish", daemon.endpoint
    )
    assert [room["room"] for room in synthetic_installation.send_request("status")] == ["home"]


def test_with_nobody_enrolled_it_runs_and_says_how_to_enrol(installation):
    daemon = installation.start_daemon("--input", "-")
    daemon.send_audio(read_audio(CONVERSATION_PATH)[: 8 * SAMPLE_RATE])
    assert list_turn_speakers(daemon.finish()) == ["guest"]
    assert "spkstream enroll NAME" in daemon.log


def test_it_exits_cleanly_when_standard_output_closes(synthetic_installation):
    flags = "--input", "-", "--json", "--publish", "inproc://none"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with synthetic_installation.popen("run", *flags, **pipes) as process:
        process.stdout.close()
        assert process.wait(TIMEOUT_S) == 0
        assert b"Error" not in process.stderr.read()
