"""Slow, dense versions of the method, which share no code with the package."""

import numpy as np
import patsy
from numpy.testing import assert_allclose
from scipy import stats

import npiv_bilinear as nb
from npiv_bilinear import poly, spline  # noqa: F401 (formulas name them)

LINEAR = "y ~ w + [x ~ z + q]"
SIEVE = "y ~ w + [spline(x, df=4) ~ spline(z, df=5) + q]"
PLAIN = {"cov_kwds": {"use_correction": False}}


def fit(formula, data, *, targets=None, weights=None, subset=None, absorb=None, **options):
    model = nb.NPIV.from_formula(
        formula, data, targets=targets, weights=weights, subset=subset, absorb=absorb
    )
    return model.fit(**options)


def assert_same(one, other, rtol=1e-8, names=None):
    """Two fits have the same estimates and errors, in order or for the given names."""
    for part in ("params", "bse"):
        left, right = getattr(one, part), getattr(other, part)
        if names is not None:
            left, right = left[names], right[names]
        assert np.isfinite(left).all()
        assert_allclose(left, right, rtol=rtol, atol=1e-13 * np.abs(right).max())


def assert_rate(outcomes, rate):
    """The count is within the central 99.9% of its binomial distribution."""
    low, high = stats.binom.interval(0.999, len(outcomes), rate)
    assert low <= np.sum(outcomes) <= high


def matrix(terms, data):
    return np.asarray(patsy.dmatrix(terms, data))


def two_stage(y, x, z, weights=None):
    """2SLS, and the influence values of Lee (2018), which allow the moments to fail."""
    w = np.ones(len(y)) if weights is None else weights / np.mean(weights)
    root = np.sqrt(w)[:, None]

    def projected(values):
        return z @ np.linalg.lstsq(root * z, root * values, rcond=1e-10)[0]

    fitted = projected(x)
    bread = np.linalg.inv((w[:, None] * fitted).T @ x / len(y))
    beta = bread @ (w[:, None] * fitted).T @ y / len(y)
    e = (y - x @ beta)[:, None]
    return beta, w[:, None] * (fitted * e + (x - fitted) * projected(e)) @ bread


def errors(influence):
    return np.sqrt(np.sum(influence**2, axis=0)) / len(influence)


def saddle(phi, psi, load, penalty, previous=None):
    """The h of min over h, max over g, of 2{load'g − E[hg]} − E[g²] + penalty·E[(h − previous)²].

    It solves both first-order conditions at once, in the raw bases.
    """
    n, width = phi.shape
    cross, gram_x, gram_z = psi.T @ phi / n, phi.T @ phi / n, psi.T @ psi / n
    pull = np.zeros(width) if previous is None else penalty * gram_x @ previous
    system = np.block([[penalty * gram_x, -cross.T], [cross, gram_z]])
    return np.linalg.solve(system, np.concatenate([pull, load]))[:width]


def learn(parts, penalty, riesz_penalty, iterations=1, richer=None):
    """The six nuisances from (14), (15) and (16). Each part is (phi, psi, m rows, m̃ rows)."""

    def solve(phi, psi, load, penalty):
        found = None
        for _ in range(iterations):
            found = saddle(phi, psi, load, penalty, found)
        return found

    (phi, psi, m, outcome), (phi2, psi2, _, _), (phi3, psi3, m3, outcome3) = parts
    h, g = solve(phi, psi, outcome.mean(0), penalty), solve(psi, phi, m.mean(0), penalty)
    riesz_h = solve(phi2, psi2, psi2.T @ (psi2 @ g) / len(psi2), riesz_penalty)
    riesz_g = solve(psi2, phi2, phi2.T @ (phi2 @ h) / len(phi2), riesz_penalty)
    wide_phi, wide_psi, m3, outcome3 = richer or (phi3, psi3, m3, outcome3)
    r_perp = np.linalg.solve(wide_psi.T @ wide_psi, outcome3.sum(0) - wide_psi.T @ (phi3 @ h))
    a_perp = np.linalg.solve(wide_phi.T @ wide_phi, m3.sum(0) - wide_phi.T @ (psi3 @ g))
    return h, g, riesz_h, riesz_g, r_perp, a_perp


def score(part, nuisances, wide=None):
    """χ of (11)."""
    phi, psi, m, outcome = part
    wide_phi, wide_psi = wide or (phi, psi)
    h, g, riesz_h, riesz_g, r_perp, a_perp = nuisances
    return (
        m @ h
        + outcome @ g
        - (phi @ h) * (psi @ g)
        + (wide_psi @ r_perp) * (phi @ riesz_h - psi @ g)
        + (wide_phi @ a_perp) * (psi @ riesz_g - phi @ h)
    )


def powers(values, count):
    return np.asarray(values)[:, None] ** np.arange(1, count + 1)


def polynomial_problem(data, regressors=3, instruments=4):
    """(phi, psi, m rows, m̃ rows) for the mean slope of a polynomial without a constant."""
    phi, psi = powers(data.x, regressors), powers(data.z, instruments)
    slopes = np.arange(1, regressors + 1) * phi / data.x.to_numpy()[:, None]
    return phi, psi, slopes, psi * data.y.to_numpy()[:, None]
