"""Measures the level of one input for a few seconds. No audio is kept."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import NamedTuple

import numpy as np

from spkstream.audio.block_buffer import BlockBuffer
from spkstream.audio.framing import BLOCK_SAMPLES, SAMPLE_RATE, FloatArray
from spkstream.config.rooms import RoomSettings
from spkstream.errors import SpkstreamError
from spkstream.progress import Progress, ProgressCallback
from spkstream.segmentation.speech import SpeechMeter
from spkstream.sources.protocol import OPEN_TIMEOUT_S
from spkstream.sources.registry import open_source

DEFAULT_DURATION_S, MAX_DURATION_S = 3.0, 120.0
MIN_PEAK_TO_PEAK = 1e-4  # about 3 steps of 16-bit PCM
CLIPPING_AMPLITUDE, MAX_CLIPPED_FRACTION = 0.98, 0.002
MIN_SPEECH_LEVEL_DB = -55.0


class LevelReport(NamedTuple):
    peak_db: float
    speech_s: float
    warning: str | None

    def __str__(self) -> str:
        speech = "with speech" if self.speech_s else "and nobody spoke"
        return self.warning or f"Up to {self.peak_db:.0f} dB, {speech}."


async def measure_level(
    settings: RoomSettings, duration_s: float, report: ProgressCallback
) -> LevelReport:
    """Open the input, and `report` its level for every 100 ms of `duration_s`.

    Raises:
        SpkstreamError: The input cannot be opened, or yields no audio.
    """
    meter, peak_db, peak_to_peak = SpeechMeter(), -np.inf, 0.0
    block_count = clipped_count = 0
    total_blocks = round(duration_s * SAMPLE_RATE / BLOCK_SAMPLES)
    with suppress(TimeoutError):
        async with (
            aclosing(open_source(settings, fast=True).stream()) as chunks,
            asyncio.timeout(OPEN_TIMEOUT_S + duration_s),
        ):
            async for block in _iter_blocks(chunks):
                meter.feed(block)
                peak_db = max(peak_db, meter.level_db)
                peak_to_peak = max(peak_to_peak, float(np.ptp(block)))
                clipped_count += int((np.abs(block) > CLIPPING_AMPLITUDE).sum())
                block_count += 1
                report(Progress("Say something", block_count / total_blocks, meter.level_db))
                if block_count >= total_blocks:
                    break
    if not block_count:
        raise SpkstreamError("No audio is arriving. Check the device, or its address.")
    warning = None
    if peak_to_peak < MIN_PEAK_TO_PEAK:
        warning = "It gives pure silence. Is it muted, or the wrong one? `alsamixer` shows, on F4."
    elif clipped_count > MAX_CLIPPED_FRACTION * block_count * BLOCK_SAMPLES:
        warning = "It clips. Turn its gain down, for instance in `alsamixer`, on F4."
    elif meter.speech_s and peak_db < MIN_SPEECH_LEVEL_DB:
        warning = f"Speech reaches only {peak_db:.0f} dB. Turn its gain up, or move it nearer."
    return LevelReport(float(peak_db), meter.speech_s, warning)


async def _iter_blocks(chunks: AsyncIterator[FloatArray]) -> AsyncIterator[FloatArray]:
    block_buffer = BlockBuffer()
    async for chunk in chunks:
        for block in block_buffer.feed(chunk):
            yield block
