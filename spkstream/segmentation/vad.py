"""Labels a room's frames as speech or noise, a block at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import webrtcvad

from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import BLOCK_FRAMES, SAMPLE_RATE, FloatArray, FrameSpan
from spkstream.nn.batching import BatchCall, Task, split_fields, stack_fields
from spkstream.nn.layers import ROW_FRAMES, step_gru
from spkstream.nn.weights import load_weights
from spkstream.segmentation import network
from spkstream.segmentation.features import BlockFeatures

VAD_DELAY_FRAMES = 3 * BLOCK_FRAMES
"""A frame's label is final once it is this old."""
SPEECH_LOGIT, NOISE_LOGIT = 0.0, -1.0
REVERBERATION_BLOCKS = 2  # blocks after speech that are not yet noise
WEBRTC_FRAME_BYTES = 640  # 20 ms
WEBRTC_HANGOVER_BLOCKS = 10
# After IDLE_BLOCKS of noise the network is skipped, until a band is WAKE_RISE nepers over its mean.
IDLE_BLOCKS, WAKE_RISE = 60, 1.2


class VadResult(NamedTuple):
    block: FrameSpan
    logits: FloatArray | None
    """The network's outputs, or None if the last three blocks hold no speech."""


def _step_network(inputs: Sequence[Sequence[FloatArray]]) -> list[tuple[FloatArray, FloatArray]]:
    """From each stream's `log_rows`, `baseline` and state, to its next state and its logits."""
    weights = load_weights("vad")
    log_rows, baselines, states = stack_fields(inputs)
    encoded = network.encode_blocks(weights, log_rows, baselines[:, 0], baselines[:, 1])
    states = step_gru(weights, states, encoded)
    return split_fields(states, network.compute_logits(weights, states, encoded))


class VoiceActivityDetector:
    """A frame is speech if webrtcvad detects a voice and the network agrees."""

    def __init__(self) -> None:
        self.frame_buffer = FrameBuffer()
        self.power = 0.0
        """The mean square of the latest block."""
        self._webrtc = webrtcvad.Vad(0)
        self._state = np.zeros(network.STATE_SIZE, np.float32)
        self._unvoiced_blocks = self._noise_blocks = 0
        self._was_speech = False
        self._logits, self._max_logit = np.zeros(0, np.float32), 0.0

    def process_block(
        self, features: BlockFeatures, *, noise_end: int | None = None
    ) -> Task[VadResult]:
        """Given `noise_end`, only the frames before it are noise."""
        buffer, self.power = self.frame_buffer, features.power
        block = buffer.append(features.audio, features.band_powers)
        if self._noise_blocks < IDLE_BLOCKS or features.rise >= WAKE_RISE:
            inputs = features.log_rows, features.baseline, self._state
            self._state, self._logits = yield BatchCall(_step_network, inputs)
            self._max_logit = max(self._logits[network.SPEECH].tolist())
        logits, max_logit = self._logits, self._max_logit
        self._unvoiced_blocks = 0 if self._is_voiced(features.pcm) else self._unvoiced_blocks + 1
        is_speech = self._unvoiced_blocks < WEBRTC_HANGOVER_BLOCKS and max_logit > SPEECH_LOGIT
        if is_speech or self._was_speech:
            recent = FrameSpan(max(0, block.end - VAD_DELAY_FRAMES), block.end)
            frame_logits = logits[network.SPEECH].repeat(ROW_FRAMES)[-recent.frame_count :]
            buffer.mark_speech(recent, (frame_logits > SPEECH_LOGIT) & is_speech)
        self._was_speech = is_speech
        if not noise_end:
            self._update_noise(block, is_noise=max_logit < NOISE_LOGIT)
        elif block.start < noise_end:
            buffer.mark_noise(FrameSpan(block.start, min(block.end, noise_end)))
        return VadResult(block, logits if is_speech else None)

    def _is_voiced(self, pcm: bytes) -> bool:
        for start in range(0, len(pcm), WEBRTC_FRAME_BYTES):
            if self._webrtc.is_speech(pcm[start : start + WEBRTC_FRAME_BYTES], SAMPLE_RATE):
                return True
        return False

    def _update_noise(self, block: FrameSpan, *, is_noise: bool) -> None:
        buffer = self.frame_buffer
        self._noise_blocks = self._noise_blocks + 1 if is_noise else 0
        final_start = block.end - VAD_DELAY_FRAMES
        if self._noise_blocks >= REVERBERATION_BLOCKS and final_start >= 0:
            buffer.mark_noise(FrameSpan(final_start, final_start + BLOCK_FRAMES))
        elif not buffer.noise_frame_count:  # speech from the start: its minima stand in for noise
            recent = buffer.get_band_powers(FrameSpan(max(0, block.end - 200), block.end))
            buffer.noise_powers = np.sort(recent, axis=0)[len(recent) // 10]
