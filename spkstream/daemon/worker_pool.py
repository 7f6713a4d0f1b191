"""The thread pool that all rooms share. It runs their tasks, and batches their network calls."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any, NamedTuple

from spkstream.nn.batching import BatchCall, BatchFunction, Task

THREAD_COUNT = 3  # one runs the jobs, and the others take over from a job that is slow or hung
NATIVE_THREAD_COUNT = min(max(1, (os.cpu_count() or 1) - 1), 4)
EXCLUSIVE_S = 0.025  # a job that takes longer is slow or hung
MAX_BATCH_DELAY_S = 0.05
MAX_BATCH_SIZE = 64  # tasks that resume together also share the instruction cache
MAX_NATIVE_BATCH_SIZE = 4  # each call waits for the whole batch

_Job = Callable[[], list["_Job"]]
"""Never raises, and returns the jobs that follow from it."""


class _Batch(NamedTuple):
    function: BatchFunction
    calls: list[tuple[Task[None], Any]]
    """Tasks that wait for `function`, each with its argument."""
    deadline_s: float = 0.0


class WorkerPool:
    """A first-in, first-out queue of jobs: a task up to its next call, or one batch of calls.

    Calls collect in batches for as long as the queue has jobs. Then the largest batch runs, so
    that the smaller ones can grow, unless one has waited `MAX_BATCH_DELAY_S`. No thread waits for a
    batch to fill. Batches therefore grow with the load, and a slow task delays no other.

    numpy releases the GIL in most calls, so threads that run together switch at each of them. A job
    therefore starts only when the previous one has ended or has run for `EXCLUSIVE_S`. Calls that
    release the GIL for their whole duration have a queue and threads of their own. They use them
    only while other work waits, since a move to another core and back costs CPU time.
    """

    def __init__(self) -> None:
        self._jobs: deque[_Job] = deque()
        self._open_batches: dict[tuple[BatchFunction, Hashable], _Batch] = {}
        self._native_batches: deque[_Batch] = deque()
        self._has_native_batch = threading.Condition()
        self._idle_wakeups: list[threading.Lock] = []
        self._latest_job: _Job | None = None
        self._next_start_s = 0.0
        self._has_standby = False
        """A thread is about to look at the queue, so no other need be woken."""
        self._lock = threading.Lock()
        for _ in range(THREAD_COUNT):
            threading.Thread(target=self._run_jobs, name="rooms", daemon=True).start()
        for _ in range(NATIVE_THREAD_COUNT):
            threading.Thread(target=self._run_native_calls, name="model", daemon=True).start()

    def schedule(self, task: Task[None]) -> None:
        """`task` must not raise. An error in one of its calls is raised at the `yield`."""
        with self._lock:
            self._jobs.append(partial(self._resume_task, task, None))
            self._wake_standby()

    def _resume_task(self, task: Task[None], result: Any) -> list[_Job]:
        try:
            call = task.throw(result) if isinstance(result, Exception) else task.send(result)
        except StopIteration:
            return []
        if call.releases_gil and (self._jobs or self._open_batches):
            self._queue_native_call(task, call)
            return []
        key = call.function, call.shape
        with self._lock:
            if (batch := self._open_batches.get(key)) is None:
                deadline_s = time.monotonic() + MAX_BATCH_DELAY_S
                batch = self._open_batches[key] = _Batch(call.function, [], deadline_s)
            batch.calls.append((task, call.argument))
            if len(batch.calls) == MAX_BATCH_SIZE:
                self._jobs.append(partial(self._run_batch, self._open_batches.pop(key)))
        return []

    def _queue_native_call(self, task: Task[None], call: BatchCall) -> None:
        with self._has_native_batch:
            batches = self._native_batches
            is_full = not batches or len(batches[-1].calls) == MAX_NATIVE_BATCH_SIZE
            if is_full or batches[-1].function != call.function:
                batches.append(_Batch(call.function, []))
                self._has_native_batch.notify()
            batches[-1].calls.append((task, call.argument))

    def _take_native_batch(self) -> _Batch:
        with self._has_native_batch:
            self._has_native_batch.wait_for(lambda: self._native_batches)
            return self._native_batches.popleft()

    def _run_batch(self, batch: _Batch) -> list[_Job]:
        tasks, arguments = zip(*batch.calls, strict=True)
        try:
            results = batch.function(arguments)
        except Exception as error:
            if len(tasks) > 1:  # only the task whose argument is at fault gets the error
                return [partial(self._run_batch, _Batch(batch.function, [c])) for c in batch.calls]
            results = [error]
        return [partial(self._resume_task, *pair) for pair in zip(tasks, results, strict=True)]

    def _select_job(self, now_s: float) -> _Job:
        """The caller holds the lock, and there is work."""
        batches = self._open_batches
        key = next(iter(batches), None)  # the oldest
        if key is None or now_s < batches[key].deadline_s:
            if self._jobs:
                return self._jobs.popleft()
            key = max(batches, key=lambda each: len(batches[each].calls))
        return partial(self._run_batch, batches.pop(key))

    def _run_native_calls(self) -> None:
        while True:
            following_jobs = self._run_batch(self._take_native_batch())
            with self._lock:
                self._jobs += following_jobs
                self._wake_standby()
            del following_jobs  # an idle thread must not keep a room's audio in memory

    def _wake_standby(self) -> None:
        """Wake the most recently idle thread, whose caches are warm. The caller holds the lock."""
        if (self._jobs or self._open_batches) and self._idle_wakeups and not self._has_standby:
            self._has_standby = True
            self._idle_wakeups.pop().release()

    def _run_jobs(self) -> None:
        wakeup = threading.Lock()
        wakeup.acquire()
        while True:
            job = self._take_job(wakeup)
            following_jobs = job()
            with self._lock:
                self._jobs += following_jobs
                if job is self._latest_job:
                    self._latest_job, self._next_start_s = None, 0.0
            del job, following_jobs  # an idle thread must not keep a room's audio in memory

    def _take_job(self, wakeup: "threading.Lock") -> _Job:
        is_standby = False
        while True:
            with self._lock:
                self._has_standby &= not is_standby
                now_s = time.monotonic()
                delay_s = self._next_start_s - now_s
                has_work = self._jobs or self._open_batches
                if has_work and delay_s <= 0:
                    self._latest_job = self._select_job(now_s)
                    self._next_start_s = now_s + EXCLUSIVE_S
                    self._wake_standby()
                    return self._latest_job
                if has_work and not self._has_standby:
                    self._has_standby, timeout_s = True, delay_s
                else:
                    self._idle_wakeups.append(wakeup)
                    timeout_s = -1
            wakeup.acquire(timeout=timeout_s)
            is_standby = True


@cache
def get_worker_pool() -> WorkerPool:
    return WorkerPool()
