"""A list of callbacks, so that no subscriber replaces another."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, ParamSpec

P = ParamSpec("P")


class Listeners(Generic[P]):
    """Callbacks run synchronously, in the order of subscription, on the event loop."""

    def __init__(self) -> None:
        self._callbacks: list[Callable[P, None]] = []

    def append(self, callback: Callable[P, None]) -> None:
        """Subscribe `callback` for the lifetime of this object."""
        self._callbacks.append(callback)

    @contextmanager
    def subscribe(self, callback: Callable[P, None]) -> Iterator[None]:
        """Subscribe `callback` for the duration of the `with` block."""
        self.append(callback)
        try:
            yield
        finally:
            self._callbacks.remove(callback)

    def emit(self, *args: P.args, **kwargs: P.kwargs) -> None:
        for callback in tuple(self._callbacks):
            callback(*args, **kwargs)
