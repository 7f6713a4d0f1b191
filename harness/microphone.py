"""A private PulseAudio server whose default source is the monitor of a null sink."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.audio import encode_pcm
from harness.waiting import TIMEOUT_S, wait_until


class VirtualMicrophone:
    """Give a process `env`, and this is its default microphone, also known as `mic:pulse`."""

    def __init__(self):
        self._directory = Path(tempfile.mkdtemp(prefix="pulse-"))  # a socket's path is limited
        self.set_devices("default", "pulse")
        self.env = {
            "PULSE_SERVER": f"unix:{self._directory}/native",
            "PULSE_COOKIE": str(self._directory / "cookie"),
            "ALSA_CONFIG_PATH": str(self._directory / "alsa.conf"),  # which hides real devices too
        }
        self.server = None

    def set_devices(self, *names):
        """Set the devices that PortAudio lists from now on, in this order."""
        lines = [
            "ctl.!default { type pulse }",
            *(f"pcm.!{name} {{ type pulse }}" for name in names),
        ]
        (self._directory / "alsa.conf").write_text("\n".join(lines))

    def pactl(self, *arguments):
        result = self._run("pactl", *arguments)
        result.check_returncode()
        return result.stdout.decode().strip()

    def start(self):
        directory = str(self._directory)
        server_env = {"HOME": directory, "XDG_RUNTIME_DIR": directory, "XDG_CONFIG_HOME": directory}
        self.server = subprocess.Popen(
            [
                *("pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--disable-shm"),
                *("--use-pid-file=no", "--realtime=no", "--high-priority=no"),
                *("-L", f"module-native-protocol-unix auth-anonymous=1 socket={directory}/native"),
                *("-L", "module-null-sink sink_name=room norewinds=1 rate=48000"),
            ],
            env=os.environ | server_env,
            stderr=subprocess.DEVNULL,
        )
        wait_until(
            lambda: not self._run("pactl", "set-default-source", "room.monitor").returncode,
            "PulseAudio",
        )

    def play(self, audio, sink="room"):
        """Block until the audio has been played."""
        channels = f"--channels={audio.shape[1] if audio.ndim > 1 else 1}"
        flags = "--raw", "--rate=16000", channels, "--format=s16le", f"--device={sink}"
        self._run("paplay", *flags, input=encode_pcm(audio)).check_returncode()

    def count_recording_streams(self):
        """Return the number of streams that are recording."""
        return len(self.pactl("list", "short", "source-outputs").splitlines())

    def kill(self):
        if self.server:
            self.server.kill()
            self.server.wait()

    def close(self):
        self.kill()
        shutil.rmtree(self._directory)

    def _run(self, *command, **options):
        env = os.environ | self.env
        return subprocess.run(command, env=env, capture_output=True, timeout=TIMEOUT_S, **options)
