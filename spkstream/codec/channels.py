"""Multi-channel audio to mono, by selection diversity.

An average of channels cancels where their polarity or delay differs, and takes in the noise of the
worst one. So the output follows the candidate with the best signal-to-noise ratio (SNR). The
candidates are the channels and their average.
"""

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.errors import SpkstreamError

BLOCKS_PER_S = 10  # the pipeline's own block rate, so waiting for a whole block adds no latency
FRAMES_PER_BLOCK = 5  # a block's power is the median over its frames, which ignores clicks
BAND_EDGES_HZ = 150, 500, 1000, 1800, 3000, 5000
NOISE_WINDOW_BLOCKS = 4  # noise is the minimum over it; short, so that reverberation counts too
MAX_SNR = 1e4  # relative to the loudest candidate, so that faint crosstalk never looks clean
SILENCE_POWER = 1e-14
MIN_ACTIVE_SNR_DB = 5.5  # stationary noise scores about 4 dB
MIN_PEAK_FRACTION = 0.5  # of the recent peak SNR in dB: noise in a pause causes no switch
PEAK_DECAY_DB = 0.2  # per block
CUSUM_DRIFT_DB, CUSUM_THRESHOLD_DB = 0.5, 5.0
MIN_AVERAGE_COHERENCE = 0.8  # its power over the channels' mean power; 0.5 for two unrelated ones
INCOHERENCE_PENALTY_DB = 3.0
CROSSFADE_S = 0.005


class ChannelMixer:
    """Streams (sample_count, channel_count) audio to mono. Chunking does not change the result.

    Args:
        sample_rate: In Hz, of the input and the output.
        channel_count: The number of input channels.
        channel: The one channel to use, counting from 1, or None to follow the best.
    """

    def __init__(self, sample_rate: int, channel_count: int, channel: int | None = None) -> None:
        if channel is not None and channel > channel_count:
            raise SpkstreamError(f"There is no channel {channel}: the audio has {channel_count}.")
        self._fixed_channel = 1 if channel_count == 1 else channel
        self._block_samples = sample_rate // BLOCKS_PER_S
        self._pending = np.zeros((0, channel_count), np.float32)
        self._selector = _CandidateSelector(sample_rate, channel_count + 1)
        self._fade_in = np.linspace(0, 1, round(CROSSFADE_S * sample_rate), dtype=np.float32)

    def feed(self, samples: FloatArray) -> FloatArray:
        """Return mono samples. When selecting, an incomplete 100 ms block is held back."""
        if self._fixed_channel is not None:
            return np.ascontiguousarray(samples[:, self._fixed_channel - 1])
        samples = np.concatenate([self._pending, samples])
        complete_count = len(samples) - len(samples) % self._block_samples
        self._pending = samples[complete_count:].copy()
        mono = np.empty(complete_count, np.float32)
        for start in range(0, complete_count, self._block_samples):
            block = slice(start, start + self._block_samples)
            mono[block] = self._mix_block(samples[block])
        return mono

    def flush(self) -> FloatArray:
        """Return the samples that are held back."""
        pending, self._pending = self._pending, self._pending[:0]
        return _stack_candidates(pending)[self._selector.selected or 0]

    def _mix_block(self, block: FloatArray) -> FloatArray:
        candidates, previous = _stack_candidates(block), self._selector.selected
        self._selector.update(candidates)
        mono = candidates[self._selector.selected or 0]
        if previous not in (None, self._selector.selected):
            fade = slice(len(self._fade_in))
            mono[fade] += (1 - self._fade_in) * (candidates[previous, fade] - mono[fade])
        return mono


def _stack_candidates(samples: FloatArray) -> FloatArray:
    """(sample_count, channel_count) to (channel_count + 1, sample_count), the average last."""
    candidates = np.empty((samples.shape[1] + 1, len(samples)), np.float32)
    candidates[:-1] = samples.T
    candidates[-1] = candidates[:-1].mean(axis=0)
    return candidates


class _CandidateSelector:
    """Switches when a CUSUM test finds another candidate's SNR above the selected one's."""

    def __init__(self, sample_rate: int, candidate_count: int) -> None:
        self.selected: int | None = None
        """None until a block is not digital silence."""
        frame_samples = sample_rate // BLOCKS_PER_S // FRAMES_PER_BLOCK
        self._window = (np.hanning(frame_samples) / frame_samples).astype(np.float32)
        edges_hz = np.array([edge for edge in BAND_EDGES_HZ if edge < sample_rate / 2])
        self._edge_bins = edges_hz * frame_samples // sample_rate
        self._history = np.full((NOISE_WINDOW_BLOCKS, candidate_count, len(edges_hz) - 1), np.inf)
        self._block_count = 0
        self._cusum_db = np.zeros(candidate_count)
        self._peak_snr_db = 0.0

    def update(self, candidates: FloatArray) -> None:
        """Take one block, of shape (candidate_count, block_samples)."""
        powers = self._compute_band_powers(candidates)
        if powers.max() <= SILENCE_POWER:  # it would pass for the noise floor
            return
        self._history[self._block_count % NOISE_WINDOW_BLOCKS] = powers
        self._block_count += 1
        totals = powers.sum(axis=1)
        if self.selected is None:
            # With no SNR yet, the quietest channel that is not dead is least likely to be noise.
            self.selected = int(
                np.where(totals > totals.max() / MAX_SNR, totals, np.inf)[:-1].argmin()
            )
        noise = np.maximum(self._history.min(axis=0), powers.max(axis=0) / MAX_SNR)
        snr_db = 10 * np.log10(1 + powers / noise).mean(axis=1)
        self._peak_snr_db = max(snr_db.max(), self._peak_snr_db - PEAK_DECAY_DB)
        if snr_db.max() < max(MIN_ACTIVE_SNR_DB, MIN_PEAK_FRACTION * self._peak_snr_db):
            return
        if totals[-1] < MIN_AVERAGE_COHERENCE * totals[:-1].mean():
            snr_db[-1] = min(snr_db[-1], snr_db[:-1].max()) - INCOHERENCE_PENALTY_DB
        advantage_db = snr_db - snr_db[self.selected] - CUSUM_DRIFT_DB
        self._cusum_db = np.maximum(0, self._cusum_db + advantage_db)
        if self._cusum_db.max() > CUSUM_THRESHOLD_DB:
            self.selected = int(self._cusum_db.argmax())
            self._cusum_db[:] = 0

    def _compute_band_powers(self, candidates: FloatArray) -> np.ndarray:
        """Return shape (candidate_count, band_count), at least `SILENCE_POWER`."""
        frames = candidates[:, : FRAMES_PER_BLOCK * len(self._window)]
        frames = frames.reshape(len(candidates), FRAMES_PER_BLOCK, -1) * self._window
        spectra = np.fft.rfft(frames)[..., : self._edge_bins[-1]]
        powers = np.add.reduceat(np.abs(spectra).astype(float) ** 2, self._edge_bins[:-1], axis=-1)
        return np.maximum(np.sort(powers, axis=1)[:, FRAMES_PER_BLOCK // 2], SILENCE_POWER)
