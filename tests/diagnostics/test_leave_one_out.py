"""Leave-one-out estimates against refits."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from literal import LINEAR, fit
from numpy.testing import assert_allclose

import npiv_bilinear as nb
from npiv_bilinear.diagnostics import deletion

POLYNOMIAL = "y ~ w + [poly(x, 3) ~ poly(z, 3) + q]"
SLOPES = [nb.Shift("x", 1), nb.AverageDerivative("x", by="g"), nb.Coefficient("w")]
FIT = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
CASES = {
    "2SLS": (LINEAR, {}),
    "several": ("y ~ w + g + [x + t ~ z + q + C(s)]", {"weights": "weight"}),
    "one effect": (LINEAR, {"absorb": "firm", "weights": "weight"}),
    "three effects": (LINEAR, {"absorb": ["firm", "year", "s"], "weights": "weight"}),
    "LIML": ("y ~ w + [x + t ~ z + q + a]", {"estimator": "liml"}),
    "Fuller": (LINEAR, {"estimator": "fuller", "absorb": ["firm", "s"]}),
    "cutoff": (POLYNOMIAL, {"regularization": nb.Cutoff(2), "targets": SLOPES}),
    "Tikhonov": (POLYNOMIAL, {"regularization": nb.Tikhonov(0.1), "weights": "weight"}),
}


@pytest.mark.parametrize("by", ["row", "firm", "s"])
@pytest.mark.parametrize("case", CASES)
def test_equals_the_refits(data, case, by, monkeypatch):
    monkeypatch.setattr(deletion, "_BATCH", 500)
    (formula, options), data = CASES[case], data.assign(row=data.index)
    found = fit(formula, data, **options).leave_one_out(None if by == "row" else by)
    for unit in found.index[[1, -1]]:
        refit = fit(formula, data[data[by] != unit], **options).params
        assert_allclose(found.loc[unit], refit[found.columns], rtol=1e-7)


def test_clusters_are_the_default_units_and_keep_their_names(data):
    data["firm"] = "f" + data.firm.astype(str)
    res = fit(LINEAR, data, **FIT)
    found = res.leave_one_out(targets="x")
    assert found.index.tolist() == sorted(set(data.firm)) and found.index.name == "firm"
    pd.testing.assert_frame_equal(found, fit(LINEAR, data).leave_one_out(data.firm)[["x"]])
    refit = fit(LINEAR, data[data.firm != "f7"]).ols().params
    assert_allclose(res.ols().leave_one_out().loc["f7"], refit)
    assert res.leave_one_out("g:a").index.names == ["g", "a"]


def test_what_the_other_rows_do_not_determine_is_nan(data):
    formula = "y ~ g + [x ~ z]"
    found = fit(formula, data).leave_one_out("g")
    assert found.loc["a"].isna().tolist() == [True, True, True, False]
    refit = fit(formula, data[data.g != "c"]).params
    assert_allclose(found.loc["c"], refit.reindex(found.columns))
    lone = fit("y ~ [x ~ z]", data.assign(z=data.z * (data.g == "b"))).leave_one_out("g")
    assert lone["x"].isna().tolist() == [False, True, False]
    groups = fit(POLYNOMIAL, data, targets=SLOPES[1:2]).leave_one_out("g")
    assert_allclose(groups.isna(), np.eye(3))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"estimator": "gmm"}, "GMM"),
        ({"estimator": "ujive"}, "UJIVE"),
        ({"crossfit": nb.CrossFit()}, "crossfit="),
        ({"baseline": "linear"}, "baseline="),
        ({"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "year"]}}, "by="),
    ],
)
def test_what_has_no_shortcut_is_refused(data, options, named):
    with pytest.raises(nb.OptionError, match=named):
        fit(LINEAR, data, **options).leave_one_out()


def test_dask_is_refused(data):
    with pytest.raises(nb.OptionError, match="Dask"):
        fit(LINEAR, dd.from_pandas(data, 2)).leave_one_out()
