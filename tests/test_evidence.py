"""The step that takes each participant out of the population."""

from unittest import mock

import numpy as np
import pandas as pd

from bidsrl.fitting.evidence import Sample


def test_a_curvature_that_the_draws_flatten_does_not_wreck_the_evidence():
    random = np.random.default_rng(0)
    observed = random.normal(0, np.sqrt(2), (60, 1))
    raw = random.normal(size=(60, 1, 2000))
    log_weight = -0.5 * (observed - raw[:, 0]) ** 2 + 0.5 * raw[:, 0] ** 2
    columns = pd.DataFrame({"participant_id": range(60), "condition": None})
    sample = Sample(columns, raw, log_weight, np.zeros(2), np.array([[0.0], [1.5]]))
    terms = sample._best_terms()
    expected = sample._left_out(terms).sum()
    flat = sample._slopes(terms)._replace(curvature=np.zeros((2, 2)))
    with mock.patch.object(Sample, "_slopes", return_value=flat):
        assert expected - 4 < sample._left_out(terms).sum() < expected
