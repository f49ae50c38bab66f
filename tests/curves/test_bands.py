"""Bands, and the choice of a sieve."""

import pickle

import numpy as np
import pandas as pd
import pytest
from literal import LINEAR, assert_same, fit
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats

import npiv_bilinear as nb
from npiv_bilinear.curves.selection import narrowest
from npiv_bilinear.inference.intervals import uniform_level

FORMULA = "y ~ [spline(x) ~ spline(z)]"


def draw(curve, strength, n=2000, seed=0):
    z, v, e = np.random.default_rng(seed).normal(size=(3, n))
    x = strength * z + np.sqrt(1 - strength**2) * v
    return pd.DataFrame({"y": curve(x) + 0.6 * (v + e), "x": x, "z": z})


def holds(table, curve):
    truth = curve(table.index.to_numpy())
    return bool(np.all((table["band_lower"] <= truth) & (truth <= table["band_upper"])))


def test_the_tube_bound_is_just_above_the_simulated_maximum():
    rows = np.vander(np.linspace(-1, 1, 60), 4)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    largest = np.abs(rows @ np.random.default_rng(0).normal(size=(4, 40_000))).max(axis=0)
    critical = stats.norm.isf(uniform_level(rows @ rows.T, 0.05) / 2)
    assert 0.04 < np.mean(largest > critical) < 0.053
    assert uniform_level(np.ones((5, 5)), 0.05) == approx(0.05)


def test_the_allowance_is_what_the_sieve_misses_of_the_regression():
    data = draw(lambda x: np.tanh(2 * x), 0.8)
    res = nb.NPIV.from_formula(FORMULA, data).select_sieve()
    assert res.selection.size == 3
    grid = np.linspace(*data.x.quantile([0.05, 0.95]), 30)

    def basis(values, size, at):
        knots = np.quantile(values, np.linspace(0.01, 0.99, size + 1))
        return np.column_stack([np.ones(len(at)), nb.spline(at, knots=knots)])

    x, z, rich = basis(data.x, 3, data.x), basis(data.z, 5, data.z), basis(data.x, 8, data.x)
    b = np.linalg.lstsq(rich, data.y)[0]
    of_b = np.linalg.lstsq(z @ np.linalg.lstsq(z, x)[0], rich @ b)[0]
    bias = basis(data.x, 8, grid) @ b - basis(data.x, 3, grid) @ of_b
    default, wald = (res.curve("x", grid, method=m).astype(float) for m in ("default", "wald"))
    added, further = default - wald, np.maximum(1.5 * bias, -0.5 * bias)
    # Where the bias is near zero, the leave-out estimate's interval is the widest.
    assert (added["upper"] > further - 1e-9).all()
    assert np.isclose(added["upper"], further, rtol=1e-6, atol=0).sum() > 20
    band = np.maximum(np.maximum(bias, 0) + bias.std(), further)
    assert_allclose(added["band_upper"], band, rtol=1e-6)


def test_the_change_from_a_point_to_itself_is_known():
    table = fit(FORMULA, draw(np.sin, 0.3)).curve("x", [0.3, 1], against={"x": 0.3})
    assert_allclose(table.loc[0.3, "estimate":"band_upper"].astype(float), 0, atol=1e-12)
    assert np.ptp(table.loc[1, "band_lower":"band_upper"]) > 0.1


def test_a_pointwise_interval_does_not_depend_on_the_grid():
    res = fit(FORMULA, draw(np.sin, 0.3))
    columns = ["lower", "upper", "derivative_lower", "derivative_upper"]
    assert_allclose(res.curve("x", [0.5])[columns], res.curve("x", [2, 0.5, -1])[columns].iloc[1:2])


@pytest.mark.parametrize("options", [{}, {"cov_type": "cluster", "cov_kwds": {"groups": "year"}}])
def test_a_line_has_the_default_interval_of_its_slope(data, options):
    res = fit("y ~ w + [x ~ z + C(firm)]", data, **options)
    ends = res.curve("x", 5)[["derivative_band_lower", "derivative_band_upper"]]
    assert_allclose(ends, res.conf_int().loc[["x"] * 5])


def test_weak_instruments_give_a_wide_band_and_none_an_infinite_one():
    widths = []
    for strength in (0.8, 0.15, 0):
        model = nb.NPIV.from_formula(FORMULA, draw(np.sin, strength))
        tables = [res.curve("x") for res in (model.select_sieve(), model.fit())]
        assert all(holds(table, np.sin) for table in tables)
        widths.append([(t["band_upper"] - t["band_lower"]).mean() for t in tables])
    assert np.all(np.diff(widths, axis=0) > 0) and np.isfinite(widths[1]).all()
    assert np.isinf(widths[2]).all()
    ax = model.select_sieve().plot_curve()
    assert "too weak" in ax.get_title() and np.ptp(ax.get_ylim()) < 100


