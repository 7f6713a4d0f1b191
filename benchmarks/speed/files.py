"""`identify`, `diarize` and enrolment on whole recordings, beside sherpa-onnx."""

import resource
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.diarization.peer import DEFAULT_THRESHOLD, SherpaDiarizer, fetch_segmentation_model
from benchmarks.experiment import MEMBER_COUNT, Experiment
from benchmarks.simulator import BUSY_STYLE, ENROLMENT_SAMPLES
from benchmarks.speed.peer import SherpaRecogniser
from benchmarks.speed.timing import Figures, compare_cpu_s, measure_median_cpu_s, measure_wall_s
from harness.audio import write_wav
from harness.installation import Installation
from spkstream import Recogniser, Voice
from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.pipeline.diarization import SegmentationModel, diarize
from spkstream.voices.models import SEGMENTATION_MODEL, get_download_path

DIARIZED_S = 120
FILE_COUNT = 16


def _read_child_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _measure_commands(
    installation: Installation, enrolments: list[FloatArray], conversation: FloatArray
) -> Figures:
    """Each command as a process, start-up included, after a first enrolment fills the caches."""
    directory = installation.directory
    first, second, recording = (
        write_wav(directory / f"{index}.wav", audio)
        for index, audio in enumerate([*enrolments[:2], conversation])
    )
    for index, audio in enumerate(others := enrolments[2:]):
        (directory / "people" / f"Person {index}").mkdir(parents=True)
        write_wav(directory / "people" / f"Person {index}" / "voice.wav", audio)
    installation.run("enroll", "Ada", first)
    installation.home.models.mkdir(exist_ok=True)
    shutil.copy(
        fetch_segmentation_model(), get_download_path(installation.home, SEGMENTATION_MODEL)
    )
    figures = {}
    for label, arguments in {
        "`enroll` from 20 s": ("enroll", "Ben", second),
        "`identify` of 20 s": ("identify", second),
        f"`identify` of {FILE_COUNT} files of 20 s": ("identify", *[second] * FILE_COUNT),
        f"`diarize` of {DIARIZED_S} s": ("diarize", recording),
        f"`enroll` of {len(others)} people": ("enroll", "--from", directory / "people"),
    }.items():
        start_cpu_s = _read_child_cpu_s()
        figures[f"{label}, s"] = measure_wall_s(partial(installation.run, *arguments))
        figures[f"{label}, CPU s"] = _read_child_cpu_s() - start_cpu_s
    return figures


def measure_figures(corpus: Path, model: Path) -> Figures:
    experiment, peer = Experiment(corpus, model, MEMBER_COUNT), SherpaRecogniser(model)
    speakers, figures = experiment.adults, {}
    recogniser = experiment.build_recogniser(speakers)
    for duration_s, repeat_count in ((2, 31), (60, 7)):
        speech = np.resize(speakers[0].test, duration_s * SAMPLE_RATE)
        functions = partial(recogniser.identify, speech), partial(peer.embed_audio, speech)
        product_s, peer_s = compare_cpu_s(functions, repeat_count)
        figures[f"identify {duration_s} s, CPU ms"] = 1000 * product_s
        figures[f"identify {duration_s} s, sherpa-onnx, CPU ms"] = 1000 * peer_s
    enrolments = [speaker.enrolment[:ENROLMENT_SAMPLES] for speaker in speakers]
    enrol_voice = partial(Voice.learn, "Ada", enrolments[:1], experiment.backends)
    figures["Voice.learn from 20 s, CPU s"] = measure_median_cpu_s(enrol_voice, 3)

    audio = experiment.simulator.simulate_conversation(speakers, DIARIZED_S, BUSY_STYLE).audio
    segmentation_model = SegmentationModel(fetch_segmentation_model())
    run_diarization = partial(
        diarize, Recogniser(experiment.backends, []), [audio], segmentation_model
    )
    figures[f"diarize {DIARIZED_S} s, CPU s"] = measure_median_cpu_s(run_diarization)
    with tempfile.TemporaryDirectory() as directory:
        diarizer = SherpaDiarizer(model, DEFAULT_THRESHOLD, Path(directory, "peer"))
        figures[f"diarize {DIARIZED_S} s, sherpa-onnx, CPU s"] = diarizer.diarize(audio).cpu_s
        with Installation(Path(directory), model) as installation:
            return figures | _measure_commands(installation, enrolments, audio)
