"""The display of `listen`: a line for each turn and change, and on a terminal, live bars."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from spkstream.cli.display import create_live_area, format_bar, format_level_meter
from spkstream.events import GUEST
from spkstream.protocol.messages import Message, Posterior, Presence, Status, Turn
from spkstream.protocol.text import format_message

BARS_PER_ROOM = 6
BAR_WIDTH = 30


class Board:
    """The latest state of each room, keyed by (instance, room)."""

    def __init__(self) -> None:
        self._printed_lines: dict[tuple[str, str], str] = {}
        self._statuses: dict[tuple[str, str], Status] = {}
        self._posteriors: dict[tuple[str, str], Posterior] = {}

    def update(self, message: Message) -> str | None:
        """Apply `message`, and return a line to print unless it repeats the last on its topic."""
        room = message.instance, message.room
        if isinstance(message, Posterior):
            self._posteriors[room] = message
            return None
        if isinstance(message, Status):
            self._statuses[room] = message
        if (posterior := self._posteriors.get(room)) and _ends_posterior(message, posterior):
            del self._posteriors[room]
        line = format_message(message)
        if isinstance(message, Status | Presence):  # these repeat for late subscribers
            key = message.instance, message.topic
            previous_line = self._printed_lines.get(key)
            is_empty = isinstance(message, Presence) and not message.people
            if previous_line == line or (is_empty and previous_line is None):
                return None
            self._printed_lines[key] = line
        return line

    def format_rooms(self) -> str:
        """Return each room's speakers with their bars, or its state and level."""
        lines = []
        for room in sorted({*self._statuses, *self._posteriors}):
            if posterior := self._posteriors.get(room):
                lines += _format_posterior(posterior)
            else:
                status = self._statuses[room]
                meter = format_level_meter(status.level_db)
                lines.append(f"{status.room}  {status.state}  {meter}")
        return "\n".join(lines)


def _ends_posterior(message: Message, posterior: Posterior) -> bool:
    """Turns overlap, so only the end of the posterior's own turn counts."""
    if isinstance(message, Turn):
        return message.turn_id == posterior.turn_id
    return isinstance(message, Status) and (
        message.state != "listening" or message.boot != posterior.boot
    )


def _format_posterior(posterior: Posterior) -> list[str]:
    # A daemon older than these fields sends neither `speakers` nor `activity`.
    speakers = posterior.speakers or [posterior.speaker or "..."]
    probabilities = posterior.activity or posterior.posteriors
    labels = [(name == GUEST and posterior.guest_id) or name for name in speakers]
    top_names = sorted(probabilities, key=lambda name: -probabilities[name])[:BARS_PER_ROOM]
    return [
        f"{posterior.room}  speaking: {', '.join(labels)}",
        *(
            f"  {format_bar(probability, BAR_WIDTH)} {probability:4.0%} {name}"
            for name, probability in probabilities.items()
            if name in top_names
        ),
    ]


@contextmanager
def show_messages(as_json: bool) -> Iterator[Callable[[Message], None]]:
    """Yield a function that displays one message on standard output."""
    if as_json:
        yield lambda message: print(message.to_json(), flush=True)
        return
    board = Board()

    def show_line(message: Message) -> None:
        if line := board.update(message):
            print(line, flush=True)

    def show_with_bars(message: Message) -> None:
        show_line(message)
        area.update(board.format_rooms(), refresh=True)

    if sys.stdout.isatty():
        with create_live_area() as area:
            yield show_with_bars
    else:
        yield show_line
