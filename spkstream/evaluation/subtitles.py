"""Writes who spoke when as SubRip (SRT) or WebVTT subtitles, one cue for each segment."""

import html
from collections.abc import Sequence

from spkstream.pipeline.diarization import SpeakerSegment

# SRT has no escapes, and players interpret HTML tags and ASS overrides in it.
_TO_FULLWIDTH = {ord(character): ord(character) + 0xFEE0 for character in "<>{}\\"}


def format_timestamp(time_s: float, decimal_separator: str = ".") -> str:
    """Return `HH:MM:SS.mmm`."""
    seconds, milliseconds = divmod(round(time_s * 1000), 1000)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02}:{minutes:02}:{seconds:02}{decimal_separator}{milliseconds:03}"


def format_srt(segments: Sequence[SpeakerSegment]) -> str:
    """Markup characters in a name are written in their fullwidth forms."""
    return "".join(
        f"{number}\n{format_timestamp(start, ',')} --> {format_timestamp(end, ',')}\n"
        f"{speaker.translate(_TO_FULLWIDTH)}\n\n"
        for number, (start, end, speaker) in enumerate(segments, 1)
    )


def format_webvtt(segments: Sequence[SpeakerSegment]) -> str:
    """Each cue shows the name, inside a voice span of the same name."""
    cues = []
    for start, end, speaker in segments:
        name = html.escape(speaker, quote=False)
        cues.append(f"{format_timestamp(start)} --> {format_timestamp(end)}\n<v {name}>{name}\n\n")
    return "".join(["WEBVTT\n\n", *cues])
