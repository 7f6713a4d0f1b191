"""The cost of streaming NMD at the paper's size, beside plain dense updates.

python -m benchmarks.papers.nmd_speed CORPUS [--quick]
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.arguments import create_parser, run_main
from benchmarks.corpus import read_adults
from benchmarks.papers.exemplars import create_nmd_systems, create_streaming_extractor
from benchmarks.papers.noisy_room import NoisyRoom
from benchmarks.papers.results import Table
from benchmarks.papers.trials import Clip, label_as_speech, run_trials, track_progress
from spkstream.audio.framing import BLOCK_FRAMES, SAMPLE_RATE, FloatArray, FrameSpan
from spkstream.scorers.codebook import select_evenly
from spkstream.scorers.nmd.atoms import compute_spectrogram, extract_noise_atoms
from spkstream.scorers.nmd.backend import NmdBackend, pack_trainable_model
from spkstream.scorers.nmd.deconvolution import ACTIVATION_FLOOR
from spkstream.scorers.nmd.settings import PAPER_SETTINGS, NmdSettings
from spkstream.scorers.nmd.sliding import SplitDictionary, build_dictionary
from spkstream.scorers.protocol import Arrays, Gallery, ScoringRequest

DENSE = replace(PAPER_SETTINGS, step_frames=1, atom_steps=25, update_count=40, level_exponent=1.0)
DENSE_SEGMENT_COUNT = 4  # for each speaker; the default of 24 is too slow in the dense form
SNRS_DB = (9, 3, -3)


def solve_densely(
    observed: FloatArray, split: SplitDictionary, settings: NmdSettings
) -> FloatArray:
    """The paper's way: the whole utterance at once, every atom, from a flat start."""
    observed, dictionary = observed / observed.mean(), split.join_atoms()
    activations = np.ones(
        (len(observed) - dictionary.atom_steps + 1, len(dictionary.atoms)), np.float32
    )
    for _ in range(settings.update_count):
        dictionary.update_activations(activations, observed, ACTIVATION_FLOOR)
    return activations


def create_dense_extractor(
    models: Sequence[Arrays], cpu_loads: list[float]
) -> Callable[[Clip], FloatArray]:
    """The extractor appends each clip's CPU time over its duration to `cpu_loads`."""
    speech = np.concatenate([model["atoms"] for model in models])

    def extract_vector(clip: Clip) -> FloatArray:
        buffer, start_cpu_s = clip.buffer, time.process_time()
        dictionary = build_dictionary(speech, extract_noise_atoms(buffer, DENSE), DENSE)
        observed = compute_spectrogram(buffer.get_band_powers(clip.request.span), DENSE)
        activations = solve_densely(observed, dictionary, DENSE)
        cpu_loads.append((time.process_time() - start_cpu_s) / len(clip.audio) * SAMPLE_RATE)
        return activations[:, : len(speech)].mean(axis=0)

    return extract_vector


def subsample_segments(model: Arrays) -> Arrays:
    segments = np.split(model["segments"], model["segment_ends"][:-1])
    indices = select_evenly(len(segments), DENSE_SEGMENT_COUNT)
    selected, folds = [segments[index] for index in indices], model["segment_folds"][indices]
    return pack_trainable_model(
        model["atoms"], model["atom_folds"], selected, folds, model["speech_s"]
    )


def measure_streaming_load(gallery: Gallery, clips: Sequence[Clip]) -> float:
    """CPU time over audio time, with new scores after every block."""
    cpu_s = 0.0
    for clip in clips:
        (start, end) = clip.request.span
        scorer = gallery.create_scorer()
        start_cpu_s = time.process_time()
        for block_end in range(start + BLOCK_FRAMES, end + 1, BLOCK_FRAMES):
            scorer.score_segment(clip.buffer, ScoringRequest(FrameSpan(start, block_end)))
        cpu_s += time.process_time() - start_cpu_s
    return cpu_s / sum(len(clip.audio) for clip in clips) * SAMPLE_RATE


def main() -> None:
    parser = create_parser(__doc__, with_model=False)
    parser.add_argument("--quick", action="store_true", help="only a few speakers")
    arguments = parser.parse_args()
    speakers = read_adults(arguments.corpus, 3 if arguments.quick else 34)
    room = NoisyRoom(arguments.corpus, ["living-room"], 0)
    enrolments = [
        label_as_speech(
            np.concatenate([*map(room.reverberate_audio, np.array_split(speaker.enrolment, 20))])
        )
        for speaker in speakers
    ]
    streaming, dense = NmdBackend("nmd-sda", PAPER_SETTINGS), NmdBackend("nmd-sda", DENSE)
    models = [
        streaming.enrol_speaker([speech])
        for speech in track_progress(enrolments, "Atoms for the streaming form")
    ]
    dense_models = [
        subsample_segments(dense.enrol_speaker([speech]))
        for speech in track_progress(enrolments, "Atoms for the dense form")
    ]
    dense_loads: list[float] = []
    forms = {
        "streaming": (
            models,
            create_streaming_extractor(models, PAPER_SETTINGS),
            streaming.compute_training_vectors([*map(subsample_segments, models)]),
        ),
        "dense": (
            dense_models,
            create_dense_extractor(dense_models, dense_loads),
            dense.compute_training_vectors(dense_models, solve_densely),
        ),
    }
    systems = {
        f"{name}, {form}": system
        for form, (form_models, extract_vector, classes) in forms.items()
        for name, system in create_nmd_systems(
            form_models, PAPER_SETTINGS, extract_vector, classes
        ).items()
        if name in ("nmd-sum", "nmd-sda")
    }
    table = Table("Error (%) on 2 s of another recording", [f"{snr_db} dB" for snr_db in SNRS_DB])
    for index, snr_db in enumerate(SNRS_DB):
        tests = [[speaker.cut_excerpts(len(SNRS_DB), 2)[index]] for speaker in speakers]
        correct = run_trials(systems, tests, partial(room.make_clip, snr_db=snr_db), f"{snr_db} dB")
        table.add_column({name: ~outcomes for name, outcomes in correct.items()})

    start_cpu_s = time.process_time()
    gallery = streaming.build_gallery(models)
    training_s = time.process_time() - start_cpu_s
    cpu_load = measure_streaming_load(
        gallery, [room.make_clip(speaker.test[: 2 * SAMPLE_RATE], 3) for speaker in speakers]
    )
    clip = room.make_clip(speakers[0].test[: 2 * SAMPLE_RATE], 3)
    table.findings += [
        *(
            table.format_comparison(f"{name}, streaming", f"{name}, dense")
            for name in ("nmd-sda", "nmd-sum")
        ),
        f"{len(gallery.atoms) + len(extract_noise_atoms(clip.buffer, PAPER_SETTINGS)):,} atoms. "
        "Streaming, with SDA and "
        f"ten updates a second: {cpu_load:.3f} of a core. "
        f"Dense: {np.mean(dense_loads):.2f} of a core, "
        f"{np.mean(dense_loads) / cpu_load:.0f} times as much. Training SDA: {training_s:.0f} s.",
    ]
    print(table.format_markdown())


if __name__ == "__main__":
    run_main(main)
