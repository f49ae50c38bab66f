"""A term gives what the same pandas expression gives as a column made beforehand."""

import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import draw
from hypothesis import given, settings
from hypothesis import strategies as st
from literal import PLAIN, assert_same, fit
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats

import npiv_bilinear as nb

ROWS = 120
SCOPE = {"np": np, "pd": pd, "stats": stats, "I": lambda value: value}


def model(term, data, scope=SCOPE, **options):
    names = {"nb": nb, "formula": f"y ~ {term} + [x ~ z]", "data": data, "options": options}
    return eval("nb.NPIV.from_formula(formula, data, **options)", scope | names)


def column(term, data, scope=SCOPE):
    return eval(term, dict(scope), dict(data.items()))


def assert_as_column(res, values, data, **options):
    expected = fit("y ~ c + [x ~ z]", data.assign(c=values), **options)
    assert res.resid.index.equals(expected.resid.index)
    assert_allclose(res.params, expected.params, rtol=1e-7, atol=1e-10)


NUMBERS = ["I(c * w)", "I(c**2)", "np.sqrt(c + 1)", "c.clip(2, 6)", "c.astype(float)", "I(c % 3)"]
WHOLE = ["c.astype('Int64').astype(str).str.endswith('1')", "c.isin([1, 2])", "I(c * 100 * c)"]
TEXT = ["I(c == 'b')", "c.str.upper()", "c.isin(['a', 'c'])", "c.str.len()", "c.str[0]"]
DATES = ["c.dt.month", "c.dt.day_name()", "I(c > c.dropna().iloc[0])", "I((c - c.min()).dt.days)"]
# For each kind of column: its values, the types to store them in, row-wise terms, and a filler.
KINDS = {
    "whole": (
        np.arange(12),
        ["int8", "uint8", "int64", "Int16", "UInt64", "int32[pyarrow]", "object", "float32"],
        [*NUMBERS, *WHOLE],
        "3",
    ),
    "real": (
        np.arange(12) * 0.7,
        ["float64", "Float64", "double[pyarrow]", "object"],
        [*NUMBERS, "I(c > 2)", "stats.norm.cdf(c / 4)", "pd.cut(c, [-1, 2, 5, 9])"],
        "0.5",
    ),
    "long": (
        10**18 + np.arange(12),
        ["int64", "Int64", "uint64", "int64[pyarrow]", "object"],
        ["I(c % 5)", "I(c - 10**18)", "I(c == 10**18 + 1)"],
        "10**18",
    ),
    "boolean": (
        np.array([False, True]),
        ["bool", "boolean", "bool[pyarrow]", "object"],
        ["I(c * w)", "c.astype(int)", "np.where(c, w, q)"],
        "False",
    ),
    "text": (
        np.array(["a", "b", "cc", "c"]),
        ["str", "object", "string", "string[pyarrow]", "category"],
        TEXT,
        "'a'",
    ),
    "date": (
        pd.date_range("2020", periods=12, freq="37D"),
        ["datetime64[s]", "datetime64[ns]", "timestamp[ms][pyarrow]"],
        DATES,
        "pd.Timestamp('2020-05-05')",
    ),
}
CLEAN = {"whole": "int64", "real": float, "long": "int64", "boolean": bool, "text": "str"}
INDEXES = {
    "default": pd.RangeIndex(ROWS),
    "shuffled": pd.Index(np.random.default_rng(0).permutation(ROWS)),
    "repeated": pd.Index(np.arange(ROWS) // 3),
    "panel": pd.MultiIndex.from_product([range(ROWS // 4), range(4)], names=["unit", "period"]),
}


@st.composite
def columns(draw_from):
    """A kind, a frame with a clean column c of it, and c as stored, with gaps where it can."""
    kind = draw_from(st.sampled_from(list(KINDS)))
    values, types, _, _ = KINDS[kind]
    rng = np.random.default_rng(draw_from(st.integers(0, 1000)))
    data = draw(ROWS).assign(c=values[rng.integers(len(values), size=ROWS)])
    dtype = draw_from(st.sampled_from(types))
    stored = data.c.astype(dtype)
    if dtype not in ("int8", "uint8", "int64", "uint64", "bool") and draw_from(st.booleans()):
        stored = stored.mask(rng.random(ROWS) < 0.15)
    index = INDEXES[draw_from(st.sampled_from(list(INDEXES)))]
    return kind, data.set_axis(index), stored.set_axis(index)


@settings(max_examples=200)
@given(columns(), st.data())
def test_a_row_wise_term_drops_the_rows_of_its_gaps(drawn, choices):
    kind, data, stored = drawn
    term = choices.draw(st.sampled_from(KINDS[kind][2]))
    res, clean = model(term, data.assign(c=stored)).fit(), data[stored.notna()]
    assert_as_column(res, column(term, clean), clean)
    predicted = res.predict(data.assign(c=stored)[::-1])[::-1]
    assert predicted.isna().tolist() == stored.isna().tolist()
    assert_allclose(predicted.dropna(), res.fittedvalues)
    assert_allclose(res.predict(clean[-1:]), res.fittedvalues[-1:])


@settings(max_examples=150)
@given(columns(), st.data())
def test_a_term_that_fills_gaps_or_reads_other_rows(drawn, choices):
    kind, data, stored = drawn
    filler = KINDS[kind][3]
    terms = [f"c.fillna({filler})", f"c.where(c.notna(), {filler})", "c.ffill()", "c.shift(2)"]
    terms += ["c.groupby(s).shift(-1)"]
    if data.index.is_unique:  # pandas 2.1 fails on labels that repeat.
        terms += ["c.combine_first(c.bfill())"]
    term = choices.draw(st.sampled_from(terms))
    data = data.assign(c=stored)
    if kind == "long" and "shift" in term:
        data["c"] = stored.astype("Int64")  # pandas makes floats of plain ones, which is refused.
    # The default error of a level with one row is infinite.
    res = model(f"C({term})", data).fit(**PLAIN)
    expected = fit("y ~ C(c) + [x ~ z]", data.assign(c=column(term, data)), **PLAIN)
    assert res.resid.index.equals(expected.resid.index)
    assert_same(res, expected)


@pytest.fixture
def panel():
    data = draw().assign(unit=np.arange(400) // 8, period=np.arange(400) % 8)
    data["v"] = data.w.mask(data.index % 11 == 0)
    return data.set_axis(np.random.default_rng(0).permutation(400) + 5)


def sorted_lag(w, unit, period):
    return w.iloc[np.lexsort([period, unit])].groupby(unit).shift(1)


@pytest.mark.parametrize(
    "term",
    [
        "v.fillna(v.mean())",
        "v.fillna(v.groupby(g).transform('median'))",
        "v.interpolate()",
        "v.add(q, fill_value=0)",
        "v.replace(np.nan, 0)",
        "np.where(a == 1, v, 0)",
        "np.fmax(v, q)",
        "np.isnan(v)",
        "I(v.isna() | (v > 0))",
        "pd.concat([v, q], axis=1).mean(axis=1)",
        "np.where(w > 0, np.log(w.abs()), 0)",
        "w.where(w < w.quantile(0.9))",
        "w.clip(*w.quantile([0.1, 0.9]))",
        "w.groupby([unit, a]).transform('sum')",
        "firm.map(w.groupby(firm).mean())",
        "g.astype('category').cat.codes",
        "pd.factorize(g)[0]",
        "I(w / w.values.std())",
        "I(w.index % 5)",
        "w.sort_index().groupby(unit).shift(1)",
        "np.exp(v.sort_index()).diff()",
        "w.sort_values().cumsum()",
        "w[::-1].abs().cumsum()",
    ],
)
def test_idioms_of_pandas(panel, term):
    assert_as_column(model(term, panel).fit(), column(term, panel), panel)


@pytest.mark.parametrize(
    "term",
    [
        "w.groupby(unit).shift(1)",
        "v.groupby(unit).ffill()",
        "w.groupby(unit).cumsum()",
        "w.groupby(unit).expanding().mean().droplevel(0)",
        "w.groupby(unit).rolling(2).mean().values",
        "np.cumsum(w)",
        "I(w - unit.map(w.groupby(unit).first()))",
        "sorted_lag(w, unit, period)",
    ],
)
@pytest.mark.parametrize("periods", [[5], [1, 3, 4]])
def test_a_lag_is_taken_before_the_subset(panel, term, periods):
    scope, keep = SCOPE | {"sorted_lag": sorted_lag}, panel.period.isin(periods)
    panel.loc[panel.index[4::24], "y"] = np.nan
    res = model(term, panel, scope, subset=keep).fit()
    assert_as_column(res, column(term, panel, scope), panel, subset=keep)


@pytest.mark.parametrize(
    "term",
    [
        "v.rank()",
        "I(v - np.median(v))",
        "stats.zscore(v)",
        "v.groupby(g).transform('mean').add(v)",
        "pd.qcut(v, 4)",
    ],
)
def test_ranks_and_means_are_those_of_the_fit(panel, term):
    panel["y"], keep = panel.y.mask(panel.s == 0), panel.period > 2
    rows = panel[keep].dropna()
    assert_as_column(model(term, panel, subset=keep).fit(), column(term, rows), rows)


def test_a_rank_of_a_lag(panel):
    keep, lag = panel.period % 2 == 1, panel.w.groupby(panel.unit).shift(1)
    res = model("w.groupby(unit).shift(1).rank()", panel, subset=keep).fit()
    assert_as_column(res, lag[keep].rank(), panel[keep])


def test_a_subset_may_leave_out_the_rows_on_which_code_fails(panel):
    panel["text"] = panel.w.astype(str).mask(panel.a == 0, "n/a")
    keep = panel.a == 1
    res = model("pd.to_numeric(text)", panel, subset=keep).fit()
    assert_as_column(res, panel.w, panel, subset=keep)
    with pytest.raises(nb.FormulaError, match="n/a"):
        model("pd.to_numeric(text).shift(1)", panel, subset=keep)


@pytest.mark.parametrize(
    "term",
    ["I(year**6 / 1e18)", "sixth(year)", "np.power(year, 6)", "I(year**-1)", "I(70**s * year**5)"],
)
def test_integers_never_wrap(data, term):
    scope = SCOPE | {"sixth": lambda year: year**6 / 1e18}
    res = model(term, data.astype({"year": "int16"}), scope).fit()
    assert_as_column(res, column(term, data.astype({"year": float}), scope), data)


@pytest.mark.parametrize(
    "term", ["I(c >= 0.7)", "I(c == 0.1)", "c.between(0.1, 0.3)", "c.isin([0.2])"]
)
def test_a_threshold_on_a_column_in_single_precision(data, term):
    data["c"] = data.w.round(1)
    assert_as_column(model(term, data.astype({"c": "float32"})).fit(), column(term, data), data)


@pytest.mark.parametrize("term", ["I(np.log(w) > 0)", "np.log(w).rank()", "np.sqrt(w).shift(1)"])
def test_what_is_undefined_is_not_taken_for_missing(data, term):
    with pytest.raises(nb.DataError, match="undefined"):
        model(term, data)


@pytest.mark.parametrize(
    "function",
    [
        lambda s, firm: s - s.min(),
        lambda s, firm: 1.0 * (s > s.median()),
        lambda s, firm: s.groupby(firm).transform("mean"),
    ],
)
def test_a_function_that_hides_its_dependence_on_other_rows(data, function):
    res = model("f(s, firm)", data.assign(firm=data.index), {"f": function}).fit()
    with pytest.raises(nb.DataError, match="other rows"):
        res.predict(data)


def test_new_rows_take_the_types_of_the_fit(data):
    data["grade"] = pd.Categorical.from_codes(data.s, ["low", "mid", "high", "top"], ordered=True)
    data["date"] = pd.Timestamp("2020") + pd.to_timedelta(data.firm, "D")
    terms = "grade.cat.codes + I(grade > 'mid') + I((date - date.min()).dt.days)"
    res = model(f"{terms} + year.astype(str).str.endswith('0')", data).fit()
    res.remove_data()
    rows = data[data.firm > 30]
    new = rows.astype({"grade": str, "date": str, "year": float})
    expected = model(f"{terms} + I(year % 10 == 0)", data).fit().fittedvalues[rows.index]
    assert_allclose(pickle.loads(pickle.dumps(res)).predict(new), expected)
    assert_allclose(res.predict(new.astype({"grade": "category"})), expected)
    with pytest.raises(nb.DataError, match="no level 'best'"):
        res.predict(new.assign(grade="best"))


def test_a_term_sees_the_blanks_in_a_label(data):
    padded = data.assign(g=data.g + " ")
    targets = [nb.Contrast({"g": "b"}, {"g": "a"})]
    res = model("I(g == 'b ')", padded, targets=targets).fit()
    assert res.params.iloc[0] == approx(model("I(g == 'b')", data).fit().params.iloc[1])
    for frame in (padded, data.assign(g=data.g.str.encode("ascii"))):
        with pytest.warns(nb.NPIVWarning, match="does not match the label"):
            model("I(g == 'b')", frame)


@pytest.mark.parametrize(
    "term",
    [
        "stats.norm.cdf(w)",
        "I((w - q > 0.3) * (w - q - 0.3))",
        "I(((w > 0) & (a == 1)) * w)",
        "w.clip(0, 1)",
        "w.mask(w > 0, 2 * w)",
        "np.where(w > 0, np.sqrt(w)**3, 0)",
        "I(2**w / (1 + w**2))",
        "I(center(w)**3)",
        "spline(np.arcsinh(w)):g",
        "poly(w, 3)",
        "rbf(w, q * w, df=12)",
        "te(cr(w, df=3), cr(q, df=3))",
        "bs(w, df=4, degree=1)",
    ],
)
def test_the_chain_rule_equals_a_small_shift(data, term):
    targets = [nb.AverageDerivative("w"), nb.Shift("w", 1e-6), nb.Shift("w", -1e-6)]
    slope, up, down = model(term, data, targets=targets).fit().params
    assert slope == approx((up - down) / 2e-6, rel=1e-6)


@pytest.mark.parametrize(
    "term",
    [
        "I(w + (firm == 7) * (w > 0.3))",
        "I(w * (w > q))",
        "I(w + w.astype(int))",
        "jump(w, a)",
        "np.select([w > 0], [w + 1], w)",
    ],
)
def test_a_jump_beside_a_slope_is_refused(data, term):
    scope = SCOPE | {"jump": lambda w, a: w + 0.1 * a * (w > 0.3)}
    with pytest.raises(nb.IdentificationError, match="step"):
        model(term, data, scope, targets=[nb.AverageDerivative("w")])


@pytest.mark.parametrize(
    "term",
    ["np.maximum(w, {0})", "w.clip(lower={0})", "np.abs(w - {0})", "I((w > {0}) * (w - {0}))"],
)
@pytest.mark.parametrize("end", [0, 0.001])
def test_a_kink_at_the_end_of_the_range_takes_the_inner_slope(data, term, end):
    data["w"] = data.w.clip(lower=end)
    res = model(term.format(end), data, targets=[nb.AverageDerivative("w")]).fit()
    assert res.params.iloc[0] == approx(model("w", data).fit().params["w"])


@pytest.mark.parametrize("term", ["np.isnan(s)", "np.fmax(s, 2)", "np.nan_to_num(s)"])
def test_numpy_sees_the_gaps_of_nullable_integers(data, term):
    data["s"] = data.s.mask(data.index % 7 == 0)
    assert_as_column(model(term, data.astype({"s": "Int8"})).fit(), column(term, data), data)


@pytest.mark.parametrize("controls", ["{0}", "0 + g + {0} + w - w", "({0}):weight"])
def test_a_thousand_terms(controls):
    many = pd.DataFrame(np.random.default_rng(1).normal(size=(1500, 1000))).add_prefix("c")
    data = draw(1500).join(many)
    res = model(controls.format(" + ".join(many)), data, targets=[nb.Coefficient("x")]).fit()
    columns = many.mul(data.weight, axis=0) if "weight" in controls else many
    w = np.column_stack([pd.get_dummies(data.g) if "0 + g" in controls else np.ones(1500), columns])
    z = data.z - w @ np.linalg.solve(w.T @ w, w.T @ data.z)
    assert res.params["x"] == approx(z @ data.y / (z @ data.x))
