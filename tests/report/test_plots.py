"""Each plot draws the numbers that it claims to."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import draw
from literal import LINEAR, SIEVE, fit
from matplotlib import pyplot
from numpy.testing import assert_allclose

import npiv_bilinear as nb
from npiv_bilinear.inference.binned import Bins, primary_residual, secondary_residual


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def ticks(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def dots(ax):
    return [line.get_xdata()[0] for line in ax.lines if line.get_marker() == "o"]


def test_plots_draw_the_fits_numbers():
    cut = nb.datasets.simulate("neither").fit()
    path = [cut.model.fit(regularization=nb.Cutoff(k)).params.iloc[0] for k in range(1, 7)]
    for method, expected in (
        (cut.plot_singular_values, cut.diagnostics.singular_values[:1]),
        (cut.plot_path, path),
        (cut.plot_sensitivity, [cut.params.iloc[0]] * 2),
    ):
        ax = pyplot.subplots()[1]
        assert method(ax=ax) is ax
        assert_allclose(np.asarray(ax.lines[0].get_ydata(), dtype=float), expected)
    widest = cut.regularization_path().eval("upper - lower").max()
    assert np.ptp(cut.plot_path().get_ylim()) < widest / 2


@pytest.mark.parametrize(("plot", "outcome"), [("first_stage", "x"), ("reduced_form", "y")])
def test_the_bins_are_those_of_the_residuals(data, plot, outcome):
    res = fit("y ~ w + [x ~ z + q]", data, absorb="g", weights="weight")
    ax = getattr(res, f"plot_{plot}")(instrument="q", bins=8)

    def regression(formula):
        return smf.wls(f"{formula} + w + z + g", data, weights=data.weight).fit()

    net = pd.DataFrame({name: regression(f"{name} ~ 1").resid for name in ("q", outcome)})
    weight = data.weight[net.sort_values("q").index]
    bins = (8 * (weight.cumsum() - weight / 2) / weight.sum()).astype(int)
    means = net.mul(weight, axis=0).groupby(bins).sum().div(weight.groupby(bins).sum(), axis=0)
    assert_allclose(ax.collections[0].get_offsets(), means, atol=1e-7)
    x, y = ax.lines[0].get_data()
    assert_allclose(np.diff(y) / np.diff(x), regression(f"{outcome} ~ q").params["q"], 1e-6)


def test_a_binary_instrument_has_two_bins(data):
    points = fit("y ~ [x ~ a]", data).plot_reduced_form().collections[0].get_offsets()
    assert_allclose(points[:, 1], data.groupby("a").y.mean() - data.y.mean())


def test_a_sieve_of_instruments_has_no_slope_to_draw(data):
    with pytest.raises(nb.OptionError, match="no one slope"):
        fit(SIEVE, data).plot_first_stage()


def test_arrays_have_no_variable_to_plot_against(data):
    with pytest.raises(nb.OptionError, match="from_formula"):
        nb.NPIV(data.y, data.x, data[["z", "q"]]).fit().plot_primary_residual()


def test_leaving_out_is_sorted_and_names_the_extremes(data):
    data["s"] += 10.0
    refits = pd.Series({s: fit(LINEAR, data[data.s != s]).params["x"] for s in range(10, 14)})
    ax = fit(LINEAR, data).plot_leave_one_out(by="s", extremes=1)
    assert_allclose(ax.lines[0].get_ydata(), refits.sort_values())
    assert [text.get_text() for text in ax.texts] == [str(refits.idxmin()), str(refits.idxmax())]


def test_fits_have_their_default_intervals(data):
    fits = {
        "OLS": smf.ols("y ~ x", data).fit(),
        "IV": fit(LINEAR, data),
        "noise": fit("y ~ [x ~ s]", data),
        "sieve": fit(SIEVE, data),
    }
    ax = nb.plot_fits(fits)
    assert_allclose(
        dots(ax), [res.params.get("x", res.params.get("slope(x)")) for res in fits.values()]
    )
    assert_allclose(ax.lines[3].get_xdata(), fits["IV"].conf_int().loc["x"])
    assert [text.get_text() for text in ax.texts] == ["unbounded"]
    assert np.isfinite(ax.get_xlim()).all()
    with pytest.raises(nb.OptionError, match="'sieve' has no target 'x'"):
        nb.plot_fits(fits, "x")


def test_the_comparison_merges_what_coincides(data):
    res = fit("y ~ w + [x ~ z]", data, cov_type="HC0")
    ax = res.plot_compare()
    assert ticks(ax)[0] == "OLS" and {"2SLS", "debiased"} <= set(ticks(ax)[1].split("\n= "))
    table = res.compare().loc["x"].dropna()
    assert len(dots(ax)) == len(table[["estimate", "se"]].round(7).drop_duplicates()) < 5


def test_residual_plots_are_means_of_the_nuisances(data):
    formula = "y ~ w + s + [spline(x, df=4) ~ spline(z, df=5) + g]"
    res = fit(formula, data, regularization=nb.Cutoff(2), weights="weight")
    for ax, values, by in (
        (res.plot_primary_residual("g"), res.nuisances.primary_residual(data), data.g),
        (
            res.plot_secondary_residual("s"),
            res.nuisances.secondary_residual(data)["slope(x)"],
            data.s,
        ),
    ):
        means = (values * data.weight).groupby(by).sum() / data.weight.groupby(by).sum()
        assert_allclose(ax.lines[0].get_ydata(), means)


def test_rounding_is_not_drawn(data):
    mean = fit(SIEVE, data, targets=[nb.Mean()], regularization=nb.Cutoff(1))
    for ax in (
        fit("y ~ w + [x ~ z]", data).plot_primary_residual(),
        fit("y ~ a + [x ~ z + q]", data).plot_primary_residual("a"),
        fit(LINEAR, data).plot_secondary_residual(),
        mean.plot_secondary_residual(),
    ):
        assert not np.any(ax.lines[0].get_ydata()) and "by construction" in ax.get_title()


def test_chance_leaves_the_residuals_bands_one_time_in_twenty():
    """The slope's representer is linear in a normal x, so both equations hold at rank one."""
    outside = []
    for seed in range(150):
        data = draw(600, seed).eval("y = 0.5 * x + w + (1 + a) * (x - 0.8 * z - 0.3 * q)")
        formula = "y ~ w + [spline(x, df=3) ~ z + q + s + a]"
        linear = fit("y ~ w + [x ~ z + q + s + a]", data)._run
        sieve = fit(
            formula, data, regularization=nb.Cutoff(1), targets=[nb.AverageDerivative("x")]
        )._run
        for run, residual, x in (
            (linear, primary_residual(linear), data.s),
            (sieve, secondary_residual(sieve, 0), data.x),
        ):
            means, errors = residual.in_bins(run, Bins.of(x.to_numpy(float), None, 10))
            outside.append(np.mean(np.abs(means) > 1.96 * errors))
    for rate in np.reshape(outside, (-1, 2)).mean(axis=0):
        assert 0.02 < rate < 0.09


