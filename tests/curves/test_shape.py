"""Curves of a known shape."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from test_bands import FORMULA, draw, holds

import npiv_bilinear as nb
from npiv_bilinear.curves.shape import SHAPES

TRUTHS = {
    "increasing": lambda x: np.maximum(x, 0) ** 2 / 2,
    "decreasing": lambda x: 0 * x,
    "convex": lambda x: x,
    "concave": lambda x: -np.abs(x) / 2,
}


@pytest.mark.parametrize("name", SHAPES)
def test_the_estimate_has_the_shape_and_the_band_still_holds(name):
    shape, errors, widths, held = SHAPES[name], [], [], []
    for seed in range(5):
        model = nb.NPIV.from_formula(FORMULA, draw(TRUTHS[name], 0.7, 1000, seed))
        res = model.select_sieve(shape=name)
        table, free = res.curve("x", 30), model.select_sieve().curve("x", 30)
        assert np.diff(shape.sign * table["estimate"], shape.order).min() > -1e-9
        assert np.diff(shape.sign * table["derivative"], shape.order - 1).min() > -1e-9
        assert_allclose(table["unrestricted"], free["estimate"])
        ends = table[["band_lower", "lower", "estimate", "upper", "band_upper"]]
        assert np.diff(ends).min() >= 0 and not res.selection.shape_rejected
        truth = TRUTHS[name](table.index.to_numpy())
        held.append(holds(table, TRUTHS[name]) >= holds(free, TRUTHS[name]))
        errors.append([np.mean((t["estimate"] - truth) ** 2) for t in (table, free)])
        widths.append([np.mean(t["band_upper"] - t["band_lower"]) for t in (table, free)])
    assert all(held) and np.less(*np.mean(errors, axis=0)) and np.less(*np.mean(widths, axis=0))


def test_the_estimate_is_restricted_two_stage_least_squares():
    data = draw(lambda x: np.abs(x + 1), 0.8)
    data["w"] = np.random.default_rng(1).normal(data.z / 2)
    res = nb.NPIV.from_formula("y ~ w + [spline(x) ~ spline(z)]", data).select_sieve(
        shape="increasing"
    )
    m, grid = res.model.matrices(), np.linspace(data.x.min(), data.x.max(), 200)
    knots = np.quantile(data.x, np.linspace(0.01, 0.99, res.selection.size + 1))

    def rows(x):
        return np.column_stack([1 + 0 * x, data.w.mean() + 0 * x, nb.spline(x, knots=knots)])

    fitted, steps = np.linalg.qr(m.Z)[0].T @ np.c_[m.X, m.y], rows(grid + 1e-4) - rows(grid - 1e-4)
    best = optimize.minimize(
        lambda b: np.mean((fitted[:, -1] - fitted[:, :-1] @ b) ** 2),
        np.zeros(m.X.shape[1]),
        constraints={"type": "ineq", "fun": lambda b: 5e3 * steps @ b},
        tol=1e-12,
    )
    table = res.curve("x", grid)
    assert np.abs(table["estimate"] - table["unrestricted"]).max() > 0.01
    assert_allclose(table["estimate"], rows(grid) @ best.x, atol=1e-3)


@pytest.mark.parametrize("name", SHAPES)
def test_the_tightened_band_is_that_of_a_linear_programme(name):
    rng, shape = np.random.default_rng(0), SHAPES[name]
    x = np.sort(rng.uniform(0, 1, 8))
    band = shape.sign * x**shape.order + rng.uniform(0.01, 0.5, (2, 8)) * [[-1], [1]]
    slopes = np.diff(np.eye(8), axis=0) / np.diff(x)[:, None]
    rows = -shape.sign * np.diff(slopes, shape.order - 1, axis=0)
    exact = [
        [s * optimize.linprog(s * e, rows, 0 * rows[:, 0], bounds=band.T).fun for e in np.eye(8)]
        for s in (1, -1)
    ]
    assert_allclose(shape.tightened(band, x, False), exact, atol=1e-9)


@pytest.mark.parametrize("name", ["increasing", "decreasing", "concave"])
def test_the_data_can_reject_a_shape(name):
    model = nb.NPIV.from_formula(FORMULA, draw(np.square, 0.7))
    with pytest.warns(nb.ShapeWarning, match=f"reject that the curve in 'x' is {name}"):
        res = model.select_sieve(shape=name)
    assert res.selection.shape_rejected and holds(res.curve("x"), np.square)
    assert "The data reject that" in str(res.summary())
    assert "reject" in res.plot_curve().get_title()
    with pytest.raises(nb.OptionError, match="shape must be"):
        model.select_sieve(shape="monotone")


def test_each_group_has_the_shape_but_their_difference_need_not(data):
    formula = "y ~ w + a + [spline(x) + spline(x):a ~ spline(z) + spline(z):a]"
    res = nb.NPIV.from_formula(formula, data, absorb="g").select_sieve(shape="convex")
    sides = [res.curve("x", 9, at={"a": a})["estimate"] for a in (1, 0)]
    gap = res.curve("x", 9, at={"a": 1}, against={"a": 0})
    assert np.diff(sides, 2).min() > -1e-9
    assert_allclose(gap["estimate"], sides[0] - sides[1], atol=0.02)
    free = nb.NPIV.from_formula(formula, data, absorb="g").select_sieve()
    assert_allclose(
        gap["band_upper"], free.curve("x", 9, at={"a": 1}, against={"a": 0})["band_upper"]
    )


def test_a_solve_that_breaks_the_shape_is_refused(monkeypatch):
    model = nb.NPIV.from_formula(FORMULA, draw(lambda x: np.maximum(x, 0) ** 2, 0.7))
    monkeypatch.setattr("scipy.optimize.nnls", lambda system, *_, **__: [np.zeros(system.shape[1])])
    with pytest.raises(nb.IdentificationError, match="no curve of this shape"):
        model.select_sieve(shape="increasing").curve("x")
