"""The sieve bases."""

import numpy as np
import pandas as pd
import patsy
import pytest
from literal import assert_same, fit
from numpy.testing import assert_allclose
from pytest import approx

import npiv_bilinear as nb
from npiv_bilinear import poly, rbf, spline  # noqa: F401 (formulas name them)
from npiv_bilinear.bases.splines import BasisSpline

our_bs = patsy.stateful_transform(BasisSpline)


def columns(term, x):
    return np.asarray(patsy.dmatrix(f"0 + {term}", {"x": x}))


@pytest.mark.parametrize(
    "options",
    [
        "df=3",
        "df=7",
        "df=5, degree=1",
        "df=4, degree=0",
        "df=6, include_intercept=True",
        "knots=[-1, 0, 0, 1]",
        "df=5, lower_bound=-9, upper_bound=9",
    ],
)
def test_bs_equals_patsys_inside_the_range(data, options):
    assert_allclose(
        columns(f"our_bs(x, {options})", data.x),
        columns(f"patsy.bs(x, {options})", data.x),
        atol=1e-12,
    )


def test_spline_spans_the_natural_cubic_splines(data):
    knots = np.quantile(data.x, np.linspace(0.01, 0.99, 6))
    cubes = np.maximum(data.x.to_numpy()[:, None] - knots, 0) ** 3
    ratios = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    textbook = np.column_stack([np.ones(400), data.x, ratios[:, :-1] - ratios[:, -1:]])
    ours = np.column_stack([np.ones(400), columns("spline(x, df=5)", data.x)])
    assert ours.shape == textbook.shape
    assert_allclose(ours @ np.linalg.lstsq(ours, textbook, rcond=None)[0], textbook, atol=1e-10)


def test_automatic_sizes(data):
    text = str(
        fit(
            "y ~ spline(s) + [spline(x) ~ spline(z)]",
            data.sample(4000, replace=True, random_state=0),
        ).summary()
    )
    assert all(
        size in text for size in ("spline(x) (5 col", "spline(z) (8 col", "spline(s) (3 col")
    )


def test_poly_is_orthonormal(data):
    basis = np.column_stack([np.ones(400), columns("poly(x, 8)", data.x + 1e4)])
    assert_allclose(basis.T @ basis / 400, np.eye(9), atol=1e-9)
    slope = [nb.AverageDerivative("x")]
    by_hand = fit("y ~ [x + I(x**2) ~ z + I(z**2) + I(z**3)]", data, targets=slope)
    assert_same(fit("y ~ [poly(x, 2) ~ poly(z, 3)]", data, regularization=None), by_hand)


def test_rbf_with_every_landmark_reproduces_the_kernel():
    points = np.random.default_rng(0).normal(size=(30, 5)) * [1, 10, 100, 1, 1]
    variables = dict(zip("abcde", points.T, strict=True))
    features = np.asarray(patsy.dmatrix("0 + rbf(a, b, c, d, e, df=30)", variables))
    distances = np.linalg.norm((points[:, None] - points) / points.std(0), axis=2)
    kernel = np.exp(-((distances / np.median(distances[distances > 0])) ** 2) / 2)
    assert_allclose(features @ features.T, kernel, atol=1e-8)


@pytest.mark.parametrize("term", ["spline(x)", "bs(x, df=5)", "cr(x, df=4)"])
def test_splines_continue_linearly(data, term):
    res = fit(f"y ~ [{term} ~ spline(z, df=8)]", data, targets=[nb.Shift("x", 2)])
    for edge, way in ((data.x.max(), 1), (data.x.min(), -1)):
        points = edge + way * np.array([-1e-6, 0, 1, 50])
        slopes = np.diff(res.predict({"x": points})) / np.diff(points)
        assert_allclose(slopes, slopes[-1], rtol=1e-4)
    assert f"{np.mean(data.x + 2 > data.x.max()):.1%} of rows" in str(res.summary())


@pytest.mark.parametrize(
    "term",
    ["bs(educ, df=10)", "spline(educ, df=10)", "bs(educ, df=30)", "bs(educ, df=6, degree=1)"],
)
@pytest.mark.parametrize("step", [1e-5, 1e-7])
def test_tied_knots(term, step):
    def difference(d, h):
        return (h(d.assign(educ=d.educ + step)) - h(d.assign(educ=d.educ - step))) / (2 * step)

    targets = [nb.AverageDerivative("educ"), nb.Functional(difference)]
    formula = f"lwage ~ exper + [{term} ~ motheduc + fatheduc + huseduc]"
    slope, by_hand = fit(formula, nb.datasets.load("mroz"), targets=targets).params
    assert slope == approx(by_hand, rel=1e-4) and abs(slope) < 1


@pytest.mark.parametrize("sieve", ["spline(w)", "bs(w)", "cr(w, df=6)"])
@pytest.mark.parametrize("share", [0.14, 0.199, 0.28, 0.4, 0.5])
@pytest.mark.parametrize("where", ["bottom", "top", "middle"])
def test_a_mass_point(sieve, share, where):
    z, v, e, u = np.random.default_rng(0).normal(size=(4, 20_000))
    edge = np.quantile(np.abs(u) if where == "middle" else u, share)
    w = {
        "bottom": np.maximum(u - edge, 0),
        "top": -np.maximum(u, edge),
        "middle": np.sign(u) * np.maximum(np.abs(u) - edge, 0),
    }[where]
    data = pd.DataFrame({"y": z + 1.5 * v + w + e, "x": z + v, "z": z, "w": w})
    res = fit(f"y ~ {sieve} + [x ~ z]", data)
    assert res.bse["slope(w)"] < 0.5
    assert abs(res.params["slope(w)"] - 1) < 4 * res.bse["slope(w)"]


def test_a_mass_point_does_not_shrink_the_kernel():
    x = np.random.default_rng(0).normal(size=200)
    heaped = np.append(x, np.zeros(200))
    features = columns("rbf(x, df=201)", heaped)[:201]
    distances = np.abs(heaped[:201, None] - heaped[:201])
    kernel = np.exp(-((distances / np.median(distances[distances > 0])) ** 2) / 2)
    assert_allclose(features @ features.T, kernel, atol=1e-8)


@pytest.mark.parametrize("sieve", ["spline", "bs"])
def test_a_top_coded_variable(data, sieve):
    data = data.assign(y=np.minimum(data.x, 0.3))
    formula = f"y ~ [{sieve}(np.minimum(x, 0.3), df=6) ~ spline(z, df=9)]"
    res = fit(formula, data, regularization=None)
    assert_allclose(res.fittedvalues, data.y, atol=1e-9)
    assert res.params["slope(x)"] == approx(np.mean(data.x < 0.3))


@pytest.mark.parametrize("term", ["spline(w, df=10)", "bs(w, df=10)", "cr(w, df=6)"])
def test_a_heap_whose_values_differ_by_rounding(data, term):
    data["w"] = np.maximum(data.w, 0)
    blurred = data.assign(w=data.w + 1e-9 * data.weight)
    formula = f"y ~ {term} + [x ~ z]"
    assert_same(fit(formula, blurred), fit(formula, data), 1e-5)


@pytest.mark.parametrize("sieve", ["rbf(w)", "rbf(w, df=4)", "rbf(q, w, df=8)"])
@pytest.mark.parametrize("clip", [np.maximum, np.minimum])
def test_rbf_holds_a_line_where_an_end_is_a_mass_point(data, sieve, clip):
    data["w"] = clip(data.w, 0)
    res = fit(f"I(x + 3 * w) ~ {sieve} + [x ~ z]", data)
    assert res.params["slope(w)"] == approx(3, rel=1e-6)
