"""The points of a curve, as targets."""

import numpy as np
import pytest
from literal import LINEAR, SIEVE, fit
from numpy.testing import assert_allclose
from pytest import approx

import npiv_bilinear as nb

GRID = [1.5, -1.0, 0.2]
GROUPED = "y ~ w + g + [spline(x, df=2) + spline(x, df=2):g ~ spline(z, df=3) + spline(z, df=3):g]"
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}


def as_targets(at, against=None):
    """The levels and the slopes on GRID, written by hand."""

    def level(t):
        def m(d, h):
            other = 0 if against is None else h(d.assign(**{"x": t} | at | against))
            return h(d.assign(x=t, **at)) - other

        return m

    def slope(t):
        return lambda d, h: (level(t + 1e-5)(d, h) - level(t - 1e-5)(d, h)) / 2e-5

    return {f"{m.__name__} {t}": nb.Functional(m(t)) for m in (level, slope) for t in GRID}


def assert_is_params(table, res):
    assert_allclose([*table["estimate"], *table["derivative"]], res.params, rtol=1e-6)
    assert_allclose([*table["se"], *table["derivative_se"]], res.bse, rtol=1e-6)


@pytest.mark.parametrize(
    "formula",
    [
        LINEAR,
        SIEVE,
        "y ~ w + g + [spline(x, df=3) + x:w ~ spline(z, df=5) + z:w]",
        "y ~ w + [spline(x, df=2) + np.tanh(x * w) ~ spline(z, df=3) + z:w]",
        "y ~ [rbf(w.clip(0), x, df=5) ~ rbf(w.clip(0), z, df=8)]",
    ],
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"regularization": nb.Tikhonov(0.01), "assume_solvable": "both"},
        {"baseline": "linear", "weights": "weight"},
        CLUSTERED,
        {"cov_type": "nonrobust"},
    ],
)
def test_a_curve_is_a_row_of_targets(data, formula, options):
    res = fit(formula, data, targets=as_targets({}), **options)
    table, wald = res.curve("x", GRID), res.curve("x", GRID, method="wald")
    assert_is_params(table, res)
    assert_allclose(wald[["lower", "upper"]], res.conf_int(method="wald").iloc[:3], rtol=1e-6)
    assert (table["band_lower"] <= wald["band_lower"] + 1e-9).all()
    assert (table["band_lower"] <= table["lower"]).all()
    weights = data.weight if "weights" in options else None
    assert table["estimate"].loc[-1] == approx(
        np.average(res.predict(data.assign(x=-1)), weights=weights)
    )


@pytest.mark.parametrize(
    ("at", "against"),
    [
        ({"g": "b"}, None),
        ({"g": "b", "w": 1}, {"g": "c"}),
        ({}, {"g": "a"}),
        ({}, {"x": 0.0}),
        ({"g": "b"}, {"x": 0.0}),
    ],
)
@pytest.mark.parametrize("options", [{}, CLUSTERED | {"weights": "weight"}])
def test_groups_and_differences_are_targets_too(data, at, against, options):
    res = fit(GROUPED, data, targets=as_targets(at, against), **options)
    assert_is_params(res.curve("x", GRID, at=at, against=against), res)


def test_a_group_with_its_own_terms_has_the_curve_of_its_own_rows(data):
    terms = "spline(x, knots=[-1, 0, 1])", "spline(z, knots=[-1, -0.3, 0.3, 1])"
    both = "y ~ a + [{0} + {0}:a ~ {1} + {1}:a]".format(*terms)
    options = {"regularization": None, "cov_kwds": {"use_correction": False}}
    res, columns = fit(both, data, **options), ["estimate", "se", "derivative", "derivative_se"]
    alone = [
        fit("y ~ [{} ~ {}]".format(*terms), data[data.a == a], **options).curve("x", GRID)
        for a in (0, 1)
    ]
    assert_allclose(res.curve("x", GRID, at={"a": 1})[columns], alone[1][columns])
    gap = res.curve("x", GRID, at={"a": 1}, against={"a": 0})
    assert_allclose(gap["estimate"], alone[1]["estimate"] - alone[0]["estimate"])
    assert_allclose(gap["se"], np.hypot(alone[1]["se"], alone[0]["se"]))


