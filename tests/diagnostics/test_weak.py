"""Strength, identification, endogeneity and the Anderson-Rubin test, under each covariance."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from literal import LINEAR, SIEVE, assert_rate, fit, matrix
from numpy.testing import assert_allclose
from pytest import approx
from scipy import linalg

import npiv_bilinear as nb

SEVERAL = "y ~ w + [x + t ~ z + q + a]"


def clustered(groups, **more):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups, **more}}


@pytest.mark.parametrize(
    ("options", "published"),
    [
        ({"cov_type": "HC0"}, [40.079194632128, 20.420007771583, 27.851406444761, 26.993316585668]),
        ({"cov_type": "HC0", "weights": "weight"}, [31.661879240617, 16.026262273904, 25.6844203]),
        (
            {"cov_type": "nonrobust", "weights": "weight"},
            [38.481815814387, 19.444756136042, 33.029547655874],
        ),
    ],
)
def test_against_ivreg2(options, published):
    """Stata's idstat, widstat, arf and estat, as recorded in the tests of R's ivreg2r."""
    formula = "lwage ~ exper + expersq + black + south + [educ ~ nearc2 + nearc4]"
    res = fit(formula, nb.datasets.load("card"), **options)
    own = res.diagnostics
    tests = own.underidentification, own.kleibergen_paap, res.anderson_rubin_test(), own.endogeneity
    assert [test.statistic for test in tests[: len(published)]] == approx(published, rel=1e-6)


def same(values):
    return np.equal.outer(*[np.asarray(values)] * 2)


@pytest.mark.parametrize("kind", ["cluster", "two-way", "HAC"])
def test_score_tests_of_several_regressors_against_their_formulas(data, kind):
    lags = np.abs(np.subtract.outer(*[np.arange(400)] * 2))
    options, kernel = {
        "cluster": (clustered("firm"), same(data.firm)),
        "two-way": (clustered(["firm", "year"]), same(data.firm) | same(data.year)),
        "HAC": ({"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}, np.maximum(1 - lags / 4, 0)),
    }[kind]
    found = fit(SEVERAL, data, weights="weight", **options).diagnostics
    root = np.sqrt(data[["weight"]].to_numpy())
    y, x, z, w = (root * matrix(terms, data) for terms in ("y - 1", "w + x + t", "w+z+q+a", "w"))

    def net(values, on):
        return values - on @ np.linalg.lstsq(on, values, rcond=None)[0]

    def hansen(instruments):
        scores = instruments * net(y, x)
        white = np.linalg.inv(np.linalg.cholesky(scores.T @ kernel @ scores)) @ instruments.T
        return np.sum(net(white @ y, white @ x) ** 2)

    assert found.endogeneity.statistic == approx(hansen(np.hstack([z, x[:, 2:]])) - hansen(z))
    x, z = (linalg.orth(net(values[:, 2:], w)) for values in (x, z))
    u, _, vt = np.linalg.svd(z.T @ x)
    scores = (z @ u[:, 1:]) * (x @ vt[1:].T)
    sums = scores.sum(axis=0)
    lm = sums @ np.linalg.solve(scores.T @ kernel @ scores, sums)
    assert (found.underidentification.statistic, found.underidentification.df) == approx((lm, 2))


def test_under_homoskedasticity_endogeneity_is_durbins_test(data):
    found = fit(SEVERAL, data, cov_type="nonrobust").diagnostics
    share = 1 - 1 / (1 + found.wu_hausman.statistic * 2 / found.wu_hausman.df_denom)
    assert found.endogeneity.statistic == approx(400 * share)


def test_with_few_clusters_anderson_rubin_is_the_jackknifes_test(data):
    """The instrument is set by cluster, so the jackknife is that of the clusters' means."""
    data = data.assign(firm=data.index % 10, z=data.z.groupby(data.index % 10).transform("mean"))
    means = smf.ols("I(y - 2 * x) ~ z", data.groupby("firm").mean(numeric_only=True))
    test = fit("y ~ [x ~ z]", data, **clustered("firm")).anderson_rubin_test(2)
    assert test.statistic == approx(means.fit(cov_type="HC3").tvalues["z"] ** 2)
    squares = (means.exog[:, 1] - data.z.mean()) ** 2
    assert test.df_denom == approx(squares.sum() ** 2 / np.sum(squares**2))


def test_the_default_first_stage_has_hc2_errors(data):
    stage = smf.ols("x ~ w + z", data).fit(cov_type="HC2")
    row = fit("y ~ w + [x ~ z]", data).diagnostics.first_stage.loc["x"]
    assert [row["f"], row["effective_f"]] == approx([stage.tvalues["z"] ** 2] * 2)


