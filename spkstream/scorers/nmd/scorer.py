"""The running s-vector of one stream."""

from dataclasses import dataclass

import numpy as np

from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import BLOCK_FRAMES, FRAMES_PER_S, FloatArray, FrameSpan
from spkstream.scorers.accumulator import ScoreAccumulator, should_defer, subtract_background
from spkstream.scorers.nmd.atoms import compute_spectrogram, extract_noise_atoms
from spkstream.scorers.nmd.classifiers import Classifier
from spkstream.scorers.nmd.settings import NmdSettings
from spkstream.scorers.nmd.sliding import SlidingFactoriser, build_dictionary, compress_activations
from spkstream.scorers.protocol import ScoringRequest, SegmentScores

NOISE_REFRESH_FRAMES = FRAMES_PER_S // 2  # new noise frames after which noise atoms are rebuilt


@dataclass(frozen=True)
class NmdGallery:
    atoms: FloatArray
    """(atoms, atom_steps * bands): each speaker's in order, then the background's."""
    classifier: Classifier
    speaker_count: int
    settings: NmdSettings

    def create_scorer(self) -> "NmdScorer":
        return NmdScorer(self)


class NmdScorer:
    """Accumulates retired columns, and adds the window's columns at their current values."""

    def __init__(self, gallery: NmdGallery) -> None:
        self._gallery, self._settings = gallery, gallery.settings
        self._segment_start: int | None = None
        self._noise_frame_count = -NOISE_REFRESH_FRAMES

    def score_segment(self, buffer: FrameBuffer, request: ScoringRequest) -> SegmentScores | None:
        s_vector = self.compute_s_vector(buffer, request)
        if s_vector is None:
            return None
        return SegmentScores(
            self._classify_vector(s_vector),
            float(np.count_nonzero(buffer.get_speech_mask(request.span))),
            latest_block=None if request.final_only else self._score_new_columns(),
        )

    def compute_s_vector(self, buffer: FrameBuffer, request: ScoringRequest) -> FloatArray | None:
        """Return the segment's (speech atoms,) mean activations, or None if none are due."""
        span, settings = request.span, self._settings
        if span.start != self._segment_start:
            self._start_segment(buffer, span.start)
        self._new_column_count = 0
        pending_frames = span.end - self._next_frame
        if should_defer(request, pending_frames):
            return None
        # The frames that give one block of columns in an empty window.
        isolated_frames = BLOCK_FRAMES + settings.atom_frames - settings.step_frames
        if request.subsample and pending_frames > isolated_frames:
            self._retire_columns(buffer, len(self._columns))
            self._reset_window(span.end - isolated_frames)
            self._push_frames(buffer, isolated_frames, pending_frames / BLOCK_FRAMES)
        while (step_count := (span.end - self._next_frame) // settings.step_frames) > 0:
            self._push_frames(buffer, min(BLOCK_FRAMES, step_count * settings.step_frames), 1.0)
        if request.final_only and not request.closed:
            return None
        self._accumulator.truncate(span.end)
        weights = self._latest_weights = self._get_column_weights(buffer)
        count = len(range(self._first_centre, span.end, settings.step_frames))
        return self._accumulator.mean((self._columns[:count], weights[:count]))

    def _classify_vector(self, s_vector: FloatArray) -> FloatArray:
        return subtract_background(self._gallery.classifier(s_vector), self._gallery.speaker_count)

    def _score_new_columns(self) -> SegmentScores | None:
        first = len(self._columns) - self._new_column_count
        weights = self._latest_weights[first:]
        if not (speech_count := np.count_nonzero(weights)):
            return None
        scores = self._classify_vector(weights.dot(self._columns[first:]))
        return SegmentScores(scores, float(speech_count * self._settings.step_frames))

    def _start_segment(self, buffer: FrameBuffer, start: int) -> None:
        if not 0 <= buffer.noise_frame_count - self._noise_frame_count < NOISE_REFRESH_FRAMES:
            noise_atoms = extract_noise_atoms(buffer, self._settings)
            self._dictionary = build_dictionary(self._gallery.atoms, noise_atoms, self._settings)
            self._noise_frame_count = buffer.noise_frame_count
        self._segment_start, self._accumulator = start, ScoreAccumulator(len(self._gallery.atoms))
        self._reset_window(start)

    def _reset_window(self, start: int) -> None:
        atom_count = len(self._gallery.atoms)
        self._factoriser = SlidingFactoriser(self._dictionary, self._settings)
        self._next_frame, self._first_centre = start, start + self._settings.atom_frames // 2
        # The columns of the last update, of which the first `_final_count` will not change again.
        self._columns = np.zeros((0, atom_count), np.float32)
        self._weights: list[float] = []
        self._final_count = 0

    def _push_frames(self, buffer: FrameBuffer, frame_count: int, weight: float) -> None:
        """Factorise the next `frame_count` frames. Each new column counts `weight` times."""
        self._retire_columns(buffer, self._final_count)
        span = FrameSpan(self._next_frame, self._next_frame + frame_count)
        steps = compute_spectrogram(buffer.get_band_powers(span), self._settings)
        activations, self._final_count = self._factoriser.push_steps(steps)
        self._columns = compress_activations(activations, len(self._gallery.atoms), self._settings)
        self._new_column_count = len(activations) - len(self._weights)
        self._weights += [weight] * self._new_column_count
        self._next_frame = span.end

    def _retire_columns(self, buffer: FrameBuffer, count: int) -> None:
        """Move the first `count` columns to the accumulator. The caller replaces `_columns`."""
        if not count:
            return
        end = self._first_centre + count * self._settings.step_frames
        self._accumulator.add(
            range(self._first_centre, end, self._settings.step_frames),
            self._columns[:count].copy(),  # a view would keep the whole window in memory
            self._get_column_weights(buffer)[:count],
        )
        self._first_centre, self._weights = end, self._weights[count:]

    def _get_column_weights(self, buffer: FrameBuffer) -> FloatArray:
        """Return (columns,) weights, with 0 where the column's centre frame is not speech."""
        step = self._settings.step_frames
        span = FrameSpan(self._first_centre, self._first_centre + len(self._columns) * step)
        return np.array(self._weights, np.float32) * buffer.get_speech_mask(span)[::step]
