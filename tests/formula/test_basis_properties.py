"""What every basis promises, on generated distributions."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import ndtr

import npiv_bilinear as nb
from npiv_bilinear import poly, rbf, spline  # noqa: F401 (formulas name them)

SHAPES = {
    "normal": lambda v: v,
    "crowded below a ceiling": lambda v: ndtr(2 * v + 1),
    "crowded at both ends": lambda v: ndtr(4 * v),
    "lognormal": lambda v: np.exp(1.5 * v),
    "censored": lambda v: np.clip(v, -0.2, 1.2),
    "heaped inside": lambda v: np.where(np.abs(v) < 0.8, 1e-9 * v, v),
    "counts": lambda v: np.floor(np.exp(v + 1)),
    "rounded": lambda v: np.round(v, 1).astype(np.float32).astype(float),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "basis",
    ["spline(c)", "spline(c, df=8)", "bs(c)", "poly(c, 3)", "rbf(c)", "cr(c, 4)", "cc(c, 4)"],
)
@settings(max_examples=8)
@example(seed=1085, rows=150, scale=1, offset=0)
@given(
    seed=st.integers(0, 10_000),
    rows=st.sampled_from([150, 1500]),
    scale=st.sampled_from([1, -1, 12**0.5, 1e-6, 1e6]),
    offset=st.sampled_from([0, -0.5, 100]),
)
def test_a_basis_fits_whatever_the_distribution(basis, shape, seed, rows, scale, offset):
    v, z, u = np.random.default_rng(seed).normal(size=(3, rows))
    c = scale * (SHAPES[shape](v) + offset)
    line = (c - c.mean()) / c.std()
    data = pd.DataFrame({"c": c, "z": z, "x": z + u, "y": 2 * (z + u) + line})
    formula, targets = f"y ~ {basis} + [x ~ z]", [nb.Coefficient("x")]
    res, turned = (
        nb.NPIV.from_formula(formula, d, targets=targets).fit() for d in (data, data[::-1])
    )
    fitted = res.fittedvalues
    assert np.isfinite(fitted).all()
    assert_allclose(turned.fittedvalues[::-1], fitted, atol=1e-5)
    assert_allclose(res.predict(data[:20]), fitted[:20], atol=1e-5)
    if not basis.startswith(("rbf", "cc")):  # The others span the line.
        assert_allclose(fitted, data.y, atol=1e-5)


@pytest.mark.parametrize("call", ["spline(w, df=4)", "poly(w, 3)", "rbf(w, df=4)"])
def test_patsy_must_be_able_to_remember_a_basis(data, call):
    with pytest.raises(patsy.PatsyError, match="bare name"):
        smf.ols(f"y ~ nb.{call}", data)
    for term in (call, "nb.spline(w, knots=[-1, 0, 1])"):
        ols = smf.ols(f"y ~ {term}", data).fit()
        assert_allclose(ols.predict(data[:50]), ols.fittedvalues[:50])
    assert_allclose(eval(f"nb.{call}", {"nb": nb, "w": data.w}), patsy.dmatrix(f"0 + {call}", data))
