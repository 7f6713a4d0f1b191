"""A real daemon in its own process, and a subscriber to it."""

import signal
import subprocess
from contextlib import suppress
from itertools import groupby

import zmq

from harness.audio import encode_pcm
from harness.waiting import TIMEOUT_S, reserve_port, wait_until
from spkstream.protocol.client import Subscriber


def list_turn_speakers(messages):
    """List the speakers of the turn messages (objects or dicts), merging consecutive repeats."""
    maps = [item if isinstance(item, dict) else item.to_map() for item in messages]
    speakers = (item["speaker"] for item in maps if item["type"] == "turn" and item["speaker"])
    return [speaker for speaker, _ in groupby(speakers)]


def connect_stalled_subscriber(endpoint):
    """Connect a subscriber with minimal buffers that is never read."""
    subscriber = zmq.Context.instance().socket(zmq.SUB)
    subscriber.linger, subscriber.rcvhwm, subscriber.rcvbuf = 0, 1, 4096
    subscriber.subscribe("")
    subscriber.connect(endpoint)
    return subscriber


class RunningDaemon:
    def __init__(self, installation, flags):
        port = reserve_port()
        self.endpoint, self._log = (
            f"tcp://127.0.0.1:{port}",
            installation.directory / f"daemon-{port}.log",
        )
        self.messages, self._cursor = [], 0
        self._subscriber = Subscriber(self.endpoint)
        with self._log.open("wb") as log:
            self.process = installation.popen(
                *("run", "--publish", self.endpoint, "--wait-for-subscriber", *flags),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text()

    def send_audio(self, audio):
        """Write to the room whose input is `-`, as fast as the daemon reads."""
        self.process.stdin.write(encode_pcm(audio))
        self.process.stdin.flush()

    def wait_for(self, kind, where=lambda message: True, **fields):
        """Return the next matching message after the one that the previous call returned."""

        def find_next():
            exited = self.process.poll() is not None
            self._receive(0.5 if exited else 0)
            while self._cursor < len(self.messages):
                message, self._cursor = self.messages[self._cursor], self._cursor + 1
                matches = all(getattr(message, key, ...) == value for key, value in fields.items())
                if message.type == kind and matches and where(message):
                    return message
            assert not exited, f"the daemon exited:\n{self.log}"

        try:
            return wait_until(find_next, f"{kind} {fields}")
        except TimeoutError as error:
            error.add_note(f"speakers so far: {list_turn_speakers(self.messages)}\n{self.log}")
            raise

    def skip_received(self):
        """Receive pending messages, so that `wait_for` matches only later ones."""
        self._receive(0)
        self._cursor = len(self.messages)

    def finish(self):
        """End standard input and wait for a clean exit. Returns every message."""
        self.process.stdin.close()
        return self._wait_for_exit()

    def stop(self, signal_number=signal.SIGTERM):
        """Send a signal and wait for a clean exit. Returns every message."""
        self.process.send_signal(signal_number)
        return self._wait_for_exit()

    def close(self):
        self.process.kill()
        self.process.wait()
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        self._subscriber.close()

    def _wait_for_exit(self):
        assert self.process.wait(TIMEOUT_S) == 0, self.log
        assert "Traceback" not in self.log, self.log
        self._receive(0.3)
        return self.messages

    def _receive(self, timeout_s):
        with suppress(TimeoutError):
            while True:
                self.messages.append(self._subscriber.receive(timeout_s))
