"""Standard output: every message as JSON, or each turn as a line of text."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from spkstream.daemon.context import ServiceContext
from spkstream.errors import SpkstreamError
from spkstream.protocol.messages import TYPES, Message, Turn
from spkstream.protocol.text import format_message
from spkstream.runtime.threads import WorkerThread


def _write_stdout(text: str) -> None:
    # Not sys.stdout: Python aborts at exit if a thread is still blocked writing to that.
    unwritten = memoryview(text.encode())
    while unwritten:
        unwritten = unwritten[os.write(1, unwritten) :]


@asynccontextmanager
async def serve(context: ServiceContext) -> AsyncIterator[None]:
    as_json = context.options.print_as == "json"
    format_line = Message.to_json if as_json else format_message

    async def send(messages: list[Message]) -> None:
        text = "".join([f"{format_line(message)}\n" for message in messages])
        try:
            await worker.call(lambda: _write_stdout(text))  # a full pipe must not block the loop
        except BrokenPipeError:  # as after `| head`
            context.stop()
        except OSError as error:
            raise SpkstreamError(f"Cannot write to standard output: {error.strerror}.") from None

    with WorkerThread("standard output") as worker:
        async with context.deliver(send, TYPES if as_json else [Turn.type], backpressure=True):
            yield
