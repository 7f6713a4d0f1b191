"""What voice activity detection reads from each block. None of it depends on a decision."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spkstream.audio.frame_buffer import BAND_COUNT, POWER_FLOOR, convert_to_band_powers
from spkstream.audio.framing import BLOCK_FRAMES, BLOCK_SAMPLES, FloatArray
from spkstream.audio.spectra import LEAD_SAMPLES, compute_power_spectra
from spkstream.nn.batching import BatchCall, Task, run_task, stack_fields
from spkstream.nn.layers import pool_rows
from spkstream.segmentation.network import BLOCK_ROWS, CONTEXT_ROWS, MEAN_BLOCKS, update_baseline

WEBRTC_RMS = 2000  # webrtcvad misses speech on quiet microphones, so its input is normalised
DC_BLOCKS = 20
MAX_GROUP_BLOCKS = 10  # the spectra of more blocks would not stay in the processor's cache


class BlockFeatures(NamedTuple):
    audio: FloatArray
    """(BLOCK_SAMPLES,) without its DC offset."""
    band_powers: FloatArray
    """(BLOCK_FRAMES, BAND_COUNT)"""
    pcm: bytes
    """`audio` in 16 bits at about `WEBRTC_RMS`."""
    log_rows: FloatArray
    """(CONTEXT_ROWS + BLOCK_ROWS, BAND_COUNT), for the network."""
    baseline: FloatArray
    """(2, BAND_COUNT): the mean and the floor of `update_baseline`."""
    rise: float
    """The largest excess of a band's log power over the baseline's mean."""
    power: float
    """The mean square of `audio`."""
    sample_count: int
    """The length of `audio` without the zeros that complete a stream's last block."""


class _State(NamedTuple):
    """What a stream keeps of its earlier blocks."""

    lead: FloatArray
    context_rows: FloatArray
    baseline: FloatArray
    dc_offset: float = 0.0
    slow_power: float = 0.0
    block_count: int = 0
    """It stops at `MEAN_BLOCKS`, the longest of the moving averages."""


class FeatureExtractor:
    """Transforms consecutive blocks together. Each gets the same bits as it would alone."""

    def __init__(self) -> None:
        self._state = _State(
            np.zeros(LEAD_SAMPLES, np.float32),
            np.log(np.full((CONTEXT_ROWS, BAND_COUNT), POWER_FLOOR, np.float32)),
            np.zeros((2, BAND_COUNT), np.float32),
        )

    def extract_features(self, blocks: FloatArray) -> Iterator[BlockFeatures]:
        """`blocks` is (count, BLOCK_SAMPLES), or one shorter block that ends the stream."""
        for group in split_groups(blocks):
            yield from run_task(self.create_extract_task(group))

    def create_extract_task(self, group: FloatArray) -> Task[list[BlockFeatures]]:
        """`group` is from `split_groups`."""
        shape = group.shape, self._state.block_count
        features, self._state = yield BatchCall(_extract_batch, (group, self._state), shape)
        return features


def split_groups(blocks: FloatArray) -> list[FloatArray]:
    return [blocks[i : i + MAX_GROUP_BLOCKS] for i in range(0, len(blocks), MAX_GROUP_BLOCKS)]


def _extract_batch(
    inputs: Sequence[tuple[FloatArray, _State]],
) -> list[tuple[list[BlockFeatures], _State]]:
    """Arrays start with the axes (streams, blocks)."""
    states = [state for _, state in inputs]
    blocks, leads, context_rows, baseline = stack_fields([(g, *state[:3]) for g, state in inputs])
    stream_count, count, length = blocks.shape
    samples = np.zeros((stream_count, LEAD_SAMPLES + count * BLOCK_SAMPLES), np.float32)
    samples[:, :LEAD_SAMPLES] = leads
    audio = samples[:, LEAD_SAMPLES:].reshape(stream_count, count, BLOCK_SAMPLES)
    means = (np.add.reduce(blocks, axis=2).astype(float) / length).tolist()
    offsets = list(map(_track_dc_offset, states, means))
    np.subtract(blocks, np.array(offsets, np.float32)[..., None], out=audio[..., :length])

    powers = (np.vecdot(audio, audio).astype(float) / BLOCK_SAMPLES).tolist()
    slow_powers = list(map(_track_slow_power, states, powers))
    gains = WEBRTC_RMS / np.sqrt(np.add(slow_powers, 1e-12))
    scaled = audio * gains.astype(np.float32)[..., None]
    pcm = scaled.clip(-32767, 32767, out=scaled).astype(np.int16)

    # A product for each block, since the rounding of one product depends on its row count.
    spectra = compute_power_spectra(samples).reshape(stream_count, count, BLOCK_FRAMES, -1)
    band_powers = convert_to_band_powers(spectra)
    new_rows = np.log(pool_rows(band_powers))
    rows = np.concatenate([context_rows, new_rows.reshape(stream_count, -1, BAND_COUNT)], axis=1)
    block_means = np.add.reduce(new_rows, axis=2) / BLOCK_ROWS
    baselines = _track_baseline(baseline, block_means, states[0].block_count)
    rises = (block_means - baselines[:, :, 0]).max(axis=2).tolist()

    def list_blocks(stream: int) -> list[BlockFeatures]:
        return [
            BlockFeatures(
                audio[stream, index],
                band_powers[stream, index],
                pcm[stream, index].tobytes(),
                rows[stream, index * BLOCK_ROWS : (index + 1) * BLOCK_ROWS + CONTEXT_ROWS],
                baselines[stream, index],
                rises[stream][index],
                powers[stream][index],
                length,
            )
            for index in range(count)
        ]

    def build_state(stream: int) -> _State:
        return _State(
            samples[stream, -LEAD_SAMPLES:].copy(),
            rows[stream, -CONTEXT_ROWS:].copy(),
            baselines[stream, -1],
            offsets[stream][-1],
            slow_powers[stream][-1],
            min(states[stream].block_count + count, MEAN_BLOCKS),
        )

    return [(list_blocks(stream), build_state(stream)) for stream in range(stream_count)]


def _track_baseline(baseline: FloatArray, block_means: FloatArray, block_count: int) -> FloatArray:
    """Return (streams, blocks, 2, BAND_COUNT), from the `baseline` after `block_count` blocks."""
    mean, floor, baselines = baseline[:, 0], baseline[:, 1], []
    for index in range(block_means.shape[1]):
        mean, floor = update_baseline(mean, floor, block_means[:, index], block_count + index + 1)
        baselines.append((mean, floor))
    return np.array(baselines).transpose(2, 0, 1, 3)


def _track_dc_offset(state: _State, block_means: Sequence[float]) -> list[float]:
    """Return the moving average of the samples, as of each block."""
    offset, offsets = state.dc_offset, []
    for block_count, mean in enumerate(block_means, state.block_count + 1):
        offset += (mean - offset) / min(block_count, DC_BLOCKS)
        offsets.append(offset)
    return offsets


def _track_slow_power(state: _State, powers: Sequence[float]) -> list[float]:
    slow_power, slow_powers = state.slow_power, []
    for power in powers:
        slow_power = max(power / 8, 0.9 * slow_power + 0.1 * power)
        slow_powers.append(slow_power)
    return slow_powers
