"""Curves, their bands, and the choice of a sieve."""

import numpy as np
import pytest
from literal import LINEAR, SIEVE, assert_same, fit
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats

import npiv_bilinear as nb
from npiv_bilinear.curves.bands import choose_size

GRID = [-1.0, 0.2, 1.5]


@pytest.mark.parametrize(
    "formula", [LINEAR, SIEVE, "y ~ w + g + [spline(x, df=3) + x:w ~ spline(z, df=5) + z:w]"]
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"regularization": nb.Tikhonov(0.01), "assume_solvable": "both"},
        {"baseline": "linear", "weights": "weight"},
        {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}},
        {"cov_type": "nonrobust"},
    ],
)
def test_a_curve_is_a_row_of_targets(data, formula, options):
    def slope(t):
        return nb.Functional(
            lambda d, h: (h(d.assign(x=t + 1e-5)) - h(d.assign(x=t - 1e-5))) / 2e-5
        )

    targets = {f"at {t}": nb.Mean(at={"x": t}) for t in GRID} | {
        f"slope {t}": slope(t) for t in GRID
    }
    res = fit(formula, data, targets=targets, **options)
    table = res.curve("x", GRID)
    assert_allclose([*table["estimate"], *table["derivative"]], res.params, rtol=1e-7)
    assert_allclose([*table["se"], *table["derivative_se"]], res.bse, rtol=1e-7)
    assert_allclose(table[["lower", "upper"]], res.conf_int(method="wald").iloc[:3])
    weights = data.weight if "weights" in options else None
    assert table["estimate"].iloc[0] == approx(
        np.average(res.predict(data.assign(x=-1)), weights=weights)
    )


def test_the_band_of_a_whole_line_is_scheffes(data):
    grid = np.tan(np.linspace(-1.56, 1.56, 400))
    table = fit("y ~ [x ~ z]", data).curve("x", grid)
    assert_allclose(
        (table["band_upper"] - table["estimate"]) / table["se"],
        np.sqrt(stats.chi2.ppf(0.95, 2)),
        rtol=0.02,
    )
    assert_allclose(table["derivative_band_upper"], table["derivative_upper"], rtol=0.01)


def test_an_unidentified_curve_is_refused_or_marked():
    binary, latent = (nb.datasets.simulate(name).model() for name in ("no_secondary", "neither"))
    with pytest.raises(nb.IdentificationError, match="cannot identify a curve"):
        binary.fit().curve("x")
    for model in (binary, latent):
        with pytest.raises(nb.IdentificationError, match="cannot identify"):
            model.select_sieve()
    for regularization in ("auto", None):
        res = latent.fit(regularization=regularization)
        with pytest.warns(nb.PartialReachWarning, match="part of the curve"):
            assert res.curve("x")["partial"].mean() > 0.9
        ax = res.plot_curve()
        assert not ax.collections and "Not identified" in ax.get_title()


def test_a_selected_fit_is_that_of_its_formula():
    sample = nb.datasets.simulate("mildly_ill_posed", 20_000)
    res = sample.model().select_sieve()
    plain = fit(res.model.formula, sample.data, targets=[sample.design.target], regularization=None)
    assert_same(res, plain)
    assert f"bs(x, df={res.selection.size})" in res.model.formula and res.selection.size >= 6
    wide, narrow = res.curve("x"), plain.curve("x")
    assert_allclose(
        wide["band_upper"] - narrow["band_upper"], res.selection.allowance * narrow["se"]
    )
    assert not wide["partial"].any()


@pytest.mark.parametrize("design", ["smooth", "mildly_ill_posed"])
def test_bands_hold_the_whole_curve(design):
    """At a nominal 50% the band is still conservative, but it does miss."""
    held = {0.05: [], 0.5: []}
    for seed in range(60):
        sample = nb.datasets.simulate(design, 2000, seed)
        res = sample.model().select_sieve()
        for alpha, outcomes in held.items():
            table = res.curve("x", 30, alpha)
            truth = sample.design.curve(table.index.to_numpy())
            outcomes.append(np.all((table["band_lower"] < truth) & (truth < table["band_upper"])))
    assert np.mean(held[0.05]) >= 0.85 and 0.5 <= np.mean(held[0.5]) < 1


@pytest.mark.parametrize(
    ("levels", "size", "allowance"),
    [([0, 0, 0, 0], 4, 1), ([90, 0, 0, 0], 6, 1), ([0, 90, 180, 270], 6, 180 / 8)],
    ids=["the smallest will do", "it will not", "no size settles"],
)
def test_choice_of_size(levels, size, allowance):
    covariance = np.diag(np.array([1, 1.5, 4, 8]) ** 2)
    found = choose_size([3, 4, 5, 6], np.array(levels)[:, None], covariance, np.full(4, 20))
    assert (found.size, found.allowance) == (size, approx(allowance))


def test_selection_needs_one_sieve(data):
    with pytest.raises(nb.OptionError, match="endogenous sieve"):
        nb.NPIV.from_formula(LINEAR, data).select_sieve()
    with pytest.raises(nb.OptionError, match="Name the variable"):
        nb.datasets.simulate("two_splines").model().select_sieve()
    assert "bs(x2" in nb.datasets.simulate("two_splines").model().select_sieve("x2").model.formula
