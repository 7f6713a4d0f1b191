"""Clips with a known speaker, and the product's scorers as closed-set identification systems."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from rich.console import Console
from rich.progress import track

from benchmarks.corpus import scale_level
from benchmarks.papers.baselines.cepstra import compute_cepstra
from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import HOP_SAMPLES, FloatArray, FrameSpan, split_frames
from spkstream.audio.labelled import LabelledAudio
from spkstream.scorers.protocol import Backend, Gallery, ScoringRequest

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Clip:
    """All of `audio` is speech, and `context` is the noise before it: the papers use no VAD."""

    audio: FloatArray
    context: FloatArray | None = None

    @cached_property
    def buffer(self) -> FrameBuffer:
        buffer = FrameBuffer()
        if self.context is not None:
            buffer.mark_noise(buffer.append(self.context))
        buffer.mark_speech(buffer.append(split_frames(self.audio).ravel()))
        return buffer

    @property
    def request(self) -> ScoringRequest:
        end = self.buffer.frame_count
        return ScoringRequest(FrameSpan(end - len(self.audio) // HOP_SAMPLES, end), closed=True)

    @cached_property
    def cepstra(self) -> np.ndarray:
        return compute_cepstra(self.audio)


System = Callable[[Clip], np.ndarray]
"""Returns (speakers,) scores."""


def label_as_speech(audio: FloatArray) -> LabelledAudio:
    frames = split_frames(audio)
    return LabelledAudio(scale_level(frames.ravel()), np.ones(len(frames), np.bool_))


def create_system(gallery: Gallery) -> System:
    return lambda clip: gallery.create_scorer().score_segment(clip.buffer, clip.request).scores


def enrol_system(backend: Backend, enrolments: Sequence[FloatArray]) -> System:
    """`enrolments` holds one recording without silence for each speaker."""
    models = [backend.enrol_speaker([label_as_speech(audio)]) for audio in enrolments]
    return create_system(backend.build_gallery(models))


def track_progress(items: Sequence[T], label: str) -> Iterable[T]:
    console = Console(stderr=True)
    if not console.is_terminal:
        console.print(label, markup=False, highlight=False)
    return track(items, label, console=console, transient=True, disable=not console.is_terminal)


def run_trials(
    systems: Mapping[str, System],
    tests: Sequence[Sequence[T]],
    make_clip: Callable[[T], Clip],
    label: str,
) -> dict[str, np.ndarray]:
    """Return, for each system, (speakers, clips) flags of correct identification."""
    correct = {name: np.zeros((len(tests), len(tests[0])), np.bool_) for name in systems}
    for speaker, items in enumerate(track_progress(tests, label)):
        for index, clip in enumerate(map(make_clip, items)):
            for name, system in systems.items():
                correct[name][speaker, index] = system(clip).argmax() == speaker
    return correct
