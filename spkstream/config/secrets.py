"""Secrets in files of their own. They are read on use, so only the daemon needs read access."""

import os
from pathlib import Path

from pydantic import SecretStr

from spkstream.errors import SpkstreamError

MAX_SECRET = 4096


def resolve_secret_path(path: Path) -> Path:
    """Under systemd, a relative path names one of the service's credentials."""
    return Path(os.environ.get("CREDENTIALS_DIRECTORY", "")) / os.path.expanduser(path)  # noqa: PTH111


def read_secret(path: Path) -> str:
    """Read one line, strictly as UTF-8: a secret is too short for its encoding to be detected."""
    try:
        with resolve_secret_path(path).open(encoding="utf-8-sig", errors="replace") as file:
            secret = file.read(MAX_SECRET + 1).strip("\n")
    except OSError as error:
        raise SpkstreamError(
            f"Cannot read {resolve_secret_path(path)}: {error.strerror}."
        ) from None
    if not 0 < len(secret) < MAX_SECRET or not set(secret).isdisjoint("\n\0\ufffd"):
        raise SpkstreamError(f"{path} must hold the secret alone, on one line. Save it as UTF-8.")
    return secret


def resolve_password(
    file: Path | None, configured: SecretStr | None, in_url: str | None
) -> str | None:
    """Return the password from `file`, else the `configured` one, else the one in the URL."""
    if file:
        return read_secret(file)
    return configured.get_secret_value() if configured else in_url
