"""Changes to the configuration file, for the command line, the control socket and the page."""

import fcntl
import grp
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from spkstream.config.document import remove_table, update_table
from spkstream.config.loading import validate_config
from spkstream.config.mqtt import MqttSettings
from spkstream.config.rooms import DEFAULT_ROOM, normalise_room_name
from spkstream.config.settings import Config
from spkstream.config.toml import parse_toml, repair_toml
from spkstream.errors import SpkstreamError
from spkstream.runtime.files import make_private_directory, open_atomically
from spkstream.runtime.text import read_text

SERVICE_GROUP = "spkstream"  # of the systemd system unit
# Keys that describe one input. A password must never follow a room to another host.
_INPUT_KEYS = (
    *("channel", "rate", "channels", "allow"),
    *("password", "password_file", "verify_certificate"),
)
_TLS_KEYS = "ca_file", "certificate_file", "key_file"
_URL_LOGIN = re.compile(r"://[^/?#]*:[^/?#]*@")


class ConfigEditor:
    """One edit of the file at `path`, which need not exist. Nothing is written before `save`.

    Args:
        path: The configuration file. A symbolic link is followed.
        text: Replaces the file's content as the starting point.
    """

    def __init__(self, path: Path, text: str | None = None) -> None:
        self.path = path.resolve()
        self._original = self._read_content()
        if text is None:
            text = read_text(self.path) if self._original else ""
        parse_toml(text, str(path))
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._text = repair_toml(re.sub(r"\r\n?", "\n", text))
        self._saved: bytes | None = None
        self._adds_secret = False

    @property
    def table(self) -> dict[str, Any]:
        """The edited content, without defaults."""
        return parse_toml(self._text, str(self.path))

    def validate(self) -> Config:
        """Return the edited configuration, without overrides from the environment."""
        return validate_config(self.table, str(self.path))

    def set_keys(self, table_path: Sequence[str], values: Mapping[str, Any]) -> None:
        """Set `values` in the table that `table_path` names. None removes a key."""
        for key, value in values.items():
            if isinstance(value, str) and not value.isprintable():
                raise SpkstreamError(f"{key} must not contain control characters.")
            self._adds_secret |= bool(value and key == "password")
            self._adds_secret |= bool(isinstance(value, str) and _URL_LOGIN.search(value))
        self._text = update_table(self._text, table_path, values)

    def add_room(
        self,
        name: str,
        values: Mapping[str, Any],
        *,
        replace: bool = False,
        keep_default_room: bool = False,
    ) -> str:
        """Add a room, and return its normalised name.

        Args:
            name: As the user typed it.
            values: Keys of `RoomSettings`. None means not given.
            replace: Update an existing room. A new `input` resets the keys that describe it.
            keep_default_room: A file without rooms implies one, `home`. Write that out too,
                unless the new room takes its microphone.
        """
        name, rooms = normalise_room_name(name), self.table.get("rooms", {})
        self.validate()
        values = {key: value for key, value in values.items() if value is not None}
        if name in rooms and not replace:
            raise SpkstreamError(
                f"The room {name} exists. Choose another name, or use `rooms add --replace`."
            )
        if name not in rooms and not {"input", "proxy"} & values.keys():
            raise SpkstreamError("A room needs an input or a proxy.")
        if keep_default_room and not rooms and values.get("input") != "mic":
            self.set_keys(("rooms", DEFAULT_ROOM), {"input": "mic"})
        if "input" in values and values["input"] != rooms.get(name, {}).get("input", "mic"):
            values |= {key: None for key in _INPUT_KEYS if key not in values}
        self.set_keys(("rooms", name), values)
        return name

    def remove_room(self, name: str) -> str:
        """Remove a room, and return its normalised name."""
        name, rooms = normalise_room_name(name), self.validate().rooms
        if name not in rooms:
            raise SpkstreamError(f"There is no room {name!r}. Rooms: {', '.join(rooms)}.")
        if len(rooms) == 1:  # no rooms would mean the default one, which opens a microphone
            raise SpkstreamError(f"{name} is the only room. Add another first, or mute it.")
        self._text = remove_table(self._text, ("rooms", name))
        return name

    def set_mqtt(self, url: str, values: Mapping[str, str | None]) -> None:
        """Set the broker. `values` has other keys of `MqttSettings`; None means not given.

        The stored login is kept for the same broker only, and its password for the same user only.
        """
        old = self.validate().mqtt
        new_url = validate_config({"mqtt": {"url": url}}, "The broker").mqtt.parse_broker_url()
        old_url = old.parse_broker_url()
        is_same_broker = bool(old.url) and old_url[:2] == new_url[:2]
        given = {"username": new_url.username, "password": new_url.password}
        given |= {key: value for key, value in values.items() if value}
        username = given["username"] or (old_url.username if is_same_broker else None)
        changes: dict[str, Any] = {"url": f"{new_url.scheme}://{new_url.address}"}
        changes["username"] = username
        has_new_password = given["password"] or given.get("password_file")
        if has_new_password or not is_same_broker or username != old_url.username:
            changes |= {"password": None, "password_file": None}
        elif old_url.password and not old.password:
            changes["password"] = old_url.password
        if new_url.scheme != "mqtts":
            changes |= dict.fromkeys(_TLS_KEYS)
        self.set_keys(("mqtt",), changes | {key: value for key, value in given.items() if value})

    def remove_mqtt(self) -> None:
        """Remove the broker and its login. The topic prefixes stay, for the next broker."""
        if not self.validate().mqtt.url:
            raise SpkstreamError("MQTT is not configured.")
        kept_keys = "prefix", "discovery_prefix"
        self.set_keys(("mqtt",), {k: None for k in MqttSettings.model_fields if k not in kept_keys})

    def save(self) -> None:
        """Validate the edited text and write it atomically, as UTF-8."""
        self.validate()
        if not is_writable(self.path):
            raise SpkstreamError(
                f"Cannot write {self.path}: permission denied. Run the command as its owner."
            )
        content = self._text.replace("\n", self._newline).encode()
        with self._lock_directory():
            if self._read_content() != self._original:
                raise SpkstreamError(f"{self.path} was changed meanwhile. Try again.")
            write_config_file(self.path, content, has_secret=self._adds_secret)
        self._saved = content

    def revert(self) -> None:
        """Undo `save`, unless the file has been changed again since."""
        with self._lock_directory():
            if self._saved is None or self._read_content() != self._saved:
                return
            if self._original is None:
                self.path.unlink()
            else:
                write_config_file(self.path, self._original)

    def _read_content(self) -> bytes | None:
        try:
            return self.path.read_bytes() if self.path.exists() else None
        except OSError as error:
            raise SpkstreamError(f"Cannot read {self.path}: {error.strerror}.") from None

    @contextmanager
    def _lock_directory(self) -> Iterator[None]:
        try:
            make_private_directory(self.path.parent)
            descriptor = os.open(self.path.parent, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
            finally:
                os.close(descriptor)
        except OSError as error:
            raise SpkstreamError(f"Cannot write {self.path}: {error.strerror}.") from None


def is_writable(path: Path) -> bool:
    """Whether this process may replace the file. A read-only file is refused even for root."""
    path = path.resolve()
    directory = next(parent for parent in path.parents if parent.exists())
    if path.exists() and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        return False
    return os.access(directory, os.W_OK)


def write_config_file(path: Path, content: bytes, *, has_secret: bool = False) -> None:
    """Replace the file atomically, keeping its mode and owner. A new file is private.

    With `has_secret`, other users lose access. Where that, or a new file's mode, would lock the
    system service out of root's file, the service's group gets read access.
    """
    status = path.stat() if path.exists() else None
    mode = stat.S_IMODE(status.st_mode) if status else 0o600
    owner = (status.st_uid, status.st_gid) if status else None
    if status is None or (has_secret and mode & stat.S_IRWXO):
        mode &= ~stat.S_IRWXO
        if os.geteuid() == 0 and (status or path.parent.stat()).st_uid == 0:
            with suppress(KeyError):
                owner, mode = (0, grp.getgrnam(SERVICE_GROUP).gr_gid), 0o640
    with open_atomically(path) as file:
        if owner:
            with suppress(PermissionError):  # only root may give a file away
                os.fchown(file.fileno(), *owner)
        os.fchmod(file.fileno(), mode)
        file.write(content)
