"""The recent audio of one stream, with its mel band powers and speech and noise labels."""

import numpy as np

from spkstream.audio.framing import FRAMES_PER_S, HOP_SAMPLES, BoolArray, FloatArray, FrameSpan
from spkstream.audio.spectra import (
    LEAD_SAMPLES,
    WINDOW_SAMPLES,
    compute_power_spectra,
    get_mel_filterbank,
    prepend_lead,
)

BAND_COUNT = 64
BUFFER_FRAMES = 20 * FRAMES_PER_S
NOISE_AVERAGE_FRAMES = 150
POWER_FLOOR = 1e-12
_SPARE_FRAMES = 5 * FRAMES_PER_S  # the arrays are compacted once in this many frames
_BATCH_SAMPLES = 500 * HOP_SAMPLES  # bounds the memory of the intermediate FFT spectra
_AROUND_3000_HZ, _ABOVE_4600_HZ = slice(39, 45), slice(53, None)
_LEAD_FRAMES = 50  # zeros before frame 0, so that left context is always in range


def compute_band_powers(audio: FloatArray) -> FloatArray:
    """Return (frames, BAND_COUNT) mel powers of (LEAD_SAMPLES + frames * HOP_SAMPLES,) `audio`."""
    if len(audio) > _BATCH_SAMPLES + WINDOW_SAMPLES:
        starts = range(0, len(audio) - LEAD_SAMPLES, _BATCH_SAMPLES)
        batches = (audio[start : start + LEAD_SAMPLES + _BATCH_SAMPLES] for start in starts)
        return np.concatenate([compute_band_powers(batch) for batch in batches])
    return convert_to_band_powers(compute_power_spectra(audio))


def convert_to_band_powers(spectra: FloatArray) -> FloatArray:
    """Return the (..., frames, BAND_COUNT) mel powers of (..., frames, FFT_BIN_COUNT) `spectra`."""
    powers = spectra @ get_mel_filterbank(BAND_COUNT)
    powers += POWER_FLOOR
    return powers


def detect_narrowband(band_powers: FloatArray) -> bool:
    """Whether power above 4.6 kHz is 30 dB below that at 3 kHz, as after 8 kHz sampling."""
    powers = np.ones(len(band_powers), np.float32) @ band_powers  # several times faster than `sum`
    return bool(powers[_ABOVE_4600_HZ].mean() < 1e-3 * powers[_AROUND_3000_HZ].mean())


def is_narrowband_audio(audio: FloatArray) -> bool:
    return detect_narrowband(compute_band_powers(prepend_lead(audio)))


class FrameBuffer:
    """The last `BUFFER_FRAMES` frames, indexed from the start of the stream.

    A span may start up to 50 frames before `oldest_frame`. The getters return views, which are
    valid until the next `append`.
    """

    def __init__(self) -> None:
        capacity = _LEAD_FRAMES + BUFFER_FRAMES + _SPARE_FRAMES
        self._audio = np.zeros(capacity * HOP_SAMPLES, np.float32)
        self._band_powers = np.full((capacity, BAND_COUNT), POWER_FLOOR, np.float32)
        self._speech_mask = np.zeros(capacity, np.bool_)
        self._noise_mask = np.zeros(capacity, np.bool_)
        self._origin = -_LEAD_FRAMES
        self.frame_count = 0
        """The number of frames appended."""
        self.noise_frame_count = 0
        """The number of frames marked as noise. Scorers use it to expire their noise models."""
        self.noise_powers = np.full(BAND_COUNT, POWER_FLOOR, np.float32)
        """(BAND_COUNT,) moving average of the band powers over `NOISE_AVERAGE_FRAMES` of noise."""

    @property
    def oldest_frame(self) -> int:
        return max(0, self.frame_count - BUFFER_FRAMES)

    def append(self, audio: FloatArray, band_powers: FloatArray | None = None) -> FrameSpan:
        """Add whole frames, labelled neither speech nor noise, and return their span.

        Up to 5 s always fit, and up to 25 s in an empty buffer. `band_powers` are those of
        `audio`, if they are already computed.
        """
        span = FrameSpan(self.frame_count, self.frame_count + len(audio) // HOP_SAMPLES)
        if span.end - self._origin > len(self._speech_mask):
            self._compact_arrays()
        rows = self._get_rows(span)
        self._audio[rows.start * HOP_SAMPLES : rows.stop * HOP_SAMPLES] = audio
        if band_powers is None:
            band_powers = compute_band_powers(self.get_audio(span, lead_samples=LEAD_SAMPLES))
        self._band_powers[rows] = band_powers
        self._speech_mask[rows] = self._noise_mask[rows] = False
        self.frame_count = span.end
        return span

    def mark_speech(self, span: FrameSpan, speech_mask: BoolArray | bool = True) -> None:
        """Set the speech labels of `span` from a (frames,) mask, or to one value."""
        self._speech_mask[self._get_rows(span)] = speech_mask

    def mark_noise(self, span: FrameSpan) -> None:
        """Label a non-empty `span` as noise, and add it to `noise_powers`."""
        rows = self._get_rows(span)
        self._noise_mask[rows] = True
        self.noise_frame_count += span.frame_count
        count = span.frame_count
        weight = min(1.0, count / min(self.noise_frame_count, NOISE_AVERAGE_FRAMES))
        mean = np.add.reduce(self._band_powers[rows]) / count
        self.noise_powers = self.noise_powers + weight * (mean - self.noise_powers)

    def get_audio(self, span: FrameSpan, *, lead_samples: int = 0) -> FloatArray:
        """Return the (lead_samples + frames * HOP_SAMPLES,) samples that end with `span`."""
        rows = self._get_rows(span)
        return self._audio[rows.start * HOP_SAMPLES - lead_samples : rows.stop * HOP_SAMPLES]

    def get_band_powers(self, span: FrameSpan) -> FloatArray:
        """Return (frames, BAND_COUNT) mel powers."""
        return self._band_powers[self._get_rows(span)]

    def get_speech_mask(self, span: FrameSpan) -> BoolArray:
        """Return the (frames,) labels that `mark_speech` set."""
        return self._speech_mask[self._get_rows(span)]

    def is_narrowband(self) -> bool:
        span = FrameSpan(self.oldest_frame, self.frame_count)
        return detect_narrowband(self.get_band_powers(span)[::4])

    def find_noise_spans(self, max_frames: int) -> list[FrameSpan]:
        """Return the spans of the latest `max_frames` noise frames or fewer, oldest first."""
        mask = self._noise_mask[self._get_rows(FrameSpan(self.oldest_frame, self.frame_count))]
        edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)) + self.oldest_frame
        spans: list[FrameSpan] = []
        for start, end in edges.reshape(-1, 2)[::-1].tolist():
            if max_frames <= 0:
                break
            spans.append(FrameSpan(max(start, end - max_frames), end))
            max_frames -= end - start
        return spans[::-1]

    def _get_rows(self, span: FrameSpan) -> slice:
        return slice(span.start - self._origin, span.end - self._origin)

    def _compact_arrays(self) -> None:
        origin = self.oldest_frame - _LEAD_FRAMES
        rows = self._get_rows(FrameSpan(origin, self.frame_count))
        frames = self._audio.reshape(-1, HOP_SAMPLES)
        labels = self._speech_mask, self._noise_mask
        for array in (frames, self._band_powers, *labels):
            array[: rows.stop - rows.start] = array[rows]
        self._origin = origin
