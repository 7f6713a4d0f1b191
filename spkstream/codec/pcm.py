"""Raw PCM from a device or a stream to mono float32 at 16 kHz."""

import av
import numpy as np

from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.codec.channels import ChannelMixer

FULL_SCALE = 32_768
LEAD_SAMPLES = 48  # more than the resampling filter's delay, from 8 kHz up


class PcmDecoder:
    """Decodes interleaved 16-bit little-endian PCM that may be split at any byte.

    It resamples with FFmpeg's short filter, since soxr delays by 30 ms, and prepends 3 ms of
    silence. So each 100 ms of input completes a block without waiting for the next input.

    Args:
        sample_rate: Of the input, in Hz.
        channel_count: The number of interleaved channels.
        channel: The one channel to use, counting from 1, or None to follow the best.
    """

    def __init__(
        self, sample_rate: int, channel_count: int = 1, channel: int | None = None
    ) -> None:
        self._sample_rate, self._channel_count = sample_rate, channel_count
        self._mixer = ChannelMixer(sample_rate, channel_count, channel)
        self._resampler = (
            None if sample_rate == SAMPLE_RATE else av.AudioResampler("flt", "mono", SAMPLE_RATE)
        )
        self._lead = np.zeros(LEAD_SAMPLES, np.float32)
        self._pending_bytes = b""

    def feed(self, data: bytes) -> FloatArray:
        """Return the mono 16 kHz samples that `data` completes, possibly none."""
        data = self._pending_bytes + data
        complete_bytes = len(data) - len(data) % (2 * self._channel_count)
        self._pending_bytes = data[complete_bytes:]
        samples = np.frombuffer(data, "<i2", complete_bytes // 2) * np.float32(1 / FULL_SCALE)
        return self._resample(self._mixer.feed(samples.reshape(-1, self._channel_count)))

    def flush(self) -> FloatArray:
        """Return the samples that the mixer and the filter still hold, at the end of the input."""
        tail = self._resample(self._mixer.flush())
        return np.concatenate([tail, self._run_filter(None)]) if self._resampler else tail

    def _resample(self, mono: FloatArray) -> FloatArray:
        if self._resampler is None or not len(mono):
            return mono
        frame = av.AudioFrame.from_ndarray(mono[None], format="flt", layout="mono")
        frame.sample_rate = self._sample_rate
        return self._run_filter(frame)

    def _run_filter(self, frame: av.AudioFrame | None) -> FloatArray:
        assert self._resampler
        lead, self._lead = self._lead, self._lead[:0]
        outputs = self._resampler.resample(frame)
        return np.concatenate([lead, *(output.to_ndarray()[0] for output in outputs)])
