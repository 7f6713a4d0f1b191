"""The streaming pipeline beside sherpa-onnx on the same audio, and each scorer's CPU time."""

from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import Mock, patch

import numpy as np

from benchmarks.experiment import Experiment, measure_cpu_s, process_audio
from benchmarks.speed.peer import SherpaRecogniser
from benchmarks.speed.timing import Figures, measure_median_cpu_s
from spkstream import Recogniser, Room
from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.scorers.protocol import Scorer, SegmentScores

HOME_COUNT, ADULT_COUNT = 6, 16


def _profile_scorers(recogniser: Recogniser, audio: FloatArray) -> Figures:
    """Return the CPU seconds in each scorer, and in everything else."""
    times_s: Figures = defaultdict(float)

    def score_and_time(name: str, scorer: Scorer, *arguments: Any) -> SegmentScores | None:
        result, cpu_s = measure_cpu_s(partial(scorer.score_segment, *arguments))
        times_s[name] += cpu_s
        return result

    with ExitStack() as stack:
        for backend, gallery in zip(recogniser.backends, recogniser.model.galleries, strict=True):
            score = partial(score_and_time, backend.name, gallery.create_scorer())
            timed_scorer = SimpleNamespace(score_segment=score)
            stack.enter_context(
                patch.object(type(gallery), "create_scorer", Mock(return_value=timed_scorer))
            )
        total_s = measure_median_cpu_s(partial(process_audio, Room(recogniser), audio))
    return {**times_s, "spectra, VAD and tracking": total_s - sum(times_s.values())}


def measure_figures(corpus: Path, model: Path) -> Figures:
    experiment, peer = Experiment(corpus, model, ADULT_COUNT), SherpaRecogniser(model)
    loads: Figures = defaultdict(float)

    def measure_room(label: str, audio: FloatArray, scale: float) -> None:
        run_product = partial(process_audio, Room(recogniser), audio)
        loads[label] += measure_median_cpu_s(run_product) * scale
        run_peer = partial(peer.process_audio, audio)
        loads[f"{label}, sherpa-onnx"] += measure_median_cpu_s(run_peer) * scale

    for members, (audio, segments) in experiment.simulate_homes(HOME_COUNT):
        recogniser = experiment.build_recogniser(members)
        scale = 100 * SAMPLE_RATE / len(audio) / HOME_COUNT
        measure_room("busy room", audio, scale)
        for stage, cpu_s in _profile_scorers(recogniser, audio).items():
            loads[f"busy room: {stage}"] += cpu_s * scale
        for start, end, _ in segments:
            turn = audio[int(start * SAMPLE_RATE) : int(end * SAMPLE_RATE)]
            cpu_s = measure_median_cpu_s(partial(experiment.network.embed_audio, turn))
            loads["busy room, floor: each turn through the network once"] += cpu_s * scale
    simulator = experiment.simulator
    noise = np.concatenate(
        [
            simulator.generate_noise(20 * SAMPLE_RATE, simulator.draw_acoustics(), 0)
            for _ in range(15)
        ]
    )
    measure_room("empty noisy room", noise, 100 * SAMPLE_RATE / len(noise))
    return {f"{label}, % of a core": load for label, load in loads.items()}
