"""Batching of the rooms' network calls, and isolation of a failing or hung task."""

import threading
from concurrent.futures import Future
from dataclasses import asdict

import numpy as np
import pytest

from harness.audio import join_with_pauses, make_white_noise, read_demo_voice
from harness.waiting import TIMEOUT_S
from spkstream import Recogniser, Room
from spkstream.daemon import worker_pool
from spkstream.daemon.worker_pool import MAX_BATCH_SIZE, MAX_NATIVE_BATCH_SIZE, WorkerPool
from spkstream.nn.batching import BatchCall
from spkstream.scorers.learned import scorer
from spkstream.segmentation import vad
from spkstream.tracking import activity
from tests.support.events import process_audio


def schedule_task(pool, task):
    future = Future()

    def run_into_future():
        try:
            future.set_result((yield from task))
        except Exception as error:
            future.set_exception(error)

    pool.schedule(run_into_future())
    return future


def wait_for_event(event):
    event.wait()
    yield from ()


def call_function(function, argument):
    return (yield BatchCall(function, argument))


@pytest.fixture
def run_together(monkeypatch):
    """Queues all tasks before any starts, and runs one job at a time, so batches are repeatable."""
    monkeypatch.setattr(worker_pool, "THREAD_COUNT", 1)

    def run_tasks(tasks):
        pool, queued = WorkerPool(), threading.Event()
        schedule_task(pool, wait_for_event(queued))
        futures = [schedule_task(pool, task) for task in tasks]
        queued.set()
        return futures

    return run_tasks


def record_batch_sizes(monkeypatch, module, function_name):
    function, sizes = getattr(module, function_name), []

    def call_and_record(arguments):
        sizes.append(len(arguments))
        return function(arguments)

    monkeypatch.setattr(module, function_name, call_and_record)
    return sizes


def assert_close(actual, expected):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key, value in expected.items():
            assert_close(actual[key], value)
    else:
        assert actual == (
            pytest.approx(expected, abs=2e-3) if type(expected) is float else expected
        )


def test_batched_rooms_give_the_events_of_rooms_alone(
    synthetic_recogniser, run_together, monkeypatch
):
    recordings = [make_white_noise(8)]
    for index, names in enumerate([("Ada", "Ben"), ("Ben", "Ada"), ("Ben", "Ben"), ("Ada",)]):
        audio = join_with_pauses(*(read_demo_voice(name, 2 + index / 3) for name in names))
        recordings.append(audio + make_white_noise(12, 0.001 * (1 + index))[: len(audio)])
    expected = [process_audio(synthetic_recogniser, audio) for audio in recordings]
    vad_sizes = record_batch_sizes(monkeypatch, vad, "_step_network")
    encoder_sizes = record_batch_sizes(monkeypatch, scorer, "_score_batch")

    rooms = [Room(synthetic_recogniser) for _ in recordings]
    futures = run_together(map(Room.create_feed_task, rooms, recordings))
    batched = [future.result(TIMEOUT_S) for future in futures]
    assert min(np.mean(vad_sizes), np.mean(encoder_sizes)) > 1.5
    assert sum(map(len, batched)) > 100
    for room, events, expected_events in zip(rooms, batched, expected, strict=True):
        for event, expected_event in zip(events + room.flush(), expected_events, strict=True):
            assert_close(asdict(event), asdict(expected_event))


def test_each_task_gets_its_own_result_from_batches_of_bounded_size(run_together):
    sizes = []

    def negate_numbers(numbers):
        sizes.append(len(numbers))
        return [-number for number in numbers]

    numbers = range(MAX_BATCH_SIZE + 3)
    futures = run_together(call_function(negate_numbers, number) for number in numbers)
    assert [-future.result(TIMEOUT_S) for future in futures] == list(numbers)
    assert sizes == [MAX_BATCH_SIZE, 3]


def test_a_small_batch_waits_for_a_larger_one_and_joins_its_tasks(run_together, monkeypatch):
    monkeypatch.setattr(worker_pool, "MAX_BATCH_DELAY_S", TIMEOUT_S)
    batches = []

    def record_batch(numbers):
        batches.append(numbers)
        return numbers

    def call_twice(number):
        return (yield from call_function(record_batch, (yield from call_function(list, number))))

    futures = run_together([call_function(record_batch, 0), call_twice(1), call_twice(2)])
    assert [future.result(TIMEOUT_S) for future in futures] == [0, 1, 2]
    assert batches == [(0, 1, 2)]


