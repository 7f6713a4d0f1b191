import signal
import subprocess

import pytest

from harness.audio import (
    ENROLMENT_RECORDING,
    READERS,
    join_with_pauses,
    make_conversation,
    read_corpus_audio,
    read_demo_voice,
    write_wav,
)
from harness.daemon import list_turn_speakers
from harness.installation import Installation
from spkstream.errors import SpkstreamError
from spkstream.protocol.control_client import NoDaemonError


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_open_turn_and_the_daemon(synthetic_installation, signal_number):
    daemon = synthetic_installation.start_daemon("--input", "-")
    daemon.send_audio(read_demo_voice("Ada", 2))
    daemon.wait_for("posterior")
    messages = daemon.stop(signal_number)
    last_posterior, last_turn = (
        [message for message in messages if message.type == kind][-1]
        for kind in ("posterior", "turn")
    )
    assert last_turn.turn_id == last_posterior.turn_id
    assert (messages[-1].state, messages[-1].reason) == ("no-audio", "The daemon has stopped.")
    assert not synthetic_installation.home.control_socket.exists()


def test_enrolling_renaming_and_ignoring_take_effect_at_once(corpus_installation, corpus):
    daemon, speech = (
        corpus_installation.start_daemon("--input", "-"),
        make_conversation(corpus, "guest", turn_s=8),
    )
    daemon.send_audio(speech)
    daemon.wait_for("turn", speaker="guest")
    file = write_wav(
        corpus_installation.directory / "cy.wav",
        read_corpus_audio(corpus, READERS["guest"], ENROLMENT_RECORDING, 15),
    )
    corpus_installation.run("enroll", "Cy", file)
    daemon.send_audio(speech)
    daemon.wait_for("presence", lambda message: "Cy" in message.people)
    corpus_installation.send_request("rename", name="Cy", new_name="Cyril")
    daemon.wait_for("presence", lambda message: message.people.keys() == {"Cyril"})
    corpus_installation.run("enroll", "Cyril", file, "--ignore", "--yes")
    daemon.wait_for("presence", people={})
    daemon.send_audio(speech)
    assert "Cyril" not in daemon.wait_for("turn", speaker="guest", ignored=True).posteriors


def test_presence_expires_and_media_suspends_only_guests(corpus_installation, corpus):
    corpus_installation.write_config('[rooms.hall]\ninput = "-"\n[presence]\nfade_s = 0.5')
    daemon, speech = corpus_installation.start_daemon(), make_conversation(corpus, "Ben", turn_s=8)
    daemon.send_audio(speech)
    daemon.wait_for("presence", lambda message: "Ben" in message.people, room="hall")
    daemon.wait_for("status", lambda message: message.t > 10.8)
    daemon.wait_for("presence", people={})
    corpus_installation.run("media", "on")
    switched = daemon.wait_for("status", media_playing=True)
    daemon.send_audio(make_conversation(corpus, "guest", "Ben", turn_s=8))
    later = daemon.finish()[daemon.messages.index(switched) :]
    assert list_turn_speakers(later) == ["guest", "Ben"]
    presences = [message for message in later if message.type == "presence"]
    assert any("Ben" in presence.people for presence in presences)
    assert not any(presence.guest for presence in presences)


def test_adaptation_is_saved_and_can_be_reset(corpus_installation, corpus):
    daemon = corpus_installation.start_daemon("--input", "-")
    daemon.send_audio(make_conversation(corpus, "Ben", "Ada", "Ben", turn_s=8))
    daemon.finish()
    assert list(corpus_installation.home.adaptation.glob("*/home.npz"))
    daemon = corpus_installation.start_daemon("--input", "-")
    corpus_installation.run("speakers", "reset")
    daemon.send_audio(make_conversation(corpus, "guest"))  # a turn, so that it saves again
    daemon.finish()
    assert not list(corpus_installation.home.adaptation.glob("*/*"))


def test_a_mute_silences_the_room_and_survives_a_kill(synthetic_installation):
    daemon, speech = (
        synthetic_installation.start_daemon("--input", "-"),
        join_with_pauses(read_demo_voice("Ada", 2)),
    )
    assert synthetic_installation.run("mute") == "Muted home.\n"
    daemon.close()
    daemon = synthetic_installation.start_daemon("--input", "-")
    daemon.send_audio(speech)
    daemon.wait_for("status", state="muted", t=pytest.approx(5, abs=0.1))
    assert {message.type for message in daemon.messages} == {"status", "presence"}
    assert "is muted" in synthetic_installation.run_failing("enroll", "Cy", "--room", "home")
    synthetic_installation.run("unmute", "home")
    daemon.send_audio(speech)
    assert daemon.wait_for("turn").start > 5


def test_a_person_enrols_through_a_room_and_a_disconnect_stores_nothing(installation):
    file = write_wav(installation.directory / "room.wav", read_demo_voice("Ada", 20))
    daemon = installation.start_daemon("--input", file, "--room", "hall")

    def disconnect(progress):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        installation.send_request("enrol_in_room", disconnect, name="Eve", room="hall", speech_s=2)
    installation.send_request("enrol_in_room", name="Ada", room="hall", speech_s=2)
    daemon.wait_for("status", enrolled=1)
    assert [person["name"] for person in installation.send_request("people")] == ["Ada"]


def test_the_control_socket_on_a_long_path_rejects_invalid_requests(tmp_path):
    (directory := tmp_path / ("deep" * 30)).mkdir()
    with Installation(directory) as installation:
        with pytest.raises(NoDaemonError):
            installation.send_request("status")
        installation.start_daemon("--input", "-")
        assert installation.home.control_socket.stat().st_mode & 0o777 == 0o660
        for action, arguments, cause in [
            ("perform", {}, "no action"),
            ("remove", {}, "missing a required argument: 'name'"),
            ("rename", {"name": 1, "new_name": "A"}, "name: Input should be a valid string"),
            ("mute", {"room": "../x"}, "no room"),
        ]:
            with pytest.raises(SpkstreamError, match=cause):
                installation.send_request(action, **arguments)
        assert "Enrolled: 0. Model: none." in installation.run("status")


def test_rooms_share_voices_and_end_independently(synthetic_installation):
    write_wav(
        synthetic_installation.directory / "a.wav", join_with_pauses(read_demo_voice("Ada", 2))
    )
    synthetic_installation.write_config('[rooms.hall]\ninput = "a.wav"\n[rooms.den]\ninput = "-"')
    daemon = synthetic_installation.start_daemon("--fast")
    daemon.wait_for("status", room="hall", reason="The input has ended.")
    with synthetic_installation.popen(
        "listen", daemon.endpoint, stdout=subprocess.PIPE, text=True
    ) as listen:
        try:
            assert next(line for line in listen.stdout if line.startswith("hall  no-audio"))
            daemon.send_audio(join_with_pauses(read_demo_voice("Ben", 3)))
            assert next(line for line in listen.stdout if " to " in line).startswith("den ")
        finally:
            listen.send_signal(signal.SIGINT)
    assert listen.returncode == 0
    assert {message.room for message in daemon.finish() if message.type == "turn"} == {
        "hall",
        "den",
    }
