"""The package against the paper's displayed equations, solved literally."""

import dataclasses
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from literal import (
    LINEAR,
    PLAIN,
    SIEVE,
    assert_same,
    errors,
    fit,
    learn,
    matrix,
    polynomial_problem,
    score,
    two_stage,
)
from numpy.testing import assert_allclose
from pytest import approx

import npiv_bilinear as nb
from npiv_bilinear.blocks import Block
from npiv_bilinear.estimators.debiased import Nuisances
from npiv_bilinear.linalg.spaces import RightHandSide

FILTERS = [
    None,
    nb.Cutoff(2),
    nb.Tikhonov(0.05),
    nb.Tikhonov(0.05, iterations=3, riesz_penalty=0.2),
]


@pytest.mark.parametrize("sizes", [(3, 4), (4, 2)])
@pytest.mark.parametrize(("riesz", "iterations"), [(0.05, 1), (0.3, 1), (0.3, 3)])
def test_saddle_points(data, sizes, riesz, iterations):
    part = phi, psi, m, _ = polynomial_problem(data, *sizes)
    expected = learn([part] * 3, 0.05, riesz, iterations)
    res = nb.NPIV(data.y, phi, psi, targets=[m]).fit(
        regularization=nb.Tikhonov(0.05, iterations, riesz)
    )
    names = ["primary", "secondary", "primary_riesz", "secondary_riesz"]
    names += ["primary_residual", "secondary_residual"]
    for name, basis, coefficients in zip(
        names, [phi, psi, phi, psi, psi, phi], expected, strict=True
    ):
        assert_allclose(
            np.ravel(getattr(res.nuisances, name)(basis)), basis @ coefficients, atol=1e-9
        )
    assert res.params.iloc[0] == approx(score(part, expected).mean(), rel=1e-9)
    assert res.compare().loc[("target1", "plugin"), "estimate"] == approx(np.mean(m @ expected[0]))


@pytest.mark.parametrize(
    ("assumed", "zeroed"), [("primary", [4]), ("secondary", [5]), ("both", [4, 5])]
)
def test_assuming_a_solution_shortens_the_score(data, assumed, zeroed):
    part = phi, psi, m, _ = polynomial_problem(data)
    nuisances = [n * (i not in zeroed) for i, n in enumerate(learn([part] * 3, 0.05, 0.3))]
    chi = score(part, nuisances)
    res = nb.NPIV(data.y, phi, psi, targets=[m]).fit(
        regularization=nb.Tikhonov(0.05, riesz_penalty=0.3), assume_solvable=assumed
    )
    assert res.params.iloc[0] == approx(chi.mean())
    assert_allclose(res.influence.iloc[:, 0], chi - chi.mean(), atol=1e-9)


def test_theorem_1_on_a_finite_population():
    rng = np.random.default_rng(1)
    # Given a binary class, x and z are independent: T has rank 2, and neither equation holds.
    joint = rng.dirichlet(np.ones(4), 2).T @ np.diag([0.4, 0.6]) @ rng.dirichlet(np.ones(5), 2)
    x, z = np.indices(joint.shape).reshape(2, -1)
    p, y, m = joint.ravel(), rng.normal(size=20), rng.normal(size=(20, 4))
    phi, psi, px, pz = np.eye(4)[x], np.eye(5)[z], joint.sum(1), joint.sum(0)
    forward, backward = joint.T / pz[:, None], joint / px[:, None]
    r, a = psi.T @ (p * y) / pz, m.T @ p / px
    inverse = np.linalg.pinv(joint.T / np.sqrt(np.outer(pz, px)), rcond=1e-10)
    h0 = inverse @ (np.sqrt(pz) * r) / np.sqrt(px)
    g0 = inverse.T @ (np.sqrt(px) * a) / np.sqrt(pz)
    r0, a0, truth = r - forward @ h0, a - backward @ g0, h0 @ joint @ g0
    assert min(pz @ r0**2, px @ a0**2) > 1e-3
    res = nb.NPIV(y, phi, psi, targets=[m], weights=p).fit(regularization=None)
    assert res.params.iloc[0] == approx(truth, rel=1e-10)

    h, riesz_h, a_perp = rng.normal(size=(3, 4))
    g, riesz_g, r_perp = rng.normal(size=(3, 5))
    bias = -pz @ (forward @ (h - h0) * (g - g0))
    bias += pz @ ((forward @ riesz_h - g) * (r_perp - r0))
    bias += px @ ((backward @ riesz_g - h) * (a_perp - a0))
    on_x, on_z, outcome = np.hsplit(np.eye(10), [4, 9])
    nuisances = Nuisances(
        on_x @ h,
        (on_z @ g)[:, None],
        (on_x @ riesz_h)[:, None],
        on_z @ riesz_g,
        on_z @ r_perp,
        (on_x @ a_perp)[:, None],
    )
    block = Block(np.column_stack([phi, psi, y]).T)
    equations = replace(res._run.equations, outcome=RightHandSide(function=outcome[:, 0]))
    chi = m @ h + sum(term(block)[0] for term in nuisances.score(equations))
    assert p @ chi - truth == approx(bias, rel=1e-10)


