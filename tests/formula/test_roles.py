"""Means over groups are variables of their own, as they are in a column made beforehand."""

import pandas as pd  # noqa: F401 (formulas name it)
import pytest
from literal import assert_same, fit

import npiv_bilinear as nb

MEAN = "x.groupby(firm).transform('mean')"
LEAVE_OUT = "(x.groupby(firm).transform('sum') - x) / (x.groupby(firm).transform('size') - 1)"


@pytest.mark.parametrize(
    ("formula", "code"),
    [
        ("y ~ [x ~ {}]", LEAVE_OUT),
        ("y ~ [x ~ z + {}]", f"({LEAVE_OUT}) * a"),
        ("y ~ [x ~ spline({}, df=3)]", LEAVE_OUT),
        ("y ~ [x ~ {}]", "firm.map(x.groupby(firm).sum()) - x"),
        ("y ~ {} + [x ~ z]", MEAN),
        ("y ~ {} + [x ~ z]", f"{MEAN} * w"),
        ("y ~ {} + [x ~ z]", "x.groupby([g, year]).transform('max')"),
        ("y ~ {} + [t ~ q]", "(t == 1).groupby(firm).transform('mean')"),
        ("y ~ x + [{} ~ z]", MEAN),
        ("y ~ [{} ~ z]", LEAVE_OUT.replace("x", "y")),
    ],
)
def test_as_a_column_made_beforehand(data, formula, code):
    data = data[data.duplicated("firm", keep=False)]
    right = fit(formula.format("v"), data.assign(v=eval(code, dict(data))))
    assert_same(fit(formula.format(f"I({code})"), data), right)


@pytest.mark.parametrize(
    "formula",
    [
        f"y ~ [x ~ I(x - {MEAN})]",
        f"y ~ [x ~ I(x > {MEAN})]",
        "y ~ [x ~ x.rank()]",
        "y ~ [x ~ I(x - x.mean())]",
        "y ~ [x ~ I(x - x[a == 1].mean())]",
        "y ~ [x ~ pd.qcut(x, 4)]",
        "y ~ [x ~ x.groupby(firm).rank()]",
        "y ~ [x ~ I(x.rank() * (w > 2))]",
        "y ~ [x ~ I(x * w.groupby(firm).transform('mean'))]",
        "y ~ [x ~ x.groupby(y).transform('mean')]",
        f"y ~ [{MEAN} ~ I(2 * {MEAN})]",
    ],
)
def test_a_term_that_follows_its_own_row_is_still_refused(data, formula):
    with pytest.raises(nb.FormulaError, match="as in OLS"):
        nb.NPIV.from_formula(formula, data)
