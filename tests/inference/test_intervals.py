"""The default interval: its contract, its parts against literal versions, and its coverage."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import draw
from literal import LINEAR, PLAIN, SIEVE, fit, matrix
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats

import npiv_bilinear as nb
from npiv_bilinear.estimators.completion import Completion, RegressionBaseline
from npiv_bilinear.inference.allowance import bend_multiple

MANY = "y ~ w + [x ~ z + C(year)]"
BLIND = "y ~ w + [spline(x) ~ I(z > 0)]"
CASES = [
    (MANY, {}),
    (MANY, {"weights": "weight", "cov_type": "cluster", "cov_kwds": {"groups": "firm"}}),
    ("y ~ w + [x + t ~ z + q + C(s)]", {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}}),
    (SIEVE, {}),
    (SIEVE, {"regularization": nb.Tikhonov(), "absorb": "g"}),
    (BLIND, {"crossfit": nb.CrossFit()}),
]
PAIR = {"a": nb.AverageDerivative("x"), "b": nb.Coefficient("w")}


@pytest.mark.parametrize(("formula", "options"), CASES)
def test_intervals_nest_and_agree_with_their_p_values(data, formula, options):
    res = fit(formula, data, targets=PAIR, **options)
    inner, outer, wald = res.conf_int(0.2), res.conf_int(0.01), res.conf_int(0.2, method="wald")
    assert (outer[0] < inner[0]).all() and (inner[0] <= wald[0]).all()
    assert (outer[1] > inner[1]).all() and (inner[1] >= wald[1]).all()
    assert_allclose(res.to_frame(0.2)[["lower", "upper"]], inner)
    assert_allclose(res.t_test(np.eye(2)).pvalue, res.pvalues)
    for end in (0, 1):
        assert_allclose(res.t_test((np.eye(2), inner[end].to_numpy())).pvalue, 0.2)


@pytest.mark.parametrize(("formula", "options"), [c for c in CASES if "absorb" not in c[1]])
def test_a_combination_is_tested_as_a_target_would_be(data, formula, options):
    both = nb.Functional(lambda d, h: h(d.assign(x=d.x + 1)) - 2 * h(d.assign(w=d.w + 1)) + h(d))
    res = fit(formula, data, targets={"a": nb.Shift("x", 1), "b": nb.Coefficient("w")}, **options)
    expected, test = fit(formula, data, targets=[both], **options), res.t_test("a - 2 * b")
    assert_allclose(test.conf_int(), expected.conf_int(), rtol=1e-6)
    assert test.pvalue == approx(expected.pvalues.iloc[0], rel=1e-5)

    flipped = res.t_test("-3 * a").conf_int()
    res.remove_data()
    assert_allclose(res.t_test("-3 * a").conf_int(), flipped)
    widths = np.ptp(res.t_test("a - 2 * b").conf_int()), np.ptp(test.conf_int())
    assert 0.97 < widths[0] / widths[1] < 1.3


@pytest.mark.parametrize("groups", [None, "firm"])
def test_the_leave_out_deletes_each_units_own_terms(data, groups):
    controls, instruments = matrix("w", data), matrix("w + z + C(year)", data)
    narrow = controls @ np.linalg.pinv(controls)
    hat = instruments @ np.linalg.pinv(instruments) - narrow
    x, y = (data[name].to_numpy() - narrow @ data[name] for name in "xy")
    fitted, kept = hat @ x, hat.copy()
    e = y - x * (fitted @ y) / (fitted @ x)
    for rows in data.groupby(groups or data.index).indices.values():
        own = np.ix_(rows, rows)
        controlled = fitted[rows] @ narrow[own] @ fitted[rows] / (fitted[rows] @ fitted[rows])
        kept[own] -= (1 - 1 / np.trace(hat)) * hat[own] / (1 - controlled)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}} if groups else {}
    res = fit(MANY, data, **options)
    found = res.compare().loc[("x", "bias_corrected"), "estimate"]
    assert found == approx(res.params["x"] + x @ kept @ e / (x @ kept @ x))


def test_the_regressions_bend_and_its_influence(data):
    """The estimate is linear in the multiple, and at 1 it returns a noiseless curve whole."""

    def bent(frame, multiple, weights=None):
        run = fit(BLIND, frame, targets=[nb.Shift("x", 1)], weights=weights)._run
        space = run.equations.operator.regressors
        estimator = RegressionBaseline(Completion(run.debiased), space, multiple)
        return estimator.fit(run.equations, run.problem.vectors), run.problem.rows()

    knots = matrix("spline(x)", data)
    noiseless = data.assign(y=knots @ [0, 1, -2, 3] + data.w)
    truth = fit(
        "y ~ w + [spline(x) ~ spline(copy, df=3)]",
        noiseless.assign(copy=data.x),
        targets=[nb.Shift("x", 1)],
    )
    none, whole, twice = (bent(noiseless, t)[0].estimates[0] for t in (0, 1, 2))
    assert whole == approx(truth.params.iloc[0]) and twice - whole == approx(whole - none)
    assert abs(whole - none) > 0.1

    found, rows = bent(data, 1.5)
    direction = np.random.default_rng(0).normal(size=len(data))
    up, down = (bent(data, 1.5, np.exp(step * direction))[0].estimates for step in (1e-5, -1e-5))
    influence = found.influence(next(rows.blocks()))
    assert influence @ direction == approx(len(data) * (up - down) / 2e-5, rel=1e-4)


def mismeasured(seed, error, n=2000):
    z, v, e, noise = np.random.default_rng(seed).normal(size=(4, n))
    true = 0.4 * z + np.sqrt(0.84) * v
    data = pd.DataFrame({"y": true - true**2 / 4 + 0.7 * e, "x": true + error * noise, "z": z})
    return data.assign(low=data.x <= 0)


@pytest.mark.parametrize(("error", "multiple"), [(0, 1.5), (1, 4), (2, 9)])
def test_attenuation_raises_the_multiple(error, multiple):
    res = fit("y ~ [spline(x) ~ spline(z)]", mismeasured(0, error, 100_000))
    assert bend_multiple(res._run.equations) == approx(multiple, rel=0.1)


def test_with_many_strong_rows_the_default_is_the_plain_interval():
    data = draw(20_000)
    widths = [
        np.ptp(fit(LINEAR, data, **o).conf_int(method=m), axis=1)
        for o, m in (({}, "default"), (PLAIN, "wald"))
    ]
    assert np.all((widths[0] / widths[1] > 1) & (widths[0] / widths[1] < 1.005))


def test_no_first_stage_gives_the_whole_line(data):
    res = fit("y ~ w + [x ~ s]", data)
    assert res.conf_int().loc["x"].tolist() == [-np.inf, np.inf] and np.isfinite(res.bse).all()
    assert res.pvalues["x"] > 0.05
    by_firm = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
    data = data.assign(x=data.x + data.firm)
    assert np.isinf(fit("y ~ w + [x ~ C(firm)]", data, **by_firm).conf_int().loc["x"]).all()
    assert np.isfinite(fit("y ~ w + [x ~ C(firm)]", data).conf_int().loc["x"]).all()
    six = {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(400) % 6}}
    assert np.isfinite(fit(LINEAR, draw(), **six).conf_int()).all(axis=None)


def test_a_weak_first_stage_adds_a_one_sided_anderson_rubin_bound(data):
    """At the end that passes Wald's, the HC2 t-ratio of z in y − βx is the one-sided value."""
    data = data.assign(x=data.x - 0.7 * data.z)
    res = fit("y ~ w + [x ~ z]", data)
    ends, wald = res.conf_int().loc["x"], res.conf_int(method="wald").loc["x"]
    (end,) = ends[~np.isclose(ends, wald)]
    regression = smf.ols("left ~ w + z", data.assign(left=data.y - end * data.x))
    ratio = regression.fit(cov_type="HC2").tvalues["z"]
    assert abs(ratio) == approx(stats.t.ppf(0.95, res.df["x"]))


