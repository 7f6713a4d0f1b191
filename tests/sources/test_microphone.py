import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.audio import join_with_pauses, make_conversation, read_demo_voice
from harness.daemon import list_turn_speakers
from harness.waiting import wait_until
from spkstream.config.rooms import RoomSettings
from spkstream.progress import ignore_progress
from spkstream.sources.level import measure_level


def test_people_and_a_stranger_are_named_from_a_microphone(corpus_installation, corpus, microphone):
    corpus_installation.env |= microphone.env
    daemon = corpus_installation.start_daemon()
    daemon.wait_for("status", state="listening")
    microphone.play(make_conversation(corpus, "Ada", "guest", "Ben"))
    assert list_turn_speakers(daemon.stop()) == ["Ada", "guest", "Ben"]
    wait_until(lambda: not microphone.count_recording_streams(), "the microphone's release")


def test_a_microphone_is_released_by_a_mute_and_reopened_after_a_fault(installation, microphone):
    installation.env |= microphone.env
    installation.write_config(
        '[rooms.hall]\ninput = "mic:pulse"\n[rooms.attic]\ninput = "mic:Lost"'
    )
    daemon = installation.start_daemon()
    daemon.wait_for("status", room="hall", state="listening")
    daemon.wait_for("status", lambda status: "'Lost'" in (status.reason or ""), room="attic")
    installation.send_request("mute")
    wait_until(lambda: not microphone.count_recording_streams(), "the microphone's release")
    installation.send_request("mute", room="hall", muted=False)
    daemon.wait_for("status", room="hall", state="muted")
    before = daemon.wait_for("status", room="hall", state="listening")
    microphone.server.send_signal(signal.SIGSTOP)
    daemon.wait_for("status", room="hall", reason="No audio is arriving.")
    microphone.kill()
    microphone.start()
    daemon.wait_for("status", room="hall", state="listening")
    daemon.wait_for("status", lambda status: status.t > before.t + 4, room="hall")
    assert daemon.log.count("'Lost'") == 1
    daemon.process.kill()
    wait_until(lambda: not microphone.count_recording_streams(), "the orphan's exit")


@pytest.mark.parametrize("daemon_is_running", [False, True])
def test_enrolment_from_the_microphone(installation, microphone, daemon_is_running):
    installation.env |= microphone.env
    if daemon_is_running:
        installation.start_daemon().wait_for("status", state="listening")
    with ThreadPoolExecutor(1) as pool:
        enrolment = pool.submit(installation.run_unchecked, "enroll", "Ada", "--seconds", "2")
        wait_until(microphone.count_recording_streams, "the recording")
        while not enrolment.done():
            microphone.play(join_with_pauses(read_demo_voice("Ada", 3), pause_s=0.2))
    status, output, errors = enrolment.result()
    assert (status, output[:13]) == (0, "Enrolled Ada:"), errors
    assert ("talk in home" in errors) == daemon_is_running


def test_a_stereo_microphone_with_opposite_polarity_is_not_silent(microphone, monkeypatch):
    for variable, value in microphone.env.items():
        monkeypatch.setenv(variable, value)
    speech = read_demo_voice("Ada", 1)
    with ThreadPoolExecutor(1) as pool:
        level = pool.submit(asyncio.run, measure_level(RoomSettings(), 2, ignore_progress))
        while not level.done():
            microphone.play(np.stack([speech, -speech], axis=1))
    assert level.result().peak_db > 10 * np.log10(speech.var()) - 3
