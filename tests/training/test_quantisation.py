import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spkstream.scorers.network.int8_graph import MAX_WEIGHT
from training.quantisation.rounding import measure_peaks, round_weight


def draw_problem(seed, kernel, peak):
    """Return weights whose largest pair sum is `peak`, and strongly correlated inputs."""
    rng = np.random.default_rng(seed)
    weight = rng.normal(size=(16, 8, *kernel)).astype(np.float32)
    weight *= (peak / measure_peaks(weight)).reshape(-1, *[1] * (1 + len(kernel)))
    mixing = rng.normal(size=(weight[0].size, 3))
    return weight, mixing @ mixing.T + 0.01 * np.eye(len(mixing))


@given(st.integers(0, 1000), st.sampled_from([(1,), (3,), (3, 3)]), st.sampled_from([127, 200]))
def test_rounded_weights_are_integers_whose_pair_sums_are_bounded(seed, kernel, peak):
    rounded = round_weight(*draw_problem(seed, kernel, peak))
    np.testing.assert_array_equal(rounded, np.rint(rounded))
    assert np.abs(rounded).max() <= MAX_WEIGHT
    assert np.abs(rounded[:, ::2] + rounded[:, 1::2]).max() <= MAX_WEIGHT


def test_output_error_is_far_below_that_of_rounding_to_nearest():
    weight, covariance = draw_problem(0, (3, 3), 120)

    def measure_error_variance(rounded):
        errors = (rounded - weight).reshape(len(weight), -1)
        return np.trace(errors @ covariance @ errors.T)

    compensated = measure_error_variance(round_weight(weight, covariance))
    assert compensated < 0.3 * measure_error_variance(np.rint(weight))
