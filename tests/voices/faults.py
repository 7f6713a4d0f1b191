"""Fault injection: a kill after each write, and a full disk."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

FORK = multiprocessing.get_context("fork")
PAGE_BYTES = 4096
_MUTATING_CALLS = {"open", "flush", "mkdir", "replace", "unlink", "rmdir"}


def run_and_kill(function, call_index):
    """Run `function` in a child, and SIGKILL it after its `call_index`th mutating system call.

    Counting calls reaches every crash point under any load. Returns whether it was killed.
    """

    def trace(frame, event, callee):
        if event != "c_return" or callee.__name__ not in _MUTATING_CALLS:
            return
        if callee.__name__ == "open" and "tempfile" not in frame.f_code.co_filename:
            return  # every file is created by `mkstemp`; the other calls only read
        if next(indices) == call_index:
            os.kill(os.getpid(), signal.SIGKILL)

    def run_traced():
        sys.setprofile(trace)
        function()
        sys.setprofile(None)

    indices, child = count(), FORK.Process(target=run_traced)
    child.start()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


@contextmanager
def mount_small_disk(mount_point):
    """Yield a 1 MB tmpfs, mounted in a private namespace and reached through /proc."""
    mount_point.mkdir()
    script = 'mount -t tmpfs -o size=1m disk "$0" && echo mounted && exec cat'
    command = "unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, mount_point
    if not shutil.which("unshare"):
        pytest.skip("needs unshare")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs user namespaces")
        yield Path(f"/proc/{holder.pid}/root{mount_point}")


def fill_disk(disk, free_bytes=0):
    (disk / "filler").unlink(missing_ok=True)
    (disk / "filler").write_bytes(bytes(max(0, shutil.disk_usage(disk).free - free_bytes)))
