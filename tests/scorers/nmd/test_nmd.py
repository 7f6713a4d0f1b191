"""The factorisation and the classifiers of Saeidi et al."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkstream.errors import SpkstreamError
from spkstream.scorers.nmd import classifiers
from spkstream.scorers.nmd.atoms import (
    build_speaker_atoms,
    compute_spectrogram,
    load_background_atoms,
)
from spkstream.scorers.nmd.backend import TRAINED_CLASSIFIERS, NmdBackend
from spkstream.scorers.nmd.deconvolution import (
    ACTIVATION_FLOOR,
    normalise_rows,
    synthesise_spectrogram,
)
from spkstream.scorers.nmd.settings import DEFAULT_NMD_SETTINGS, PAPER_SETTINGS
from spkstream.scorers.nmd.sliding import SlidingFactoriser, build_dictionary, factorise_spectrogram
from tests.scorers.streaming import (
    NAMES,
    make_band_noise,
    make_clip,
    make_enrolment,
    score_in_blocks,
)

seeds = st.integers(0, 2**32 - 1)


def compute_equation_2(activations, atoms, atom_steps):
    steps = atoms.astype(float).reshape(len(atoms), atom_steps, -1)
    shifted = (np.pad(activations, ((t, atom_steps - 1 - t), (0, 0))) for t in range(atom_steps))
    return sum(x @ steps[:, t] for t, x in enumerate(shifted))


def compute_cost(activations, dictionary, observed, offset=ACTIVATION_FLOOR):
    """The KL divergence and the L1 penalty."""
    estimate = compute_equation_2(activations, dictionary.atoms, dictionary.atom_steps) + offset
    divergence = (observed * np.log(observed / estimate) - observed + estimate).sum()
    return (
        divergence
        + (
            activations
            @ (dictionary.update_denominators - dictionary.atoms.sum(axis=1, dtype=float))
        ).sum()
    )


@given(seeds, st.integers(1, 6), st.integers(1, 8), st.floats(0, 2), st.floats(0, 1))
def test_no_update_raises_the_cost(seed, atom_steps, columns, sparsity, retired):
    rng = np.random.default_rng(seed)
    atoms, activations, observed, tail = (
        rng.lognormal(0, 1.5, shape).astype(np.float32)
        for shape in [(12, atom_steps * 5), (columns, 12), *[(columns + atom_steps - 1, 5)] * 2]
    )
    settings = replace(DEFAULT_NMD_SETTINGS, atom_steps=atom_steps, sparsity=sparsity)
    dictionary = build_dictionary(*np.split(normalise_rows(atoms), [9]), settings).join_atoms()
    np.testing.assert_allclose(
        synthesise_spectrogram(activations, atoms, atom_steps),
        compute_equation_2(activations, atoms, atom_steps),
        1e-5,
    )
    offset = tail * np.float32(retired) + ACTIVATION_FLOOR
    costs = []
    for _ in range(20):
        costs.append(compute_cost(activations, dictionary, observed, offset))
        dictionary.update_activations(activations, observed, offset)
    assert np.diff(costs).max() <= 1e-5 * costs[0]
    assert costs[-1] < costs[0]


@given(st.sampled_from(NAMES), st.integers(0, 100), st.sampled_from([1, 3]))
def test_the_sliding_window_stays_near_a_whole_factorisation(name, first, window_blocks):
    """It achieves 80% of the cost reduction of 100 batch updates from a flat spectrum."""
    settings, clip = replace(DEFAULT_NMD_SETTINGS, window_blocks=window_blocks), make_clip(name)
    atoms = np.concatenate(
        [
            build_speaker_atoms(make_enrolment(name), DEFAULT_NMD_SETTINGS),
            *load_background_atoms(DEFAULT_NMD_SETTINGS),
        ]
    )
    split = build_dictionary(atoms, atoms[:0], settings)
    dictionary = split.join_atoms()
    observed = compute_spectrogram(
        clip.buffer.get_band_powers(clip.request.span)[first : first + 100], settings
    )

    sliding = factorise_spectrogram(observed, split, settings)

    whole = np.ones_like(sliding)
    for _ in range(100):
        dictionary.update_activations(whole, observed, np.full_like(observed, ACTIVATION_FLOOR))
    flat = (observed * np.log(observed / observed.mean())).sum()
    best = compute_cost(whole, dictionary, observed)
    assert compute_cost(sliding, dictionary, observed) - best < 0.25 * (flat - best)


@pytest.mark.parametrize(
    "settings", [DEFAULT_NMD_SETTINGS, PAPER_SETTINGS], ids=["default", "paper"]
)
def test_noise_atoms_absorb_the_context_noise(settings):
    backend = NmdBackend("nmd-sum", settings)
    gallery = backend.build_gallery([backend.enrol_speaker(make_enrolment(name)) for name in NAMES])
    for speaker, name in enumerate(NAMES):
        clip = make_clip(name, noise=make_band_noise(700) * 3)
        assert (
            score_in_blocks(gallery.create_scorer(), clip, trimmed_frames=4)[-1].scores.argmax()
            == speaker
        )
        with_context, without_context = (
            gallery.create_scorer().compute_s_vector(item.buffer, item.request).sum()
            for item in (clip, replace(clip, context=None))
        )
        assert with_context < 0.9 * without_context


def test_the_sum_is_a_mean_over_each_speakers_atoms():
    few, many = classifiers.build_sum_classifier([2, 6])(
        np.array([3, 3, 2, 2, 2, 2, 2, 2], np.float32)
    )
    assert few > many


def draw_s_vectors(rng, count):
    """Three classes, each with ten atoms of its own among 300."""
    means = np.repeat(np.eye(3, 30), 10, axis=1)
    return [normalise_rows((rng.gamma(0.3, 0.5, (count, 300)) + row).astype("f4")) for row in means]


@pytest.mark.parametrize("name", TRAINED_CLASSIFIERS)
def test_trained_classifiers_identify_unseen_vectors(name):
    rng = np.random.default_rng(0)
    score = TRAINED_CLASSIFIERS[name][0](draw_s_vectors(rng, 8))
    for label, vectors in enumerate(draw_s_vectors(rng, 20)):
        assert {score(vector * 7).argmax() for vector in vectors} == {label}


def test_discriminant_directions_are_sparse_and_on_the_discriminative_atoms():
    weights = np.abs(
        classifiers.fit_sparse_directions(draw_s_vectors(np.random.default_rng(0), 20))
    )
    assert weights.shape == (2, 300)
    assert (weights > 0).mean() < 0.2
    assert weights[:, :30].sum() > 0.8 * weights.sum()


def test_no_training_vector_uses_atoms_cut_from_its_own_speech():
    backend = NmdBackend("nmd-dot")
    model = backend.enrol_speaker(make_enrolment("Ada"))
    vectors = backend.compute_training_vectors([model])[0][:, : len(model["atoms"])]
    assert ((vectors == 0) == (model["segment_folds"][:, None] == model["atom_folds"])).all()


@pytest.mark.parametrize(
    ("name", "duration_s", "min_speech_s"),
    [("nmd-dot", 0.8, 1), ("nmd-plda", 3, 4), ("nmd-sda", 3, 4)],
)
def test_too_little_speech_is_refused_with_the_reason(name, duration_s, min_speech_s):
    backend = NmdBackend(name)
    models = [
        backend.enrol_speaker(make_enrolment("Ada")),
        backend.enrol_speaker(make_enrolment("Ben", duration_s)),
    ]
    with pytest.raises(SpkstreamError, match=f"{name} needs {min_speech_s} s of speech.*nmd-sum"):
        backend.build_gallery(models)


@pytest.mark.parametrize("name", TRAINED_CLASSIFIERS)
def test_one_person_without_a_background_is_refused_with_the_reason(name):
    backend = NmdBackend(name, PAPER_SETTINGS)
    with pytest.raises(SpkstreamError, match=f"{name} needs two people"):
        backend.build_gallery([backend.enrol_speaker(make_enrolment("Ada"))])


def test_the_default_window_refines_each_column_for_three_blocks():
    settings, clip = DEFAULT_NMD_SETTINGS, make_clip("Ada")
    atoms = build_speaker_atoms(make_enrolment("Ada"), settings)
    split = build_dictionary(atoms, atoms[:0], settings)
    dictionary = split.join_atoms()
    observed = compute_spectrogram(clip.buffer.get_band_powers(clip.request.span), settings)
    factoriser, first_column = SlidingFactoriser(split, settings), 0
    versions = defaultdict(list)
    for steps in np.split(observed, len(observed) // settings.block_steps):
        activations, retired_count = factoriser.push_steps(steps)
        for index, column in enumerate(activations, first_column):
            versions[index].append(column)
        first_column += retired_count
    assert {len(versions[index]) for index in range(first_column)} == {3}
    costs = [
        compute_cost(
            np.array([versions[index][age] for index in range(first_column)]),
            dictionary,
            observed[: first_column + 1],
        )
        for age in range(3)
    ]
    assert costs[0] > costs[1] > costs[2]


def test_overlapped_speech_activates_the_atoms_of_both_speakers():
    backend = NmdBackend("nmd-sum")
    gallery = backend.build_gallery([backend.enrol_speaker(make_enrolment(name)) for name in NAMES])
    ada, ben = map(make_clip, NAMES)

    def score_blocks(clip):
        results = score_in_blocks(gallery.create_scorer(), clip)[:-1]
        return np.mean([result.latest_block.scores for result in results], axis=0)

    overlapped = score_blocks(replace(ada, audio=ada.audio + ben.audio))
    inactive = [score_blocks(ben)[0], score_blocks(ada)[1]]
    assert (overlapped - inactive).min() > 0.3
