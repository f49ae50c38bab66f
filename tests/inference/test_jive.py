"""The leave-out estimate and Fieller's bounds, against equations (L1) to (L7) of the manual."""

from types import SimpleNamespace

import numpy as np
import pytest
from conftest import draw
from literal import fit, matrix
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats

INSTRUMENTS = "z + C(s) + a"
FORMULA = f"y ~ w + [x ~ {INSTRUMENTS}]"


def sample(strength, seed=0):
    """The instruments disagree, and x is very endogenous."""
    data, (v, e) = draw(300, seed), np.random.default_rng(seed + 1).normal(size=(2, 300))
    x = strength * data.z + 0.1 * data.s + v
    return data.assign(x=x, y=x + 0.3 * data.a + 0.9 * v + 0.4 * e * (1 + data.a))


def literal(data, groups):
    """With dense matrices, and columns scaled by the roots of the weights."""
    root = np.sqrt(data.weight.to_numpy())

    def hat(terms):
        columns = root[:, None] * matrix(terms, data)
        return columns @ np.linalg.pinv(columns)

    controls = hat("w")
    project = hat(f"w + {INSTRUMENTS}") - controls
    x, y = (root * data[name].to_numpy() - controls @ (root * data[name]) for name in "xy")
    f = project @ x
    estimate = f @ y / (f @ x)
    e, v = y - estimate * x, x - f
    p, count = project @ e, round(np.trace(project))
    units = list(data.groupby(groups or data.index).indices.values())

    def summed(a, b):
        return np.array([a[c] @ b[c] for c in units])

    def within(a, matrix, b):
        return np.array([a[c] @ matrix[np.ix_(c, c)] @ b[c] for c in units])

    def leverage(matrix):
        return within(f, matrix, f) / summed(f, f)

    def own(a, b):
        return (count - 1) / count * within(a, project, b) / (1 - leverage(controls))

    kept, whole = leverage(controls + np.outer(f, f) / (f @ f)), leverage(controls + project)
    denominator = f @ f - own(x, x).sum()
    shift = -own(x, e).sum() / denominator
    d = summed(f, v) - own(v, x)
    n = summed(f, e) + summed(p, v) - own(x, e) - own(v, e)
    n -= shift * (summed(f, x) - own(x, x) + d)
    squares, noise = np.sum(n**2 / (1 - kept)), np.sum(d**2 / (1 - whole))
    return SimpleNamespace(
        estimate=estimate + shift,
        error=np.sqrt(squares) / denominator,
        relevance=denominator / np.sqrt((2 - min(denominator / (f @ f), 1)) * noise),
        undoubled=denominator / np.sqrt(noise),
        correlation=np.sum(n * d / (1 - kept)) / np.sqrt(squares * noise),
    )


def fitted(data, groups):
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}} if groups else {}
    return fit(FORMULA, data, weights="weight", **options)


@pytest.mark.parametrize("groups", [None, "firm"])
def test_the_estimate_and_its_error(groups):
    data = sample(0.3)
    row, right = fitted(data, groups).compare().loc[("x", "bias_corrected")], literal(data, groups)
    assert [row["estimate"], row["se"]] == approx([right.estimate, right.error])


@pytest.mark.parametrize("groups", [None, "firm"])
def test_the_interval_holds_fiellers_bounds(groups):
    data = sample(0.3)
    res, right = fitted(data, groups), literal(data, groups)
    one_sided, two_sided = stats.t.ppf([0.95, 0.975], res.df["x"])
    # The gaps b from the estimate at which b² is t² times the variance in (L7).
    square = one_sided**-2 - right.relevance**-2
    gaps = np.roots(
        [square, -2 * right.error * right.correlation / right.relevance, -(right.error**2)]
    )
    ends = [
        *(right.estimate - gaps),
        *(right.estimate + np.array([-1, 1]) * two_sided * right.error),
        *res.conf_int(method="wald").loc["x"],
    ]
    assert np.argmin(ends) < 2 or np.argmax(ends) < 2
    assert_allclose(res.conf_int().loc["x"], [min(ends), max(ends)])


def test_spare_instruments_double_the_variance_of_the_denominator():
    data = sample(0.15)
    res, right = fitted(data, None), literal(data, None)
    level = 2 * stats.t.sf(right.relevance, res.df["x"])
    assert level < 0.45 and right.undoubled > 1.15 * right.relevance
    assert np.isinf(res.conf_int(0.99 * level).loc["x"]).all()
    assert np.isfinite(res.conf_int(1.01 * level).loc["x"]).all()


@pytest.mark.parametrize("groups", [None, "firm"])
def test_the_interval_of_minus_x_is_the_mirror_image(groups):
    data = sample(0.3)
    res = fitted(data, groups)
    mirrored = -res.conf_int().loc["x"].to_numpy()[::-1]
    assert_allclose(res.t_test("-x").conf_int()[0], mirrored)
    assert_allclose(fitted(data.assign(x=-data.x), groups).conf_int().loc["x"], mirrored)
