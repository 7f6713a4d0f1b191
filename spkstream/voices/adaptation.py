"""Each voice's adaptation to each room, stored separately from its enrolment."""

import shutil
from collections.abc import Mapping

from spkstream.runtime.files import write_atomically
from spkstream.scorers.protocol import Arrays
from spkstream.voices import arrays
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.store import VoiceStore


def load_adaptation(home: DataDirectory, room: str) -> dict[str, Arrays]:
    """Return the state of `room` by voice id. A corrupt file is omitted, and adapts again."""
    paths = sorted(home.adaptation.glob(f"*/{room}.*npz"), key=lambda path: -len(path.name))
    states = {path.parent.name: arrays.load_arrays(path) for path in paths}
    return {voice_id: state for voice_id, state in states.items() if state}


def save_adaptation(home: DataDirectory, room: str, states: Mapping[str, Arrays]) -> None:
    """Write the `states` of `room`, by voice id, for enrolled people. An empty state is erased."""
    with home.lock_for_writing():
        for person in VoiceStore(home).read_people():
            if (state := states.get(person.id)) is not None:
                path = home.adaptation / person.id / f"{room}.npz"
                if state:
                    write_atomically(path, arrays.pack_arrays(state))
                else:
                    path.unlink(missing_ok=True)
                for legacy_path in path.parent.glob(f"{room}.*.npz"):  # as version 0.1 named them
                    legacy_path.unlink()


def reset_adaptation(home: DataDirectory, voice_id: str | None) -> None:
    """Erase the adaptation of `voice_id` in every room; with None, of every voice."""
    with home.lock_for_writing():
        directory = home.adaptation / (voice_id or "")
        if directory.exists():
            shutil.rmtree(directory)
