"""[web]"""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import IPvAnyAddress, field_validator, model_validator

from spkstream.config.section import Section
from spkstream.runtime.network import Address, parse_url

DEFAULT_PORT = 8599
DEFAULT_LISTEN = f"127.0.0.1:{DEFAULT_PORT}"
TRANSCRIPTION_PATH = "/audio/transcriptions"
_REQUIRED_KEYS = {
    "key_file": "certificate_file",
    "trusted_users_file": "trusted_proxy",
    "transcription_key_file": "transcription_url",
}


def _parse_listen(listen: str) -> Address:
    return parse_url(listen, {"http": None}).address


class WebSettings(Section):
    listen: str | Literal[False] = DEFAULT_LISTEN
    hosts: tuple[str, ...] = ()
    certificate_file: Path | None = None
    key_file: Path | None = None
    trusted_proxy: IPvAnyAddress | None = None
    trusted_users_file: Path | None = None
    transcription_url: str | None = None
    transcription_key_file: Path | None = None

    @property
    def address(self) -> Address:
        return _parse_listen(self.listen or DEFAULT_LISTEN)

    @field_validator("listen", mode="before")
    @classmethod
    def _validate_listen(cls, value: object) -> object:
        if isinstance(value, bool):
            return value and DEFAULT_LISTEN
        try:
            return str(_parse_listen(str(value).strip()))
        except ValueError:
            example = f'give an address and a port, as in "{DEFAULT_LISTEN}", or false'
            raise ValueError(example) from None

    @field_validator("hosts")
    @classmethod
    def _validate_hosts(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"[\w.-]+", host, re.ASCII) for host in hosts):
            raise ValueError('give names alone, as in ["voices.example.org"]')
        return tuple(host.lower().rstrip(".") for host in hosts)

    @field_validator("transcription_url")
    @classmethod
    def _validate_transcription_url(cls, value: str | None) -> str | None:
        """Returns the endpoint's full URL, from that or from an OpenAI client's `base_url`."""
        if value is None:
            return None
        url = parse_url(value, {"http": 80, "https": 443})
        if url.username or url.password or "?" in url.path:
            raise ValueError("give no login or query; a key belongs in transcription_key_file")
        base_path = (url.path.rstrip("/") or "/v1").removesuffix(TRANSCRIPTION_PATH)
        return f"{url.scheme}://{url.address}{base_path}{TRANSCRIPTION_PATH}"

    @model_validator(mode="after")
    def _validate_dependent_keys(self) -> Self:
        for key, required_key in _REQUIRED_KEYS.items():
            if getattr(self, key) and not getattr(self, required_key):
                raise ValueError(f"a {key} needs a {required_key}")
        return self
