"""Generated formulas and frames give a result that a dense computation confirms, or our error."""

import numpy as np
import patsy
from conftest import draw
from hypothesis import example, given, settings
from hypothesis import strategies as st
from literal import PLAIN, errors, fit, two_stage
from numpy.testing import assert_allclose

import npiv_bilinear as nb
from npiv_bilinear.formula.matrix import stack

CONTROLS = [
    "w",
    "g",
    "C(s)",
    "a",
    "I(w**2)",
    "w:g",
    "a:C(s)",
    "g:C(s)",
    "center(year)",
    "I(w > 0)",
    "np.log(weight)",
    "I(2 * w)",
    "C(firm % 10)",
    "cr(w, df=3)",
    "x:a",
]
ENDOGENOUS = ["x", "t", "C(t)", "I(x**2)", "x:a", "x:g", "np.log(positive)", "np.log(x)", "w"]
INSTRUMENTS = ["z", "q", "I(z**2)", "z:g", "z:a", "C(q > 0)", "bs(z, df=4)", "C(q > 0):C(s)", "w"]
TYPES = {
    "a": ["int8", "float32", "Int64", "object"],
    "g": ["object", "string", "category"],
    "s": ["uint8", "int64[pyarrow]", "category"],
    "w": ["Float64", "object", "float64"],
}


def terms(pool, least, most):
    return st.lists(st.sampled_from(pool), min_size=least, max_size=most, unique=True)


def independent(columns):
    """The columns that are not combinations of earlier ones."""
    kept = []
    for i in range(columns.shape[1]):
        if np.linalg.matrix_rank(columns[:, [*kept, i]], 1e-8) > len(kept):
            kept.append(i)
    return kept


@settings(max_examples=250)
@given(
    st.sampled_from(["1", "1", "0"]),
    terms(CONTROLS, 0, 3),
    terms(ENDOGENOUS, 1, 2),
    terms(INSTRUMENTS, 1, 4),
    st.fixed_dictionaries({name: st.sampled_from(kinds) for name, kinds in TYPES.items()}),
    terms(["y", "x", "g", "z"], 0, 2),
    st.sampled_from([5, 40, 200, 200]),
    st.booleans(),
)
def test_formulas_and_frames(
    intercept, controls, endogenous, instruments, types, gaps, n, weighted
):
    data = draw(n, seed=n)
    for row, name in enumerate(gaps):
        data[name] = data[name].mask(data.index == row)
    shared, left, right = (
        " + ".join(side) for side in ([intercept, *controls], endogenous, instruments)
    )
    formula = f"y ~ {shared} + [{left} ~ {right}]"
    try:
        res = fit(
            formula,
            data.astype(types),
            weights="weight" if weighted else None,
            regularization=None,
            **PLAIN,
        )
    except nb.NPIVError as refusal:
        assert not isinstance(refusal, nb.OptionError)
        # These terms have a role on both sides, or are undefined; and five rows fit little.
        doubtful = {"x:a", "w", "np.log(x)"} & {*controls, *endogenous, *instruments}
        assert doubtful or n == 5 or isinstance(refusal, nb.IdentificationError)
        return
    assert str(res.summary()) and len(res.compare())
    used = data.dropna(
        subset=[
            name
            for name in gaps
            if name in patsy.eval.ast_names(f"y+{shared}+{left}+{right}".replace(":", "*"))
        ]
    )
    assert res.resid.index.equals(used.index)
    x, z = (patsy.dmatrix(f"{shared} + {side}", used) for side in (left, right))
    kept = independent(np.asarray(x))
    if np.linalg.matrix_rank(np.linalg.pinv(z, 1e-10) @ x, 1e-8) < len(kept):
        assert not res.diagnostics.secondary["df"].eq(0).any()
        return
    weights = used.weight.to_numpy() if weighted else None
    beta, influence = two_stage(used.y.to_numpy(), np.asarray(x)[:, kept], np.asarray(z), weights)
    assert_allclose(res.fittedvalues, np.asarray(x)[:, kept] @ beta, atol=1e-5, rtol=1e-5)
    if len(kept) == x.shape[1]:
        names = dict(zip(x.design_info.column_names, errors(influence), strict=True))
        known = [name for name in res.bse.index if not name.startswith("slope(")]
        assert_allclose(res.bse[known], [names[name] for name in known], rtol=1e-5, atol=1e-8)


FACTORS = [
    *("w", "a", "g", "C(s)", "I(w > 0)", "C(year // 10, Sum)", "C(g, Helmert)", "np.log(weight)"),
    *("center(year)", "standardize(q)", "bs(w, df=4)", "cr(q, df=3)", "w.rank()", "I(a * s + 1)"),
    *("C(s, Treatment(2))", "g.str.upper()", "np.where(w > 0, q, 0)", "I(q - q.mean())"),
]
products = terms(FACTORS, 1, 2).flatmap(
    lambda factors: st.sampled_from([":", " * ", " / "]).map(lambda sign: sign.join(factors))
)


@settings(max_examples=150)
@given(st.sampled_from(["1", "0"]), st.lists(products, max_size=3), st.sampled_from(["x", "x:g"]))
def test_the_matrices_are_patsys(intercept, controls, endogenous):
    data, shared = draw(600), " + ".join([intercept, *controls])
    instruments = endogenous.replace("x", "z")
    formula = f"y ~ {shared} + [{endogenous} ~ {instruments}]"
    built = nb.NPIV.from_formula(formula, data, targets=[nb.Mean()])
    design, rows = built._problem.design, built._specification.sample.data
    for subterms, own in ((design.ordered, endogenous), (design.instrument_side, instruments)):
        names = [name for subterm in subterms for name in subterm.names]
        expected = patsy.dmatrix(f"{shared} + {own}", data, return_type="dataframe")
        assert sorted(names) == sorted(expected.columns)
        assert own == instruments or names == expected.columns.tolist()
        assert_allclose(stack(subterms, rows).T, expected[names], atol=1e-9)


PIECES = [
    *"yxzwg~~[[]]++-*:/()()01 \n'\",.^|=#\\é",
    "**",
    "C(",
    "Q(",
    "I(",
    "spline(",
    "np.log(",
    "df=",
    " ~ [x ~ z]",
]
scraps = st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text(max_size=12)


@settings(max_examples=400)
@given(scraps, st.integers(0, 19), st.integers(0, 4))
@example("", 0, 19)
@example(" ", 5, 0)
@example("**²", 5, 0)
@example(",None", 1, 0)
@example("'''f'", 12, 4)
def test_any_text_gives_a_fit_or_our_error(scrap, start, length):
    formula = "y ~ w + [x ~ z + q]"
    text = formula[:start] + scrap + formula[start + length :]
    try:
        assert np.isfinite(fit(text, draw(60)).params).all()
    except nb.NPIVError:
        assert text.split() != formula.split()
