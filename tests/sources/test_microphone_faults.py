"""A real daemon, PortAudio and PulseAudio. `benchmarks.soak` times the recoveries."""

import os
import signal
from pathlib import Path

import pytest

from harness.audio import make_conversation
from harness.processes import list_capture_processes
from harness.waiting import wait_until
from spkstream.errors import SpkstreamError
from spkstream.sources.capture_process import check_default_device


def wait_for_reason(daemon, text):
    return daemon.wait_for("status", lambda status: text in (status.reason or ""), state="no-audio")


def test_a_48_khz_microphone_that_is_missing_busy_unplugged_and_renumbered(
    corpus_installation, corpus, microphone
):
    corpus_installation.env |= microphone.env | {
        "PYTHONPATH": str(Path(__file__).with_name("stubs"))
    }
    corpus_installation.write_config('[rooms.hall]\ninput = "mic:usb"')
    (busy := corpus_installation.directory / "busy").touch()
    daemon = corpus_installation.start_daemon()
    wait_for_reason(daemon, "No free microphone has 'usb'")
    microphone.set_devices("usb", "default")
    wait_for_reason(daemon, "Is another program using it?")
    busy.unlink()
    daemon.wait_for("status", state="listening")
    microphone.set_devices("webcam", "default")
    os.kill(*list_capture_processes(daemon.process.pid), signal.SIGKILL)
    wait_for_reason(daemon, "No free microphone has 'usb'")
    assert not microphone.count_recording_streams()
    microphone.set_devices("webcam", "default", "usb")
    daemon.wait_for("status", state="listening")
    microphone.play(make_conversation(corpus, "Ben", pause_s=0.5))
    daemon.wait_for("posterior", speaker="Ben")
    assert daemon.log.count("another program") == 1


def test_the_sound_server_may_not_swap_the_microphone_and_may_die(installation, microphone):
    def load_usb_source():
        return microphone.pactl("load-module", "module-null-sink", "sink_name=usb", "norewinds=1")

    installation.env |= microphone.env
    module = load_usb_source()
    microphone.pactl("set-default-source", "usb.monitor")
    daemon = installation.start_daemon()
    daemon.wait_for("status", state="listening")
    microphone.pactl("unload-module", module)
    wait_for_reason(daemon, "usb.monitor has gone")
    daemon.wait_for("status", state="no-audio")
    assert not microphone.count_recording_streams()
    load_usb_source()
    daemon.wait_for("status", state="listening")
    assert microphone.pactl("get-default-source") == "usb.monitor"
    assert daemon.log.count("has gone") == 1
    microphone.kill()
    daemon.wait_for("status", state="no-audio")
    microphone.start()
    load_usb_source()  # while the new server's default is still another
    wait_for_reason(daemon, "usb.monitor has gone")
    microphone.pactl("set-default-source", "usb.monitor")
    daemon.wait_for("status", state="listening")
    microphone.pactl("set-default-source", "room.monitor")  # which is asking for another
    later_t = daemon.wait_for("status").t + 1
    assert daemon.wait_for("status", lambda status: status.t > later_t).state == "listening"
    daemon.process.kill()
    wait_until(lambda: len(microphone.pactl("list", "short", "clients").splitlines()) == 1)


def test_portaudio_may_not_swap_the_default_microphone():
    check_default_device("USB Audio: - (hw:2,0)", "USB Audio: - (hw:1,0)")
    check_default_device("default", "USB Audio: - (hw:1,0)")
    with pytest.raises(SpkstreamError, match=r"'default' has gone.*mic:Webcam: -\""):
        check_default_device("Webcam: - (hw:0,0)", "default")
