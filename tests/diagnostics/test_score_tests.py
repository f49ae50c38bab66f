"""Subvector Anderson-Rubin tests and the conditional likelihood ratio."""

import numpy as np
import pytest
from conftest import draw
from literal import fit, matrix
from pytest import approx
from scipy import optimize, stats

import npiv_bilinear as nb
from npiv_bilinear.diagnostics.score_tests import clr_pvalue

THREE = (
    "lwage ~ black + smsa + south + [educ + exper + expersq ~ nearc2 + nearc4 + age + I(age**2)]"
)


def test_against_ivmodels_and_ivmodel():
    """ivmodels 0.10.0, and R's ivmodel. Experience is age less schooling, so Y'MY is singular."""
    card = nb.datasets.load("card")
    res = fit(THREE, card, cov_type="nonrobust")
    assert np.ravel(res.anderson_rubin(variable="educ")) == approx([0.0881616, 0.4469564], rel=5e-3)
    assert np.ravel(res.conditional_lr(variable="educ")) == approx([0.0711467, 0.6232865], rel=5e-3)
    joint = res.anderson_rubin_test({"expersq": 0, "educ": 0.15, "exper": 0.04})
    assert joint.statistic == approx(0.877411354, rel=1e-4)
    assert "Anderson-Rubin 95%, expersq" in str(res.summary())
    res = fit("lwage ~ exper + expersq + black + south + smsa + [educ ~ nearc2 + nearc4]", card)
    found = [
        res.conditional_lr_test(0, robust=False).pvalue,
        *np.ravel(res.conditional_lr(robust=False)),
    ]
    assert found == approx([0.000910781, 0.0789044, 0.3368162], rel=1e-3)


@pytest.mark.parametrize(("count", "strength"), [(2, 0.5), (3, 8.0), (10, 300.0)])
def test_the_conditional_distribution_against_draws(count, strength):
    rng = np.random.default_rng(0)
    score, rest = rng.chisquare(1, 400_000), rng.chisquare(count - 1, 400_000)
    whole = score + rest
    drawn = (whole - strength + np.sqrt((whole + strength) ** 2 - 4 * rest * strength)) / 2
    assert clr_pvalue(np.quantile(drawn, [0.5, 0.95]), np.full(2, strength), count) == approx(
        [0.5, 0.05], rel=0.03
    )


def weak_design(seed, free):
    """x and the `free` regressors have weak instruments, and the errors are heteroskedastic."""
    data, rng = draw(300, seed), np.random.default_rng([seed, free])
    z, v = rng.normal(size=(300, free + 3)), rng.normal(size=(300, free + 1))
    x = z @ rng.normal(size=(free + 3, free + 1)) * rng.choice([0.03, 0.15], free + 1) + v
    data = data.assign(
        **{f"z{i}": c for i, c in enumerate(z.T)}, **{f"x{i}": c for i, c in enumerate(x.T)}
    )
    data["y"] = x.sum(axis=1) + (v.sum(axis=1) + data.q) * np.abs(z[:, 0])
    sides = (
        " + ".join(f"{stem}{i}" for i in range(n)) for stem, n in (("x", free + 1), ("z", free + 3))
    )
    return data, "y ~ w + [{} ~ {}]".format(*sides), x, z


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("free", [1, 2])
def test_the_robust_statistic_is_the_global_minimum(seed, free):
    data, formula, x, z = weak_design(seed, free)
    clear = np.eye(300) - (w := matrix("w", data)) @ np.linalg.pinv(w)
    z, outcomes = clear @ z, clear @ np.column_stack([data.y - 0.5 * x[:, 0], x[:, 1:]])

    def statistic(mix):
        scores = z * (outcomes @ mix)[:, None]
        return scores.sum(axis=0) @ np.linalg.solve(scores.T @ scores, scores.sum(axis=0))

    starts = sorted(np.random.default_rng(0).normal(size=(400, free + 1)), key=statistic)[:6]
    least = min(optimize.minimize(statistic, start).fun for start in starts)
    test = fit(formula, data, cov_type="HC0").anderson_rubin_test(0.5, variable="x0")
    assert test.statistic == approx(least, rel=1e-3) and test.pvalue == approx(
        stats.chi2.sf(test.statistic, 3)
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("method", "free", "robust"),
    [
        ("anderson_rubin", 1, True),
        ("anderson_rubin", 2, False),
        ("conditional_lr", 0, True),
        ("conditional_lr", 1, False),
    ],
)
def test_each_set_inverts_its_test(seed, method, free, robust):
    res = fit(*weak_design(seed, free)[1::-1])
    pieces = getattr(res, method)(0.1, robust, "x0").to_numpy()

    def pvalue(value):
        return getattr(res, f"{method}_test")(value, robust, "x0").pvalue

    for end in pieces[np.isfinite(pieces)]:
        assert pvalue(end) == approx(0.1, rel=1e-3)
    for value in [-1e5, *np.linspace(-6, 8, 29), 1e5]:
        assert (pvalue(value) >= 0.1) == any(low <= value <= high for low, high in pieces)


def test_the_robust_clr_is_the_usual_one_under_homoskedasticity():
    data = draw(40_000).eval("y = x + w + (x - 0.8 * z - 0.3 * q) + weight")
    res = fit("y ~ w + z + [x ~ q + s + a]", data)
    assert np.ravel(res.conditional_lr()) == approx(
        np.ravel(res.conditional_lr(robust=False)), abs=1e-3
    )


def test_refusals_and_warnings():
    data, formula = weak_design(0, 1)[:2]
    res = fit(formula, data)
    for attempt, naming in [
        (res.anderson_rubin, "variable="),
        (lambda: res.anderson_rubin(variable="w"), "no endogenous"),
        (lambda: res.conditional_lr(variable="x0"), "homoskedasticity"),
        (lambda: res.anderson_rubin_test({"x0": np.nan}), "finite"),
    ]:
        with pytest.raises(nb.OptionError, match=naming):
            attempt()
    with pytest.warns(nb.CovarianceWarning, match="little power"):
        res.get_robustcov_results("cluster", groups=data.firm % 10).anderson_rubin(variable="x0")