def test_questions_that_the_formula_cannot_answer(data):
    res = fit("y ~ a + [spline(x) ~ spline(z)]", data)
    with pytest.raises(nb.IdentificationError, match="its assumption and not a finding"):
        res.curve("x", at={"a": 1}, against={"a": 0})
    with pytest.raises(nb.IdentificationError, match="'w' is in none of the terms"):
        res.curve("x", at={"w": 1})
    with pytest.raises(nb.OptionError, match="as grid="):
        res.curve("x", at={"x": 1})
    with pytest.raises(TypeError, match="must be a dict"):
        res.curve("x", at=["a"])


@pytest.mark.parametrize("question", [{}, {"against": {"x": 0}}, {"at": {"a": 1}}])
@pytest.mark.parametrize("options", [{}, CLUSTERED | {"weights": "weight"}])
def test_absorbed_effects_give_the_curve_of_their_dummies(data, question, options):
    brackets = "[spline(x, df=3) + x:a ~ spline(z, df=4) + z:a]"
    absorbed, dummies = (
        fit(formula, data, absorb=absorb, **options).curve("x", GRID, **question)
        for formula, absorb in (
            (f"y ~ w + a + {brackets}", ["year"]),
            (f"y ~ w + a + C(year) + {brackets}", None),
        )
    )
    assert_allclose(absorbed.iloc[:, :12], dummies.iloc[:, :12], rtol=1e-5)


@pytest.mark.parametrize("question", [{}, {"against": {"x": 0}}, {"at": {"a": 1}}])
@pytest.mark.parametrize("options", [{}, CLUSTERED | {"weights": "weight"}])
def test_two_absorbed_effects_do_too_without_leverage(data, question, options):
    brackets = "[spline(x, df=3) + x:a ~ spline(z, df=4) + z:a]"
    plain = {"cov_kwds": options.get("cov_kwds", {}) | {"use_correction": False}}
    absorbed, dummies = (
        fit(formula, data, absorb=absorb, inference="wald", **options | plain)
        for formula, absorb in (
            (f"y ~ w + a + {brackets}", ["year", "s"]),
            (f"y ~ w + a + C(year) + C(s) + {brackets}", None),
        )
    )
    tables = (res.curve("x", GRID, **question).iloc[:, :12] for res in (absorbed, dummies))
    assert_allclose(*tables, rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"cov_type": "nonrobust"}])
def test_the_level_under_absorb_has_the_dummies_error(data, options):
    absorbed = fit(SIEVE, data, absorb="year", **options).curve("x", GRID)
    dummies = fit(SIEVE.replace("w +", "w + C(year) +"), data, **options).curve("x", GRID)
    assert_allclose(absorbed[["estimate", "se"]], dummies[["estimate", "se"]], rtol=1e-6)


def test_a_level_that_the_effects_hide_is_not_given(data):
    data["big"] = 1 * (data.firm > 30)
    formula = "y ~ [spline(x, df=2) + spline(x, df=2):big ~ spline(z) + spline(z):big]"
    res = fit(formula, data, absorb="firm")
    gap = res.curve("x", GRID, at={"big": 1}, against={"big": 0})
    assert gap[["estimate", "se", "band_lower"]].isna().all(axis=None)
    assert gap[["derivative", "derivative_band_lower"]].notna().all(axis=None)
    assert res.curve("x", GRID, at={"big": 1}, against={"big": 1, "x": 0}).notna().all(axis=None)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1"])
@pytest.mark.parametrize(
    ("formula", "estimator"), [(SIEVE, "debiased"), ("y ~ w + [x ~ z + q]", "liml")]
)
def test_the_textbook_level_under_absorb_has_the_dummies_error(data, cov_type, formula, estimator):
    options = {"cov_type": cov_type, "weights": "weight", "estimator": estimator}
    absorbed = fit(formula, data, absorb="year", **options).curve("x", GRID)
    dummies = fit(formula.replace("w +", "w + C(year) +"), data, **options).curve("x", GRID)
    assert_allclose(absorbed[["estimate", "se"]], dummies[["estimate", "se"]], rtol=1e-6)
