from collections import defaultdict

import numpy as np
import pytest

from harness.audio import read_demo_voice
from spkstream.calibration.domain_shift import DomainShift
from spkstream.calibration.households import Scene
from spkstream.pipeline.batch import BatchScorer
from spkstream.tracking.fusion import BASE_TERM_COUNT, ScoreFusion
from spkstream.tracking.model import ScoringModel

MAIN_COSINE = 0, BASE_TERM_COUNT, 0  # of the first scorer, with the only member


def test_a_guest_nears_a_member_only_if_both_are_shifted(synthetic_recogniser):
    backends, members = synthetic_recogniser.backends, synthetic_recogniser.voices[:1]
    original = ScoringModel(backends, members, ScoreFusion({}))
    scorer = BatchScorer(original)
    scorer.feed(read_demo_voice("Ben", 3))
    statistics, rng = scorer.finish()[0].statistics, np.random.default_rng(0)
    gains = defaultdict(list)
    for _ in range(60):
        model = ScoringModel(backends, members, ScoreFusion({}))
        shift = DomainShift(rng, Scene(members, None, [], [0, 1]), model)
        terms = model.compute_terms(shift.shift_statistics(statistics, 1))
        gains[sum(shift.is_shifted)].append(
            (terms - original.compute_terms(statistics))[MAIN_COSINE]
        )
    assert np.abs(gains[0]).max() == pytest.approx(0, abs=1e-5)
    assert np.mean(gains[1]) == pytest.approx(0, abs=0.05)
    assert np.mean(gains[2]) > 0.12
