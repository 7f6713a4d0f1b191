"""The client end of the control socket."""

import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from spkstream.errors import ConfirmationRequiredError, SpkstreamError
from spkstream.progress import Progress, ProgressCallback, ignore_progress
from spkstream.protocol.control_wire import (
    HEADER,
    REPLY_TIMEOUT_S,
    decode_frame,
    encode_frame,
    open_socket_address,
)


class NoDaemonError(SpkstreamError):
    """Nothing listens on the control socket."""


class DaemonDisconnectedError(SpkstreamError):
    """The daemon closed the connection without a reply, as it does when it stops or reloads."""


def send_request(
    socket_path: Path,
    action: str,
    arguments: Mapping[str, Any],
    report: ProgressCallback = ignore_progress,
) -> Any:
    """Perform `action` in the daemon at `socket_path`, and return its result or raise its error."""
    with _connect(socket_path) as connection, connection.makefile("rb") as replies:
        try:
            with suppress(ConnectionError):  # an error reply may be waiting all the same
                connection.sendall(encode_frame(action=action, arguments=arguments))
            while len(header := replies.read(HEADER.size)) == HEADER.size:
                reply = decode_frame(replies.read(*HEADER.unpack(header)))
                if "confirmation_id" in reply:
                    raise ConfirmationRequiredError(reply["error"], reply["confirmation_id"])
                if "error" in reply:
                    raise SpkstreamError(reply["error"])
                if "result" in reply:
                    return reply["result"]
                if reply["progress"]:
                    report(Progress(*reply["progress"]))
        except TimeoutError:
            raise SpkstreamError("The daemon does not answer. Restart it.") from None
        except (ConnectionError, ValueError):
            pass
    raise DaemonDisconnectedError("The daemon stopped before it answered. Try again.")


def _connect(socket_path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(REPLY_TIMEOUT_S)
    try:
        with open_socket_address(socket_path) as address:
            connection.connect(address)
    except OSError as error:
        connection.close()
        if isinstance(error, FileNotFoundError | ConnectionRefusedError | NotADirectoryError):
            raise NoDaemonError(
                f"No daemon is running on {socket_path.parent}. Start one with `spkstream run`."
            ) from None
        raise SpkstreamError(
            f"Cannot reach the daemon at {socket_path}: {error.strerror}. "
            "Its socket is open to its owner and their group."
        ) from None
    return connection
