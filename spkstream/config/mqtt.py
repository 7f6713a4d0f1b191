"""The `[mqtt]` section."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from spkstream.config.section import Section
from spkstream.runtime.network import Url, parse_url


def _parse_mqtt_url(url: str) -> Url:
    return parse_url(url, {"mqtt": 1883, "mqtts": 8883})


def _validate_url(url: str) -> str:
    _parse_mqtt_url(url)
    return url


def _validate_prefix(prefix: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,64}(/[\w.-]{1,64}){0,7}", prefix):
        raise ValueError("use letters, digits, - and _, with / between levels")
    return prefix


TopicPrefix = Annotated[str, AfterValidator(_validate_prefix)]


class MqttSettings(Section):
    url: Annotated[str, AfterValidator(_validate_url)] | None = Field(
        default=None, min_length=1, repr=False
    )
    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None
    prefix: TopicPrefix = "spkstream"
    discovery_prefix: TopicPrefix = "homeassistant"

    def parse_broker_url(self) -> Url:
        """Returns the parts of `url`. The `username` setting overrides the one in it."""
        url = _parse_mqtt_url(self.url or "")
        return url._replace(username=self.username or url.username)

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        broker = self.parse_broker_url()
        has_password = self.password or self.password_file or broker.password
        if self.url and has_password and not broker.username:
            raise ValueError("a password needs a username")
        if self.url and broker.scheme != "mqtts" and (self.ca_file or self.certificate_file):
            raise ValueError("certificates are for TLS, so begin the url with mqtts://")
        if self.key_file and not self.certificate_file:
            raise ValueError("a key_file needs a certificate_file")
        return self
