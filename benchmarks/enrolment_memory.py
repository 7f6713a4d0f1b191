"""Measures peak memory: python -m benchmarks.enrolment_memory CORPUS MODEL [--minutes N...]

For a 48 kHz stereo WAV file of each length, it gives the peak resident size of `spkstream enroll`,
of a cache rebuild, and of both processes when the enrolment goes through a daemon. Linux only.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile
import soxr

from benchmarks.arguments import create_parser, run_main
from spkstream import SpkstreamError, read_audio
from spkstream.audio.framing import SAMPLE_RATE

FILE_RATE = 48_000
COMMAND = sys.executable, "-m", "spkstream"
CONFIG = '[zeromq]\npublish = "inproc://none"\n[web]\nlisten = false\n'


def write_recording(path: Path, corpus: Path, minute_count: int) -> None:
    """Repeat one minute of a reader."""
    paths = islice(sorted((corpus / "speech").rglob("*.opus")), 8)
    minute = np.resize(np.concatenate([read_audio(path) for path in paths]), 60 * SAMPLE_RATE)
    stereo = np.tile(soxr.resample(minute, SAMPLE_RATE, FILE_RATE)[:, None], 2)
    with soundfile.SoundFile(path, "w", FILE_RATE, 2, "PCM_16") as file:
        for _ in range(minute_count):
            file.write(stereo)


def start_command(*arguments: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen([*COMMAND, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def wait_for_peak_mb(process: subprocess.Popen[bytes]) -> int:
    """Wait for `process` to succeed, and return its peak resident size."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SpkstreamError(f"{process.args!r} exited with status {process.returncode}.")
    return round(usage.ru_maxrss * 1024 / 1e6)


def measure_peaks_mb(path: Path, home: Path) -> dict[str, int]:
    peaks_mb = {"enroll": wait_for_peak_mb(start_command("enroll", "Ada", str(path)))}
    shutil.rmtree(home / "cache")
    peaks_mb["cache rebuild"] = wait_for_peak_mb(start_command("speakers", "check"))
    shutil.rmtree(home)
    daemon = start_command("run", "--input", "-", "--json")
    try:
        assert daemon.stdout
        daemon.stdout.readline()  # its first status
        peaks_mb["enroll by daemon"] = wait_for_peak_mb(start_command("enroll", "Ada", str(path)))
    finally:
        daemon.terminate()
    return peaks_mb | {"the daemon": wait_for_peak_mb(daemon)}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--minutes", type=int, nargs="+", default=[5, 60])
    arguments = parser.parse_args()
    for minute_count in arguments.minutes:
        with tempfile.TemporaryDirectory() as name:
            path, home, config = (Path(name) / item for item in ("a.wav", "home", "config.toml"))
            config.write_text(CONFIG)
            os.environ.update(
                SPKSTREAM_HOME=str(home),
                SPKSTREAM_CONFIG=str(config),
                SPKSTREAM_MODEL=str(arguments.model),
            )
            write_recording(path, arguments.corpus, minute_count)
            print(f"{minute_count} minutes, peak MB:", measure_peaks_mb(path, home), flush=True)


if __name__ == "__main__":
    run_main(main)
