"""How time and memory grow with the number of speakers, with uptime and with enrolment length."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.experiment import Experiment, process_audio
from benchmarks.speed.timing import Figures, measure_median_cpu_s
from harness.processes import read_memory_mb
from spkstream import Recogniser, Room, Voice
from spkstream.audio.framing import SAMPLE_RATE

CONVERSATION_S = 120


def measure_figures(corpus: Path, model: Path) -> Figures:
    experiment, figures = Experiment(corpus, model, 19), {}
    simulator, adults = experiment.simulator, experiment.adults
    small = experiment.build_recogniser(adults[:10])
    conversation = simulator.simulate_conversation(adults[5:13], CONVERSATION_S).audio
    absent = experiment.build_recogniser(adults[13:]).voices
    copies = [replace(absent[i % len(absent)], id=str(i), name=str(i)) for i in range(90)]
    for recogniser in (small, Recogniser(experiment.backends, [*small.voices, *copies])):
        cpu_s = measure_median_cpu_s(partial(process_audio, Room(recogniser), conversation))
        label = f"busy room, {len(recogniser.voices)} people, % of a core"
        figures[label] = 100 * cpu_s / CONVERSATION_S

    room, cpu_s = Room(small), 0.0
    noise = simulator.generate_noise(60 * SAMPLE_RATE, simulator.draw_acoustics(), 20)
    for hour in range(1, 11):
        chunks = [conversation, *[noise] * 58]
        cpu_s += sum(measure_median_cpu_s(partial(room.feed, chunk)) for chunk in chunks)
        if hour in (1, 10):
            figures[f"{hour} h with 2 minutes of conversation an hour, CPU s"] = cpu_s
            figures[f"{hour} h, the benchmark's process, MB RSS"] = read_memory_mb(
                os.getpid(), "Rss"
            )

    for duration_s in (30, 600):
        speech = np.resize(adults[0].test, duration_s * SAMPLE_RATE)
        enrol_voice = partial(Voice.learn, "Ada", [speech], experiment.backends)
        figures[f"Voice.learn from {duration_s} s, CPU s"] = measure_median_cpu_s(enrol_voice)
    return figures
