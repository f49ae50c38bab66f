"""Dask frames against the same rows in memory."""

import os
import pickle

import dask.dataframe as dd
import pandas as pd
import pytest
from conftest import draw
from distributed import Client, LocalCluster
from literal import LINEAR, PLAIN, SIEVE, assert_same, fit
from numpy.testing import assert_allclose

import npiv_bilinear as nb
from npiv_bilinear.data import partitions

RICH = "y ~ center(w) + g + C(year) + w.abs() + [spline(x) + t ~ rbf(z, q, df=9)]"
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}


@pytest.fixture(scope="module")
def rows():
    # Sorted, so that no partition has every level, and with one partition wholly missing.
    data = draw(3000).sort_values(["g", "year"], ignore_index=True)
    return data.assign(y=data.y.mask(data.index < 500))


@pytest.mark.parametrize("count", [1, 7])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (LINEAR, {"cov_type": "HC1", "subset": "a"}),
        (RICH, {}),
        (SIEVE, {"weights": "weight", "baseline": "linear", **CLUSTERED}),
        (SIEVE, {"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "year"]}}),
        (SIEVE, {"targets": [nb.Shift("x", 1, by="g"), nb.Mean("weight", where="a")]}),
    ],
)
def test_equals_the_fit_in_memory(rows, count, formula, options):
    res, expected = (
        fit(formula, dd.from_pandas(rows, npartitions=count), **options),
        fit(formula, rows, **options),
    )
    assert_same(res, expected)
    assert str(res.summary()) == str(expected.summary())
    assert_allclose(res.compare(), expected.compare(), rtol=1e-7)
    res.remove_data()
    assert_allclose(pickle.loads(pickle.dumps(res)).predict(rows), expected.predict(rows))


def test_past_the_pilot(rows, monkeypatch):
    monkeypatch.setattr(partitions, "_PILOT_ROWS", 400)
    rows = rows.assign(g=rows.g.mask(rows.index == 1234, "rare"))
    fits = [
        fit(RICH, dd.from_pandas(r, npartitions=n, sort=False), **PLAIN)
        for r, n in ((rows, 2), (rows[::-1], 9))
    ]
    assert_same(*fits)
    fixed = (
        "y ~ standardize(w) + g + [bs(x, knots=[0, 1]) ~ spline(z, knots=[-2, -1, 0, 0.5, 1, 2])]"
    )
    assert_same(fit(fixed, dd.from_pandas(rows, npartitions=5), **PLAIN), fit(fixed, rows, **PLAIN))


def test_the_rest_is_refused_by_name(rows):
    frame = dd.from_pandas(rows, npartitions=2)
    res = fit(SIEVE, frame)
    for attempt, name in (
        (lambda: res.model.fit(crossfit=nb.CrossFit()), "crossfit"),
        (lambda: res.model.fit(cov_type="HAC", cov_kwds={"maxlags": 1}), "HAC"),
        (lambda: res.model.fit(cov_type="cluster", cov_kwds={"groups": rows.firm}), "groups"),
        (lambda: res.model.select_sieve(), "select_sieve"),
        (lambda: res.influence, "influence"),
        (lambda: res.curve("x"), "curve"),
        (lambda: fit(LINEAR, frame, absorb="firm"), "absorb"),
        (lambda: fit(LINEAR, frame, weights=rows.weight), "weights"),
        (lambda: fit(LINEAR, frame, targets=[nb.Functional(lambda d, h: h(d))]), "Functional"),
        (lambda: fit("y ~ w.shift(1) + [x ~ z]", frame), "shift"),
        (lambda: fit("y ~ I(w - w.mean()) + [x ~ z]", frame), "mean"),
    ):
        with pytest.raises(nb.OptionError, match=f"{name}.*Dask"):
            attempt()


def test_a_cluster_that_loses_a_worker(rows, tmp_path):
    armed, died = tmp_path / "armed", tmp_path / "died"

    def partition(i):
        if i == 4 and armed.exists() and not died.exists():
            died.touch()
            os._exit(1)
        return rows.iloc[500 * i : 500 * i + 500]

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        frame = dd.from_map(partition, range(6), meta=rows.head(0))
        model = nb.NPIV.from_formula(SIEVE, frame, weights="weight")
        armed.touch()
        res = model.fit(**CLUSTERED)
    expected = fit(SIEVE, rows, weights="weight", **CLUSTERED)
    assert died.exists()
    assert_same(res, expected)
    assert str(res.summary()) == str(expected.summary())


def test_partitions_whose_types_differ(rows):
    """As when files are read one by one: a gap turns one partition's integers into floats."""
    first, second = rows.iloc[500:1500], rows.iloc[1500:].astype({"firm": float, "s": float})
    second = second.assign(s=second.s.mask(second.index == 2000))
    frame = dd.from_map(
        lambda part: part,
        [first, second.head(0), second],
        meta=second.head(0),
        enforce_metadata=False,
    )
    formula = "y ~ C(s) + [x ~ z]"
    assert_same(
        fit(formula, frame, **CLUSTERED), fit(formula, pd.concat([first, second]), **CLUSTERED)
    )
