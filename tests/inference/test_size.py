"""The default interval and the joint tests keep their level on designs that strain them."""

import numpy as np
import pandas as pd
import pytest
from conftest import draw
from literal import LINEAR, fit
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats

import npiv_bilinear as nb
from npiv_bilinear.inference.intervals import Hull, Interval, Ratio


def clustered(groups):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups}}


@pytest.mark.parametrize(
    ("rho", "size"),
    [(0, 4.8), (0.5, 4.9), (0.8, 5.0), (0.9, 5.0), (0.95, 5.2), (0.99, 5.6), (1, 6.1)],
)
def test_the_size_in_the_weak_instrument_limit(rho, size):
    """The reduced form's and the first stage's t-ratios are normal, with correlation `rho`."""
    z, other = stats.norm.ppf(stats.qmc.Sobol(2, seed=0).random(2**15)).T

    def rate(strength):
        noise = rho * z + np.sqrt(1 - rho**2) * other
        estimate = z / (f := strength + noise)
        spread = np.sqrt(1 - 2 * rho * estimate + estimate**2)
        parts = estimate, spread / abs(f), np.inf
        ratio = Ratio(*parts, relevance=abs(f), correlation=(rho - estimate) / spread)
        lower, upper = Hull(Interval(*parts), [ratio], abs(f)).bounds(0.05)
        return 100 * np.mean((lower > 0) | (upper < 0))

    assert max(map(rate, [*np.arange(0.05, 10, 0.05), 15, 20])) == approx(size, abs=0.2)


def test_first_stages_that_nearly_lack_rank():
    root, covered = np.linalg.cholesky([[1, 0.94, 0.99], [0.94, 1, 0.95], [0.99, 0.95, 1]]), []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        (z, q), (y, v, w) = rng.normal(size=(2, 400)), root @ rng.normal(size=(3, 400))
        data = {"y": y, "a": 0.13 * z + 0.01 * q + v, "b": 0.05 * z + 0.01 * q + w, "z": z, "q": q}
        covered.append(fit("y ~ [a + b ~ z + q]", data).pvalues["a"] > 0.05)
    assert 0.92 < np.mean(covered) < 1