def test_one_weak_instrument_with_strong_endogeneity():
    held = []
    for seed in range(600):
        z, v, e = np.random.default_rng(seed).normal(size=(3, 200))
        x = z / 8 + v
        res = nb.NPIV(0.97 * v + 0.24 * e, x, z).fit()
        held.append([res.conf_int(method=m).prod(axis=1).iloc[0] < 0 for m in ("default", "wald")])
    default, wald = np.mean(held, axis=0)
    assert default == approx(0.955, abs=0.025) and wald == approx(0.87, abs=0.04)


def test_only_an_automatic_sieve_is_suspected_of_being_too_stiff():
    """Three columns miss a sharp step. A user who asks for three has assumed it away."""
    z, v, e = np.random.default_rng(0).normal(size=(3, 500))
    x = 0.9 * z + 0.44 * v
    data = pd.DataFrame({"y": np.tanh(3 * x) + (v + e) / 10, "x": x, "z": z})
    target, truth = nb.Contrast({"x": 0.5}, {"x": -0.5}), 2 * np.tanh(1.5)
    automatic, given = (
        fit(f"y ~ [{sieve} ~ spline(z)]", data, targets=[target])
        for sieve in ("spline(x)", "spline(x, df=3)")
    )
    assert_allclose(automatic.params, given.params)
    assert given.conf_int().iloc[0, 1] < truth < automatic.conf_int().iloc[0, 1]


def judges(seed):
    v, e = np.random.default_rng(seed).normal(size=(2, 300))
    judge = np.arange(300) // 3
    data = {"judge": judge, "x": np.sin(judge) + v, "y": 0.6 * v + 0.8 * e}
    return fit("y ~ [x ~ C(judge)]", data, targets=[nb.Coefficient("x")]), 0


def hidden_bend(seed):
    target = nb.AverageDerivative("x", where="low")
    return fit(
        "y ~ [spline(x) ~ spline(z)]", mismeasured(seed, 1), targets=[target]
    ), 1 + np.pi**-0.5


def few_clusters(seed):
    z, v, e = np.random.default_rng(seed).normal(size=(3, 8))[:, np.arange(160) % 8]
    own = draw(160, seed)
    x = 3 * np.exp(z) + own.q + v
    data = {"z": np.exp(z), "x": x, "y": x + own.w + v + e}
    options = {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(160) % 8}}
    return fit("y ~ [x ~ z]", data, targets=[nb.Coefficient("x")], **options), 1


@pytest.mark.parametrize("design", [judges, hidden_bend, few_clusters])
def test_coverage_where_the_textbook_fails(design):
    """The 95% interval holds, the 50% one often misses, and the textbook's 95% one falls short."""
    held = []
    for seed in range(100):
        res, truth = design(seed)
        textbook = res.get_robustcov_results("HC0")
        bounds = [each.iloc[0] for each in (res.conf_int(), res.conf_int(0.5), textbook.conf_int())]
        held.append([lower < truth < upper for lower, upper in bounds])
    default, half, textbook = np.mean(held, axis=0)
    assert default >= 0.9 and 0.4 < half < 0.9 and textbook < 0.7
