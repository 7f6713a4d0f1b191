"""Tables 1 to 4 of McLaughlin et al., on audiobook speech in the telephone band."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.corpus import Speaker, apply_band_pass, draw_excerpt, list_directory, scale_level
from benchmarks.papers.baselines.cepstra import (
    compute_cepstra,
    compute_residual_cepstra,
    compute_uncentred_cepstra,
)
from benchmarks.papers.baselines.fuzzy import FuzzyCodebooks
from benchmarks.papers.baselines.mixtures import SpeakerMixtures
from benchmarks.papers.results import Table, format_difference
from benchmarks.papers.trials import Clip, System, enrol_system, run_trials
from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.codec.decoding import read_audio
from spkstream.scorers.similarity.backend import SimilarityBackend
from spkstream.scorers.similarity.settings import DEFAULT_SETTINGS, SimilaritySettings

TELEPHONE = replace(DEFAULT_SETTINGS, edges_hz=(300.0, 3400.0), use_background=False)
# For the many cells of tables 3 and 4.
SUBSAMPLED = replace(TELEPHONE, frame_stride=7, candidate_count=3, denominator_sample_count=256)
CONTEXT_SAMPLES = 2 * SAMPLE_RATE  # only similarity-room uses it
PLAIN, SUBBANDS_ONLY, ROOM = "similarity-plain", "similarity-subbands", "similarity-room"
VARIANTS = ("similarity", SUBBANDS_ONLY, "similarity-multicondition", PLAIN, ROOM)


def apply_telephone_filter(audio: FloatArray) -> FloatArray:
    return scale_level(apply_band_pass(audio, TELEPHONE.edges_hz))


def _compute_residual_features(audio: FloatArray, edges_hz: tuple[float, float]) -> np.ndarray:
    return np.hstack(
        [compute_uncentred_cepstra(audio, edges_hz), compute_residual_cepstra(audio, edges_hz)]
    )


def _train_baseline(
    train: Callable, compute_features: Callable, enrolments: Sequence[FloatArray]
) -> System:
    score = train([compute_features(audio, TELEPHONE.edges_hz) for audio in enrolments])
    return lambda clip: score(compute_features(clip.audio, TELEPHONE.edges_hz))


@dataclass
class TelephoneCorpus:
    """Speakers whose recordings are filtered to the telephone band."""

    speakers: Sequence[Speaker]

    @classmethod
    def from_speakers(cls, speakers: Sequence[Speaker]) -> "TelephoneCorpus":
        return cls(
            [Speaker(name, *map(apply_telephone_filter, audio)) for name, *audio in speakers]
        )

    def cut_enrolments(self, duration_s: int) -> list[FloatArray]:
        return [speaker.enrolment[: duration_s * SAMPLE_RATE] for speaker in self.speakers]

    def cut_tests(self, count: int, duration_s: float) -> list[list[FloatArray]]:
        return [speaker.cut_excerpts(count, duration_s) for speaker in self.speakers]

    def build_system(self, name: str, settings: SimilaritySettings, duration_s: int) -> System:
        return enrol_system(SimilarityBackend(name, settings), self.cut_enrolments(duration_s))


def create_noise_mixer(noise: FloatArray, snr_db: float) -> Callable[[FloatArray], Clip]:
    rng = np.random.default_rng(0)

    def make_clip(audio: FloatArray) -> Clip:
        added = scale_level(draw_excerpt(rng, noise, CONTEXT_SAMPLES + len(audio)), -snr_db)
        return Clip(scale_level(audio) + added[CONTEXT_SAMPLES:], added[:CONTEXT_SAMPLES])

    return make_clip


def run_table_1(telephone_corpus: TelephoneCorpus) -> Table:
    enrolment_durations_s = (30, 20, 10, 5, 2)
    table = Table(
        "McLaughlin, table 1: accuracy (%) of `similarity-plain` by length of enrolment",
        [*(f"{duration_s} s" for duration_s in enrolment_durations_s), "GMM, whole recording"],
        {
            "10 s test": (93.3, 85.9, 81.4, 77.7, 62.9, 89.9),
            "5 s test": (87.4, 85.2, 80.0, 74.8, 57.7, 89.9),
        },
    )
    systems = {
        f"{duration_s}": telephone_corpus.build_system(PLAIN, TELEPHONE, duration_s)
        for duration_s in enrolment_durations_s
    }
    recordings = [speaker.enrolment for speaker in telephone_corpus.speakers]
    systems["GMM"] = _train_baseline(SpeakerMixtures, compute_cepstra, recordings)
    for duration_s in (10, 5):
        row = f"{duration_s} s test"
        correct = run_trials(
            systems, telephone_corpus.cut_tests(3, duration_s), Clip, f"Table 1, {row}"
        )
        table.rows[row] = list(correct.values())
    first, last = (
        [select_cells[column] for select_cells in table.rows.values()] for column in (0, -1)
    )
    table.findings.append(
        f"30 s of enrolment against the GMM: {format_difference(first, last)} points."
    )
    return table


def run_table_2(telephone_corpus: TelephoneCorpus) -> Table:
    telephone_corpus, durations_s = TelephoneCorpus(telephone_corpus.speakers[:30]), (3, 6, 12)
    residual, fuzzy = "Fuzzy VQ, MFCC and LP residual", "Fuzzy VQ, MFCC"
    table = Table(
        "McLaughlin, table 2: accuracy (%) when enrolment and test are equally short",
        [f"{duration_s} s" for duration_s in durations_s],
        {PLAIN: (84.4, 91, 100), residual: (86.7, 94, 97), fuzzy: (80, 83, 94)},
    )
    for duration_s in durations_s:
        enrolments = telephone_corpus.cut_enrolments(duration_s)
        systems = {
            PLAIN: telephone_corpus.build_system(PLAIN, TELEPHONE, duration_s),
            residual: _train_baseline(FuzzyCodebooks, _compute_residual_features, enrolments),
            fuzzy: _train_baseline(FuzzyCodebooks, compute_uncentred_cepstra, enrolments),
        }
        table.add_column(
            run_trials(
                systems, telephone_corpus.cut_tests(3, duration_s), Clip, f"Table 2, {duration_s} s"
            )
        )
    table.findings += [table.format_comparison(PLAIN, other) for other in (residual, fuzzy)]
    return table


def read_noises(corpus: Path) -> dict[str, FloatArray]:
    household = corpus / "noise/household"
    paths = {
        "café": household / "coffee-shop.opus",
        "street": household / "city.opus",
        "song": list_directory(corpus / "noise/music")[1],
    }
    return {kind: apply_telephone_filter(read_audio(path)) for kind, path in paths.items()}


def run_table_4(telephone_corpus: TelephoneCorpus, noises: dict[str, FloatArray]) -> Table:
    conditions: dict[str, Callable[[FloatArray], Clip]] = {"clean": Clip}
    for kind, noise in noises.items():
        conditions |= {
            f"{kind} {snr_db} dB": create_noise_mixer(noise, snr_db) for snr_db in (10, 15)
        }
    paper_figures = [
        (79.3, 54.1, 67.4, 59.3, 73.3, 66.7, 74.1),
        (81.5, 63.7, 73.3, 72.6, 76.3, 77, 78.5),
        (82.2, 39.3, 55.6, 41.5, 55.6, 59.3, 71.1),
        (82.2, 45.1, 62.2, 42.9, 62.2, 68.8, 76.3),
        (72.6, 41.5, 51.8, 55.5, 68.1, 60, 67.4),
        (81.5, 51.9, 66.7, 65.9, 74.8, 69.6, 79.3),
        (80, 31.9, 47.7, 39.3, 51.9, 56.3, 68.8),
        (83.7, 42.2, 57.7, 42.2, 61.5, 65.9, 76.2),
    ]
    systems = {
        f"{name}, {duration_s} s": telephone_corpus.build_system(name, SUBSAMPLED, duration_s)
        for name in VARIANTS
        for duration_s in (5, 10)
    }
    table = Table(
        "McLaughlin, table 4: accuracy (%) in real noise, by scorer and length of enrolment",
        list(conditions),
        dict(zip(systems, paper_figures, strict=False)),
    )
    for label, make_clip in conditions.items():
        table.add_column(
            run_trials(systems, telephone_corpus.cut_tests(3, 10), make_clip, f"Table 4, {label}")
        )

    def select_cells(name: str, kind: str) -> list[np.ndarray]:
        rows = (table.rows[f"{name}, {duration_s} s"] for duration_s in (5, 10))
        return [
            row[index] for row in rows for index, label in enumerate(conditions) if kind in label
        ]

    for name in (variant for variant in VARIANTS if variant != PLAIN):
        differences = (
            f"{kind} {format_difference(select_cells(name, kind), select_cells(PLAIN, kind))}"
            for kind in ("clean", *noises)
        )
        table.findings.append(f"{name} against {PLAIN}, in points: {', '.join(differences)}.")
    return table


def measure_departures(telephone_corpus: TelephoneCorpus, noises: dict[str, FloatArray]) -> Table:
    variants = {
        "Every model frame, as in the paper": replace(TELEPHONE, model_frames=None),
        f"{TELEPHONE.model_frames} clusters, as shipped": TELEPHONE,
        f"Clusters, one test frame in {SUBSAMPLED.frame_stride}": SUBSAMPLED,
    }
    systems = {
        label: telephone_corpus.build_system(PLAIN, settings, 10)
        for label, settings in variants.items()
    }
    conditions = {"clean": Clip, "café 10 dB": create_noise_mixer(noises["café"], 10)}
    table = Table("Accuracy (%) of `similarity-plain` from 10 s of enrolment", list(conditions))
    for label, make_clip in conditions.items():
        table.add_column(
            run_trials(
                systems, telephone_corpus.cut_tests(3, 10), make_clip, f"Departures, {label}"
            )
        )
    literal, *others = variants
    table.findings += [table.format_comparison(other, literal) for other in others]
    return table