def test_kept_directions_below_the_noise_are_told_apart(data):
    res = fit("y ~ [spline(x, df=6) ~ spline(z, df=8)]", data, regularization=nb.Cutoff(5))
    clear, weak = res.plot_singular_values().lines[:2]
    assert max(weak.get_ydata()) < res.diagnostics.noise_level <= min(clear.get_ydata())
    assert len(clear.get_ydata()) + len(weak.get_ydata()) == 5 and "weak" in weak.get_label()


def test_a_constant_in_a_nonlinear_target_leaves_its_residual_alone(data):
    bins, found = Bins.of(data.x.to_numpy(), None, 5), []
    for constant in (0, 100):
        target = nb.NonlinearFunctional(lambda d, h, c=constant: c + d.x * np.exp(h(d) / 3))
        run = fit(SIEVE, data, targets=[target], regularization=nb.Cutoff(2))._run
        found.append(secondary_residual(run, 0).in_bins(run, bins))
    assert np.all(found[0][1] > 0)
    assert_allclose(*found, rtol=1e-5)


@pytest.mark.parametrize(("inference", "word"), [("wald", "Wald"), ("textbook", "textbook")])
def test_every_report_names_the_kind_of_interval(data, inference, word):
    res, default = (fit(SIEVE, data, inference=kind) for kind in (inference, "default"))
    assert word in str(res.summary()).partition("coef")[0]
    assert word in nb.summary_table([default, res]).as_text()
    for ax in (res.plot_compare(), nb.plot_fits([res]), res.plot_curve(), res.plot_leave_one_out()):
        legend = ax.get_legend_handles_labels()[1]
        assert f"95% {word}" in " ".join([ax.get_xlabel(), *legend])
    labels = [label.get_text() for label in nb.plot_fits([default, res]).get_yticklabels()]
    assert [word in label for label in labels] == [False, True]


def test_a_path_of_several_fits_or_of_one(data):
    data = data.assign(**{f"x{h}": data.x * (1 + h) for h in range(3)})
    data["x2"] = 0.05 * data.z + data.q
    fits = {h: fit(f"y ~ w + [x{h} ~ z]", data) for h in (2, 0, 1)}
    fits[3] = fit("I(100 * y) ~ w + [x ~ z]", data)
    ax = nb.plot_fits(fits)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("horizon", "estimate, with 95% intervals")
    assert ax.lines[1].get_ydata().tolist() == [fits[h].params.iloc[-1] for h in range(4)]
    assert ax.get_ylim()[1] > fits[3].conf_int().loc["x", 1]
    assert nb.plot_fits(list(fits.values())).get_xlim()[1] > fits[3].conf_int().loc["x", 1]
    res = nb.OLS.from_formula("y ~ C(s, Treatment(1))", data).fit()
    ax = nb.plot_fits(res, at=[-2, 0, 1], reference=-1)
    assert ax.lines[2].get_ydata().tolist() == [res.params.iloc[1], 0, *res.params.iloc[2:]]
    with pytest.raises(nb.OptionError, match="different number"):
        nb.plot_fits(res, at=[0, 1])
