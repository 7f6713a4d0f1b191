import numpy as np

from spkstream.tracking.fusion import MEASURE_COUNT, ScoreFusion


def create_fit(*values):
    return np.array(values, np.float32)[:, None, None] * np.ones((MEASURE_COUNT, 2), np.float32)


FUSION = ScoreFusion(
    {
        "speaker:a": create_fit(1),
        "speaker:c": create_fit(8),
        "speaker:a+b": create_fit(2, 4),
        "block:a": create_fit(6),
    }
)


def test_a_fitted_mix_is_used_in_the_order_of_its_scorers():
    assert FUSION.get_weights("speaker", ["b", "a"], 3)[:, 0].tolist() == [[4, 4, 0], [2, 2, 0]]


def test_another_mix_is_the_mean_of_its_largest_fitted_parts():
    assert FUSION.get_weights("speaker", ["a", "b", "c"], 1)[:, 0, 0].tolist() == [1, 2, 4]


def test_a_scorer_without_a_fit_does_not_dilute_the_others():
    assert FUSION.get_weights("block", ["a", "c"], 1)[:, 0, 0].tolist() == [6, 0]


def test_replacing_a_scorer_drops_all_its_mixes():
    replaced = FUSION.replace_scorer("a", {"speaker:a": create_fit(3)})
    assert set(replaced.fits) == {"speaker:a", "speaker:c"}
