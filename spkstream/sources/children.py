"""Terminates a child process."""

import asyncio
import os
import signal
from contextlib import suppress

KILL_TIMEOUT_S = 2.0  # a process that hangs in a driver survives even SIGKILL


async def kill_process(process: asyncio.subprocess.Process) -> None:
    """Send SIGKILL, and wait up to `KILL_TIMEOUT_S` for the exit."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            # Not `process.kill()`: that may reap it before asyncio does, which logs a warning.
            os.kill(process.pid, signal.SIGKILL)
    with suppress(TimeoutError):
        async with asyncio.timeout(KILL_TIMEOUT_S):
            await process.communicate()
