"""One room and many rooms of conversation, in real time through a daemon on two cores."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.simulator import Household
from benchmarks.speed.live_rooms import LiveRooms
from benchmarks.speed.timing import Figures, limit_to_two_cores, measure_wall_s
from harness.audio import write_wav
from harness.installation import Installation
from harness.processes import read_cpu_s, read_memory_mb

ROOM_COUNTS = 48, 56, 64
CONVERSATION_S, ENROLMENT_CONVERSATION_S = 35, 6
LEAD_IN_S = 2  # a new sender's first second is withheld while its sample rate is verified


def measure_figures(corpus: Path, model: Path) -> Figures:
    household = Household(corpus)
    with limit_to_two_cores(), tempfile.TemporaryDirectory() as directory:
        template = Installation(Path(directory), model)
        template.enrol(household.enrolments)
        with template.copy_to(Path(directory, "one")) as installation:
            one_room_mb, figures = _measure_one_room(installation, household)
        for count in ROOM_COUNTS:
            with template.copy_to(Path(directory, str(count))) as installation:
                figures |= _measure_many_rooms(installation, household, count, one_room_mb)
        return figures


def _measure_one_room(installation: Installation, household: Household) -> tuple[float, Figures]:
    first, second = (
        household.simulate_conversation(duration_s, seed=duration_s).audio
        for duration_s in (CONVERSATION_S, ENROLMENT_CONVERSATION_S)
    )
    path = write_wav(installation.directory / "guest.wav", household.guest_enrolment)
    rooms = LiveRooms(installation, 1)
    delays_ms = rooms.stream_audio([first]).delays_ms
    memory_mb = read_memory_mb(rooms.daemon.process.pid)

    def measure_enrolment_s() -> float:
        time.sleep(1.5)  # until the first turn has started
        return measure_wall_s(partial(installation.run, "enroll", "Gil", path))

    with ThreadPoolExecutor(1) as pool:
        enrolment = pool.submit(measure_enrolment_s)
        concurrent_delays_ms = rooms.stream_audio([second]).delays_ms
    return memory_mb, {
        "sample to subscriber, median, ms": median(delays_ms),
        "sample to subscriber, 99th percentile, ms": float(np.percentile(delays_ms, 99)),
        "daemon with one room and 6 people, MB PSS": memory_mb,
        "enrolling from 20 s beside a daemon, s": enrolment.result(),
        "longest delay while enrolling, ms": max(concurrent_delays_ms),
    }


def _measure_many_rooms(
    installation: Installation, household: Household, count: int, one_room_mb: float
) -> Figures:
    scenes = [household.simulate_conversation(CONVERSATION_S, seed) for seed in range(count)]
    lead_ins = [household.generate_noise(LEAD_IN_S, seed) for seed in range(count)]
    rooms = LiveRooms(installation, count)
    rooms.stream_audio(lead_ins)
    pid = rooms.daemon.process.pid
    start_cpu_s = read_cpu_s(pid)
    result = rooms.stream_audio([scene.audio for scene in scenes])
    label = f"{count} rooms of conversation"
    return {
        f"{label}, % of a core": 100 * (read_cpu_s(pid) - start_cpu_s) / CONVERSATION_S,
        f"{label}, audio lost, s": result.lost_s,
        f"{label}, highest `economy` level": result.degradation_level,
        f"{label}, median delay, ms": median(result.delays_ms),
        f"{label}, 99th percentile of delay, ms": float(np.percentile(result.delays_ms, 99)),
        f"{label}, each further room, MB PSS": (read_memory_mb(pid) - one_room_mb) / (count - 1),
    }
