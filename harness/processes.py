"""Process statistics from /proc."""

import os
from contextlib import suppress
from pathlib import Path


def _read_stat(pid):
    """Return the fields from `state` on; the command name before them may contain spaces."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def list_children(pid):
    pids = []
    for directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int(_read_stat(directory.name)[1]) == pid:
                pids.append(int(directory.name))
    return pids


def list_capture_processes(pid):
    """Return the pids of a daemon's capture processes."""
    pids = []
    for child in list_children(pid):
        with suppress(OSError):
            if b"capture_process" in Path(f"/proc/{child}/cmdline").read_bytes():
                pids.append(child)
    return pids


def read_cpu_s(pid):
    return sum(map(int, _read_stat(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def read_memory_mb(pid, kind="Pss"):
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{kind}:")) * 1024 / 1e6


def count_open_files(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def count_threads(pid):
    return int(_read_stat(pid)[17])
