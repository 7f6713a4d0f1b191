"""Voice activity detection for enrolment."""

import math

import numpy as np

from spkstream.audio.block_buffer import BlockBuffer
from spkstream.audio.framing import (
    BLOCK_FRAMES,
    FRAMES_PER_S,
    HOP_SAMPLES,
    SAMPLE_RATE,
    BoolArray,
    FloatArray,
    FrameSpan,
)
from spkstream.audio.labelled import ENROLMENT_RMS, LabelledAudio
from spkstream.nn.batching import run_task
from spkstream.segmentation.features import FeatureExtractor
from spkstream.segmentation.vad import VAD_DELAY_FRAMES, VoiceActivityDetector


def power_to_db(power: float) -> float:
    return 10 * math.log10(max(power, 1e-10))


class SpeechMeter:
    """Measures the speech in a stream, and the level of its latest block."""

    def __init__(self) -> None:
        self._blocks, self._detector = BlockBuffer(SAMPLE_RATE), VoiceActivityDetector()
        self._extractor, self._final_mask = FeatureExtractor(), bytearray()
        self.speech_s = 0.0

    @property
    def level_db(self) -> float:
        return power_to_db(self._detector.power)

    def feed(self, samples: FloatArray) -> None:
        for features in self._extractor.extract_features(self._blocks.feed(samples)):
            start = run_task(self._detector.process_block(features)).block.end - VAD_DELAY_FRAMES
            if start >= 0:
                span = FrameSpan(start, start + BLOCK_FRAMES)
                mask = self._detector.frame_buffer.get_speech_mask(span)
                self._final_mask += mask.tobytes()
                self.speech_s += int(mask.sum()) / FRAMES_PER_S

    def get_speech_mask(self) -> BoolArray:
        """Return a label for each frame of the whole blocks so far."""
        buffer = self._detector.frame_buffer
        latest = buffer.get_speech_mask(FrameSpan(len(self._final_mask), buffer.frame_count))
        return np.concatenate([np.frombuffer(self._final_mask, np.bool_), latest])


def detect_speech(audio: FloatArray) -> LabelledAudio:
    meter = SpeechMeter()
    meter.feed(audio)
    return label_speech(audio, meter.get_speech_mask())


def label_speech(audio: FloatArray, speech_mask: BoolArray) -> LabelledAudio:
    """Cut `audio` to the frames of `speech_mask`, and scale its speech to `ENROLMENT_RMS`."""
    frames = audio[: len(speech_mask) * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
    if speech_mask.any():
        frames = (frames - frames.mean()) * (ENROLMENT_RMS / (frames[speech_mask].std() + 1e-9))
    return LabelledAudio(frames.ravel().astype(np.float32), speech_mask)
