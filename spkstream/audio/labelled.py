"""Audio with a speech label for each frame."""

from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import BoolArray, FloatArray, split_frames

ENROLMENT_RMS = 0.03
MARGIN_FRAMES = 5


class LabelledAudio(NamedTuple):
    """One recording of one speaker, with its speech scaled to `ENROLMENT_RMS`."""

    audio: FloatArray
    """(frames * HOP_SAMPLES,) at `SAMPLE_RATE`."""
    speech_mask: BoolArray
    """(frames,)"""

    def remove_pauses(self) -> FloatArray:
        """Return the samples of the frames that are within `MARGIN_FRAMES` of speech."""
        if self.speech_mask.all():
            return self.audio
        neighbour_counts = np.convolve(self.speech_mask, np.ones(2 * MARGIN_FRAMES + 1))
        return split_frames(self.audio)[neighbour_counts[MARGIN_FRAMES:-MARGIN_FRAMES] > 0].ravel()
