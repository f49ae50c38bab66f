"""Dask frames against the same rows in memory."""

import os
import pickle
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from conftest import draw
from distributed import Client, LocalCluster
from literal import LINEAR, PLAIN, SIEVE, assert_same, fit
from numpy.testing import assert_allclose

import npiv_bilinear as nb
from npiv_bilinear.data import partitioned, partitions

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


def two_way(*groups):
    return {"cov_type": "cluster", "cov_kwds": {"groups": list(groups)}}


@pytest.mark.parametrize(
    ("formula", "absorb", "options", "carried"),
    [
        (LINEAR, ["unit", "year"], {"weights": "weight"}, 10_000),
        (LINEAR, ["unit", "year"], two_way("unit"), 10_000),
        (LINEAR, ["unit", "firm[weight]", "g:a"], two_way("unit") | {"weights": "positive"}, 100),
        (LINEAR, ["unit", "year"], two_way("unit", "year"), 100),
        (LINEAR, ["unit", "year"], two_way("firm", "unit"), 20),
        (LINEAR + " + C(unit % 20)", None, two_way("firm"), 10_000),
        (SIEVE, "unit", two_way("firm") | {"targets": [nb.Mean(at={"x": 1})]}, 20),
    ],
)
def test_panels(rows, monkeypatch, formula, absorb, options, carried):
    """With few clusters `carried`, those of a unit are moved into one partition."""
    monkeypatch.setattr(partitioned, "_MOST_CARRIED", carried)
    rows = rows.assign(unit=np.random.default_rng(0).geometric(0.003, len(rows)))
    res, expected = (
        fit(formula, data, absorb=absorb, **options) for data in (dd.from_pandas(rows, 5), rows)
    )
    assert_same(res, expected, 1e-7)
    assert_allclose(res.conf_int(), expected.conf_int(), 1e-7)
    assert str(res.summary()) == str(expected.summary())
    assert_allclose(res.predict(rows), expected.predict(rows), atol=1e-7)


@pytest.mark.parametrize("absorb", [None, ["firm", "year"]])
@pytest.mark.parametrize("terms", ["[spline(x) ~ spline(z)]", "[smooth(x, q) ~ smooth(z, q)]"])
def test_curves(rows, terms, absorb):
    fits = [
        fit(f"y ~ w + {terms}", d, absorb=absorb, **CLUSTERED)
        for d in (dd.from_pandas(rows, 3), rows)
    ]
    assert_same(*fits, 1e-6)
    assert_allclose(*(res.curve("x", 5).astype(float) for res in fits), 1e-5, 1e-9)
    assert len(fits[0].plot_curve("x", grid=5).lines)
    if "spline" in terms:
        assert_same(*(res.model.select_sieve() for res in fits), 1e-6)


def test_a_panel_past_the_pilot(monkeypatch):
    """Single rows of such a pilot would be alone in their units, which would then span anything."""
    monkeypatch.setattr(partitions, "_PILOT_ROWS", 1200)
    data = draw(12_000).assign(unit=np.arange(12_000) % 3000)
    data = data.assign(y=data.y + 2 * data.w**2, kind=data.unit % 2)
    frame = dd.from_pandas(data, 3)
    found = fit("y ~ smooth(w, q) + [x ~ z]", frame, absorb="unit").diagnostics.smooth_terms
    assert found.variables[found.evidence.idxmax()] == ("w",)
    formula = "y ~ w:a + w:kind + [x ~ z]"
    assert_same(
        *(fit(formula, d, absorb="unit", targets=[nb.Shift("a", 1)]) for d in (frame, data))
    )
    with pytest.raises(nb.IdentificationError, match="kind"):
        fit(formula, frame, absorb="unit", targets=[nb.Shift("kind", 1)])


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
        (lambda: res.influence, "influence"),
        (lambda: res.implied_weights("x"), "implied_weights"),
        (lambda: fit(LINEAR, frame, absorb="firm", estimator="ujive"), "UJIVE"),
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


