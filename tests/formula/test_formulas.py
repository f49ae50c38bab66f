"""Formulas as users type them."""

import numpy as np
import pandas as pd
import patsy
import pytest
from literal import LINEAR, SIEVE, assert_same, fit, matrix, two_stage
from numpy.testing import assert_allclose
from pytest import approx

import npiv_bilinear as nb

w = np.zeros(400)  # A global with a column's name, which no formula may pick up.


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1 + w + [x ~ z + q]",
        "y ~ [x ~ z + q] + w",
        "y~w+[x~1+z+q]",
        "y ~ 1 + [x ~ z + q] + w + t - t",
        "\n  y ~ w\n    + [x\n ~ z\n + q]\n",
        'Q("y") ~ w + [x ~ Q("z") + q + q + I(2 * z)]',
    ],
)
def test_spellings_of_one_model(data, formula):
    assert_same(fit(formula, data), fit(LINEAR, data))


@pytest.mark.parametrize(
    ("controls", "endogenous", "instruments"),
    [
        ("C(g, levels=['c', 'b', 'a'])", "x", "z"),
        ("C(g, Sum) + C(s, Treatment(2))", "x", "z"),
        ("C(s, Poly):w", "x", "z"),
        ("0 + g + w", "x", "z"),
        ("w - 1", "x + t", "z + q"),
        ("1", "x", "C(s) + C(np.floor(z))"),
        ("C(s)", "x", "C(firm % 11):C(s) + z"),
        ("C(year) + C(year):w", "x", "z"),
        ("g * C(s) * C(a)", "x:g", "z:g"),
        ("(w + a + s)**2", "C(t)", "q"),
        ("I(w > 0) + center(year) + standardize(w) + C(year // 10)", "x", "z"),
        ("g / w + np.log(positive + 1):a", "t", "q"),
    ],
)
def test_columns_and_names_are_patsys(data, controls, endogenous, instruments):
    res = fit(f"y ~ {controls} + [{endogenous} ~ {instruments}]", data)
    x = patsy.dmatrix(f"{controls} + {endogenous}", data)
    beta, influence = two_stage(
        data.y.to_numpy(), np.asarray(x), matrix(f"{controls} + {instruments}", data)
    )
    assert res.params.index.tolist() == x.design_info.column_names
    assert_allclose(res.params, beta, rtol=1e-7)
    assert_allclose(res.influence, influence, atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ w + x", "no brackets"),
        ("y ~ w | x ~ z", "one ~ outside"),
        ("y ~ w + [x ~ z] | firm", "absorb="),
        ("y ~ [x ~ z] + [t ~ q]", "one pair"),
        ("y ~ [x ~ z] * w", "inside them"),
        ("y ~ w:[x ~ z]", "inside them"),
        ("y ~ [ ~ z]", "no endogenous"),
        ("y ~ [x ~ ]", "no instrument"),
        ("y ~ [x ~ 1]", "no instrument"),
        ("y ~ [x ~ z - 1]", "among the controls"),
        ("y ~ [x + z]", "one ~"),
        ("~ [x ~ z]", "no outcome"),
        ("y - w ~ [x ~ z]", r"I\(y - w\)"),
        ("g ~ [x ~ z]", "text"),
        ("y ~ y + [x ~ z]", "also on the right"),
        ("y ~ [x ~ z + I(2 * y)]", "also on the right"),
        ("y ~ I(s & a) + [x ~ z]", "columns of 0 and 1"),
        ("y ~ x:g + [x ~ z]", "instrument itself"),
        ("y ~ [x ~ x + z]", "instrument itself"),
        ("y ~ I(x**2) + [x ~ z]", "instrument itself"),
        ("y ~ [x + x**2 ~ z + q]", r"I\(x\*\*2\)"),
        ("y ~ [x + x^2 ~ z + q]", r"I\(x\*\*2\)"),
        ("y ~ I(s^2) + [x ~ z]", r"I\(s\*\*2\)"),
        ("y ~ w * w + [x ~ z]", r"I\(w \* w\)"),
        ("y ~ w - q + [x ~ z]", r"I\(w - q\)"),
        ("y ~ w / 100 + [x ~ z]", r"inside I\("),
        ("y ~ w + + * [x ~ z]", "inside them"),
        ("y ~ w q + [x ~ z]", "cannot be read"),
        ("y ~ `w` + [x ~ z]", r"Q\("),
        ("y ~ Q('w + [x ~ z]", "never closed"),
        ("y ~ np.log(w + [x ~ z]", "never closed"),
        ("y ~ wieght + [x ~ z]", "Did you mean 'weight'"),
        ("y ~ nolog(w) + [x ~ z]", "nolog is not defined"),
        ("y ~ I(w > 0 and q > 0) + [x ~ z]", "whole columns"),
        ("y ~ C(g, levels=['a', 'b']) + [x ~ z]", "leaves 'c' out"),
        ("y ~ C(g, Treatment('d')) + [x ~ z]", "reference level"),
        ("y ~ [spline(x, df=0) ~ z]", "df must be"),
        ("y ~ [spline(x, dof=3) ~ z]", "dof"),
        ("y ~ [spline(g) ~ z]", "text"),
        ("y ~ [poly(t, 2) ~ z]", "2 values"),
        ("y ~ [x ~ I(0 * z + 1)]", "constant"),
        ("y ~ w + [x ~ I(2 * w)]", "say nothing"),
        ("y ~ np.log(s) + [x ~ z]", r"np.log\(s\) is infinite"),
        ("y ~ np.log(w) + [x ~ z]", r"np.log\(w\) is undefined"),
        ("y ~ [spline(np.log(x)) ~ z]", r"np.log\(x\) is undefined"),
    ],
)
def test_refusals_name_the_cause(data, formula, message):
    with pytest.raises(nb.NPIVError, match=message):
        fit(formula, data)


