"""The configuration in a backup, and the passwords, keys and certificates that it names."""

import re
from collections.abc import Iterator, MutableMapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from spkstream.config.editing import write_config_file
from spkstream.config.secrets import resolve_secret_path
from spkstream.config.toml import parse_toml, repair_toml
from spkstream.errors import SpkstreamError
from spkstream.progress import Progress, ProgressCallback
from spkstream.runtime.text import read_text
from spkstream.voices.archive import Archive
from spkstream.voices.data_directory import DataDirectory

CONFIG_MEMBER = "config.toml"
SECRETS_DIRECTORY = "secrets"
MAX_FILE_BYTES = 1 << 22


class ConfigFile(NamedTuple):
    """The `content` to restore at `path`."""

    path: Path
    content: bytes


def read_config_members(config_path: Path, report: ProgressCallback) -> dict[str, bytes]:
    """Return the configuration and the readable files that it names, by member name."""
    text = read_text(config_path)
    members = {CONFIG_MEMBER: text.encode()}
    for member_name, table, key in _find_file_keys(parse_toml(text, str(config_path))):
        try:
            members[member_name] = _read_secret_file(table[key])
        except OSError as error:
            report(Progress(f"Cannot read {table[key]}: {error.strerror}. Copy it separately."))
    return members


def plan_config_restore(
    archive: Archive, home: DataDirectory, config_path: Path
) -> tuple[ConfigFile | None, list[str]]:
    """Adapt the configuration in `archive` to this machine.

    The `home` key keeps this machine's value. A secret that is not at its original path is
    restored into the home, never to a path from the backup, and its key is changed to match.

    Returns:
        The configuration, or None if there is none, and the secret members to extract.
    """
    if CONFIG_MEMBER not in archive.members:
        return None, []
    text = archive.read_member(CONFIG_MEMBER, MAX_FILE_BYTES).decode()
    document = tomlkit.parse(repair_toml(text))
    current = parse_toml(read_text(config_path), str(config_path)) if config_path.exists() else {}
    if "home" not in current:
        document.pop("home", None)
    elif document.get("home") != current["home"]:
        document["home"] = current["home"]
    secrets = []
    for member_name, table, key in list(_find_file_keys(document)):
        if member_name in archive.members and not _is_in_place(
            table[key], archive.read_member(member_name, MAX_FILE_BYTES), home
        ):
            table[key] = str(home.path / member_name)
            secrets.append(member_name)
    return ConfigFile(config_path.resolve(), document.as_string().encode()), secrets


def write_config(config: ConfigFile) -> None:
    """Replace the file atomically, keeping its mode and owner."""
    try:
        config.path.parent.mkdir(parents=True, exist_ok=True)  # the system service must enter it
        write_config_file(config.path, config.content)
    except OSError as error:
        raise SpkstreamError(f"Cannot write {config.path}: {error.strerror}.") from None


def _find_file_keys(
    table: MutableMapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, MutableMapping[str, Any], str]]:
    """Yield the member name, the table and the key of every `*_file` setting."""
    for key, value in table.items():
        if not re.fullmatch(r"[\w-]+", key):  # not a valid setting, and not safe in a path
            continue
        if isinstance(value, MutableMapping):
            yield from _find_file_keys(value, f"{prefix}{key}.")
        elif key.endswith("_file") and isinstance(value, str):
            yield f"{SECRETS_DIRECTORY}/{prefix}{key}", table, key


def _read_secret_file(setting: str) -> bytes:
    with resolve_secret_path(Path(setting)).open("rb") as file:
        return file.read(MAX_FILE_BYTES)


def _is_in_place(setting: str, content: bytes, home: DataDirectory) -> bool:
    """Return whether the file that `setting` names has `content`, and outlasts the restore."""
    if resolve_secret_path(Path(setting)).is_relative_to(home.path / SECRETS_DIRECTORY):
        return False
    with suppress(OSError):
        return _read_secret_file(setting) == content
    return False
