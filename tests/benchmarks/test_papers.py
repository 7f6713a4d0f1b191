"""The comparison systems must be right, or beating them shows nothing."""

import copy
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from scipy.stats import binomtest, norm

from benchmarks.papers.baselines import words
from benchmarks.papers.baselines.cepstra import compute_cepstra
from benchmarks.papers.baselines.fuzzy import FuzzyCodebooks
from benchmarks.papers.baselines.mixtures import AdaptedMixtures, SpeakerMixtures
from benchmarks.papers.baselines.oracle import compute_subband_snrs_db
from benchmarks.papers.commands import build_commands
from benchmarks.papers.results import compute_interval
from spkstream.scorers.similarity.features import compute_subband_edges_hz
from spkstream.scorers.similarity.settings import DEFAULT_SETTINGS
from tests.scorers.streaming import NAMES, make_band_noise, make_clip, make_enrolment


def compute_enrolment_cepstra():
    return [compute_cepstra(make_enrolment(name)[0].audio) for name in NAMES]


@pytest.mark.parametrize(
    "train", [SpeakerMixtures, partial(AdaptedMixtures, component_count=16), FuzzyCodebooks]
)
def test_baselines_identify_two_speakers(train):
    score = train(compute_enrolment_cepstra())
    assert [score(make_clip(name).cepstra).argmax() for name in NAMES] == [0, 1]


def test_adapted_mixtures_score_as_scikit_learn_would():
    mixtures, frames = AdaptedMixtures(compute_enrolment_cepstra(), 16), make_clip("Ada").cepstra
    speaker, expected = copy.deepcopy(mixtures.universal), []
    for speaker.means_ in mixtures.means.swapaxes(0, 1):
        expected.append(speaker.score(frames))
    assert np.diff(mixtures(frames)) == pytest.approx(np.diff(expected), abs=0.02)


def test_the_word_loop_decodes_as_hmmlearn_would():
    rng, states = np.random.default_rng(0), 3 * words.STATE_COUNT
    model = GaussianHMM(states)
    model.means_, model.covars_ = rng.normal(0, 3, (states, 1)), np.ones((states, 1))
    model.startprob_ = (np.arange(states) % words.STATE_COUNT == 0) / 3
    transitions = np.eye(states, k=1)
    transitions[words.STATE_COUNT - 1 :: words.STATE_COUNT] = model.startprob_
    model.transmat_ = (
        words.SELF_LOOP_PROBABILITY * np.eye(states)
        + (1 - words.SELF_LOOP_PROBABILITY) * transitions
    )
    frames = model.sample(200, random_state=0)[0]
    likelihoods = norm.logpdf(frames, model.means_.T).reshape(200, 1, 3, words.STATE_COUNT)
    assert words.score_best_path(likelihoods) == pytest.approx([model.decode(frames)[0]])


def test_the_oracle_finds_the_noisy_subband():
    snrs_db = compute_subband_snrs_db(
        make_clip("Ada").audio, make_band_noise(1800), DEFAULT_SETTINGS.edges_hz
    )
    assert (
        snrs_db.argmin()
        == np.searchsorted(compute_subband_edges_hz(DEFAULT_SETTINGS.edges_hz), 1800) - 1
    )


def test_commands_use_only_their_own_takes_and_know_their_words():
    takes = [
        [np.full(160 * (1 + word), 10 * word + take) for take in range(5)] for word in range(4)
    ]
    for audio, spans in build_commands(takes, range(3, 5), 5, np.random.default_rng(0)):
        for word, (start, end) in spans:
            assert set(audio[160 * start : 160 * end]) in ({10 * word + 3}, {10 * word + 4})


@pytest.mark.parametrize(
    ("outcomes", "success_count", "trial_count"),
    [([[1, 0]] * 9, 9, 18), ([[1, 1], [0, 0]] * 5, 5, 10)],
)
def test_correlated_clips_count_once(outcomes, success_count, trial_count):
    wilson = binomtest(success_count, trial_count).proportion_ci(method="wilson")
    assert compute_interval(np.array(outcomes, bool)) == pytest.approx(
        100 * np.array(wilson), abs=0.01
    )


def run_benchmark(*arguments):
    command = [sys.executable, "-m", "benchmarks.papers", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_the_command_prints_a_table_beside_the_papers(corpus):
    lines = run_benchmark(corpus, "--quick", "--only", "mclaughlin-2").stdout.splitlines()
    row_index = next(
        index for index, line in enumerate(lines) if line.startswith("| similarity-plain")
    )
    assert lines[row_index + 1] == "| *paper* | *84.4* | *91* | *100* |"
    assert float(lines[row_index].split("|")[-2].split()[0]) > 50


def test_a_directory_that_is_no_corpus_is_named(tmp_path):
    result = run_benchmark(tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{tmp_path / 'speech'} is missing.")
