"""Changes to the data or the formula that must leave the results alone."""

import numpy as np
import pytest
from conftest import draw
from hypothesis import given, settings
from hypothesis import strategies as st
from literal import LINEAR, SIEVE, assert_same, fit, polynomial_problem
from numpy.testing import assert_allclose

import npiv_bilinear as nb
from npiv_bilinear.data.memory import BlockBuilder

few = settings(max_examples=20)
seeds = st.integers(0, 10_000)
formulas = st.sampled_from([LINEAR, SIEVE, "y ~ w + g + [bs(x, df=5) ~ rbf(z, q, df=7)]"])
filters = st.sampled_from(["auto", None, nb.Cutoff(1), nb.Tikhonov(), nb.Tikhonov(0.1, 2)])
scales = st.floats(-8, 8).map(lambda power: 10**power)
TARGETS = [nb.AverageDerivative("x"), nb.Coefficient("w")]


def assert_same_diagnostics(one, other, rtol=1e-6):
    one, other = one.diagnostics, other.diagnostics
    assert one.rank == other.rank
    assert_allclose(one.reach, other.reach, rtol=rtol)
    assert_allclose(one.primary.statistic, other.primary.statistic, rtol=rtol)
    assert_allclose(one.secondary.statistic, other.secondary.statistic, rtol=rtol)


@few
@given(seeds, formulas, filters)
def test_row_order(seed, formula, regularization):
    data, options = draw(200, seed), {"regularization": regularization, "weights": "weight"}
    one, other = (fit(formula, d, **options) for d in (data, data.sample(frac=1, random_state=1)))
    assert_same(one, other, 1e-6)
    assert_same_diagnostics(one, other)


@few
@given(seeds, formulas, filters, scales, scales, scales)
def test_units(seed, formula, regularization, of_x, of_z, of_y):
    data, options = draw(200, seed), {"regularization": regularization, "targets": TARGETS}
    scaled = data.assign(x=(data.x + 3) * of_x, z=(data.z - 5) * of_z, y=data.y * of_y)
    one, other = fit(formula, data, **options), fit(formula, scaled, **options)
    factor = np.array([of_y / of_x, of_y])
    assert_allclose(other.params / factor, one.params, rtol=1e-5)
    assert_allclose(other.bse / factor, one.bse, rtol=1e-5)
    assert_same_diagnostics(one, other, 1e-4)


@few
@given(
    seeds, filters.filter(lambda choice: choice not in ("auto", nb.Tikhonov())), st.integers(0, 3)
)
def test_reparametrised_or_redundant_basis(seed, regularization, spare):
    data, rng = draw(200, seed), np.random.default_rng(seed)
    phi, psi, m, _ = polynomial_problem(data)
    mix, other_mix = rng.normal(size=(3, 3 + spare)), rng.normal(size=(4, 4 + spare))
    one = nb.NPIV(data.y, phi, psi, targets=[m]).fit(regularization=regularization)
    other = nb.NPIV(data.y, phi @ mix, psi @ other_mix, targets=[m @ mix]).fit(
        regularization=regularization
    )
    assert_same(one, other, 1e-6)
    assert_same_diagnostics(one, other)


@few
@given(seeds, filters)
def test_redundant_terms(seed, regularization):
    data = draw(200, seed)
    padded = "y ~ w + [x + spline(x, df=4) + I(2 * x) ~ z + spline(z, df=5) + q + I(q - w)]"
    one, other = (
        fit(f, data, regularization=regularization, targets=TARGETS) for f in (SIEVE, padded)
    )
    assert_same(one, other, 1e-6)
    assert_same_diagnostics(one, other)


@few
@given(seeds, formulas, filters, scales)
def test_equal_weights(seed, formula, regularization, weight):
    data = draw(200, seed)
    one = fit(formula, data, regularization=regularization)
    other = fit(formula, data, regularization=regularization, weights=np.full(200, weight))
    assert_same(one, other, 1e-6)
    assert_same_diagnostics(one, other)


