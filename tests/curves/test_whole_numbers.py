"""Regressors such as years of schooling."""

import numpy as np
from literal import fit
from numpy.testing import assert_allclose
from pytest import approx

import npiv_bilinear as nb

CARD = nb.datasets.load("card")


def test_the_grid_is_the_values_that_occur():
    res = fit("lwage ~ [spline(educ) ~ nearc4]", CARD[CARD.educ != 15])
    assert res.curve("educ").index.tolist() == [9, 10, 11, 12, 13, 14, 16, 17, 18]
    assert len(res.curve("educ", 7)) == 7


def test_the_weights_are_those_of_angrist_and_imbens():
    data = CARD[CARD.educ != 15]
    res = fit("lwage ~ [educ ~ nearc4]", data)
    table, (far, near) = (
        res.implied_weights("educ"),
        (own.educ for _, own in data.groupby("nearc4")),
    )
    moved = [(near >= years).mean() - (far >= years).mean() for years in table.index]
    assert_allclose(table["weight"], np.divide(moved, near.mean() - far.mean()), atol=1e-12)
    assert table.loc[16, "start"] == 14
    assert_allclose((table.index - table["start"]) @ table[["weight", "density"]], 1)
    assert_allclose(res.plot_implied_weights().patches[1].get_data().values, table["weight"])


def test_an_estimate_is_the_weighted_sum_of_the_true_steps():
    data = CARD.assign(y=np.sqrt(CARD.educ) + (CARD.educ >= 12) + CARD.exper / 9)
    res = fit("y ~ exper + [spline(educ) ~ nearc4 + nearc2]", data, weights="weight")
    table = res.implied_weights("educ")
    steps = np.sqrt(table.index) - np.sqrt(table["start"]) + (table.index == 12)
    assert table["weight"] @ steps == approx(res.params["slope(educ)"])


def test_dummies_have_a_curve_and_no_derivative(data):
    data["years"] = np.digitize(data.x, [-0.5, 0.5])
    res = fit("y ~ [C(years) ~ z + q]", data)
    table = res.curve("years", against={"years": 0})
    assert_allclose(table["estimate"], [0, *res.params.iloc[1:]], atol=1e-12)
    assert_allclose(table["se"].iloc[1:], res.bse.iloc[1:])
    assert table["derivative"].isna().all()
