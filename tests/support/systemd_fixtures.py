import socket
from contextlib import suppress

import pytest

from harness.waiting import wait_until


class NotificationListener:
    """systemd's end of sd_notify."""

    def __init__(self, listener):
        self._listener = listener

    def read(self):
        """What has arrived since the last call."""
        notifications = []
        with suppress(BlockingIOError):
            while True:
                notifications.append(self._listener.recv(4096).decode())
        return notifications

    def wait_for(self, prefix):
        def find_next():
            with suppress(BlockingIOError):
                while not (notification := self._listener.recv(4096).decode()).startswith(prefix):
                    pass
                return notification

        return wait_until(find_next, prefix)


@pytest.fixture
def systemd(synthetic_installation):
    """Of `toy_house`."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")  # an abstract address
        listener.setblocking(False)
        synthetic_installation.env["NOTIFY_SOCKET"] = f"@{listener.getsockname()[1:].decode()}"
        yield NotificationListener(listener)
