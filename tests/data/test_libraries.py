"""Frames of other libraries, and data that changes under a model."""

import multiprocessing
import pickle
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from literal import LINEAR, assert_same, fit

import npiv_bilinear as nb
from npiv_bilinear.inputs import tables


def clustered(groups):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups}}


def test_lazy_polars_and_its_expressions(data):
    data["q"] = data.q.mask(data.s == 0)
    frame = pl.DataFrame({name: data[name].to_numpy() for name in data.select_dtypes("number")})
    formula = "y ~ w + [x + x:w ~ z + z:w]"
    res = fit(
        formula,
        frame.fill_nan(None).lazy(),
        subset=pl.col("q") > -1,
        weights=pl.col("weight") ** 2,
        targets=[nb.AverageDerivative("x", where=pl.col("a") == 1)],
        **clustered([pl.col("firm") // 2, pl.col("year")]),
    )
    right = fit(
        formula,
        data,
        subset=data.q > -1,
        weights=data.weight**2,
        targets=[nb.AverageDerivative("x", where=data.a == 1)],
        **clustered([data.firm // 2, "year"]),
    )
    assert_same(pickle.loads(pickle.dumps(res)), right)
    assert "polars" not in str(res.summary())
    assert res.predict(frame.lazy()).tolist() == pytest.approx(right.predict(data).tolist())
    for rows, cause in ((data, "no polars frame"), (frame, "absent")):
        with pytest.raises(nb.DataError, match=cause):
            fit(formula, rows, subset=pl.col("absent") > 0)


@pytest.mark.parametrize("stored", [np.float64, np.float32])
def test_dask_tells_rounding_from_an_edit(data, stored):
    data, factors = data.astype({"w": stored}), np.ones(len(data), dtype=stored)
    frame = dd.from_map(
        lambda rows: data.assign(w=data.w * factors)[rows], [slice(200), slice(200, None)]
    )
    built = nb.NPIV.from_formula(LINEAR, frame)
    factors += 2 * np.finfo(stored).eps
    assert_same(built.fit(), fit(LINEAR, data), 1e-6)
    factors[7] = 1.1
    with pytest.raises(nb.DataError, match="changed"):
        built.fit()


@pytest.mark.parametrize(
    "frame_of",
    [
        lambda columns: pd.DataFrame(columns, copy=False),
        lambda columns: pd.DataFrame(
            columns, pd.Index(columns.pop("firm"), name="firm", copy=False), copy=False
        ),
        pl.DataFrame,
        pa.table,
    ],
)
@pytest.mark.parametrize("is_large", [False, True])
def test_an_edit_of_the_array_behind_a_frame(data, monkeypatch, frame_of, is_large):
    if is_large:
        monkeypatch.setattr(tables, "_COPIED_VALUES", 100)
    arrays = {name: data[name].to_numpy(copy=True) for name in data.select_dtypes("number")}
    built = nb.NPIV.from_formula(LINEAR, frame_of(dict(arrays)))
    arrays["firm"].sort()
    try:
        res = built.fit(**clustered("firm"))
    except nb.DataError as error:
        assert is_large and "'firm' has been edited" in str(error)
    else:
        assert_same(res, fit(LINEAR, data, **clustered("firm")))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_fork_before_any_effects_needs_no_new_process():
    program = """
import os, subprocess, sys
import npiv_bilinear as nb
assert "within" not in sys.modules
subprocess.check_output = None
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
model = nb.NPIV.from_formula("lwage ~ [educ ~ nearc4]", nb.datasets.load("card"), absorb="exper")
print(model.fit().params["educ"])
"""
    right = fit("lwage ~ C(exper) + [educ ~ nearc4]", nb.datasets.load("card")).params["educ"]
    assert float(subprocess.check_output([sys.executable, "-c", program])) == pytest.approx(right)
