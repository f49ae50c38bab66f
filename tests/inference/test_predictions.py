"""Many predictions share a bound, which is never narrower than each row's own interval."""

import numpy as np
import pytest
from conftest import draw
from literal import LINEAR, SIEVE, fit
from numpy.testing import assert_allclose

import npiv_bilinear as nb
from npiv_bilinear.inference import prediction

OPTIONS = [
    {},
    {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}},
    {"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "year"]}},
    {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}},
    {"cov_type": "HC1"},
    {"inference": "wald"},
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize(
    "formula", [LINEAR, SIEVE, "y ~ g + [x + t ~ z + q + a]", "y ~ w + [spline(x) ~ spline(z)]"]
)
def test_the_shared_bound_errs_wide_and_not_by_much(formula, options):
    data = draw(1000)
    res = fit(formula, data, weights="weight", **options)
    exact, shared = res.get_prediction(data[:200]), res.get_prediction(data)
    assert_allclose(res.get_prediction().summary_frame(), shared.summary_frame())
    assert (shared.se_mean[:200] >= exact.se_mean * (1 - 1e-9)).all()
    (low, high), (lower, upper) = exact.conf_int().T.values, shared.conf_int()[:200].T.values
    assert np.all(lower <= low + 1e-9) and np.all(upper >= high - 1e-9)
    assert np.median((upper - lower) / (high - low)) < 1.25
    res.remove_data()
    assert_allclose(res.get_prediction(data[:200]).summary_frame(), shared.summary_frame()[:200])


def test_only_the_rows_that_rest_on_one_cluster_lose_their_error():
    data = draw(1000).eval("treated = 1.0 * (firm == 3)")
    res = fit("y ~ w + treated + [x ~ z + q]", data, **OPTIONS[1])
    for rows in (data, data[:300]):
        assert_allclose(np.isinf(res.get_prediction(rows).se_mean), rows.treated)


def test_with_many_directions_each_row_has_its_own_interval(monkeypatch):
    monkeypatch.setattr(prediction, "_MOST_DIRECTIONS", 1)
    data = draw(700)
    res = fit("y ~ [x + t ~ z + q]", data)
    assert_allclose(
        res.get_prediction().conf_int()[600:], res.get_prediction(data[600:]).conf_int()
    )
    res.remove_data()
    with pytest.raises(nb.UnavailableError, match="needs the rows"):
        res.get_prediction(data)


def test_a_row_with_a_missing_value_has_no_interval(data):
    rows = data[:3].assign(w=[0, np.nan, 1])
    table = fit(SIEVE, data).get_prediction(rows).summary_frame()
    assert table.isna().sum(axis=1).tolist() == [0, 4, 0]
    assert fit(SIEVE, data).get_prediction(rows[:0]).summary_frame().empty
