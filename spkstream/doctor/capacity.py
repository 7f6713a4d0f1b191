"""Estimates how many rooms this machine can process."""

import time

import numpy as np

from spkstream.audio.framing import BLOCK_SAMPLES, SAMPLE_RATE
from spkstream.codec.decoding import read_audio
from spkstream.demo import CONVERSATION_PATH, VOICES_DIRECTORY
from spkstream.pipeline.recogniser import Recogniser, Voice
from spkstream.pipeline.room import Room

BENCHMARK_DURATION_S = 12
MAX_CPU_LOAD = 0.6  # of one core; the rest is for the inputs, the outputs and bursts


def measure_cpu_load(recogniser: Recogniser) -> float:
    """Return the fraction of one core that a room uses during the demo's conversation."""
    if not recogniser.voices:  # with nobody enrolled, no scorer would run
        clip = read_audio(next(VOICES_DIRECTORY.rglob("*.opus")))[: 4 * SAMPLE_RATE]
        recogniser = Recogniser(
            recogniser.backends, [Voice.learn("a", [clip], recogniser.backends)]
        )
    room, audio = (
        Room(recogniser),
        read_audio(CONVERSATION_PATH)[: BENCHMARK_DURATION_S * SAMPLE_RATE],
    )
    started_at = time.process_time()
    for block in np.split(audio, len(audio) // BLOCK_SAMPLES):
        room.feed(block)
    return (time.process_time() - started_at) / BENCHMARK_DURATION_S


def estimate_max_rooms(cpu_load: float) -> int:
    """Assume one core, since much of the work holds the GIL."""
    return int(MAX_CPU_LOAD / max(cpu_load, 1e-3))