def test_linear_bases_give_two_stage_least_squares_with_lees_error(data):
    res = fit("y ~ w + g + [x + t ~ z + q + C(s)]", data, weights="weight", **PLAIN)
    x, z = matrix("g + w + x + t", data), matrix("g + w + z + q + C(s)", data)
    beta, influence = two_stage(data.y.to_numpy(), x, z, data.weight.to_numpy())
    assert res.params.index.tolist() == ["Intercept", "g[T.b]", "g[T.c]", "w", "x", "t"]
    assert_allclose(res.params, beta)
    assert_allclose(res.influence, influence, atol=1e-9)
    assert_allclose(res.bse, errors(influence))


@pytest.mark.parametrize("baseline", [None, "linear"])
@pytest.mark.parametrize("regularization", FILTERS)
@pytest.mark.parametrize(
    "formula",
    [
        SIEVE,
        "y ~ w + [spline(x, df=5) ~ spline(z, df=2) + q]",
        "y ~ w + [rbf(x, t, df=5) ~ rbf(z, q, df=6)]",
    ],
)
def test_influence_is_the_derivative_in_each_weight(data, formula, regularization, baseline):
    targets = [
        nb.AverageDerivative("x"),
        nb.Shift("x", 1, where=data.a == 1),
        nb.Coefficient("w"),
        nb.Mean(),
    ]
    options = {"targets": targets, "regularization": regularization, "baseline": baseline}
    influence = fit(formula, data, weights="weight", **options).influence
    direction = np.random.default_rng(0).normal(size=len(data))
    up, down = (
        fit(formula, data, weights=data.weight * np.exp(step * direction), **options).params
        for step in (1e-5, -1e-5)
    )
    assert_allclose(direction @ influence, len(data) * (up - down) / 2e-5, rtol=2e-5, atol=1e-6)
    assert_allclose(influence.sum(), 0, atol=1e-8)


def test_automatic_penalty_spares_the_linear_directions(data):
    res = fit(SIEVE, data, regularization=nb.Tikhonov())
    at_rank = [
        fit(SIEVE, data, regularization=nb.Cutoff(k)).params["slope(x)"] for k in range(1, 5)
    ]
    squares = res.diagnostics.singular_values**2
    f = squares / (squares + (np.sqrt(4) + np.sqrt(6)) ** 2 / (len(data) - 2))
    f[0] = 1
    assert res.params["slope(x)"] == approx(np.diff(at_rank, prepend=0) @ (3 * f**2 - 2 * f**3))


@pytest.mark.parametrize("regularization", ["auto", nb.Cutoff(1), nb.Tikhonov(0.3)])
@pytest.mark.parametrize("sieve", ["spline(educ)", "bs(educ, df=5)", "rbf(educ, df=4)"])
def test_completion_returns_a_linear_truth(regularization, sieve):
    card = nb.datasets.load("card").eval("y = 0.1 * educ - 0.2 * black")
    formula = f"y ~ black + [{sieve} ~ nearc2 * nearc4]"
    completed = fit(formula, card, regularization=regularization, baseline="linear")
    assert completed.params.tolist() == approx([-0.2, 0.1], abs=1e-9)
    assert_allclose(completed.predict(card), card.y, atol=1e-9)
    assert abs(fit(formula, card, regularization=regularization).params["slope(educ)"] - 0.1) > 1e-4


@pytest.mark.parametrize("regularization", FILTERS)
def test_swapping_the_sides(data, regularization):
    def slope(frame, g):
        return g(frame.assign(x=frame.x + 1)) - g(frame)

    usual = fit(SIEVE, data, targets=[nb.Shift("x", 1)], regularization=regularization, **PLAIN)
    swapped = nb.NPIV.from_formula(
        "~ w + [spline(z, df=5) + q ~ spline(x, df=4)]",
        data,
        targets=[nb.Mean(weight="y")],
        outcome=nb.Functional(slope),
    ).fit(regularization=regularization, **PLAIN)
    assert_same(usual, swapped)
    if not isinstance(regularization, nb.Tikhonov):
        test = swapped.diagnostics.secondary.iloc[0]
        assert usual.diagnostics.primary.statistic == approx(test["statistic"])


