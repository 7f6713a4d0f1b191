"""The server end of the control socket."""

import asyncio
import fcntl
import logging
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress

from spkstream.daemon.context import ServiceContext
from spkstream.daemon.controls import Controls
from spkstream.errors import ConfirmationRequiredError, SpkstreamError
from spkstream.progress import Progress
from spkstream.protocol.control_wire import (
    HEADER,
    REPLY_TIMEOUT_S,
    check_frame_size,
    decode_frame,
    encode_frame,
    open_socket_address,
)
from spkstream.runtime.files import open_lock_file
from spkstream.runtime.tasks import wait_first
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.store import VoiceStore

MAX_CONNECTIONS = 32
MAX_UNSENT_PROGRESS_BYTES = 1 << 16
KEEPALIVE_INTERVAL_S = REPLY_TIMEOUT_S / 6
log = logging.getLogger(__name__)


@asynccontextmanager
async def serve(context: ServiceContext) -> AsyncIterator[None]:
    connections: set[asyncio.Task[None]] = set()

    def accept_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(connections) >= MAX_CONNECTIONS:
            with closing(writer):
                error = f"{MAX_CONNECTIONS} commands are running. Try again."
                writer.write(encode_frame(error=error))
            return
        connections.add(task := context.spawn(_handle_request(context.controls, reader, writer)))
        task.add_done_callback(connections.discard)

    with ExitStack() as stack:
        try:
            listener = stack.enter_context(_bind_exclusively(context.enrolments.data_directory))
        except SpkstreamError:
            # A replay may run beside a daemon, or on a read-only data directory.
            if not context.options.replay:
                raise
        else:
            server = await asyncio.start_unix_server(accept_connection, sock=listener)
            stack.enter_context(closing(server))
        yield


@contextmanager
def _bind_exclusively(data_directory: DataDirectory) -> Iterator[socket.socket]:
    """Take the lock that admits one daemon per data directory, and bind the socket."""
    path = data_directory.control_socket
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(open_lock_file(data_directory.daemon_lock))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink(missing_ok=True)  # left by a daemon that was killed
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            with open_socket_address(path) as address:
                listener.bind(address)
            stack.callback(path.unlink, missing_ok=True)
            path.chmod(0o660)
        except BlockingIOError:
            raise SpkstreamError(
                f"A daemon is already running on {data_directory.path}. Stop it, or add this room "
                "to its configuration. `spkstream listen` shows what it hears."
            ) from None
        except OSError as error:
            raise data_directory.make_write_error(error) from None
        with suppress(SpkstreamError):  # a full disk must not prevent the start
            VoiceStore(data_directory).recover()
        yield listener


async def _handle_request(
    controls: Controls, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    def send_progress(progress: Progress | None) -> None:
        unsent_bytes = writer.transport.get_write_buffer_size()
        if not writer.is_closing() and unsent_bytes < MAX_UNSENT_PROGRESS_BYTES:
            writer.write(encode_frame(progress=progress))

    async def raise_on_disconnect() -> None:
        with suppress(OSError):
            await reader.read(1)
        raise SpkstreamError("The client disconnected.")  # as at Ctrl-C; it cancels the action

    async def send_reply() -> None:
        try:
            action, arguments = await _read_request(reader)
            performing = controls.perform(action, arguments, send_progress)
            reply = encode_frame(result=await wait_first(performing, raise_on_disconnect()))
        except ConfirmationRequiredError as error:
            reply = encode_frame(error=str(error), confirmation_id=error.confirmation_id)
        except SpkstreamError as error:
            reply = encode_frame(error=str(error))
        except Exception as error:
            log.exception("A command failed.")
            error_name = type(error).__name__
            reply = encode_frame(error=f"The daemon failed with {error_name}. See its log.")
        writer.write(reply)
        await asyncio.wait_for(writer.drain(), REPLY_TIMEOUT_S)

    async def send_keepalives() -> None:
        while True:
            await asyncio.sleep(KEEPALIVE_INTERVAL_S)
            send_progress(None)

    with closing(writer), suppress(OSError):
        await wait_first(send_reply(), send_keepalives())


async def _read_request(reader: asyncio.StreamReader) -> tuple[str, dict[str, object]]:
    with suppress(EOFError, OSError, ValueError):
        async with asyncio.timeout(REPLY_TIMEOUT_S):
            size_bytes = check_frame_size(*HEADER.unpack(await reader.readexactly(HEADER.size)))
            request = decode_frame(await reader.readexactly(size_bytes))
        match request:
            case {"action": str(action), "arguments": dict(arguments)}:
                return action, arguments
    raise SpkstreamError("That is not a spkstream request.")
