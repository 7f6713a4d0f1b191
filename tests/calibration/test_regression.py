import numpy as np

from spkstream.calibration.regression import fit_mix, fit_weights
from spkstream.calibration.trials import Trial
from spkstream.tracking.fusion import MEASURE_COUNT, PRODUCT_MEASURES


def test_regression_recovers_the_llr_of_gaussian_scores_whatever_the_prior():
    """With N(2, 1) targets and N(0, 1) impostors, the LLR is 2 * score - 2."""
    rng, trials = np.random.default_rng(0), []
    for count, other_prior in ((1, 0.8), (4, 0.2)):
        for _ in range(10_000):
            label = count if rng.random() < other_prior else rng.integers(count)
            scores = rng.normal(2 * (np.arange(count) == label), 1)
            terms = np.array([[scores, np.ones(count), np.zeros(count)]], np.float32)
            trials.append(Trial("speaker", np.ones((1, 1), "f"), terms, label, other_prior, 1, ""))
    weights, _ = fit_weights(trials, [0])
    np.testing.assert_allclose(weights[0, 0], [2, -2, 0], rtol=0.08)


def test_only_speaker_weights_omit_the_measures_that_extrapolate():
    rng, trials = np.random.default_rng(0), []
    for kind in ("speaker", "voiceprint") * 200:
        label, measures = rng.integers(2), rng.random((1, MEASURE_COUNT), np.float32)
        terms = np.array([[[rng.normal(-2 * label)]]], np.float32)
        trials.append(Trial(kind, measures, terms, label, 0.5, rng.integers(400), ""))
    fits = fit_mix(trials, ["a"], ["a"])
    assert np.flatnonzero(fits["speaker:a"] == 0).tolist() == list(PRODUCT_MEASURES)
    assert fits["voiceprint:a"].all()
