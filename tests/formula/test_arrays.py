"""With arrays, anything that is labelled is read by its labels, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from literal import assert_same, fit
from numpy.testing import assert_allclose
from pytest import approx

import npiv_bilinear as nb


def built(data, **options):
    return nb.NPIV(data.y, data[["x"]], data[["z"]], data[["w", "q"]], **options)


def test_labelled_targets(data):
    rows = pd.DataFrame({"x": data.weight, "q": 0.0, "w": 0.0})
    targets = {
        "series": pd.Series({"x": 1, "w": 2, "q": 0}),
        "dict": {"w": 2, "x": 1},
        "rows": rows,
    }
    plain = built(data).fit().params
    total = plain["x"] + 2 * plain["w"]
    expected = [total, total, plain["x"] * data.weight.mean()]
    assert built(data, targets=targets).fit().params.tolist() == approx(expected)
    for target in (pd.Series({"x": 1, "w": 2, "z": 0}), rows.rename(columns={"q": "z"})):
        with pytest.raises(nb.DataError, match="is labelled"):
            built(data, targets=[target])
    with pytest.raises(nb.DataError, match="different indexes"):
        built(data, targets=[rows[::-1]])


def test_a_labelled_outcome_functional(data):
    moments = data[["z", "q", "w"]].mul(data.y, axis=0)
    res = nb.NPIV(moments, data[["x"]], data[["z"]], data[["w", "q"]]).fit()
    assert_same(res, built(data).fit())


def test_new_rows_are_read_by_name(data):
    res, new = built(data).fit(), data[["x", "q", "y", "w"]].head(3)
    for rows in (
        new,
        new.to_dict("list"),
        pl.from_pandas(new),
        pl.from_pandas(new).to_arrow(),
        new.to_records(),
        new[["w", "q", "x"]].to_numpy(),
    ):
        assert_allclose(res.predict(rows), res.fittedvalues.head(3))
    assert_allclose(res.predict(new.iloc[0]), res.fittedvalues.head(1))
    with pytest.raises(nb.DataError, match="no column 'w'"):
        res.predict(new.drop(columns="w").to_dict("list"))


def test_a_series_beside_data_that_has_no_index(data):
    rows = data.sort_values("x")
    arrays = [rows[name].to_numpy() for name in "yxz"]
    for attempt in (
        lambda: nb.NPIV(*arrays, weights=rows.weight),
        lambda: nb.NPIV(*arrays).fit(cov_type="cluster", cov_kwds={"groups": rows.firm}),
        lambda: nb.NPIV.from_formula("y ~ [x ~ z]", pl.from_pandas(rows), weights=rows.weight),
    ):
        with pytest.raises(nb.DataError, match="no index to match"):
            attempt()
    assert_same(
        nb.NPIV(*arrays, weights=rows.weight.reset_index(drop=True)).fit(),
        nb.NPIV(rows.y, rows.x, rows.z, weights=data.weight).fit(),
    )


def test_polars_inputs_keep_their_names(data):
    frame = pl.from_pandas(data)
    res = nb.NPIV(frame["y"], frame["x"], frame[["z"]], frame[["w", "q"]]).fit()
    assert res.params.to_dict() == approx(built(data).fit().params.to_dict())


def test_rows_of_zero_weight_leave_every_array(data):
    m, keep = np.column_stack([data.s, data.t, data.weight]), data.a == 1
    assert_same(
        built(data, targets=[m], weights=data.a).fit(), built(data[keep], targets=[m[keep]]).fit()
    )


def test_a_labelled_restriction_is_read_by_its_labels(data):
    res = fit("y ~ w + [x ~ z]", data)
    assert_allclose(res.t_test(pd.Series({"x": 1, "w": -2})).tvalue, res.t_test("x = 2 * w").tvalue)
    matrix = pd.DataFrame({"x": [1, 0], "w": [0, 1]})
    assert_allclose(
        res.wald_test((matrix, [1, 2])).statistic, res.wald_test("x = 1, w = 2").statistic
    )
    with pytest.raises(nb.DataError, match="labelled 'v'"):
        res.t_test(pd.Series({"v": 1}))


def test_arrays_beside_series_in_two_orders_are_refused(data):
    with pytest.raises(nb.DataError, match="different indexes"):
        fit("y ~ [x ~ z]", {"y": data.y[::-1], "x": data.x, "z": data.z.to_numpy()})


def test_two_groupings_in_a_polars_frame(data):
    frame, names = pl.from_pandas(data), ["firm", "year"]
    one, other = (
        fit("y ~ [x ~ z]", frame, cov_type="cluster", cov_kwds={"groups": groups})
        for groups in (frame.select(names), names)
    )
    assert_same(one, other)
