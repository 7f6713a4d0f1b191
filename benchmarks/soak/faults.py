"""The faults that the soak test injects."""

import os
import signal
import socket
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from urllib.request import urlopen

import numpy as np

from harness.audio import encode_wav, make_white_noise
from harness.daemon import connect_stalled_subscriber
from harness.installation import Installation
from harness.microphone import VirtualMicrophone
from harness.processes import list_capture_processes
from harness.servers import Mosquitto
from harness.waiting import reserve_port
from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.daemon.silence import DEAD_INPUT_TIMEOUT_S
from spkstream.protocol.control_wire import open_socket_address
from spkstream.voices.requests import EnrolmentRequest

STDIN_ROOM, MICROPHONE_ROOM = "day", "live"
OUTAGE_S = 1.0


def generate_faulty_audio(speech: FloatArray) -> list[FloatArray]:
    """Return minutes of zeros, a constant, full-scale noise and clipped `speech`."""
    noise = np.random.default_rng(0).uniform(-1, 1, 5 * SAMPLE_RATE).astype(np.float32)
    minute = np.zeros(60 * SAMPLE_RATE, np.float32)
    silence = [minute] * (DEAD_INPUT_TIMEOUT_S // 60 + 1)
    return [
        *silence,
        minute[: 5 * SAMPLE_RATE] + 0.9,
        noise,
        np.clip(100 * speech[: 5 * SAMPLE_RATE], -1, 1),
    ]


class FaultInjector:
    """One room fed through standard input and one on a microphone, with ZeroMQ, MQTT and HTTP."""

    def __init__(self, installation: Installation, stack: ExitStack) -> None:
        self._installation, self._web_address = installation, f"127.0.0.1:{reserve_port()}"
        self._microphone = VirtualMicrophone()
        stack.callback(self._microphone.close)
        self._start_sound_server()
        self._broker = stack.enter_context(Mosquitto(installation.directory))
        installation.env |= self._microphone.env
        installation.write_config(
            f'[rooms.{STDIN_ROOM}]\ninput = "-"\n[rooms.{MICROPHONE_ROOM}]\ninput = "mic"\n'
            f'[web]\nlisten = "{self._web_address}"\n{self._broker.section}'
        )
        self.daemon = installation.start_daemon()
        self.daemon.wait_for("status", room=MICROPHONE_ROOM, state="listening")
        stack.enter_context(connect_stalled_subscriber(self.daemon.endpoint))
        self.detection_times_s: dict[str, list[float]] = defaultdict(list)
        self.recovery_times_s: dict[str, list[float]] = defaultdict(list)
        self.outages = self._kill_capture, self._unplug, self._kill_server, self._freeze_server

    def exercise_controls(self, enrolment: FloatArray) -> None:
        """Mute, enrol, rename, remove, restart the broker, and open and abandon connections."""
        installation = self._installation
        self._microphone.play(
            make_white_noise(0.2), "usb"
        )  # digital silence is reported as a dead input
        installation.send_request("mute", room=STDIN_ROOM)
        installation.send_request("mute", room=STDIN_ROOM, muted=False)
        installation.send_request(
            "enrol", enrolments=[EnrolmentRequest("Visitor", [("A visit", encode_wav(enrolment))])]
        )
        installation.send_request("rename", name="Visitor", new_name="Aunt")
        installation.send_request("remove", name="Aunt")
        self._broker.kill()
        self._broker.start()
        for _ in range(10):
            with (
                connect_stalled_subscriber(self.daemon.endpoint) as subscriber,
                socket.socket(socket.AF_UNIX) as client,
            ):
                subscriber.poll(10)
                with open_socket_address(installation.home.control_socket) as address:
                    client.connect(address)
                client.sendall(b"\0\0\0\x09nonsense")
            with urlopen(f"http://{self._web_address}/metrics") as reply:
                reply.read()

    def _start_sound_server(self) -> None:
        self._microphone.start()
        self._plug_in()

    def _plug_in(self) -> None:
        pactl = self._microphone.pactl
        self._module = pactl("load-module", "module-null-sink", "sink_name=usb", "norewinds=1")
        pactl("set-default-source", "usb.monitor")

    def _kill_capture(self) -> None:
        (pid,) = list_capture_processes(self.daemon.process.pid)
        self._inject_outage(
            "capture process killed", lambda: os.kill(pid, signal.SIGKILL), lambda: None
        )

    def _unplug(self) -> None:
        pactl = self._microphone.pactl
        self._inject_outage(
            "unplugged", lambda: pactl("unload-module", self._module), self._plug_in
        )

    def _kill_server(self) -> None:
        self._inject_outage("sound server killed", self._microphone.kill, self._start_sound_server)

    def _freeze_server(self) -> None:
        send = self._microphone.server.send_signal
        self._inject_outage(
            "sound server frozen", lambda: send(signal.SIGSTOP), lambda: send(signal.SIGCONT)
        )

    def _inject_outage(
        self, name: str, inject: Callable[[], object], repair: Callable[[], object]
    ) -> None:
        """Record the times to detection and recovery. Standard input stalls meanwhile."""
        daemon = self.daemon
        daemon.skip_received()
        start_time = time.time()
        inject()
        detected = daemon.wait_for("status", room=MICROPHONE_ROOM, state="no-audio")
        time.sleep(OUTAGE_S)
        repair_time = time.time()
        repair()
        recovered = daemon.wait_for("status", room=MICROPHONE_ROOM, state="listening")
        self.detection_times_s[name].append(detected.time - start_time)
        self.recovery_times_s[name].append(max(0.0, recovered.time - repair_time))