def test_larger_batches_do_not_starve_a_small_one(run_together):
    finished = threading.Event()

    def call_until_finished():
        while not finished.is_set():
            yield from call_function(list, 0)

    small, *_ = run_together([call_function(tuple, 7), *(call_until_finished() for _ in range(3))])
    try:
        assert small.result(TIMEOUT_S) == 7
    finally:
        finished.set()


def test_an_error_in_a_batch_reaches_only_the_task_that_caused_it(run_together):
    def invert_numbers(numbers):
        return [1 / number for number in numbers]

    first, failing, last = run_together(call_function(invert_numbers, n) for n in (2, 0, 4))
    assert (first.result(TIMEOUT_S), last.result(TIMEOUT_S)) == (0.5, 0.25)
    assert isinstance(failing.exception(TIMEOUT_S), ZeroDivisionError)


def test_a_task_that_hangs_does_not_stall_the_rest_of_its_batch():
    pool, released = WorkerPool(), threading.Event()

    def call_and_hang():
        yield from call_function(list, 0)
        released.wait()

    def call_repeatedly():
        for number in range(100):
            result = yield from call_function(list, number)
        return result

    hung = schedule_task(pool, call_and_hang())
    others = [schedule_task(pool, call_repeatedly()) for _ in range(5)]
    assert [future.result(TIMEOUT_S) for future in others] == [99] * 5
    assert not hung.done()
    released.set()
    hung.result(TIMEOUT_S)


def test_a_native_call_changes_thread_only_while_other_work_waits(run_together):
    def get_threads(arguments):
        return [threading.current_thread()] * len(arguments)

    def compare_threads():
        calling_thread = threading.current_thread()
        return calling_thread is (yield BatchCall(get_threads, None, releases_gil=True))

    assert run_together([compare_threads()])[0].result(TIMEOUT_S)
    assert not run_together([compare_threads(), call_function(list, 7)])[0].result(TIMEOUT_S)


def test_a_native_call_holds_up_no_other_task_and_reports_its_error(run_together):
    released = threading.Event()

    def wait_and_invert(numbers):
        released.wait()
        return [1 / number for number in numbers]

    def call_natively(number):
        return (yield BatchCall(wait_and_invert, number, releases_gil=True))

    failing, waiting, other = run_together(
        [call_natively(0), call_natively(4), call_function(list, 7)]
    )
    assert other.result(TIMEOUT_S) == 7
    assert not waiting.done()
    released.set()
    assert waiting.result(TIMEOUT_S) == 0.25
    assert isinstance(failing.exception(TIMEOUT_S), ZeroDivisionError)


def test_native_calls_that_wait_share_batches_of_bounded_size(run_together, monkeypatch):
    monkeypatch.setattr(worker_pool, "NATIVE_THREAD_COUNT", 1)
    released, sizes = threading.Event(), []

    def wait_for_release(arguments):
        released.wait(TIMEOUT_S)
        return arguments

    def negate_numbers(numbers):
        sizes.append(len(numbers))
        return [-number for number in numbers]

    def call_natively(function, number):
        return (yield BatchCall(function, number, releases_gil=True))

    numbers = range(MAX_NATIVE_BATCH_SIZE + 2)
    tasks = [call_natively(negate_numbers, number) for number in numbers]
    _, *futures, last = run_together(
        [call_natively(wait_for_release, 0), *tasks, call_function(list, 0)]
    )
    last.result(TIMEOUT_S)
    released.set()
    assert [-future.result(TIMEOUT_S) for future in futures] == list(numbers)
    assert sizes == [MAX_NATIVE_BATCH_SIZE, 2]


def test_rooms_with_different_people_never_share_a_batch(
    synthetic_recogniser, run_together, monkeypatch
):
    alone = Recogniser(synthetic_recogniser.backends, synthetic_recogniser.voices[:1])
    rooms = [Room(each) for each in (synthetic_recogniser, synthetic_recogniser, alone)]
    shapes, step_network = [], activity._step_network

    def record_shapes(inputs):
        shapes.append(tuple(len(features) for features, *_ in inputs))
        return step_network(inputs)

    monkeypatch.setattr(activity, "_step_network", record_shapes)
    audio = join_with_pauses(read_demo_voice("Ada", 2))
    for future in run_together(room.create_feed_task(audio) for room in rooms):
        future.result(TIMEOUT_S)
    assert {(3, 3), (2,)} <= set(shapes) <= {(3, 3), (3,), (2,)}