def test_weak_means_below_the_critical_value(data):
    own = fit("y ~ w + [x ~ q]", data.head(100), cov_type="HC1").diagnostics
    assert 10 < own.least_f < own.critical_f and own.weak
    assert own.critical_f == approx(23.1, abs=0.05)


def test_the_dummies_of_the_clusters_are_not_called_strong(data):
    own = fit("y ~ w + [x ~ C(firm)]", data, **clustered("firm")).diagnostics
    assert own.weak and np.isnan(own.least_f) and "single out" in own.unjudged


def figures(res):
    own = res.diagnostics
    tests = [own.endogeneity, own.underidentification, own.kleibergen_paap]
    found = [[test.statistic, test.pvalue] for test in tests]
    return np.array([*found, [own.least_f, own.critical_f]])


@pytest.mark.parametrize("formula", [LINEAR, SEVERAL, SIEVE])
def test_dask_gives_the_same(data, formula):
    frames, options = (data, dd.from_pandas(data, 3)), {"weights": "weight", **clustered("firm")}
    one, other = (fit(formula, frame, **options) for frame in frames)
    assert np.isfinite(figures(one)).all()
    assert_allclose(figures(other), figures(one), rtol=1e-6)
    if formula == LINEAR:
        assert_allclose(other.anderson_rubin(), one.anderson_rubin())


@pytest.mark.parametrize("estimator", ["liml", "gmm", "ujive"])
def test_they_do_not_depend_on_the_estimator(data, estimator):
    one, other = fit(LINEAR, data), fit(LINEAR, data, estimator=estimator)
    other.remove_data()
    assert_allclose(figures(other), figures(one))
    assert_allclose(other.anderson_rubin(0.1), one.anderson_rubin(0.1))


@pytest.mark.parametrize(
    "options",
    [
        {"absorb": "year", "weights": "weight"},
        clustered("year"),
        clustered(["firm", "year"]),
        {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}},
    ],
)
def test_the_anderson_rubin_set_ends_where_the_test_rejects(data, options):
    res = fit(LINEAR, data.eval("y = 2 * x + w + a"), **options)
    ends = res.anderson_rubin(0.1).iloc[0]
    assert [res.anderson_rubin_test(end).pvalue for end in ends] == approx([0.1, 0.1])


def shocks(seed, clusters, strength, confounding):
    """Three instruments and heteroskedastic errors, all with a part that a cluster shares."""
    rng, firm = np.random.default_rng(seed), np.arange(300) % clusters
    *z, v, e = rng.normal(size=(5, 300)) + 0.7 * rng.normal(size=(5, clusters))[:, firm]
    spread = np.sqrt(1 + z[0] ** 2)
    columns = {"x": strength * sum(z) + v * spread, "y": (confounding * v + e) * spread}
    frame = pd.DataFrame({f"z{i}": own for i, own in enumerate(z)} | columns)
    return frame.assign(firm=firm, weight=np.random.default_rng(0).lognormal(size=clusters)[firm])


@pytest.mark.parametrize(
    ("clusters", "options"),
    [(15, clustered("firm")), (50, {"weights": "weight", **clustered("firm")})],
)
def test_size_of_anderson_rubin_with_no_first_stage(clusters, options):
    fits = [fit("y ~ [x ~ z0 + z1 + z2]", shocks(i, clusters, 0, 2), **options) for i in range(200)]
    assert_rate([res.anderson_rubin_test(0).pvalue < 0.1 for res in fits], 0.1)
    assert all(res.diagnostics.weak for res in fits)


def test_size_of_the_score_tests_with_two_periods_and_unit_effects():
    """With no first stage and no confounding, both nulls hold."""
    frames = [shocks(seed, 150, 0, 0) for seed in range(200)]
    found = [fit("y ~ [x ~ z0 + z1]", data, absorb="firm").diagnostics for data in frames]
    assert_rate([own.underidentification.pvalue < 0.1 for own in found], 0.1)
    assert_rate([own.endogeneity.pvalue < 0.1 for own in found], 0.1)


def test_what_is_reached_up_to_rounding_is_neither_partial_nor_robust(data):
    formula = "sfood ~ kids + [spline(ltotexpend) ~ spline(lincome)]"
    res = fit(formula, nb.datasets.load("expendshares"), targets=[nb.Mean()])
    assert res.diagnostics.secondary["pvalue"].iloc[0] == 1 and not res.diagnostics.partial.any()
    assert res.sensitivity(1.0)["breakdown"].isna().all()
    with pytest.raises(nb.UnavailableError, match="exclusion_sensitivity"):
        fit(LINEAR, data).sensitivity(1.0)