@pytest.mark.parametrize("dummies", [False, True])
@pytest.mark.parametrize("cells", [4, 40])
def test_the_inflation_for_cluster_shocks_against_dense_matrices(cells, dummies):
    rng, cluster = np.random.default_rng(0), np.arange(240) % 12
    cell = np.where(rng.random(240) < 0.2, rng.integers(cells, size=240), cluster * cells // 12)
    cell, weights, z = pd.factorize(cell)[0], rng.uniform(0.5, 2, 240), rng.normal(size=12)[cluster]
    members, coded = np.eye(12)[cluster], np.eye(cell.max() + 1)[cell]
    hat = coded @ np.linalg.solve(coded.T * weights @ coded, coded.T * weights)
    g = z - hat @ z
    scores, own = members.T * weights * g, members.T * g
    leverage = np.diag(scores @ hat @ own.T) / np.diag(scores @ own.T)
    expected = np.sum((scores @ (members - hat @ members)) ** 2, axis=1) @ (1 / (1 - leverage))
    right = np.sum((scores @ members) ** 2) / expected

    data = {"y": rng.normal(size=240), "x": z + rng.normal(size=240) / 99, "z": z, "cell": cell}
    formula, absorb = ("y ~ C(cell) + [x ~ z]", None) if dummies else ("y ~ [x ~ z]", "cell")
    model = nb.NPIV.from_formula(formula, data, weights=weights, absorb=absorb)
    res = model.fit(**clustered(cluster))
    default, wald = (np.ptp(res.conf_int(method=m).loc["x"]) for m in ("default", "wald"))
    variance, place, df = res._estimates.variance, res.params.index.get_loc("x"), res.df["x"]
    fewer = stats.t.ppf(0.975, (df + 1) / variance.unevenness[place] - 1) / stats.t.ppf(0.975, df)
    own_share = variance.inflation[place] * fewer**2
    assert right > 1.01 and (default / wald) ** 2 == approx(right * own_share)


def test_uneven_clusters_get_the_jackknife_and_its_degrees_of_freedom():
    data = draw(300).assign(cluster=np.repeat(np.arange(6), [10, 20, 30, 40, 60, 140]))
    data["x"] += 500 * data.z
    res = fit("y ~ 0 + [x ~ z]", data, **clustered("cluster"))
    shares = (data.z**2).groupby(data.cluster).sum() / (data.z @ data.z)
    scores = (data.z * res.resid).groupby(data.cluster).sum() / (data.z @ data.x)
    weights = shares / (1 - shares)
    df = weights.sum() ** 2 / (weights @ weights) - 1
    radius = stats.t.ppf(0.975, df) * np.linalg.norm(scores / (1 - shares))
    assert np.ptp(res.conf_int().loc["x"]) / 2 == approx(radius)


def test_even_clusters_get_the_jackknifes_factor():
    """Each of eight clusters has the same instrument, and so a share and a leverage of 1/8."""
    data = draw(400).assign(cluster=np.arange(400) // 50, z=np.arange(400) % 2)
    res = fit("y ~ [x ~ z]", data.assign(x=data.x + 500 * data.z), **clustered("cluster"))
    default, wald = (np.ptp(res.conf_int(method=m).loc["x"]) for m in ("default", "wald"))
    assert default / wald == approx(np.sqrt(8 / 7))


@pytest.mark.parametrize("absorb", [None, "site"])
@pytest.mark.parametrize("event", [1.0, -100.0, np.arange(1000.0)], ids=["1", "-100", "amounts"])
def test_an_arm_with_no_event_gets_the_pooled_error(event, absorb):
    row = np.arange(1000)
    data = {"y": event * (row >= 950), "z": 1.0 * (row < 40), "d": 1.0 * (row < 40)}
    model = nb.NPIV.from_formula("y ~ [d ~ z]", data | {"site": row % 2}, absorb=absorb)
    res, pooled = model.fit(), model.fit(cov_type="nonrobust")
    radius = stats.t.ppf(0.975, res.df["d"]) * pooled.bse["d"]
    assert_allclose(res.conf_int().loc["d"], res.params["d"] + radius * np.array([-1, 1]))


def test_rounding_gets_no_stars():
    for seed in range(20):
        data = draw(200, seed)
        res = fit(LINEAR, data.assign(y=0.3 * data.x + 0.1))
        assert res.pvalues["w"] > 0.9 and res.pvalues["x"] < 0.01


def test_a_joint_test_with_ten_clusters():
    def pvalues(seed):
        z, v, e, a, b, c = np.random.default_rng(seed).normal(size=(6, 300))
        data = {"y": z + 2 * v + e, "x": z + v, "z": z, "a": a, "b": b, "c": c}
        res = fit("y ~ a + b + c + [x ~ z]", data, **clustered(np.arange(300) % 10))
        test = res.wald_test("a = 0, b = 0, c = 0, x = 1")
        return test.pvalue, stats.chi2.sf(test.statistic, 4)

    default, plain = np.mean(np.array([pvalues(seed) for seed in range(250)]) < 0.1, axis=0)
    assert 0.01 < default < 0.13 and plain > 0.2


@pytest.mark.parametrize("options", [{}, clustered("firm")])
def test_one_restriction_has_the_pvalue_of_the_t_test(data, options):
    res = fit(LINEAR, data, **options)
    value = res.params["x"] + 1.5 * res.bse["x"]
    assert res.f_test(f"x = {value}").pvalue == approx(res.t_test(f"x = {value}").pvalue)


@pytest.mark.parametrize("gap", [1, 5])
def test_the_default_lags_span_a_number_of_dates(data, gap):
    options = {"time": gap * (np.arange(400) % 100)}
    res = fit(LINEAR, data, cov_type="HAC", cov_kwds=options)
    given = fit(LINEAR, data, cov_type="HAC", cov_kwds=options | {"maxlags": 13 * gap - 1})
    assert_allclose(res.bse, given.bse)
    assert f"HAC ({13 * gap - 1} lags)" in str(res.summary())


def test_the_summary_names_instruments_that_are_nested_in_the_clusters(data):
    res = fit("y ~ [x ~ C(firm)]", data.assign(x=data.x + data.firm), **clustered("firm"))
    assert np.isinf(res.conf_int().loc["x"]).all()
    assert "nested in the clusters" in " ".join(str(res.summary()).split())


def test_long_names_of_instruments_keep_the_summary_narrow(data):
    more = {f"distance_to_the_nearest_college_{i}": data.z ** (i + 1) for i in range(8)}
    res = nb.NPIV.from_formula(f"y ~ [x ~ {' + '.join(more)}]", data.assign(**more)).fit()
    assert max(map(len, str(res.summary()).splitlines())) <= 100


@pytest.mark.parametrize("apart", [5, 12, 60])
def test_few_dates_have_satterthwaites_degrees_of_freedom(apart):
    z, dates = np.zeros(300), np.arange(300)
    z[[50, 50 + apart, 150, 150 + apart]] = 3, -2, 2, -3 / 2
    v, e = np.random.default_rng(0).normal(size=(2, 300))
    data = {"y": e, "x": 9 * z + v, "z": z}
    res = fit("y ~ 0 + [x ~ z]", data, cov_type="HAC", cov_kwds={"maxlags": 19})
    kernel, shares = np.maximum(1 - abs(dates[:, None] - dates) / 20, 0), z**2 / (z @ z)
    assert res.df["x"] == approx(1 / (shares @ kernel**2 @ shares) - 1)


def test_the_summary_names_the_regressor_that_is_not_identified():
    z, q, v, w, e = np.random.default_rng(0).normal(size=(5, 500))
    idle = w - np.linalg.lstsq(np.transpose([z, q]), w)[0] @ [z, q] + q / 50
    data = {"y": e + v, "strong": z + v, "idle": idle, "z": z, "q": q}
    res = fit("y ~ [strong + idle ~ z + q]", data)
    assert "least identified regressor is idle" in " ".join(str(res.summary()).split())
