"""Functions of the estimates, against their closed forms."""

import math

import dask.dataframe as dd
import numpy as np
import pytest
from literal import LINEAR, SIEVE, fit
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats

import npiv_bilinear as nb


def test_the_textbook_fit_gives_nlcom(data):
    res = fit(LINEAR, data.assign(w=1e6 * data.w), cov_type="HC1")
    found = res.delta_method(lambda p: {"ratio": p["w"] / p["x"], "growth": np.exp(p["x"])}, 0.1)
    w, x = res.params[["w", "x"]]
    slopes = np.array([[0, 1 / x, -w / x**2], [0, 0, np.exp(x)]])
    values, errors = [w / x, np.exp(x)], np.sqrt(np.diag(slopes @ res.cov_params() @ slopes.T))
    radius = stats.t.ppf(0.95, 397) * errors
    assert found.index.tolist() == ["ratio", "growth"]
    assert_allclose(found.T, [values, errors, values - radius, values + radius])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (LINEAR, {"cov_type": "cluster", "cov_kwds": {"groups": ["s", "year"]}}),
        (LINEAR, {"absorb": "firm", "weights": "weight", "estimator": "liml"}),
        (LINEAR, {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}, "crossfit": nb.CrossFit()}),
        ("y ~ w + [x ~ a]", {}),
        (SIEVE, {"regularization": nb.Cutoff(1)}),
    ],
)
def test_a_linear_function_gets_the_default_interval(data, formula, options):
    res = fit(formula, data, **options)
    found = res.delta_method(lambda p: 2 * p + 1)
    assert_allclose(found["se"], 2 * res.bse)
    assert_allclose(found[["lower", "upper"]], 2 * res.conf_int() + 1, rtol=1e-6)
    wald = res.delta_method(lambda p: p, method="wald")
    assert_allclose(wald[["lower", "upper"]], res.conf_int(method="wald"), rtol=1e-6)


def test_a_ratio_holds_fiellers_interval(data):
    res = fit("y ~ w + q + [x ~ z]", data, use_t=False).ols()
    (top, bottom), v = res.params[["w", "q"]], res.cov_params().loc[["w", "q"], ["w", "q"]].values
    row = res.delta_method(lambda p: p["w"] / p["q"]).iloc[0]
    square = np.outer([top, bottom], [top, bottom]) - stats.norm.ppf(0.975) ** 2 * v
    assert row["upper"] == approx(np.roots([square[1, 1], -2 * square[0, 1], square[0, 0]]).max())
    assert row["lower"] == approx(row["estimate"] - stats.norm.ppf(0.975) * row["se"])


@pytest.mark.parametrize("ratio", [-1.9, -0.3, 0.01, 1, 1.95, 1.97])
def test_a_denominator_that_may_be_zero_gives_the_whole_line(data, ratio):
    res = fit(LINEAR, data, use_t=False).ols()
    pole = res.params["w"] - ratio * res.bse["w"]
    row = res.delta_method(lambda p: p["x"] / (p["w"] - pole)).iloc[0]
    assert np.isinf(row[["lower", "upper"]]).tolist() == [abs(ratio) < 1.96] * 2


def test_a_monotone_function_holds_the_image_of_the_interval(data):
    res = fit(LINEAR, dd.from_pandas(data, 2))
    res.remove_data()
    upper, edge = res.conf_int().loc["x", 1], res.params["x"] - res.bse["x"]
    found = res.delta_method(lambda p: [np.exp(5 * p["x"]), math.log(p["x"] - edge)])
    assert found.loc[0, "upper"] == approx(np.exp(5 * upper))
    assert found.loc[1, "lower"] == -np.inf and np.isfinite(found.loc[1, "upper"])


def test_a_function_with_no_error_is_refused(data):
    res = fit(LINEAR, data)
    with pytest.raises(nb.OptionError, match="does not move"):
        res.delta_method(lambda p: res.params["x"] ** 2)
    with pytest.raises(nb.OptionError, match="not finite"):
        res.delta_method(lambda p: np.log(-p["w"]))
