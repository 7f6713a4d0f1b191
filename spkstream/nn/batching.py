"""Lets independent streams share one call of a network, or of other array code.

With a row or two of input, a call's time is numpy's overhead and the reading of the weights. Code
that makes such calls is a `Task`: a generator that yields each call and is sent its result. The
caller decides which calls run together, so a stream alone is a batch of one.
"""

from collections.abc import Callable, Generator, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")
BatchFunction = Callable[[Sequence[Any]], Sequence[Any]]
"""Returns one result for each argument, which depends on the others only by float rounding. It
is safe to repeat, so a failed batch can be run again in parts."""


class BatchCall(NamedTuple):
    function: BatchFunction
    argument: Any
    shape: Hashable = None
    """Calls of `function` share a batch only if this is equal."""
    releases_gil: bool = False
    """The call is long and runs outside the GIL, so it gains from a thread of its own."""


Task = Generator[BatchCall, Any, T]


def stack_fields(arguments: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Join tuples of arrays into one, field by field, along a new first axis."""
    if len(arguments) == 1:
        return [array[None] for array in arguments[0]]
    return [np.array(field) for field in zip(*arguments, strict=True)]


def split_fields(*fields: np.ndarray) -> list[Any]:
    """The inverse of `stack_fields`."""
    # Iterating over an array ends in an exception, which costs more than several indexings.
    return [tuple([field[index] for field in fields]) for index in range(len(fields[0]))]


def run_task(task: Task[T]) -> T:
    """Run `task` alone, and return its value."""
    result = None
    while True:
        try:
            call = task.send(result)
        except StopIteration as stop:
            return stop.value
        (result,) = call.function([call.argument])
