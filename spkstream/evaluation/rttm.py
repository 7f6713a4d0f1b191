"""Reads and writes RTTM, the NIST format for who spoke when."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, count
from pathlib import Path

from spkstream.errors import SpkstreamError
from spkstream.pipeline.diarization import SpeakerSegment
from spkstream.runtime.text import read_text

NULL_FIELD = "<NA>"
LINE_FORMAT = "SPEAKER {} 1 {} {} <NA> <NA> {} <NA> <NA>"
EXAMPLE_LINE = LINE_FORMAT.format("recording", "START", "DURATION", "NAME")
IGNORED_PREFIXES = (";", "#", "SPKR-INFO", "LEXEME", "NON-", "NOSCORE", "NO_RT_METADATA", "SEGMENT")


def _parse_segment(fields: list[str]) -> SpeakerSegment:
    """Raises `ValueError` or `IndexError` if `fields` are not those of a SPEAKER line."""
    start, duration = (float(field.replace(",", ".")) for field in fields[3:5])
    if fields[0].upper() != "SPEAKER" or not (0 <= start < math.inf and 0 <= duration < math.inf):
        raise ValueError
    # The format allows no space in a name, but hand-written files have them.
    end = fields.index(NULL_FIELD, 7) if NULL_FIELD in fields[7:] else 8
    first_word, *other_words = fields[7:end]
    return SpeakerSegment(start, start + duration, " ".join([first_word, *other_words]))


def read_rttm(path: Path, recording: str) -> list[SpeakerSegment]:
    """Return the sorted segments of `recording`, or of the only recording in the file."""
    segments: dict[str, list[SpeakerSegment]] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        fields = line.split()
        if fields and not fields[0].upper().startswith(IGNORED_PREFIXES):
            try:
                segments.setdefault(fields[1], []).append(_parse_segment(fields))
            except (ValueError, IndexError):
                raise SpkstreamError(f"{path}, line {number}: expected {EXAMPLE_LINE}.") from None
    if not segments:
        raise SpkstreamError(f"{path} has no lines of the form {EXAMPLE_LINE}.")
    if len(segments) > 1 and _format_field(recording) not in segments:
        raise SpkstreamError(f"{path} describes {', '.join(segments)}, but not {recording}.")
    return sorted(segments.get(_format_field(recording)) or next(iter(segments.values())))


def _format_field(text: str) -> str:
    return "_".join(text.split()) or "_"


def _assign_labels(names: Iterable[str]) -> dict[str, str]:
    """Map `names` to distinct fields. A name that is already a valid field keeps its spelling."""
    labels: dict[str, str] = {}
    for name in sorted(set(names), key=lambda name: (_format_field(name) != name, name)):
        field, used = _format_field(name), {NULL_FIELD, *labels.values()}
        candidates = chain([field], (f"{field}_{number}" for number in count(2)))
        labels[name] = next(label for label in candidates if label not in used)
    return labels


def format_rttm(segments: Sequence[SpeakerSegment], recording: str) -> str:
    """Return one line for each segment. Whitespace in a name or in `recording` becomes `_`."""
    labels, file_id = _assign_labels(s.speaker for s in segments), _format_field(recording)
    return "".join(
        LINE_FORMAT.format(file_id, f"{start:.3f}", f"{end - start:.3f}", labels[speaker]) + "\n"
        for start, end, speaker in segments
    )
