"""Estimates how much of a recording could not be decoded."""

import av

MAX_TIMESTAMP_ERROR_S = 0.15  # encoder delay and timestamp jitter stay below this
# FFmpeg invents their timestamps, so only the file's size shows a gap.
_ELEMENTARY_FORMATS = "mp3", "aac", "ac3", "eac3"
# Their headers state a duration. For other formats FFmpeg may estimate it from the bit rate.
_EXACT_DURATION_FORMATS = "mov", "matroska", "flac", "aiff", "wv"
_TRAILING_TAGS = b"APETAGEX", b"LYRICSBEGIN"


class DamageEstimator:
    """Watches the packets of one stream of one container."""

    def __init__(self, container: av.container.InputContainer, stream: av.AudioStream) -> None:
        format_name = container.format.name.partition(",")[0]
        self._is_elementary = format_name in _ELEMENTARY_FORMATS
        self._time_base = float(stream.time_base or 0)
        self._declared_s = 0.0
        if format_name in _EXACT_DURATION_FORMATS and stream.duration:
            self._declared_s = stream.duration * self._time_base
        elif format_name in _EXACT_DURATION_FORMATS and len(container.streams) == 1:
            end_s = (container.duration or 0) / av.time_base
            self._declared_s = end_s - max(0, stream.start_time or 0) * self._time_base
        is_only_stream = len(container.streams) == 1
        self._file_bytes = (container.size or 0) if self._is_elementary or is_only_stream else 0
        self._is_mp4 = format_name == "mov"
        self._first_offset: int | None = None
        self._next_pts: int | None = None
        self._valid_bytes = 0
        self._gap_s = 0.0
        self._in_trailing_tag = False
        self.corrupt_s = 0.0
        """The duration of the packets that the decoder rejected."""

    def add_packet(self, packet: av.Packet, *, is_valid: bool) -> None:
        """Count one packet. `is_valid` says whether the decoder accepted it."""
        if self._first_offset is None:
            self._first_offset = packet.pos or 0
        if is_valid:
            self._valid_bytes += packet.size
        elif not self._is_trailing_tag(packet):
            self.corrupt_s += (packet.duration or 0) * self._time_base
        pts, duration = packet.pts, packet.duration
        if pts is not None and duration:
            step_s = 0 if self._next_pts is None else (pts - self._next_pts) * self._time_base
            if step_s > -MAX_TIMESTAMP_ERROR_S:  # otherwise the timestamps have restarted
                self._gap_s += step_s
            self._next_pts = pts + duration

    def estimate_skipped_s(self, decoded_s: float) -> float:
        """Return the duration that is missing, given the duration that was decoded."""
        missing_s = max(self._declared_s - decoded_s, self._gap_s + self.corrupt_s)
        skipped_s = missing_s if missing_s > MAX_TIMESTAMP_ERROR_S else self.corrupt_s
        if self.corrupt_s and self._valid_bytes:
            # A fragmented MP4 file ends at a damaged fragment, and declares no more than that.
            unused_bytes = self._file_bytes - (self._first_offset or 0) - self._valid_bytes
            if self._is_elementary or (self._is_mp4 and unused_bytes > self._valid_bytes):
                skipped_s = max(skipped_s, decoded_s * unused_bytes / self._valid_bytes)
        return skipped_s

    def _is_trailing_tag(self, packet: av.Packet) -> bool:
        if self._is_elementary and not self._in_trailing_tag:
            content = bytes(packet)
            self._in_trailing_tag = any(tag in content for tag in _TRAILING_TAGS)
        return self._in_trailing_tag
