"""Reading text files in the encodings that editors and shells write."""

from pathlib import Path

from spkstream.errors import SpkstreamError

MAX_TEXT_FILE_BYTES = 20_000_000
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def read_text(path: Path) -> str:
    """Decode `path` with the best match in `ENCODINGS`, without a byte order mark.

    Raises:
        SpkstreamError: The file is unreadable, binary, or larger than `MAX_TEXT_FILE_BYTES`.
    """
    from charset_normalizer import from_bytes

    try:
        with path.open("rb") as file:
            content = file.read(MAX_TEXT_FILE_BYTES + 1)
    except OSError as error:
        raise SpkstreamError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_TEXT_FILE_BYTES:
        raise SpkstreamError(
            f"{path} is over {MAX_TEXT_FILE_BYTES // 10**6} MB. Is it the right file?"
        )
    match = from_bytes(content, cp_isolation=ENCODINGS).best()
    if match is None:
        raise SpkstreamError(f"{path} is not text. Save it as UTF-8.")
    return str(match)
