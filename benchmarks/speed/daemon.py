"""Start-up time, and a daemon on a quiet microphone, on two cores. It needs PulseAudio."""

import subprocess
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.simulator import Household
from benchmarks.speed.timing import Figures, limit_to_two_cores, measure_wall_s
from harness.audio import make_white_noise
from harness.installation import Installation
from harness.microphone import VirtualMicrophone
from harness.processes import (
    list_capture_processes,
    list_children,
    read_cpu_s,
    read_memory_mb,
)

QUIET_S = 20


def measure_figures(corpus: Path, model: Path) -> Figures:
    with (
        limit_to_two_cores(),
        tempfile.TemporaryDirectory() as directory,
        closing(VirtualMicrophone()) as microphone,
        Installation(Path(directory), model) as installation,
    ):
        installation.enrol(Household(corpus).enrolments)
        microphone.start()
        installation.env |= microphone.env
        help_s = measure_wall_s(partial(installation.run, "--help"), 5)
        startup_s = median(_measure_startup_s(installation) for _ in range(3))
        daemon = installation.start_daemon()
        daemon.wait_for("status", lambda status: status.t > 1)
        pid = daemon.process.pid
        pids = [pid, *list_children(pid)]
        start_cpu_s = sum(map(read_cpu_s, pids))
        wall_s = measure_wall_s(partial(microphone.play, make_white_noise(QUIET_S)))
        cpu_s = sum(map(read_cpu_s, pids)) - start_cpu_s
        return {
            "spkstream --help, s": help_s,
            "start to listening on a microphone, s": startup_s,
            "quiet microphone, all processes, % of a core": 100 * cpu_s / wall_s,
            "capture process, MB PSS": read_memory_mb(*list_capture_processes(pid)),
        }


def _measure_startup_s(installation: Installation) -> float:
    arguments = "run", "--json", "--publish", "tcp://127.0.0.1:*"
    with installation.popen(
        *arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as daemon:
        try:
            return measure_wall_s(lambda: next(x for x in daemon.stdout if b'"listening"' in x))
        finally:
            daemon.terminate()