def test_a_binary_instrument_leaves_the_bend_to_the_assumption():
    res = nb.datasets.simulate("no_secondary").model().select_sieve()
    assert res.selection.size == 1 and res.curve("x").attrs["bend_is_assumed"]
    assert "no bend" in res.plot_curve().get_title()
    with pytest.raises(nb.IdentificationError, match="cannot identify a curve"):
        nb.datasets.simulate("no_secondary").model().fit().curve("x", method="wald")
    plain = fit("y ~ [spline(x) ~ z]", draw(np.sin, 0.8))
    assert not plain.curve("x").attrs["bend_is_assumed"]


def test_the_papers_band_warns_where_it_is_partial():
    with pytest.warns(nb.PartialReachWarning, match="part of the curve"):
        fit(FORMULA, draw(np.sin, 0.3)).curve("x", method="wald")


def test_a_selected_fit_is_that_of_its_formula():
    sample = nb.datasets.simulate("mildly_ill_posed", 20_000)
    res = pickle.loads(pickle.dumps(sample.model().select_sieve()))
    plain = fit(res.model.formula, sample.data, targets=[sample.design.target], regularization=None)
    assert_same(res, plain)
    assert f"spline(x, df={res.selection.size})" in res.model.formula and res.selection.size > 3
    curves = (each.curve("x", 10, method="wald") for each in (res, plain))
    pd.testing.assert_frame_equal(*curves)


def test_bands_hold_a_curve_that_the_papers_miss():
    def wave(x):
        return np.sin(1.5 * x)

    held = []
    for seed in range(30):
        model = nb.NPIV.from_formula(FORMULA, draw(wave, 0.35, 1000, seed))
        chosen, plain = model.select_sieve(), model.fit()
        tables = chosen.curve("x", 15), plain.curve("x", 15), plain.curve("x", 15, method="wald")
        held.append([holds(table, wave) for table in tables])
    chosen, plain, wald = np.mean(held, axis=0)
    assert min(chosen, plain) >= 0.9 and wald < 0.5


def test_a_chosen_line_allows_for_the_bend_in_its_targets():
    data = draw(lambda x: x**2 / 2, 0.15)
    low = {"low": nb.AverageDerivative("x", where=data.x < 0)}
    res = nb.NPIV.from_formula(FORMULA, data, targets=low).select_sieve()
    truth, (default, wald) = (
        data.x[data.x < 0].mean(),
        (res.conf_int(method=method).iloc[0] for method in ("default", "wald")),
    )
    assert res.selection.size == 1 and default[0] < truth < wald[0]


@pytest.mark.parametrize(("larger", "place"), [(2.5, 0), (3.5, 1)])
def test_a_larger_sieve_overrules_a_narrower_band(larger, place):
    ends = np.array([[-1.0], [1.0]])
    walds, curves = [0.1 * ends, larger + 2 * ends], [np.zeros(1), np.array([larger])]
    assert narrowest(walds, curves, [ends, 0 * ends]) == place


def test_selection_needs_one_sieve(data):
    with pytest.raises(nb.OptionError, match="endogenous sieve"):
        nb.NPIV.from_formula(LINEAR, data).select_sieve()
    model = nb.datasets.simulate("two_splines").model()
    with pytest.raises(nb.OptionError, match="Name the variable"):
        model.select_sieve()
    assert model.select_sieve("x2").selection.variable == "x2"


def test_noise_in_the_regression_is_no_bend():
    def ratio(seed):
        z, v, e = np.random.default_rng(seed).normal(size=(3, 20_000))
        data = {"y": z + v + e, "x": z + v / 20, "z": z}
        res = nb.NPIV.from_formula("y ~ [spline(x) ~ spline(z)]", data).select_sieve()
        curves = (res.curve("x", 20, method=method) for method in ("default", "wald"))
        default, wald = (own.derivative_upper - own.derivative_lower for own in curves)
        return np.median(default / wald)

    assert 1 <= np.median([ratio(seed) for seed in range(5)]) < 1.1


def test_a_binary_instrument_allows_for_a_bend_that_the_regression_hides():
    """Those who gain more take more, which straightens the regression."""
    z, gain, v, e = np.random.default_rng(0).normal(size=(4, 20_000))
    x = 0.3 * np.sign(z) + 0.675 * (gain + v)
    data = {"y": x - x**2 / 4 + 0.3 * gain * (x + 1) + 0.7 * e, "x": x, "z": z > 0}
    curve = nb.NPIV.from_formula("y ~ [spline(x) ~ z]", data).fit().curve("x", [-1.0, 1.0])
    assert ((curve.derivative_lower < [1.5, 0.5]) & (curve.derivative_upper > [1.5, 0.5])).all()
    assert np.isfinite(curve.derivative_band_upper).all()
