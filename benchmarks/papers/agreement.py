"""How often the fast subband selection identifies the same speaker as the literal equation 9."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.papers.literal import compute_equation_9
from benchmarks.papers.mclaughlin import TELEPHONE, TelephoneCorpus, create_noise_mixer
from benchmarks.papers.results import Table
from benchmarks.papers.trials import Clip, create_system, label_as_speech, track_progress
from spkstream.audio.framing import FloatArray
from spkstream.scorers.similarity.backend import SimilarityBackend
from spkstream.scorers.similarity.scorer import SimilarityGallery, UnweightedMatcher
from spkstream.scorers.similarity.settings import SimilaritySettings

HOUSEHOLD_SIZE = 4


def compare_decisions(
    telephone_corpus: TelephoneCorpus,
    settings: SimilaritySettings,
    make_clip: Callable[[FloatArray], Clip],
    clip_count: int,
    clip_s: float,
) -> np.ndarray:
    """Return (speakers, clip_count) flags of equal decisions, from 10 s of enrolment."""
    backend = SimilarityBackend("similarity", settings)
    models = [
        backend.enrol_speaker([label_as_speech(audio)])
        for audio in telephone_corpus.cut_enrolments(10)
    ]
    literal = partial(compute_equation_9, [model["model"] for model in models], settings)
    exact = create_system(
        SimilarityGallery(partial(UnweightedMatcher, literal), len(models), settings)
    )
    fast = create_system(backend.build_gallery(models))
    tests = telephone_corpus.cut_tests(clip_count, clip_s)
    return np.array(
        [
            [fast(clip).argmax() == exact(clip).argmax() for clip in map(make_clip, excerpts)]
            for excerpts in tests
        ]
    )


def measure_agreement(telephone_corpus: TelephoneCorpus, noises: dict[str, FloatArray]) -> Table:
    starts = range(0, len(telephone_corpus.speakers) - HOUSEHOLD_SIZE + 1, HOUSEHOLD_SIZE)
    households = [
        TelephoneCorpus(telephone_corpus.speakers[index : index + HOUSEHOLD_SIZE])
        for index in starts
    ] or [telephone_corpus]
    conditions = {"clean": Clip, "café 10 dB": create_noise_mixer(noises["café"], 10)}
    table = Table(
        f"Clips of 0.5 s (%) given to the same one of {HOUSEHOLD_SIZE} speakers as by equation 9",
        list(conditions),
    )
    for label, make_clip in conditions.items():
        label = f"Literal equation 9, {label}"
        same = [
            compare_decisions(household, TELEPHONE, make_clip, 2, 0.5)
            for household in track_progress(households, label)
        ]
        table.add_column({"similarity": np.concatenate(same)})
    outcomes = np.array(table.rows["similarity"])
    table.findings.append(f"In all: {outcomes.sum()} of {outcomes.size}.")
    return table
