"""The actions that set up rooms and MQTT: each edits the configuration file, then reloads."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from spkstream.config.editing import ConfigEditor, is_writable
from spkstream.config.mqtt import MqttSettings
from spkstream.config.rooms import RoomSettings
from spkstream.config.settings import Config
from spkstream.errors import SpkstreamError
from spkstream.progress import ProgressCallback, ignore_progress
from spkstream.sources.devices import Device, choose_input, find_room, list_microphones
from spkstream.sources.level import DEFAULT_DURATION_S, MAX_DURATION_S, measure_level
from spkstream.sources.registry import open_source, parse_scheme

JsonObject = dict[str, Any]
Reload = Callable[[Callable[[], None]], Awaitable[object]]
"""Raises if the new file is refused. It calls its argument if the reload fails later."""


def describe_setup(config: Config, path: Path) -> JsonObject:
    """Return the rooms and the broker of `config`, read from `path`, without any secret."""
    rooms = [
        {
            "name": name,
            "source": parse_scheme(room.input) or "file",
            # Some cameras take a secret as the URL's path or query.
            "input": re.sub(r"(?<=://)(?:.*@)?([^/?#]*).*", r"\1", room.input, count=1),
            "channel": room.channel,
            "proxy": room.proxy,
        }
        for name, room in config.rooms.items()
    ]
    mqtt = None
    if config.mqtt.url:
        url = config.mqtt.parse_broker_url()
        mqtt = {
            "url": f"{url.scheme}://{url.address}",
            "username": url.username,
            "has_password": bool(url.password or config.mqtt.password or config.mqtt.password_file),
        }
    return {"path": str(path), "writable": is_writable(path), "rooms": rooms, "mqtt": mqtt}


def check_room(config: Config, name: str) -> None:
    """Raise `SpkstreamError` if the room's input is invalid, or another room has it."""
    settings = config.rooms[name]
    open_source(settings.model_copy(update={"password_file": None}))  # the daemon reads that
    if parse_scheme(settings.input) in ("mic", "udp", "wyoming"):
        for other_name, other in config.rooms.items():
            if other_name != name and (other.input, other.channel) == (
                settings.input,
                settings.channel,
            ):
                raise SpkstreamError(f"The room {other_name} already uses that input.")


class SetupActions:
    """These callers cannot name a file on this machine, whether as an input or as a password.

    Args:
        config_path: The file in use, which need not exist yet.
        get_config: Returns the running configuration.
        is_muted: Whether the named room is muted.
        reload: Applies the file.
        check_broker: Raises `SpkstreamError` unless the broker accepts the login.
    """

    def __init__(
        self,
        config_path: Path,
        get_config: Callable[[], Config],
        is_muted: Callable[[str], bool],
        reload: Reload,
        check_broker: Callable[[MqttSettings], Awaitable[object]],
    ) -> None:
        self._path, self._get_config, self._is_muted = config_path.absolute(), get_config, is_muted
        self._reload, self._check_broker = reload, check_broker
        self._edit_lock, self._device_lock = asyncio.Lock(), asyncio.Lock()

    def get_actions(self) -> Mapping[str, Callable[..., Awaitable[Any]]]:
        return {
            "get_setup": self.get_setup,
            "list_microphones": self.list_microphones,
            "measure_input": self.measure_input,
            "add_room": self.add_room,
            "remove_room": self.remove_room,
            "set_mqtt": self.set_mqtt,
            "remove_mqtt": self.remove_mqtt,
        }

    async def get_setup(self) -> JsonObject:
        return describe_setup(self._get_config(), self._path)

    async def list_microphones(self) -> list[JsonObject]:
        """Return the microphones that can be opened, each with the room that uses it, if any."""
        devices, rooms = await self._list_devices(), self._get_config().rooms
        return [
            {
                "input": choose_input(device, devices),
                "name": device.name,
                "channels": device.channels,
                "default": device.default,
                "room": find_room(device, devices, rooms),
            }
            for device in devices
        ]

    async def measure_input(
        self,
        input: str,
        seconds: Annotated[float, Field(ge=0.5, le=MAX_DURATION_S)] = DEFAULT_DURATION_S,
        channel: Annotated[int, Field(ge=1, le=64)] | None = None,
        *,
        report: ProgressCallback = ignore_progress,
    ) -> JsonObject:
        """Report a microphone's level ten times a second, and return a `LevelReport`."""
        if parse_scheme(input) != "mic" or not input.isprintable():
            raise SpkstreamError("input must be `mic`, or `mic:` and part of a device's name.")
        # One device can have several names, so any muted microphone may be this one.
        for name, room in self._get_config().rooms.items():
            if parse_scheme(room.input) == "mic" and self._is_muted(name):
                raise SpkstreamError(f"{name} is muted. Unmute it before you try a microphone.")
        async with self._device_lock:
            settings = RoomSettings(input=input, channel=channel)
            return (await measure_level(settings, seconds, report))._asdict()

    async def add_room(
        self,
        name: str,
        input: str | None = None,
        channel: int | None = None,
        rate: int | None = None,
        channels: int | None = None,
        allow: list[str] | None = None,
        password: str | None = None,
        proxy: str | None = None,
        replace: bool = False,
    ) -> JsonObject:
        """Add a room, or with `replace` update one. The other parameters are the room's keys."""
        input = input.strip() if input else None
        if input and parse_scheme(input) in (None, "-"):
            raise SpkstreamError(
                "input must be a microphone, as in mic:USB, or an rtsp://, wyoming:// or udp:// "
                "URL. Only `spkstream rooms add` takes a file."
            )
        values = {
            "input": input,
            "channel": channel,
            "rate": rate,
            "channels": channels,
            "allow": allow or None,
            "password": password or None,
            "proxy": proxy or None,
        }

        async def edit(editor: ConfigEditor) -> None:
            room = editor.add_room(name, values, replace=replace, keep_default_room=True)
            await asyncio.to_thread(check_room, editor.validate(), room)

        return await self._apply(edit)

    async def remove_room(self, name: str) -> JsonObject:
        async def edit(editor: ConfigEditor) -> None:
            editor.remove_room(name)

        return await self._apply(edit)

    async def set_mqtt(
        self, url: str, username: str | None = None, password: str | None = None
    ) -> JsonObject:
        """Set the broker, if it accepts the login."""

        async def edit(editor: ConfigEditor) -> None:
            editor.set_mqtt(url, {"username": username, "password": password})
            await self._check_broker(editor.validate().mqtt)

        return await self._apply(edit)

    async def remove_mqtt(self) -> JsonObject:
        async def edit(editor: ConfigEditor) -> None:
            editor.remove_mqtt()

        return await self._apply(edit)

    async def _list_devices(self) -> list[Device]:
        async with self._device_lock:
            return await asyncio.to_thread(list_microphones)

    async def _apply(self, edit: Callable[[ConfigEditor], Awaitable[None]]) -> JsonObject:
        async with self._edit_lock:
            editor = await asyncio.to_thread(ConfigEditor, self._path)
            await edit(editor)
            # Shielded, so that a caller who disconnects leaves no file that the daemon refused.
            await asyncio.shield(self._save_and_reload(editor))
            return describe_setup(editor.validate(), self._path)

    async def _save_and_reload(self, editor: ConfigEditor) -> None:
        await asyncio.to_thread(editor.save)
        try:
            await self._reload(editor.revert)
        except SpkstreamError:
            await asyncio.to_thread(editor.revert)
            raise
