"""A stored string for each person id, for state that must outlast a rename."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from spkstream.runtime.files import write_atomically

_ENTRIES = TypeAdapter(dict[str, str])
log = logging.getLogger(__name__)


class PersonIndex:
    """A JSON file that maps person ids to strings. An I/O error is logged, and never raised.

    Args:
        path: The file. It is created by the first update that has an entry.
        read_only: Keep updates in memory, as a replay must.
    """

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self._path, self._read_only = path, read_only
        self._saved = self._load()
        self.entries = dict(self._saved)
        """Includes people who were removed since loading, because a removal can be undone."""

    def update(self, entries: Mapping[str, str], enrolled_ids: Collection[str]) -> None:
        """Merges `entries` in, and saves those whose id is in `enrolled_ids`."""
        self.entries.update(entries)
        enrolled = {key: value for key, value in self.entries.items() if key in enrolled_ids}
        if enrolled != self._saved and not self._read_only:
            try:
                write_atomically(self._path, _ENTRIES.dump_json(enrolled, indent=1))
                self._saved = enrolled
            except OSError as error:
                log.warning("Cannot write %s: %s.", self._path, error.strerror)

    def _load(self) -> dict[str, str]:
        try:
            return _ENTRIES.validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return {}
        except (OSError, ValidationError):
            log.warning("%s is unreadable, and is rebuilt from the current names.", self._path)
            return {}
