"""Runs simulations on every core."""

import multiprocessing
import os
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from spkstream.calibration.corpus import Corpus
from spkstream.calibration.simulation import SceneSimulator

T = TypeVar("T")
_job: Callable[[int], Any]


def _run_job(index: int) -> Any:
    return _job(index)


def run_in_parallel(job: Callable[[int], T], count: int) -> list[T]:
    """Return `job(index)` for each index below `count`."""
    global _job  # forked workers inherit it, so the corpus is never pickled
    _job = job
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        return pool.map(_run_job, range(count), chunksize=max(1, count // 1000))


def run_simulations(
    simulator: SceneSimulator, simulate: Callable[[SceneSimulator], T], count: int, seed: int
) -> list[T]:
    """Call `simulate` `count` times. The results do not depend on the number of cores."""

    def run_seeded(index: int) -> T:
        simulator.rng = np.random.default_rng([seed, index])
        return simulate(simulator)

    return run_in_parallel(run_seeded, count)


def create_simulator(corpus: Corpus, noise_count: int) -> SceneSimulator:
    generate = SceneSimulator.generate_noise
    noises = run_simulations(SceneSimulator(corpus, 0), generate, noise_count, seed=0)
    return SceneSimulator(corpus, 0, noises)
