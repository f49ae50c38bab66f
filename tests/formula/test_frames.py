"""Data as users bring it."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from literal import LINEAR, SIEVE, assert_same, fit
from numpy.testing import assert_allclose

import npiv_bilinear as nb

MIXED = "y ~ w + g + flag + C(s) + I(year**2) + [spline(x) ~ spline(z)]"


@pytest.fixture
def mixed(data):
    return data.assign(flag=data.a == 1)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype(object),
        lambda d: d.assign(g=pd.Categorical(d.g, ["unused", "a", "b", "c"])),
        lambda d: d.assign(w=d.w.map(Decimal, na_action="ignore")),
        lambda d: pl.from_pandas(d.convert_dtypes()),
        lambda d: pa.Table.from_pandas(d.convert_dtypes()),
        lambda d: {name: column.to_numpy() for name, column in d.items()},
        lambda d: d.rename(columns=lambda name: f" {name} "),
        lambda d: d.set_axis(np.arange(len(d)) // 2),
    ],
)
def test_other_types_give_the_plain_result(mixed, convert, gaps):
    given = mixed.astype({"flag": object})
    for row, name in enumerate(["y", "w", "g", "flag", "s", "year"] * gaps):
        given[name] = given[name].mask(given.index == row)
    res, expected = fit(MIXED, convert(given)), fit(MIXED, mixed.iloc[6 * gaps :])
    assert_same(res, expected)
    assert_allclose(res.predict(convert(given))[6:], expected.predict(mixed)[6:])


@pytest.mark.parametrize(
    "term", ["bs(x, df=4)", "cr(x, df=4)", "center(x)", "I(x > 0.5)", "spline(x)"]
)
def test_the_sample_is_fixed_before_anything_is_learnt(data, term):
    data = data.assign(y=data.y.where(data.x < 1), x=data.x.mask(data.index == 3))
    formula = f"y ~ w + [{term} ~ spline(z, df=5)]"
    res = fit(formula, data)
    assert_same(res, fit(formula, data.dropna()))
    assert res.resid.index.equals(data.dropna().index)
    assert f"dropped {400 - res.nobs} rows with missing values" in str(res.summary())
    with pytest.raises(nb.DataError, match="missing values, in 'y', 'x'"):
        nb.NPIV.from_formula(formula, data, missing="raise")


def test_narrow_types_are_widened(data):
    data = data.assign(e=(data.year - 1980).astype("int8"), x=(data.x + 1000).astype("float32"))
    formula, wide = "y ~ I(e**2) + [poly(x, 2) ~ spline(z)]", data.astype({"e": float, "x": float})
    assert_same(fit(formula, data), fit(formula, wide))


def test_a_boolean_outcome_is_zero_or_one(data):
    expected = fit(LINEAR, data.assign(y=1.0 * (data.y > 1)))
    assert_same(fit(LINEAR, data.assign(y=data.y > 1)), expected)
    assert_same(fit("I(y > 1) ~ w + [x ~ z + q]", data), expected)


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (lambda w: w.round(2).astype(str).str.replace(".", ","), "','|[0-9],[0-9]"),
        (lambda w: w.astype(object).mask(w.index == 9, "n/a"), "'n/a'"),
        (lambda w: w.astype(str).mask(w.index == 9, "n/a"), "'n/a'"),
        (lambda w: (w > 0).astype(int).astype(str).mask(w.index == 9, "?"), r"'\?'"),
        (lambda w: w.abs().map("${:,.2f}".format), r"'\$"),
        (lambda w: pd.Timestamp("2020") + pd.to_timedelta(w.index, "D"), "2020-01-01"),
        (lambda w: pd.date_range("2020", periods=400).strftime("%d/%m/%Y"), "01/01/2020"),
        (lambda w: w.map("{:.1f} kg".format), " kg'"),
        (lambda w: pd.date_range("2020", periods=400).strftime("%b %d, %Y"), "Jan 01, 2020"),
        (lambda w: w + 1j, "complex"),
        (lambda w: w.mask(w.index == 9, np.inf), "infinite"),
    ],
)
@pytest.mark.parametrize(
    "formula", [LINEAR, "w ~ [x ~ z]", "y ~ [spline(w) ~ z]", "y ~ I(w == 1) + I(w + 1) + [x ~ z]"]
)
def test_what_is_not_a_number_is_refused_with_a_value(data, values, shown, formula):
    with pytest.raises(nb.DataError, match=shown):
        fit(formula, data.assign(w=values(data.w)))


@pytest.mark.parametrize("other", ["É", "é.", "e\u0301"])
def test_two_spellings_of_a_label(data, other):
    data = data.assign(g=data.g.replace({"a": "é", "b": other}))
    with pytest.raises(nb.DataError, match="look like one label"):
        fit("y ~ g + [x ~ z]", data)
    assert len(fit("y ~ C(g) + [x ~ z]", data).params) == 4


def test_categories_on_purpose(data):
    expected = fit("y ~ C(s) + [x ~ z]", data)
    for values in (
        data.s.astype(str),
        pd.Timestamp("2020") + pd.to_timedelta(data.s, "D"),
        2**60 + data.s,
        data.s.astype(object) + 10**20,
    ):
        assert_same(fit("y ~ C(s) + [x ~ z]", data.assign(s=values)), expected)


def test_a_spreadsheets_csv(mixed):
    padded = mixed.assign(g=mixed.g.where(mixed.index % 2 == 0, mixed.g + " "))
    header, *lines = padded.to_csv(index=False).splitlines()
    empty = "," * header.count(",")
    text = "\n".join([header.replace(",", " , "), *lines[:9], empty, *lines[9:], empty])
    assert_same(fit(MIXED, pd.read_csv(io.StringIO(text))), fit(MIXED, mixed))
    european = mixed.to_csv(sep=";", decimal=",", index=False)
    with pytest.raises(nb.DataError, match="decimal="):
        fit(MIXED, pd.read_csv(io.StringIO(european), sep=";"))
    with pytest.raises(nb.DataError, match="separator"):
        fit(MIXED, pd.read_csv(io.StringIO(mixed.to_csv(sep=";"))))


def test_weights_and_groups_follow_their_rows(data):
    data.loc[[3, 30], "y"] = np.nan
    expected = fit(
        SIEVE, data.dropna(), weights="weight", cov_type="cluster", cov_kwds={"groups": "firm"}
    )
    shuffled = data.sample(frac=1, random_state=0)
    for frame, weights, groups in (
        (data, shuffled.weight, shuffled.firm),
        (data, data.weight.to_numpy(), list(-data.firm)),
        (data, data.dropna().weight, data.dropna().firm.astype(str)),
        (data.set_axis(data.index % 4), data.weight.set_axis(data.index % 4), "firm"),
    ):
        assert_same(
            fit(SIEVE, frame, weights=weights, cov_type="cluster", cov_kwds={"groups": groups}),
            expected,
        )


def test_bad_weights_and_groups(data):
    repeated = data.set_axis(data.index % 4)
    for frame, weights, message in (
        (data, data.w, "negative"),
        (data, np.ones(399), "as long as the data"),
        (data, data.weight.set_axis(data.index + 1), "index"),
        (data, "g", "text"),
        (repeated, repeated.weight[::-1], "cannot be matched"),
    ):
        with pytest.raises(nb.DataError, match=message):
            fit(LINEAR, frame, weights=weights)
    with pytest.raises(nb.DataError, match="missing on 1 row"):
        fit(LINEAR, data, cov_type="cluster", cov_kwds={"groups": data.firm.mask(data.index == 0)})


def test_subsets_and_zero_weights(data):
    keep = data.s > 0
    expected = fit(SIEVE, data[keep])
    for subset in (keep, keep.to_numpy(), keep[::-1], data.index[keep], "keep"):
        assert_same(fit(SIEVE, data.assign(keep=keep), subset=subset), expected)
    assert_same(fit(SIEVE, data, weights=1 * keep), expected)


def test_too_little_data(data):
    for frame, message in (
        (data.assign(w=np.nan), "No rows.*'w'"),
        (data.head(0), "No rows"),
        (data.head(3), "more rows than columns"),
        (pd.concat([data, data.w], axis=1), "several columns named 'w'"),
    ):
        with pytest.raises(nb.NPIVError, match=message):
            fit(LINEAR, frame)
    with pytest.raises(TypeError, match="pandas"):
        fit(LINEAR, "data.csv")


def test_the_frame_and_the_results_are_independent(mixed):
    original = mixed.copy()
    res, expected = (
        fit(MIXED, mixed, weights="weight"),
        fit(MIXED, original.copy(), weights="weight"),
    )
    pd.testing.assert_frame_equal(mixed, original)
    mixed.loc[:, ["y", "x", "weight"]] = 1.0
    mixed["g"] = "a"
    pd.testing.assert_series_equal(res.resid, expected.resid)
    pd.testing.assert_frame_equal(res.compare(), expected.compare())


def test_predictions(data):
    res = fit("y ~ g + np.log(weight) + [spline(x) ~ spline(z)]", data)
    assert_allclose(res.predict(data.head(20)), res.fittedvalues.head(20))
    assert_allclose(res.fittedvalues + res.resid, data.y)
    assert_allclose(
        [res.predict(row)[0] for row in (data.iloc[0], dict(data.iloc[0]))], res.fittedvalues[0]
    )
    rows = data.head(4).assign(weight=[1, -1, 0, 1], g=["a", "a", "a", None])
    assert res.predict(rows).isna().tolist() == [False, True, True, True]
    with pytest.raises(nb.DataError, match="no level 'd'"):
        res.predict(data.assign(g="d"))


def test_bad_arrays(data):
    for arguments, message in (
        ((data.y, data.x[:-1], data.z), "same number of rows"),
        ((data.y, data.x[::-1], data.z), "different indexes"),
        ((data.y.shift(), data.x, data.z), "missing"),
        ((data[["y", "w"]], data.x, data.z), "400 by 1 matrix"),
        ((data.y, data.g, data.z), "text"),
    ):
        with pytest.raises(nb.DataError, match=message):
            nb.NPIV(*arguments)


@pytest.mark.parametrize(
    "options", [{"subset": "w > 0"}, {"targets": nb.AverageDerivative("x", where="w > 0")}]
)
def test_a_condition_given_as_text_gets_the_way_out(data, options):
    with pytest.raises(nb.DataError, match=r"boolean column, or a Series .*eval\('w > 0'\)"):
        fit(SIEVE, data, **options)


def test_a_model_from_arrays_has_no_columns_to_name(data):
    res = nb.NPIV(data.y, data.x, data.z).fit()
    with pytest.raises(nb.DataError, match="made from arrays"):
        res.leave_one_out(by="firm")