def test_array_outcome_functional(data):
    phi, psi, m, outcome = polynomial_problem(data)
    options = {"regularization": nb.Cutoff(2), **PLAIN}
    usual = nb.NPIV(data.y, phi, psi, targets=[m]).fit(**options)
    assert_same(nb.NPIV(outcome, phi, psi, targets=[m]).fit(**options), usual)
    assert_same(nb.NPIV(m, psi, phi, targets=[outcome]).fit(**options), usual)


def test_array_columns_are_controls_then_endogenous(data):
    controls = pd.DataFrame({"const": 1.0, "w": data.w})
    arrays = nb.NPIV(data.y, data[["x"]], data[["z", "q"]], controls)
    formula = fit("y ~ w + [x ~ z + q]", data)
    assert_same(arrays.fit(), formula)
    assert_allclose(arrays.fit().predict(data.assign(const=1)), formula.fittedvalues)
    total = nb.NPIV(data.y, data.x, data[["z", "q"]], controls, targets={"sum": [0, 1, 1]}).fit()
    assert total.bse["sum"] == approx(formula.t_test("w + x").sd[0])


def test_too_few_instruments_give_the_least_norm_solution_on_request(data):
    model = nb.NPIV.from_formula("y ~ [x + t ~ z]", data)
    with pytest.raises(nb.IdentificationError, match="regularization=None"):
        model.fit()
    res, x = model.fit(regularization=None), matrix("x + t", data)
    # Of all solutions, the one of least norm is in the span of the regressions of Z on X.
    z = matrix("z", data)
    span = np.linalg.lstsq(x, z, rcond=None)[0]
    assert_allclose(res.params, span @ np.linalg.solve(z.T @ x @ span, z.T @ data.y))
    assert res.diagnostics.partial["t"]


@pytest.mark.parametrize("formula", [LINEAR, "y ~ [x ~ z]", SIEVE])
@pytest.mark.parametrize("problem", [field.name for field in dataclasses.fields(Nuisances)])
def test_the_default_fit_solves_each_of_the_six_problems(data, monkeypatch, formula, problem):
    def unsolved(*arguments):
        raise NotImplementedError(problem)

    monkeypatch.setattr(f"npiv_bilinear.estimators.debiased.solve_{problem}", unsolved)
    with pytest.raises(NotImplementedError, match=problem):
        fit(formula, data)


def test_with_nothing_cut_the_exact_error_is_that_of_the_score(data):
    part = phi, psi, m, _ = polynomial_problem(data)
    chi = score(part, learn([part] * 3, 1e-4, 1e-4, iterations=8))  # The limit of no penalty.
    res = nb.NPIV(data.y, phi, psi, targets=[m]).fit()
    assert_allclose(res.influence.iloc[:, 0], chi - chi.mean(), atol=1e-8)


@pytest.mark.parametrize("absorb", [None, "firm"])
def test_the_matrices_give_the_estimates(data, absorb):
    formula = "y ~ w + g + I(2 * w) + [spline(x, df=4) ~ spline(z, df=5) + q]"
    model = nb.NPIV.from_formula(formula, data, weights="weight", absorb=absorb)
    res, m = model.fit(regularization=nb.Cutoff(2)), model.matrices()
    assert m.X.index.equals(res.resid.index) and m.targets.index.equals(m.X.columns)
    assert m.controls == m.Z.columns[: len(m.controls)].tolist() and "I(2 * w)" not in m.controls
    root, k = np.sqrt(m.weights), len(m.controls) + 2
    (phi, upper), (psi, _) = (np.linalg.qr(basis.mul(root, axis=0)) for basis in (m.X, m.Z))
    u, sigma, vt = np.linalg.svd(psi.T @ phi)
    h = np.linalg.solve(upper, vt[:k].T @ (u[:, :k].T @ psi.T @ (root * m.y) / sigma[:k]))
    pd.testing.assert_series_equal(m.targets.T @ h, res.params)


@pytest.mark.parametrize(
    "options",
    [
        {"regularization": nb.Cutoff(1), "baseline": "linear"},
        {"regularization": nb.Cutoff(2), "assume_solvable": "both"},
        {"regularization": nb.Cutoff(2), "cov_type": "nonrobust"},
        {"regularization": nb.Tikhonov(0.03, 2, 0.2), "baseline": "linear"},
    ],
)
def test_the_path_passes_through_the_fit(data, options):
    res = fit(SIEVE, data, **options)
    path = res.regularization_path()
    own = path.loc[path.attrs["own"]]
    assert [own["estimate"], own["se"]] == approx([res.params["slope(x)"], res.bse["slope(x)"]])
