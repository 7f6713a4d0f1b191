"""The sd_notify protocol. Outside a unit of `Type=notify` it does nothing."""

import os
import socket
import time
from contextlib import suppress


class SystemdNotifier:
    def __init__(self) -> None:
        # Removed from the environment, so that no child process notifies for the daemon.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        timeout_us = os.environ.pop("WATCHDOG_USEC", "")
        is_for_this_process = os.environ.pop("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self.watchdog_s = (
            int(timeout_us) / 1e6 if is_for_this_process and timeout_us.isdecimal() else 0.0
        )
        """0 if there is no watchdog."""

    def notify(self, **state: object) -> None:
        if not self._address:
            return
        lines = (f"{key}={' '.join(str(value).split())}" for key, value in state.items())
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.settimeout(1)
            sender.sendto("\n".join(lines).encode(errors="replace"), self._address)

    def notify_reloading(self) -> None:
        self.notify(RELOADING=1, MONOTONIC_USEC=time.monotonic_ns() // 1000)