@few
@given(seeds, formulas, filters, st.floats(-1e4, 1e4), st.sampled_from([None, "linear"]))
def test_a_multiple_of_a_control_added_to_y(seed, formula, regularization, multiple, baseline):
    data = draw(200, seed)
    options = {"regularization": regularization, "targets": TARGETS, "baseline": baseline}
    one = fit(formula, data, **options)
    other = fit(formula, data.assign(y=data.y + multiple * data.w), **options)
    assert_allclose(other.params - [0, multiple], one.params, rtol=1e-6)
    assert_allclose(other.bse, one.bse, rtol=1e-6)


@pytest.mark.parametrize("n", [400, 40_000])
@pytest.mark.parametrize("formula", [LINEAR, SIEVE, "y ~ w + a + [x + x:a ~ z + q + z:a]"])
@pytest.mark.parametrize("change", ["x = x + 1e8", "y = y + 1e6", "z = z + 1e8", "w = w + 1e8"])
def test_large_offsets(n, formula, change):
    data = draw(n).sort_values("x")
    one, other = (fit(formula, d, targets=TARGETS) for d in (data, data.eval(change)))
    assert_same(one, other, 1e-6)
    assert_allclose(other.compare(), one.compare(), rtol=1e-5)


def test_a_year_and_its_powers(data):
    formula = "y ~ w + (year + I(year**2) + I(year**3)) * C(firm % 9) + [x ~ z + q]"
    centred = data.assign(year=data.year - 2005)
    assert_same(fit(formula, data), fit(formula, centred), 1e-6, ["x", "w"])


def test_whole_weights_repeat_rows(data):
    counts = data.s + 1
    formula = "y ~ w + [poly(x, 3) ~ poly(z, 4)]"
    weighted = fit(formula, data, weights=counts, regularization=nb.Cutoff(2))
    repeated = fit(formula, data.loc[data.index.repeat(counts)], regularization=nb.Cutoff(2))
    assert_allclose(weighted.params, repeated.params)


@pytest.mark.parametrize(("room", "kept"), [(0, 0), (2_000_000, 1)])
def test_a_basis_too_large_to_keep(monkeypatch, room, kept):
    data = draw(30_000)
    whole = fit(SIEVE, data)
    monkeypatch.setattr("npiv_bilinear.data.memory._COSTLY_BYTES", room)
    partly = fit(SIEVE, data)
    assert len(partly._run.problem.source._kept.blocks) == kept
    assert_same(whole, partly, 1e-12)
    assert_allclose(partly.compare(), whole.compare(), rtol=1e-12)


@pytest.mark.parametrize("formula", [LINEAR, SIEVE])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "year"]}},
        {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}},
    ],
)
def test_the_size_of_a_block_changes_nothing(data, formula, options, monkeypatch):
    whole = fit(formula, data, weights="weight", **options)
    expected = str(whole.summary())
    monkeypatch.setattr(BlockBuilder, "block_rows", 133)
    split = fit(formula, data, weights="weight", **options)
    assert_allclose(split.conf_int(), whole.conf_int())
    assert str(split.summary()) == expected


@pytest.mark.parametrize("formula", [LINEAR, SIEVE])
@pytest.mark.parametrize("groups", ["year", ["firm", "year"]])
def test_rows_sorted_by_cluster_give_the_same(formula, groups, monkeypatch):
    """Their sums are taken run by run, and a run may span blocks."""
    data, options = draw(1500), {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    monkeypatch.setattr(BlockBuilder, "block_rows", 133)
    scattered = fit(formula, data, weights="weight", **options)
    adjacent = fit(formula, data.sort_values("year"), weights="weight", **options)
    assert_allclose(adjacent.conf_int(), scattered.conf_int())
    assert str(adjacent.summary()) == str(scattered.summary())


def test_the_order_of_terms_changes_nothing_in_a_model_of_plain_columns():
    """Such a model reads its copy of the data in place, if the columns stand in its own order."""
    data = draw(20_000).astype({"a": float, "s": float})
    expected = fit("y ~ w + a + [x ~ z + q + s]", data.astype({"a": int}))
    for formula in ("y ~ w + a + [x ~ z + q + s]", "y ~ [x ~ s + z + q] + a + w"):
        assert_same(fit(formula, data), expected, names=["x", "w", "a"])
    assert_same(
        fit("y ~ w + w:a + a + [x ~ z]", data),
        fit("y ~ w + I(w * a) + a + [x ~ z]", data),
        names=["x"],
    )