def test_errors_point_into_the_formula(data):
    with pytest.raises(nb.DataError) as refusal:
        fit("y ~ w + [x ~ z + qq]", data)
    line, carets = str(refusal.value).splitlines()[-2:]
    assert line[carets.index("^") :][: carets.count("^")] == "qq"


@pytest.mark.parametrize("name", ["C", "I", "Q", "np", "spline", "log", "données", "µ", "data"])
def test_columns_may_shadow_functions(data, name):
    formula = "y ~ {0} + C(s) + np.exp({0}) + I(Q('a') * {0}) + [spline(x) ~ spline(z)]"
    assert_same(
        fit(formula.format(name), data.rename(columns={"w": name})), fit(formula.format("w"), data)
    )


def test_quoted_names(data):
    renamed = data.rename(columns={"w": "a~b]", "x": "my x"})
    res = fit('y ~ Q("a~b]") + [spline(Q("my x"), df=4) ~ spline(z, df=5) + q]', renamed)
    assert res.params.index[1] == "slope(my x)"
    assert_same(res, fit(SIEVE, data))


def test_the_callers_names(data):
    def scale(values):
        return values / 10

    knots, size = [-1, 0, 1], 5
    res = nb.NPIV.from_formula(
        "y ~ scale(w) + [bs(x, knots=knots) ~ nb.spline(z, df=size + 3)]", data
    ).fit()
    expected = fit("y ~ I(w / 10) + [bs(x, knots=[-1, 0, 1]) ~ spline(z, df=8)]", data)
    knots[0] = size
    assert_same(res, expected)
    assert_allclose(res.predict(data), expected.fittedvalues)


@pytest.mark.parametrize("name", ["formula", "cls", "namespace", "frame", "pd"])
def test_the_librarys_names_do_not_leak(data, name):
    program = f"nb.NPIV.from_formula('y ~ I(w * {name}) + [x ~ z]', table)"
    with pytest.raises(nb.DataError, match=f"no column '{name}'"):
        exec(program, {"nb": nb, "table": data})


def test_a_global_never_stands_in_for_a_column(data):
    res = nb.NPIV.from_formula(LINEAR, data).fit()
    with pytest.raises(nb.DataError, match="no column 'w'"):
        res.predict(data.drop(columns="w"))
    for formula in (LINEAR, "y ~ I(q * w) + [x ~ z]"):
        with pytest.raises(nb.DataError, match="column"):
            nb.NPIV.from_formula(formula, data.drop(columns="w"))


def test_a_mean_inside_a_term_is_remembered(data):
    targets = [nb.AverageDerivative("x"), nb.Shift("x", 1)]
    res = fit("y ~ [I(x - x.mean()) ~ z]", data, targets=targets)
    assert_same(res, fit("y ~ [x ~ z]", data, targets=targets))
    assert_allclose(res.predict(data.head(3)), res.fittedvalues.head(3))


