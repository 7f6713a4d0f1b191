"""An isolated installation: a data directory, a configuration and the `spkstream` command."""

import json
import os
import shutil
import subprocess
import sys

from harness.audio import encode_wav
from harness.daemon import RunningDaemon
from harness.waiting import TIMEOUT_S, reserve_port
from spkstream.config.loading import validate_config
from spkstream.progress import ignore_progress
from spkstream.protocol.control_client import send_request
from spkstream.voices.actions import VoiceActions
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.loading import RecogniserLoader
from spkstream.voices.requests import EnrolmentRequest

COMMAND = sys.executable, "-m", "spkstream"


class Installation:
    def __init__(self, directory, model="none"):
        self.directory, self.home, self.model = (
            directory,
            DataDirectory(directory / "home"),
            str(model),
        )
        self.config_path = directory / "config/spkstream/config.toml"
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("SPKSTREAM_")} | {
            "SPKSTREAM_HOME": str(self.home.path),
            "SPKSTREAM_MODEL": self.model,
            "XDG_CONFIG_HOME": str(directory / "config"),
            "HF_ENDPOINT": f"http://127.0.0.1:{reserve_port()}",  # no test reaches the real hub
            "HF_HOME": str(directory / "hub"),
        }
        self.command, self._daemons = COMMAND, []

    def copy_to(self, directory):
        shutil.copytree(self.home.path, directory / "home")
        return Installation(directory, self.model)

    def write_config(self, toml):
        """Write the default configuration file."""
        self.config_path.parent.mkdir(parents=True, exist_ok=True)
        self.config_path.write_text(toml)
        return self.config_path

    def build_config(self, **sections):
        """Return a `Config` for this installation, for in-process tests."""
        table = {"home": self.home.path, "recognition": {"model": self.model}} | sections
        return validate_config(table, "The test")

    def create_actions(self, report=ignore_progress):
        return VoiceActions(RecogniserLoader(self.build_config()), report)

    def enrol(self, voices, ignored=None):
        """Enrol a mapping of names to audio, in-process and without confirmation."""
        return self.create_actions().enrol(
            [
                EnrolmentRequest(name, [(name, encode_wav(audio))], ignored)
                for name, audio in voices.items()
            ],
            confirmed=True,
        )

    def popen(self, *arguments, **options):
        command = [*self.command, *map(str, arguments)]
        return subprocess.Popen(command, env=self.env, cwd=self.directory, **options)

    def run_unchecked(self, *arguments, stdin=b""):
        """Return the exit status, standard output and standard error."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.popen(*arguments, **pipes) as process:
            try:
                output, errors = process.communicate(stdin, TIMEOUT_S)
            finally:
                process.kill()
        assert b"Traceback" not in errors, errors.decode()
        return process.returncode, output.decode(), errors.decode()

    def run(self, *arguments, stdin=b""):
        """Return the standard output of a command that must succeed."""
        status, output, errors = self.run_unchecked(*arguments, stdin=stdin)
        assert status == 0, errors
        return output

    def run_json(self, *arguments, stdin=b""):
        return list(map(json.loads, self.run(*arguments, "--json", stdin=stdin).splitlines()))

    def run_failing(self, *arguments):
        """Return the standard error of a command that must fail."""
        status, _, errors = self.run_unchecked(*arguments)
        assert status > 0, errors
        return errors

    def replay(self, file, *flags):
        """Return every message of a fast replay of `file`, as dicts."""
        return self.run_json("run", "--input", file, "--fast", "--publish", "inproc://none", *flags)

    def start_daemon(self, *flags):
        """Start `spkstream run` and wait for its first status message."""
        self._daemons.append(daemon := RunningDaemon(self, flags))
        daemon.wait_for("status")
        return daemon

    def send_request(self, action, report=ignore_progress, **arguments):
        """Send `action` to the control socket and return its result."""
        return send_request(self.home.control_socket, action, arguments, report)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for daemon in self._daemons:
            daemon.close()
