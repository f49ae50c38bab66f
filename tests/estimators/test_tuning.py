"""The rank test."""

import numpy as np
import pytest
from literal import fit
from scipy import stats

import npiv_bilinear as nb


def test_weights_do_not_pass_noise_for_a_direction():
    """x and z share one binary class, so the true rank is 1 whatever the weights."""
    ranks = []
    for seed in range(20):
        data = nb.datasets.simulate("neither", 2000, seed).data
        weights = np.random.default_rng([1, seed]).lognormal(size=2000)
        formula = "y ~ [spline(x, df=6) ~ spline(z, df=6)]"
        ranks.append(fit(formula, data, weights=weights).diagnostics.rank)
    assert ranks.count(1) >= 18


@pytest.mark.parametrize(
    ("n", "pvalue", "rank"),
    [(1000, 0.011, 1), (1000, 0.009, 2), (20_000, 0.0011, 1), (20_000, 0.0009, 2)],
)
def test_the_level_falls_with_the_sample_size(n, pvalue, rank):
    """The second canonical correlation is set so that its test has exactly this p-value."""
    columns = np.linalg.qr(np.random.default_rng(0).normal(size=(n, 5)))[0]
    odds = stats.chi2.isf(pvalue, 1) / n
    correlations = np.array([0.8, np.sqrt(odds / (1 + odds))])
    x = columns[:, :2] * correlations + columns[:, 2:4] * np.sqrt(1 - correlations**2)
    res = nb.NPIV(columns[:, 4], x, columns[:, :2]).fit(regularization=nb.Cutoff())
    assert res.diagnostics.rank == rank
