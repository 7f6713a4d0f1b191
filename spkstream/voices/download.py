"""Resumable download of a model from Hugging Face.

huggingface_hub supplies the URL, the metadata, the token and the configured HTTP client. The
transfer is a plain range request, because `hf_hub_download` discards a partial file when it fails
and reports progress only every 10 MiB, or with Xet only after a whole block. The hub serves files
that are stored with Xet over plain HTTP too.
"""

import fcntl
import hashlib
import os
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from spkstream.errors import SpkstreamError
from spkstream.progress import Progress, ProgressCallback
from spkstream.runtime.files import make_private_directory, open_lock_file
from spkstream.runtime.network import describe_os_error
from spkstream.runtime.threads import WorkerThread
from spkstream.voices.loading import open_network
from spkstream.voices.models import DEFAULT_MODEL, SEGMENTATION_MODEL, ModelSource

PINNED_REVISIONS = {
    DEFAULT_MODEL: "0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    SEGMENTATION_MODEL: "733a93b6473d019a773298e08cefa686894b1854",
}
METADATA_TIMEOUT_S = 30.0
OPTIONAL_TIMEOUT_S = 4.0
"""The same, for a command that can proceed without the model."""
READ_TIMEOUT_S = 15.0
RETRY_DELAYS_S = (0.0, 1.0, 4.0)
"""Before each further attempt. The sequence restarts whenever an attempt receives new bytes."""
REPORT_INTERVAL_S = 0.2
_PARTIAL_PREFIX = ".download-"
_STATUS_HINTS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "the repository does not exist, or needs a valid HF_TOKEN",
    HTTPStatus.FORBIDDEN: "access is denied",
    HTTPStatus.NOT_FOUND: "there is no such file",
    HTTPStatus.TOO_MANY_REQUESTS: "too many requests",
}


class _RemoteFile(NamedTuple):
    url: str
    size: int
    etag: str
    """The SHA-256 of the content for a large file, else its Git object id."""


class _TransferError(Exception):
    """A failure that this module detects. The message is a clause that gives the cause."""


def download_model(
    name: str,
    target: Path,
    validate: Callable[[Path], object],
    report: ProgressCallback,
    metadata_timeout_s: float = METADATA_TIMEOUT_S,
    offline_hint: str = "copy the file to this machine and run `spkstream model set PATH`",
) -> None:
    """Download `name` to `target`, continuing any earlier partial download of the same content.

    Args:
        name: OWNER/REPOSITORY/FILE on the hub.
        target: Replaced atomically, and only by a complete file that `validate` accepts.
        validate: Raises `SpkstreamError` for a file that must not be kept.
        report: Receives the progress. An error that it raises ends the download.
        metadata_timeout_s: Limit on the hub's first reply. The transfer has no overall limit.
        offline_hint: The clause of an error message that says how to install the file offline.

    Raises:
        SpkstreamError: with the cause of the failure.
    """
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when the library is imported
    try:
        was_present = target.exists()
        remote = _find_remote_file(name, metadata_timeout_s)
        with _lock_directory(target.parent, report):
            if was_present or not target.exists():  # else a concurrent download just finished
                partial_path = _select_partial_path(target.parent, remote)
                size_text = f"{remote.size / 1e6:.0f} MB"
                report(Progress(f"Downloading the model {name} ({size_text})."))
                _fetch_verified_file(remote, partial_path, report)
                _validate_download(name, partial_path, validate)
                partial_path.replace(target)
    except SpkstreamError:
        raise
    except Exception as error:  # the library lets its HTTP client's errors through
        raise SpkstreamError(
            f"Cannot download {name}: {_describe_failure(error)}. "
            f"To install it offline, {offline_hint}."
        ) from None


def download_missing_model(model: ModelSource, report: ProgressCallback) -> None:
    """Download the speaker model for a command that can proceed without it."""
    if model.path and model.needs_download:
        download_model(model.name, model.path, open_network, report, OPTIONAL_TIMEOUT_S)


def _find_remote_file(name: str, timeout_s: float) -> _RemoteFile:
    import huggingface_hub as hub

    hub.logging.set_verbosity_error()
    hub.get_session()  # loading the certificates is slow on a small machine, and is not timed
    owner, repository, filename = name.split("/", 2)

    def request_metadata(revision: str | None) -> _RemoteFile:
        url = hub.hf_hub_url(f"{owner}/{repository}", filename, revision=revision)
        with WorkerThread("download") as worker:  # DNS resolution has no timeout of its own
            future = worker.submit(lambda: hub.get_hf_file_metadata(url, timeout=timeout_s))
            metadata = future.result(timeout_s)
        if not (metadata.commit_hash and metadata.etag and metadata.size):
            raise _TransferError("a server other than Hugging Face answered, such as a login page")
        return _RemoteFile(url, metadata.size, metadata.etag)

    try:
        return request_metadata(PINNED_REVISIONS.get(name))
    except hub.errors.HfHubHTTPError as error:
        if name not in PINNED_REVISIONS or _get_status(error) != HTTPStatus.NOT_FOUND:
            raise
    # A mirror may hold only the main branch. The default model is recognised by its weights.
    return request_metadata(None)


