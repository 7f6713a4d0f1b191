"""Spoken digits joined into short commands, in place of GRID's sentences."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.corpus import label_speech, list_directory, read_directory
from spkstream.audio.framing import HOP_SAMPLES, SAMPLE_RATE, FloatArray, FrameSpan

WORDS_IN_COMMAND = 3
# The three sets of takes are disjoint.
ATOM_TAKES, CLASSIFIER_TAKES, TEST_TAKES = range(4), range(4, 7), range(7, 10)


class Command(NamedTuple):
    audio: FloatArray
    words: list[tuple[int, FrameSpan]]


def _trim_silence(take: FloatArray) -> FloatArray:
    speech_frames = np.flatnonzero(label_speech(take))
    return take[speech_frames[0] * HOP_SAMPLES : (speech_frames[-1] + 1) * HOP_SAMPLES]


def read_digits(corpus: Path, max_count: int) -> list[list[list[FloatArray]]]:
    """[speaker][word][take], from files of ten takes of one second."""
    return [
        [
            [_trim_silence(word[index * SAMPLE_RATE :][:SAMPLE_RATE]) for index in range(10)]
            for word in read_directory(directory)
        ]
        for directory in list_directory(corpus / "digits")[:max_count]
    ]


def build_commands(
    words: Sequence[Sequence[FloatArray]], takes: range, count: int, rng: np.random.Generator
) -> list[Command]:
    """Every take of every word is used before any is used again."""
    pairs = np.array([(word, take) for word in range(len(words)) for take in takes])
    round_count = -(-count * WORDS_IN_COMMAND // len(pairs))
    order = np.concatenate([rng.permutation(pairs) for _ in range(round_count)])
    commands = []
    for tokens in order[: count * WORDS_IN_COMMAND].reshape(count, -1, 2).tolist():
        parts = [words[word][take] for word, take in tokens]
        edges = np.cumsum([0, *(len(part) // HOP_SAMPLES for part in parts)]).tolist()
        spans = [
            (word, FrameSpan(*edges[index : index + 2])) for index, (word, _) in enumerate(tokens)
        ]
        commands.append(Command(np.concatenate(parts), spans))
    return commands
