"""Counted rows are copied where a fit turns out to need the copies."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from literal import LINEAR, assert_same

import npiv_bilinear as nb
from npiv_bilinear.sample import frequencies

BY_FIRM = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
SHIFT = nb.Functional(lambda rows, h: h(rows.assign(x=rows["x"] + 1)) - h(rows))


@pytest.mark.parametrize(
    ("formula", "built", "fitted"),
    [
        (LINEAR, {}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 2, "time": "year"}}),
        (LINEAR, {"weights": "weight"}, {"crossfit": nb.CrossFit()}),
        ("y ~ g + [x ~ z + q]", {"subset": "a"}, {"estimator": "gmm", **BY_FIRM}),
        (LINEAR, {"absorb": "year"}, {"estimator": "ujive", **BY_FIRM}),
        (LINEAR, {"targets": [SHIFT]}, {}),
        ("y ~ [x ~ C(firm):C(year)]", {}, {}),
    ],
)
def test_as_the_expanded_data(data, monkeypatch, formula, built, fitted):
    monkeypatch.setattr(frequencies, "FEW_COPIES", 0)
    data = data.assign(count=np.arange(400) % 5, y=data.y.mask(data.index < 4))
    expanded = data.loc[data.index.repeat(data["count"])]
    res = nb.NPIV.from_formula(formula, data, freq_weights="count", **built).fit(**fitted)
    right = nb.NPIV.from_formula(formula, expanded, **built).fit(**fitted)
    assert_same(res, right)
    assert res.resid.tolist() == pytest.approx(right.resid.tolist())


@pytest.mark.parametrize("options", [{}, BY_FIRM])
@pytest.mark.parametrize(
    "ask",
    [
        lambda res: res.resid,
        lambda res: res.fittedvalues,
        lambda res: res.influence,
        lambda res: res.curve("t", [0, 1]).iloc[:, :6],
        lambda res: res.implied_weights("t"),
        lambda res: res.compliers("w"),
        lambda res: res.leave_one_out(),
        lambda res: res.first_stage().resid,
        lambda res: res.model.matrices().X,
        lambda res: res.get_robustcov_results("HAC", maxlags=2, time="year").bse,
        lambda res: res.plot_first_stage().collections[0].get_offsets().data,
        lambda res: res.plot_curve().lines[0].get_ydata(),
        lambda res: res.plot_primary_residual().lines[0].get_ydata(),
    ],
)
def test_results_make_the_copies_when_they_need_them(data, monkeypatch, options, ask):
    monkeypatch.setattr(frequencies, "FEW_COPIES", 0)
    data = data.assign(count=1 + np.arange(400) % 5, offer=1 * (data.q > 0))
    expanded = data.loc[data.index.repeat(data["count"])]
    counted, right = (
        nb.NPIV.from_formula("y ~ w + [t ~ offer]", rows, absorb="s", **more).fit(**options)
        for rows, more in ((data, {"freq_weights": "count"}), (expanded, {}))
    )
    assert counted._run.covariance.rows.whole is None
    np.testing.assert_allclose(ask(counted), ask(right), rtol=1e-6, atol=1e-9)
    plt.close("all")