@contextmanager
def _lock_directory(directory: Path, report: ProgressCallback) -> Iterator[None]:
    """Exclude other downloads into `directory`, in this process or another."""
    make_private_directory(directory)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            report(Progress("Waiting for another download", 0.0))
            time.sleep(REPORT_INTERVAL_S)
        yield
    finally:
        os.close(descriptor)


def _select_partial_path(directory: Path, remote: _RemoteFile) -> Path:
    """Return the partial file for `remote`'s content, and delete those of other content."""
    key = hashlib.sha256(remote.etag.encode()).hexdigest()[:16]
    partial_path = directory / f"{_PARTIAL_PREFIX}{key}"
    for path in directory.glob(f"{_PARTIAL_PREFIX}*"):
        if path != partial_path and path.is_file():
            path.unlink()
    return partial_path


def _fetch_verified_file(remote: _RemoteFile, path: Path, report: ProgressCallback) -> None:
    """Complete the file `path`. If its checksum is wrong, start once more from the first byte."""
    has_checksum = re.fullmatch(r"[0-9a-f]{64}", remote.etag)
    with open_lock_file(path) as descriptor, FileIO(descriptor, "a+", closefd=False) as file:
        file.name = str(path)
        for _ in range(2):
            _fetch_with_retries(remote, file, report)
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            if file.tell() == remote.size and (digest == remote.etag or not has_checksum):
                os.fsync(descriptor)
                return
            file.truncate(file.seek(0))
    path.unlink()
    raise _TransferError("the file arrived damaged twice (wrong size or SHA-256)")


def _fetch_with_retries(remote: _RemoteFile, file: FileIO, report: ProgressCallback) -> None:
    """Extend `file`, which is positioned at its end, to `remote.size` bytes."""
    delays_s, largest_size = list(RETRY_DELAYS_S), file.tell()
    while file.tell() < remote.size:
        try:
            _fetch_remainder(remote, file, report)
        except Exception as error:
            if file.tell() > largest_size:
                delays_s, largest_size = list(RETRY_DELAYS_S), file.tell()
            if not _is_transient(error):
                raise
            if not delays_s:
                raise _TransferError(
                    f"the transfer stopped at {file.tell() / remote.size:.0%} because "
                    f"{_describe_failure(error)}; the next attempt resumes there"
                ) from error
            time.sleep(delays_s.pop(0))


def _fetch_remainder(remote: _RemoteFile, file: FileIO, report: ProgressCallback) -> None:
    """Request the bytes that `file` lacks, and append each chunk as it arrives."""
    import huggingface_hub as hub
    from huggingface_hub.utils import build_hf_headers

    headers, next_report_s = build_hf_headers() | {"Accept-Encoding": "identity"}, 0.0
    if file.tell():
        headers["Range"] = f"bytes={file.tell()}-"
    with hub.get_session().stream(
        "GET", remote.url, headers=headers, timeout=READ_TIMEOUT_S, follow_redirects=True
    ) as response:
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:  # the body is the whole file
            file.truncate(file.seek(0))
        for chunk in response.iter_bytes():
            _write_chunk(file, chunk)
            if file.tell() >= remote.size:
                return
            if time.monotonic() >= next_report_s:
                next_report_s = time.monotonic() + REPORT_INTERVAL_S
                report(Progress("Downloading", file.tell() / remote.size))
    raise _TransferError("the connection was closed")


def _write_chunk(file: FileIO, chunk: bytes) -> None:
    try:
        while chunk:
            chunk = chunk[file.write(chunk) :]
    except OSError as error:
        error.filename = file.name  # distinguishes it from a socket error
        raise


def _validate_download(name: str, path: Path, validate: Callable[[Path], object]) -> None:
    try:
        validate(path)
    except SpkstreamError as error:
        path.unlink()
        raise SpkstreamError(str(error).replace(str(path), name)) from None


def _get_status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _is_transient(error: Exception) -> bool:
    """Whether a retry may succeed: after a network failure or an overloaded server."""
    if status := _get_status(error):
        return status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS
    return not (isinstance(error, SpkstreamError) or getattr(error, "filename", None))


def _describe_failure(error: Exception) -> str:
    """Return the cause of `error` as a clause. It includes no URL, which may hold credentials."""
    from huggingface_hub.errors import OfflineModeIsEnabled

    if isinstance(error, _TransferError):
        return str(error)
    if isinstance(error, OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    if status := _get_status(error):
        hint = _STATUS_HINTS.get(status)
        return f"Hugging Face answered {status}" + (f" ({hint})" if hint else "")
    if isinstance(error, OSError) and error.filename:
        return f"cannot write {error.filename}: {error.strerror}"
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):  # the HTTP client wraps socket errors
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return (
            f"the server's TLS certificate is not trusted ({cause.verify_message}); check this "
            "machine's clock and any proxy"
        )
    if isinstance(cause, OSError):
        return f"Hugging Face cannot be reached ({describe_os_error(cause)})"
    if type(error).__name__ == "RemoteProtocolError":
        return "the connection was closed"
    return f"the request failed ({type(error).__name__})"
