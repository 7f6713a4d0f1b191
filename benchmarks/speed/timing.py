"""Wall-clock and CPU timing for the speed benchmarks."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from statistics import median

from benchmarks.experiment import measure_cpu_s

Figures = dict[str, float]
"""Each label ends with its unit."""


def measure_wall_s(function: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the median wall-clock seconds of `repeat_count` calls."""
    durations_s = []
    for _ in range(repeat_count):
        start_s = time.perf_counter()
        function()
        durations_s.append(time.perf_counter() - start_s)
    return median(durations_s)


def measure_median_cpu_s(function: Callable[[], object], repeat_count: int = 1) -> float:
    return compare_cpu_s([function], repeat_count)[0]


def compare_cpu_s(functions: Sequence[Callable[[], object]], repeat_count: int) -> list[float]:
    """Return each function's median. They alternate, so that other load affects all alike."""
    rounds = [[measure_cpu_s(function)[1] for function in functions] for _ in range(repeat_count)]
    return [median(durations_s) for durations_s in zip(*rounds, strict=True)]


@contextmanager
def limit_to_two_cores() -> Iterator[None]:
    """Set the affinity of this thread, which the threads and processes that it starts inherit."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
