"""The command line with `sys.platform` set to Windows, and without the Unix-only APIs."""

import json
import subprocess
import sys

import pytest

from harness.installation import COMMAND

SIMULATE_WINDOWS = """
import asyncio, os, signal, socket, sys, zoneinfo
import platformdirs, pydantic, typer, zmq, zmq.asyncio  # these choose their platform on import

sys.platform = "win32"
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
del socket.AF_UNIX, signal.SIGHUP, os.geteuid, os.getuid, os.O_NOFOLLOW, os.fork
from spkstream import Subscriber
from spkstream.cli import main
main()
"""


@pytest.fixture
def windows(installation):
    installation.command = sys.executable, "-c", SIMULATE_WINDOWS
    return installation


def test_other_commands_name_the_platform(windows):
    assert "`spkstream enroll` does not run on Windows" in windows.run_failing("enroll", "Ada")
    assert "listen" in windows.run("--help")


def test_listen_prints_what_a_daemon_publishes(windows):
    windows_command, windows.command = windows.command, COMMAND
    daemon = windows.start_daemon("--input", "-")
    windows.command = windows_command
    with windows.popen("listen", daemon.endpoint, "--json", stdout=subprocess.PIPE) as listener:
        try:
            assert json.loads(listener.stdout.readline())["room"] == "home"
        finally:
            listener.kill()