@pytest.mark.parametrize(
    "term", ["x.rank()", "x.shift(1)", "x.groupby(g).transform('mean')", "centred(x)", "capped(x)"]
)
def test_terms_that_read_other_rows(data, term):
    def centred(x):
        return x - x.mean()

    def capped(x):
        return np.minimum(x, x.quantile(0.995))

    stored = data.assign(stored=eval(term, {"centred": centred, "capped": capped, **data}))
    formula = f"y ~ w + [{term} ~ z + q]"
    res = nb.NPIV.from_formula(formula, data).fit()
    assert_same(res, fit("y ~ w + [stored ~ z + q]", stored))
    with pytest.raises(nb.DataError, match="other rows"):
        res.predict(data)
    for target in (nb.Shift("x", 1), nb.AverageDerivative("x")):
        with pytest.raises(nb.DataError, match="other rows"):
            nb.NPIV.from_formula(formula, data, targets=[target])


def test_lags_are_taken_before_rows_drop_and_ranks_after(data):
    data.loc[[5, 50], "y"] = data.loc[90, "x"] = np.nan
    assert_same(
        fit("y ~ [x ~ z + x.shift(1)]", data),
        fit("y ~ [x ~ z + lag]", data.assign(lag=data.x.shift(1))),
    )
    formula = "y ~ w.rank() + I(q - q.mean()) + [x ~ z]"
    assert_same(fit(formula, data), fit(formula, data.dropna()))


def test_terms_that_handle_missing_values_keep_their_rows(data):
    data.loc[:30, "w"] = np.nan
    res = fit("y ~ w.fillna(0) + np.isnan(w) + [x ~ z]", data)
    filled = data.assign(gap=data.w.isna(), w=data.w.fillna(0))
    assert_same(res, fit("y ~ w + gap + [x ~ z]", filled))
    assert_allclose(res.predict(data), res.fittedvalues)


def test_text_comparisons_and_cuts(data):
    formula = "y ~ I(g == 'b') + pd.cut(w, [-9, 0, 1, 9]) + I((a > 0) + (s > 1)) + [x ~ z]"
    res = nb.NPIV.from_formula(formula, data).fit()
    stored = data.assign(
        b=data.g == "b", bins=pd.cut(data.w, [-9, 0, 1, 9]), n=data.a + (data.s > 1)
    )
    assert_same(res, fit("y ~ b + bins + n + [x ~ z]", stored))
    assert_allclose(res.predict(data.head(2)), res.fittedvalues.head(2))


def test_logic_on_dummies(data):
    assert_same(fit("y ~ I(a & ~t) + [x ~ z]", data), fit("y ~ I(a * (1 - t)) + [x ~ z]", data))


def test_collinear_controls_lose_the_later_one(data):
    res = fit("y ~ w + a + both + [x ~ z + q]", data.assign(both=data.w - data.a))
    assert_same(res, fit("y ~ w + a + [x ~ z + q]", data))
    assert "dropped: both" in str(res.summary()) and res.df_resid == 396
    with pytest.raises(nb.IdentificationError, match="combination of the controls"):
        fit("y ~ w + a + [both ~ z]", data.assign(both=data.w - data.a))


def test_degrees_of_freedom_come_from_ranks(data):
    res = fit("y ~ [cr(x, df=4) ~ cr(z, df=6) + z]", data, regularization=None)
    assert (res.diagnostics.rank, res.diagnostics.primary.df, res.df_resid) == (3, 2, 396)


@pytest.mark.parametrize(
    "term",
    [
        "spline(w, df=10**6)",
        "bs(w, df=10**9)",
        "cr(w, df=10**6)",
        "poly(w, 10**6)",
        "rbf(w, df=10**6)",
        "C(id)",
        "spline(w, df=3000) + spline(q, 3000)",
        "spline(w, df=200):spline(q, df=200)",
        "te(cr(w, df=99), cr(q, df=99))",
    ],
)
def test_oversized_terms_are_refused(term):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(6000, 5)), columns=list("yxzwq"))
    with pytest.raises(nb.LimitError, match="limit is 5,000"):
        fit(f"y ~ {term} + [x ~ z]", data.assign(id=data.index))


def test_the_limit_is_above_real_use():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(5000, 3)), columns=list("yez")).eval("x = z + e")
    data["id"] = data.index % 1000
    res = fit("y ~ C(id) + [x ~ z]", data, targets=[nb.Coefficient("x")])
    within = data - data.groupby("id").transform("mean")
    assert res.params["x"] == approx(within.z @ within.y / (within.z @ within.x))
