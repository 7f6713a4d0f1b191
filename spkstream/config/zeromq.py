"""[zeromq]"""

from pathlib import Path

from spkstream.config.section import Section
from spkstream.protocol.messages import DEFAULT_ENDPOINT


class ZeromqSettings(Section):
    publish: str = DEFAULT_ENDPOINT
    key_file: Path | None = None
    command_text: bool | None = None
