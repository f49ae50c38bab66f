"""Covariances against sums taken by hand, and against statsmodels."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from conftest import draw
from literal import LINEAR, PLAIN, SIEVE, fit, matrix
from numpy.testing import assert_allclose
from pytest import approx

import npiv_bilinear as nb


@pytest.mark.parametrize(
    ("cov_type", "options"),
    [
        ("nonrobust", {}),
        ("HC0", {}),
        ("HC1", {}),
        ("cluster", {"groups": "firm", "use_correction": True}),
        ("cluster", {"groups": "firm", "use_correction": False}),
        ("cluster", {"groups": ["firm", "year"], "use_correction": False}),
        ("HAC", {"maxlags": 3, "use_correction": False}),
        ("HAC", {"maxlags": 3, "use_correction": True}),
    ],
)
@pytest.mark.parametrize("use_t", [False, True])
def test_least_squares_equals_statsmodels(data, cov_type, options, use_t):
    res = fit(
        "y ~ w + [x ~ copy]",
        data.assign(copy=data.x),
        weights="weight",
        cov_type=cov_type,
        cov_kwds=options,
        use_t=use_t,
    )
    if "groups" in options:
        options = options | {"groups": data[options["groups"]].to_numpy()}
    expected = smf.wls("y ~ w + x", data, weights=data.weight).fit(
        cov_type=cov_type, cov_kwds=options, use_t=use_t
    )
    assert_allclose(res.cov_params(), expected.cov_params())
    assert_allclose(res.conf_int(0.1), expected.conf_int(0.1))
    assert_allclose(res.pvalues, expected.pvalues, rtol=1e-6)
    assert res.t_test("x = w").pvalue == approx(expected.t_test("x = w").pvalue)
    ours, theirs = res.wald_test("x = 1, w = 1"), expected.wald_test("x = 1, w = 1", scalar=True)
    assert (ours.statistic, ours.pvalue) == approx((theirs.statistic, theirs.pvalue))
    assert res.f_test(np.eye(3)[1:]).pvalue == approx(expected.f_test(np.eye(3)[1:]).pvalue)
    assert_allclose(res.get_prediction(data).se_mean, expected.get_prediction(data).se_mean)


def test_sums_across_blocks():
    data = draw(20_000)
    res = fit(SIEVE, data)
    values = res.influence.to_numpy() / len(data)
    lagged = sum((1 - lag / 8) * values[lag:].T @ values[:-lag] for lag in range(1, 8))
    serial = res.get_robustcov_results("HAC", maxlags=7, use_correction=False)
    assert_allclose(serial.cov_params(), values.T @ values + lagged + lagged.T)
    sums = res.influence.groupby(data.firm).sum().to_numpy() / len(data)
    clustered = res.get_robustcov_results("cluster", groups="firm", use_correction=False)
    assert_allclose(clustered.cov_params(), sums.T @ sums)
    assert clustered.params.equals(res.params)


def test_clusters_of_copies_count_once():
    """Ten copies of each row hold no more information, for the errors or for the rank test."""
    data = nb.datasets.simulate("neither", 500).data
    formula = "y ~ [poly(x, 4) ~ poly(z, 4)]"
    copies = data.loc[data.index.repeat(10)]
    once = fit(formula, data, **PLAIN)
    clustered = fit(
        formula, copies, cov_type="cluster", cov_kwds={"groups": "group", "use_correction": False}
    )
    assert (
        clustered.diagnostics.rank == once.diagnostics.rank < fit(formula, copies).diagnostics.rank
    )
    assert_allclose(clustered.bse, once.bse)
    assert clustered.diagnostics.primary.statistic == approx(once.diagnostics.primary.statistic)


def test_two_clusters_give_no_tests(data):
    res = fit(LINEAR, data, cov_type="cluster", cov_kwds={"groups": "a", "use_correction": True})
    stage = res.diagnostics.first_stage.loc["x"]
    assert np.isnan([stage["f"], stage["effective_f"], res.diagnostics.primary.statistic]).all()
    assert "2 clusters" in stage["reason"] and "2 clusters" in res.diagnostics.primary.reason
    with pytest.raises(nb.IdentificationError, match="singular"):
        res.wald_test("x = 0, w = 0")


@pytest.mark.parametrize(("count", "noted", "warned"), [(4, 1, 1), (5, 1, 0), (30, 0, 0)])
def test_few_clusters_are_pointed_out(data, recwarn, count, noted, warned):
    res = fit(LINEAR, data, cov_type="cluster", cov_kwds={"groups": np.arange(len(data)) % count})
    assert str(res.summary()).count(f"only {count} clusters") == noted
    assert [found.category for found in recwarn].count(nb.CovarianceWarning) == warned


def test_negative_two_way_variance_is_nan(data):
    """The residual cancels within each row and column of a two by two table, but not in a cell."""
    cells = (
        draw(100)
        .loc[np.arange(400) % 100]
        .assign(i=np.arange(400) // 200, j=np.arange(400) // 100 % 2)
    )
    cells = cells.assign(y=cells.x + np.where(cells.i == cells.j, 1, -1))
    options = {"cov_type": "cluster", "cov_kwds": {"groups": ["i", "j"]}}
    with pytest.warns(nb.CovarianceWarning, match="negative"):
        res = fit("y ~ [x ~ z]", cells, assume_solvable="both", **options)
    assert np.isnan(res.bse["Intercept"])
    assert fit("y ~ [x ~ z]", cells, **options).bse["Intercept"] >= 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "clustered"}, "cov_type must be one of"),
        ({"cov_type": "cluster"}, "needs cov_kwds"),
        ({"cov_kwds": {"groups": "firm"}}, "has no option 'groups'"),
        ({"cov_type": "HAC", "cov_kwds": {"maxlags": -1}}, "maxlags"),
        ({"cov_type": "HAC", "cov_kwds": {"maxlags": 10**12}}, "maxlags"),
        ({"cov_type": "cluster", "cov_kwds": {"groups": np.zeros(400)}}, "one cluster"),
        ({"cov_type": "cluster", "cov_kwds": {"groups": ["a", "s", "g"]}}, "one grouping or two"),
        ({"regularization": 0.1}, "regularization must be"),
        ({"regularization": nb.Cutoff(2)}, "Lower the rank"),
        ({"baseline": "zero"}, "baseline"),
        ({"crossfit": 5}, "crossfit"),
        ({"assume_solvable": True}, "assume_solvable"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises(nb.NPIVError, match=message):
        fit(LINEAR, data, **options)


@pytest.mark.parametrize("weights", [None, "weight"])
def test_sparse_dummies_give_what_dense_ones_do(weights):
    data = draw(3000)
    controls, instruments = "C(year) + w", "C(year):C(s) + C(firm)"
    sparse = fit(f"y ~ {controls} + [x ~ {instruments}]", data, weights=weights)
    z = matrix(f"{controls} + {instruments}", data)
    w = None if weights is None else data.weight
    dense = nb.NPIV(data.y, data.x, z, matrix(controls, data), weights=w).fit()
    assert_allclose(sparse.compare(), dense.compare(), rtol=1e-7)
    assert_allclose(sparse.anderson_rubin(), dense.anderson_rubin())
    assert sparse.diagnostics.primary.statistic == approx(dense.diagnostics.primary.statistic)
    assert sparse.diagnostics.first_stage["f"].item() == approx(
        dense.diagnostics.first_stage["f"].item()
    )
