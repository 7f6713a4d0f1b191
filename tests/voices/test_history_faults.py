"""SQLite writes from C, so these faults are injected around a child process."""

import shutil
import subprocess
import sys

import pytest

from harness.waiting import TIMEOUT_S
from spkstream.voices.history import HistoryDatabase
from tests.voices.faults import run_and_kill

KILLED_WRITE_NUMBER = 100
PRELUDE = """
import os, shutil, sys, time
from pathlib import Path
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.history import HistoryDatabase, Interval

root = Path(sys.argv[1])
database = HistoryDatabase(DataDirectory(root))
database.configure(on=True)
now_ms = round(1000 * time.time())
speakers = ["guest", "removed-id"] * 150
database.write([Interval(now_ms, "hall", "turn", n, 1, key) for n, key in enumerate(speakers)])
"""
# strace counts writes for each process, so a child moves the kill by making padding writes first.
PRUNE_WITH_KILLS = f"""
original = database.path.read_bytes()
for padding_count in reversed(range({KILLED_WRITE_NUMBER})):
    if not os.fork():
        descriptor = os.open(root / "padding", os.O_WRONLY | os.O_CREAT)
        for _ in range(padding_count):
            os.pwrite(descriptor, b"x", 0)
        database.prune(())
        os._exit(0)
    was_killed = os.WIFSIGNALED(os.wait()[1])
    row_count = len(database.list_rows()["rows"])  # rolls back an interrupted transaction
    print(was_killed, row_count, database.path.read_bytes() == original)
    if not was_killed:
        break
"""
PRUNE_ON_FULL_DISK = """
(root / "filler").write_bytes(bytes(shutil.disk_usage(root).free))
database.prune(())
print(shutil.disk_usage(root).free, b"removed-id" in database.path.read_bytes())
"""


def run_script(wrapper, script, directory):
    """Return the output lines of `PRELUDE` and `script`, run under the command `wrapper`."""
    if not shutil.which(wrapper[0]) or subprocess.run([*wrapper, "true"]).returncode:
        pytest.skip(f"needs a working {wrapper[0]}")
    command = [*wrapper, sys.executable, "-c", PRELUDE + script, directory]
    return subprocess.check_output(command, text=True, timeout=TIMEOUT_S).splitlines()


def test_a_kill_at_any_write_of_a_transaction_leaves_the_old_rows(tmp_path):
    injection = f"inject=pwrite64:signal=KILL:when={KILLED_WRITE_NUMBER}"
    strace = ["strace", "-f", "-o", tmp_path / "trace", "-e", "trace=pwrite64", "-e", injection]
    *killed, completed = run_script(strace, PRUNE_WITH_KILLS, tmp_path)
    assert len(killed) > 10
    assert set(killed) == {"True 150 True"}
    assert completed == "False 150 False"


def test_a_persons_rows_are_erased_on_a_full_disk(tmp_path):
    mount = f'mount -t tmpfs -o size=256k disk "{tmp_path}" && exec "$@"'
    unshare = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    assert run_script(unshare, PRUNE_ON_FULL_DISK, tmp_path) == ["0 False"]


def test_a_kill_while_history_is_turned_on_leaves_it_off_or_complete(installation):
    database, call_index = HistoryDatabase(installation.home), 0
    while run_and_kill(lambda: database.configure(True, 7), call_index):
        assert database.get_settings() in (
            {"enabled": False, "retention_days": 30},
            {"enabled": True, "retention_days": 7},
        )
        database.configure(on=False)
        call_index += 1
    assert call_index > 2
