"""Polling with a timeout that suffices on a loaded machine, and port reservation."""

import socket
import time
from collections import deque

TIMEOUT_S = 90
MAX_RESERVED = 100
_reserved = deque()


def wait_until(condition, description="the condition"):
    """Poll `condition()` and return its first truthy value."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {TIMEOUT_S} s for {description}")
        time.sleep(0.02)
    return value


def reserve_port():
    """Return a port that stays bound without listening: a server can bind it, bind(0) cannot."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    _reserved.append(reservation)
    if len(_reserved) > MAX_RESERVED:
        _reserved.popleft().close()
    return reservation.getsockname()[1]
