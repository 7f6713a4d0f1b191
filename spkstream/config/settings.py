"""The whole configuration. A new section is one more field here."""

import os
import socket
from pathlib import Path

import platformdirs
from pydantic import Field, field_validator

from spkstream.config.mqtt import MqttSettings
from spkstream.config.presence import PresenceSettings
from spkstream.config.recognition import RecognitionSettings
from spkstream.config.rooms import DEFAULT_ROOM, RoomName, RoomSettings
from spkstream.config.section import Section
from spkstream.config.web import WebSettings
from spkstream.config.wyoming import WyomingSettings
from spkstream.config.zeromq import ZeromqSettings
from spkstream.runtime.network import Address

MAX_ROOMS = 256


class Config(Section):
    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("spkstream"))
    instance: str = Field(default_factory=socket.gethostname, min_length=1, max_length=255)
    rooms: dict[RoomName, RoomSettings] = Field(
        default={DEFAULT_ROOM: RoomSettings()}, min_length=1, max_length=MAX_ROOMS
    )
    recognition: RecognitionSettings = RecognitionSettings()
    presence: PresenceSettings = PresenceSettings()
    zeromq: ZeromqSettings = ZeromqSettings()
    web: WebSettings = WebSettings()
    mqtt: MqttSettings = MqttSettings()
    wyoming: WyomingSettings = WyomingSettings()

    def get_proxy_ports(self) -> dict[str, Address]:
        return self.wyoming.resolve_proxy_addresses(
            {name: room.proxy for name, room in self.rooms.items()}
        )

    @field_validator("home", mode="before")
    @classmethod
    def _resolve_home(cls, home: object) -> Path:
        if not isinstance(home, str | os.PathLike) or not (text := os.fspath(home).strip()):
            raise ValueError("give the path of a directory")
        path = os.path.expanduser(os.path.expandvars(text))  # noqa: PTH111 (it never raises)
        if path.startswith(("~", "$")):
            raise ValueError("it starts with an unknown user or variable")
        return Path(path).absolute()

    @field_validator("rooms")
    @classmethod
    def _validate_rooms(cls, rooms: dict[str, RoomSettings]) -> dict[str, RoomSettings]:
        if sum(room.input == "-" for room in rooms.values()) > 1:
            raise ValueError("only one room can read standard input")
        return rooms