def in_parts(*parts):
    return dd.from_map(lambda part: part, parts, meta=parts[0].head(0), enforce_metadata=False)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda k: k, lambda k: k.astype(str)),
        (lambda k: k * 1.0, lambda k: k.mask(k == 1, 7.5)),
        (lambda k: k + 10**18, lambda k: (k + 10**18).astype("Int64")),
        (lambda k: k + 10**18, lambda k: (k + 10**18).map(Decimal)),
        (lambda k: k.astype("category"), lambda k: k.astype("int8")),
        (lambda k: k.astype("datetime64[s]"), lambda k: k.astype("M8[s]").astype("M8[ns]")),
    ],
)
def test_ids_keep_their_identity_across_types(first, second, monkeypatch):
    monkeypatch.setattr(partitions, "_PILOT_ROWS", 2000)
    data = draw(1000).eval("k = firm % 30")
    one, other = data[:500].query("k != 1"), data[500:]
    frame = in_parts(one.assign(k=first(one.k)), other.assign(k=second(other.k)))
    options = {"targets": [nb.Coefficient("x")], "cov_type": "cluster"}
    for formula, groups in (("y ~ C(k) + [x ~ z]", "firm"), (LINEAR, "k"), (LINEAR, "k:a")):
        options["cov_kwds"] = {"groups": groups}
        assert_same(
            fit(formula, frame, **options), fit(formula, pd.concat([one, other]), **options)
        )


def test_terms_on_partitions(rows, monkeypatch):
    monkeypatch.setattr(partitions, "_PILOT_ROWS", 2000)
    rows = rows.assign(w=rows.w.mask(rows.s == 0)).set_index("firm").sort_index()
    frame = dd.from_pandas(rows, npartitions=4).categorize(["g"])
    formula = "y ~ g + center(w).fillna(0) + I(center(q)**2) + np.tanh(firm) + [x ~ z]"
    assert_same(fit(formula, frame, **CLUSTERED), fit(formula, rows, **CLUSTERED))


def test_a_function_of_groups_that_no_partition_shows(monkeypatch):
    def group_mean(w, unit):
        return w.groupby(unit).transform("mean")

    monkeypatch.setattr(partitions, "_PILOT_ROWS", 400)
    frame = dd.from_pandas(draw(4000).assign(unit=np.arange(4000) % 2000), npartitions=2)
    with pytest.raises(nb.OptionError, match="other rows"):
        nb.NPIV.from_formula("y ~ group_mean(w, unit) + [x ~ z]", frame)


@pytest.mark.parametrize(
    "edit",
    [
        lambda part: part[:-1],
        lambda part: part.assign(y=part.y.to_numpy()[::-1]),
        lambda part: part.assign(g=part.g.replace("a", "b")),
    ],
)
def test_files_that_change_between_passes(tmp_path, edit):
    data, files = draw(), [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    data[:200].to_parquet(files[0])
    data[200:].to_parquet(files[1])
    built = nb.NPIV.from_formula("y ~ g + [x ~ z]", dd.from_map(pd.read_parquet, files))
    data[200:][::-1].to_parquet(files[1])
    assert_same(built.fit(), fit("y ~ g + [x ~ z]", data))
    edit(data[200:]).to_parquet(files[1])
    with pytest.raises(nb.DataError, match="changed"):
        built.fit()


def test_a_coarsened_model(rows):
    frame, formula = dd.from_pandas(rows, npartitions=3), "y ~ g + [spline(x) ~ np.tanh(z) + q]"
    coarse = "y ~ g + [spline(x, df=2) ~ spline(np.tanh(z), df=2) + spline(q, df=2)]"
    for data in (frame, rows):
        specification = nb.NPIV.from_formula(formula, data)._specification
        coarsened = specification.with_terms(specification.terms.coarsened())
        assert_same(nb.NPIV._of(coarsened).fit(), fit(coarse, rows))
