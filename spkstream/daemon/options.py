"""The options of `spkstream run` that are not part of the configuration."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    fast: bool = False
    replay: bool = False
    """A file given with `--input`: it saves nothing, and ignores a saved mute."""
    overrides_rooms: bool = False
    """Flags such as `--input` replace the configured rooms."""
    config_given: bool = False
    wait_for_subscriber: bool = False
    print_as: Literal["json", "turns"] | None = None

    @property
    def fast_replay(self) -> bool:
        return self.fast and self.replay
