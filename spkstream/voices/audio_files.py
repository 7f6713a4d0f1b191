"""Finds audio files in a directory, or in one that has a subdirectory for each speaker."""

from pathlib import Path, PurePath

from spkstream.errors import SpkstreamError

_SUFFIXES = "3gp aac aif aiff amr caf flac m4a mka mkv mov mp3 mp4 oga ogg opus wav weba webm wma"
AUDIO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())


def is_metadata_path(relative_path: PurePath) -> bool:
    """Return whether any component is hidden, or is a metadata directory of macOS or Synology."""
    return any(
        part.startswith(".") or part in ("__MACOSX", "@eaDir") for part in relative_path.parts
    )


def list_audio_files(directory: Path) -> list[Path]:
    """Return the audio files at any depth of `directory`, sorted. There must be at least one."""
    paths = sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in AUDIO_SUFFIXES
        and not path.is_dir()
        and not is_metadata_path(path.relative_to(directory))
    )
    if not paths:
        raise SpkstreamError(f"{directory} holds no audio files. Add recordings, or leave it out.")
    return paths


def list_files_by_speaker(directory: Path) -> dict[str, list[Path]]:
    """Return the audio files in each subdirectory of `directory`, by its name."""
    if not directory.is_dir():
        raise SpkstreamError(f"{directory} is not a directory.")
    subdirectories = sorted(
        path
        for path in directory.iterdir()
        if path.is_dir() and not is_metadata_path(path.relative_to(directory))
    )
    if not subdirectories:
        raise SpkstreamError(
            f"{directory} has no subdirectories. Create one for each person, as in "
            f"{directory}/Ada/hello.wav."
        )
    return {path.name: list_audio_files(path) for path in subdirectories}
