"""Table 2 of Saeidi et al., on commands made of digits."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.papers.baselines.cepstra import compute_cepstra
from benchmarks.papers.baselines.mixtures import AdaptedMixtures
from benchmarks.papers.baselines.words import WordModels
from benchmarks.papers.commands import (
    ATOM_TAKES,
    CLASSIFIER_TAKES,
    TEST_TAKES,
    Command,
    build_commands,
    read_digits,
)
from benchmarks.papers.exemplars import create_nmd_systems, create_streaming_extractor
from benchmarks.papers.noisy_room import NoisyRoom
from benchmarks.papers.results import Table, format_difference
from benchmarks.papers.trials import System, enrol_system, run_trials, track_progress
from spkstream.audio.frame_buffer import compute_band_powers
from spkstream.audio.framing import FRAMES_PER_S, FloatArray
from spkstream.audio.spectra import prepend_lead
from spkstream.scorers.nmd.atoms import compute_median_atoms, compute_spectrogram
from spkstream.scorers.nmd.backend import NmdBackend, pack_trainable_model
from spkstream.scorers.nmd.settings import PAPER_SETTINGS
from spkstream.scorers.protocol import Arrays

ATOM_COMMANDS, CLASSIFIER_COMMANDS = 27, 20
CLEAN_DB = 60
SNRS_DB = (CLEAN_DB, 9, 6, 3, 0, -3, -6)
LOW_SNRS = slice(SNRS_DB.index(3), None)
HMM, UBM, SDA = "HMM", "GMM-UBM", "nmd-sda"
PAPER = {
    HMM: (None, 2.0, 6.8, 16.8, 41.2, 56.7, 67.3),
    UBM: (None, 2.2, 8.2, 14.7, 26.3, 35.3, 43.7),
    "nmd-sum": (None, 1.0, 2.0, 3.7, 7.7, 14.8, 34.8),
    "nmd-dot": (None, 1.7, 2.5, 3.5, 7.0, 10.3, 22.7),
    "nmd-plda": (None, 0.5, 0.8, 2.3, 8.3, 14.5, 33.7),
    SDA: (None, 0.2, 0.7, 1.3, 4.5, 5.7, 17.5),
}


def _compute_powers(command: Command) -> FloatArray:
    return compute_band_powers(prepend_lead(command.audio))


def _group_tokens(
    commands: Sequence[Command], features: Sequence[np.ndarray]
) -> list[list[np.ndarray]]:
    by_word = defaultdict(list)
    for command, frames in zip(commands, features, strict=True):
        for word, span in command.words:
            by_word[word].append(frames[span.start : span.end])
    return [by_word[word] for word in sorted(by_word)]


def build_state_atoms(commands: Sequence[Command], word_models: WordModels) -> FloatArray:
    """The paper's figure 4: for each state, the median of the windows centred on it."""
    exemplars, groups, length = [], defaultdict(list), PAPER_SETTINGS.atom_frames
    for command in commands:
        frames = compute_cepstra(command.audio)
        powers = np.pad(_compute_powers(command), ((length // 2, length), (0, 0)), "edge")
        for word, span in command.words:
            states = word_models.align_states(word, frames[span.start : span.end])
            for state in np.unique(states):
                centre = span.start + int(np.median(np.flatnonzero(states == state)))
                groups[word, state].append(len(exemplars))
                exemplars.append(
                    compute_spectrogram(powers[centre : centre + length], PAPER_SETTINGS).ravel()
                )
    return compute_median_atoms(np.array(exemplars), [np.array(rows) for rows in groups.values()])


def _build_speaker_model(commands: Sequence[Command], word_models: WordModels) -> Arrays:
    """The classifier trains on commands that gave no atoms."""
    atoms = build_state_atoms(commands[:ATOM_COMMANDS], word_models)
    segments = [
        compute_spectrogram(_compute_powers(command), PAPER_SETTINGS)
        for command in commands[ATOM_COMMANDS:]
    ]
    speech_s = sum(map(len, segments)) * PAPER_SETTINGS.step_frames / FRAMES_PER_S
    return pack_trainable_model(
        atoms, np.zeros(len(atoms)), segments, np.ones(len(segments)), speech_s
    )


class DigitExperiment:
    """Everyone enrols in the living room, without noise."""

    def __init__(self, corpus: Path, speaker_count: int, clip_count: int) -> None:
        self._corpus, rng = corpus, np.random.default_rng(0)
        room, self.training, self.tests = NoisyRoom(corpus, ["living-room"], 0), [], []
        for words in track_progress(read_digits(corpus, speaker_count), "Making commands"):
            commands = build_commands(words, ATOM_TAKES, ATOM_COMMANDS, rng)
            commands += build_commands(words, CLASSIFIER_TAKES, CLASSIFIER_COMMANDS, rng)
            self.training.append(
                [Command(room.reverberate_audio(audio), spans) for audio, spans in commands]
            )
            self.tests.append(
                [item.audio for item in build_commands(words, TEST_TAKES, clip_count, rng)]
            )
        self.features = [
            [compute_cepstra(item.audio) for item in commands] for commands in self.training
        ]

    def train_baselines(self) -> tuple[WordModels, AdaptedMixtures]:
        word_models = WordModels(list(map(_group_tokens, self.training, self.features)))
        return word_models, AdaptedMixtures([np.concatenate(frames) for frames in self.features])

    def build_systems(self) -> dict[str, System]:
        word_models, mixtures = self.train_baselines()
        models = [
            _build_speaker_model(commands, word_models)
            for commands in track_progress(self.training, "Making atoms")
        ]
        classes = NmdBackend(SDA, PAPER_SETTINGS).compute_training_vectors(models)
        enrolments = [
            np.concatenate([item.audio for item in commands]) for commands in self.training
        ]
        return {
            HMM: lambda clip: word_models(clip.cepstra),
            UBM: lambda clip: mixtures(clip.cepstra),
            **create_nmd_systems(
                models, PAPER_SETTINGS, create_streaming_extractor(models, PAPER_SETTINGS), classes
            ),
            **{
                f"{name}, default settings": enrol_system(NmdBackend(name), enrolments)
                for name in ("nmd-sum", SDA)
            },
        }

    def run_table(self, systems: dict[str, System], *, other_rooms: bool) -> Table:
        """`other_rooms` tests in two other rooms, which were measured with another microphone."""
        condition = "other rooms and microphone" if other_rooms else "the room of enrolment"
        table = Table(
            f"Saeidi, table 2: error (%), tested in {condition}",
            ["clean" if snr_db == CLEAN_DB else f"{snr_db} dB" for snr_db in SNRS_DB],
            {} if other_rooms else PAPER,
        )
        room = NoisyRoom(self._corpus, ["meeting", "office"] if other_rooms else ["living-room"], 1)
        for snr_db, column in zip(SNRS_DB, table.columns, strict=True):
            make_clip = partial(room.make_clip, snr_db=snr_db)
            correct = run_trials(systems, self.tests, make_clip, f"Saeidi, {condition}, {column}")
            table.add_column({name: ~outcomes for name, outcomes in correct.items()})
        sda_errors, ubm_errors, sum_errors = (
            table.rows[name][LOW_SNRS] for name in (SDA, UBM, "nmd-sum")
        )
        counts = (f"{a.sum()}/{b.sum()}" for a, b in zip(sda_errors, ubm_errors, strict=True))
        ratio = np.sum(sda_errors) / max(1, np.sum(ubm_errors))
        table.findings += [
            f"From 3 dB down, {SDA} makes {ratio:.2f} times the "
            f"errors of {UBM} ({', '.join(counts)}).",
            f"There, {SDA} against nmd-sum: {format_difference(sda_errors, sum_errors)} points.",
        ]
        return table
