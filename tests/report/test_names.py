"""A term is known by its meaning, in tests and in tables."""

import warnings

import pandas as pd
import pytest
import statsmodels.formula.api as smf
from literal import LINEAR, assert_same, fit
from pytest import approx

import npiv_bilinear as nb

FORMULA = (
    "y ~ g * w + np.log(weight) + pd.cut(q, [-9, 0, 9]) + [x + I(x**2) + x:a ~ z + I(z**2) + z:a]"
)


def by_label(table):
    return {row[0]: row[1:] for row in table.tables[0].data}


@pytest.mark.parametrize("name", ["inf", "nan", "Infinity"])
@pytest.mark.parametrize("column", ["y", "w", "x", "z"])
def test_a_column_named_like_a_number(data, name, column):
    res = fit(LINEAR.replace(column, name), data.rename(columns={column: name}))
    assert_same(res, fit(LINEAR, data))


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("I(x**2)", "I(x ** 2)"),
        ("a : x", "x:a"),
        ("w:C(g)[T.b]", "g[T.b]:w"),
        ("log( Q('weight') )", "np.log(weight)"),
        ("pd.cut(q,[-9,0,9])[T.Interval(0, 9, closed='right')]", None),
    ],
)
def test_restrictions(data, typed, name):
    res = nb.NPIV.from_formula(FORMULA, data).fit()
    name = name or next(name for name in res.params.index if name.startswith("pd.cut"))
    assert res.t_test(f"x - 2*({typed}) = 1").effect == approx(
        res.params["x"] - 2 * res.params[name]
    )
    for hypothesis in ([typed], {typed: 0}, pd.Series({typed: 1})):
        assert res.t_test(hypothesis).effect == approx(res.params[name])
    assert by_label(nb.summary_table(res, targets=typed, labels={typed: "It"}))["It"]
    with pytest.raises(nb.OptionError, match="cannot be read"):
        res.t_test("I(x**3)")


def test_columns_that_spell_their_terms_differently(data):
    fits = [
        fit(
            "y ~ [x + x:w ~ z + z:w]",
            data,
            absorb="g:s",
            cov_type="cluster",
            cov_kwds={"groups": ["firm:a", "year"]},
        ),
        fit(
            "y ~ [x + w:x ~ z + w:z]",
            data,
            absorb="s:g",
            cov_type="cluster",
            cov_kwds={"groups": ["year", "a:firm"]},
        ),
    ]
    for panels in (None, ["iv", "ols", "first_stage"]):
        table = nb.summary_table(fits, panels=panels)
        body = [row.cells[1:] for row in table.tables[0].rows if row.kind == "body"]
        assert all(one == other for one, other in body)
    table = nb.summary_table([smf.ols("y ~ C(s):C(g) + w:x + x", data).fit(), fits[0]])
    assert all(by_label(table)["w:x"]) and "x:w" not in by_label(table)
    assert "Every column includes fixed effects for s:g." in table.notes


def test_a_label_reaches_dummies_and_interactions(data):
    res = fit(
        "y ~ big + C(g) + [x + x:big + x:w ~ z + z:big + z:w]",
        data.assign(big=data.s > 1),
        absorb="s:a",
    )
    labels = {"x": "Dose", "big": "Größe", "g": "Type", "s": "Size"}
    table = nb.summary_table(res, labels=labels)
    assert {"Dose", "Dose × Größe", "Dose × w", "Type: b"} <= set(by_label(table))
    assert "Dose x Größe" in table.as_text() and "Size x a" in table.as_text()
    assert r"Dose $\times$ Größe" in table.as_latex()


def test_a_label_that_matches_nothing_is_reported(data):
    res = fit(LINEAR, data, weights="weight")
    with pytest.warns(nb.NPIVWarning, match="'wieght'.*Did you mean 'weight'"):
        nb.summary_table(res, labels={"wieght": "People"})
    with warnings.catch_warnings(action="error"):
        nb.summary_table(
            res, targets="x", labels=dict.fromkeys(["w", "z", "y", "nobs", "iv"], "It")
        )
