"""Data from other programs and libraries gives the fit of the clean data, or an error."""

import io
import pickle
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import draw
from literal import LINEAR, assert_same, fit
from numpy.testing import assert_allclose

import npiv_bilinear as nb


def through(write, read):
    def convert(data):
        write(data, file := io.BytesIO())
        return read(io.BytesIO(file.getvalue()))

    return convert


def stata(data, convert_missing=False, **options):
    return through(
        lambda d, file: d.to_stata(file, write_index=False, **options),
        lambda file: pd.read_stata(file, convert_missing=convert_missing),
    )(data)


def single(data):
    return data.astype({name: "float32" for name in data if data[name].dtype.kind in "if"})


SHIPPED = {
    "card": "lwage ~ exper + expersq + black + south + motheduc + [educ ~ nearc4]",
    "mroz": "lwage ~ exper + I(exper**2) + C(kidslt6) + [educ ~ motheduc + fatheduc]",
    "k401": "nettfa ~ spline(inc) + age + marr + [p401k ~ e401k]",
    "expendshares": "sfood ~ kids + [spline(ltotexpend) ~ spline(lincome)]",
}
SAVED = {
    "csv": through(pd.DataFrame.to_csv, pd.read_csv),
    "csv, Arrow types": through(
        pd.DataFrame.to_csv, lambda f: pd.read_csv(f, dtype_backend="pyarrow")
    ),
    "csv, polars": through(pd.DataFrame.to_csv, pl.read_csv),
    "json": through(lambda d, f: d.to_json(f, double_precision=15), pd.read_json),
    "parquet": through(pd.DataFrame.to_parquet, pd.read_parquet),
    "feather, Arrow": through(pd.DataFrame.to_feather, lambda f: pa.ipc.open_file(f).read_all()),
    "Stata": stata,
    "Stata, missing codes": lambda data: stata(data, convert_missing=True),
    "Stata, floats": lambda data: stata(single(data)),
    "SAS or SPSS, doubles": lambda data: data.astype(float),
    "lists": lambda data: data.to_dict("list"),
    "records": lambda data: data.to_records(),
}


@pytest.mark.parametrize("name", SHIPPED)
@pytest.mark.parametrize("way", SAVED)
def test_the_shipped_data_however_it_is_saved(name, way):
    data = nb.datasets.load(name)
    # Single precision keeps seven digits, and the fit loses two or three of them.
    tolerance = 1e-4 if way == "Stata, floats" else 1e-8
    assert_same(fit(SHIPPED[name], SAVED[way](data)), fit(SHIPPED[name], data), tolerance)


@pytest.mark.parametrize(
    ("terms", "clean", "absorb"),
    [
        ("p + r + rest", "p + r", None),
        ("p + r + rest + I(p**2)", "p + r + I(p**2)", None),
        ("w + p:w + r:w + rest:w", "w + p:w + r:w", None),
        ("np.log(p) + np.log(r) + np.log(product)", "np.log(p) + np.log(r)", None),
        ("w + age", "w", ["firm", "year"]),
        ("p + r + rest", "p + r", "firm"),
    ],
)
def test_collinear_in_single_precision(data, terms, clean, absorb):
    data[["p", "r", "rest"]] = np.random.default_rng(1).dirichlet([2, 3, 4], 400)
    data = data.eval("product = p * r").eval("age = year + 0.37 - firm / 7")
    res = fit(f"y ~ {terms} + [x ~ z]", single(data), absorb=absorb)
    assert_same(res, fit(f"y ~ {clean} + [x ~ z]", data, absorb=absorb), 1e-4)


def test_arrays_in_single_precision(data):
    shares = np.random.default_rng(1).dirichlet([2, 3, 4], 400)
    controls = np.column_stack([np.ones(400), shares]).astype("float32")
    res, clean = (nb.NPIV(data.y, data.x, data.z, w).fit() for w in (controls, controls[:, :3]))
    assert_same(res, clean)


@pytest.mark.parametrize("terms", ["year + I(year**2) + I(year**3)", "far + I(far**2) + I(far**3)"])
def test_powers_in_single_precision_are_not_collinear(data, terms):
    stored, formula = single(data.eval("far = w + 300")), f"y ~ {terms} + [x ~ z]"
    assert_same(fit(formula, stored), fit(formula, stored.astype({"year": float, "far": float})))


@pytest.mark.parametrize("labels", [{59: "59 or more"}, {99: "refused"}])
def test_a_number_with_value_labels(data, labels):
    labelled = stata(data, value_labels={"firm": labels})
    with pytest.raises(nb.DataError, match=r"'firm'.*convert_categoricals=False"):
        fit("y ~ firm + [x ~ z]", labelled)
    assert_same(*(fit("y ~ C(firm) + [x ~ z]", d) for d in (labelled, data)), names=["x"])


def test_a_category_whose_values_are_all_labelled(data):
    labelled = stata(data, value_labels={"s": dict(enumerate(["none", "few", "many", "all"]))})
    assert_same(fit("y ~ s + [x ~ z]", labelled), fit("y ~ C(s) + [x ~ z]", data))


@pytest.mark.parametrize(
    "store",
    [
        lambda g: g.astype("category"),
        lambda g: g.str.encode("utf8"),
        lambda g: g.str.ljust(8).str.encode("utf8").astype("category"),
        lambda g: g.str.encode("utf8").to_numpy().astype("S"),
        lambda g: g.astype(pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
    ],
)
def test_blank_labels_and_bytes(data, store):
    g = data.g.replace("c", "é").mask(data.index % 9 == 0, "")
    given, clean = data.assign(g=store(g)), data.assign(g=g)[g != ""]
    res, expected = (fit("y ~ g + [x ~ z]", d) for d in (given, clean))
    assert res.params.index.equals(expected.params.index)
    assert_same(res, expected)
    assert_allclose(res.predict(clean), expected.fittedvalues)
    assert_same(*(fit(LINEAR, d, absorb="g") for d in (given, clean)))


IDS = {
    "long": lambda i: 10**18 + i,
    "unsigned": lambda i: 2**64 - 1 - i,
    "whole decimal": lambda i: Decimal(10**24 + i),
    "decimal": lambda i: Decimal(10**18) + Decimal(i) / 100,
    "instant": lambda i: (pd.Timestamp("2020") + pd.Timedelta(i, "us")).to_pydatetime(),
    "date": lambda i: (pd.Timestamp("2020") + pd.Timedelta(i, "D")).date(),
}
HOLDERS = {
    "lists": lambda columns: columns,
    "polars": lambda columns: pl.DataFrame(columns),
    "Arrow": lambda columns: pl.DataFrame(columns).to_arrow(),
    "Arrow in pandas": lambda c: pl.DataFrame(c).to_arrow().to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("kind", IDS)
@pytest.mark.parametrize("holder", HOLDERS)
def test_ids_keep_their_identity_beside_a_gap(data, kind, holder):
    ids = [None, *map(IDS[kind], data.firm[1:].tolist())]
    if kind == "unsigned" and holder != "lists":
        ids = pl.Series(ids, dtype=pl.UInt64)
    frame = HOLDERS[holder](data[["y", "x", "z", "q", "w"]].to_dict("list") | {"firm": ids})
    for formula, absorb in ((LINEAR, "firm"), ("y ~ C(firm) + [x ~ z]", None)):
        options = {"absorb": absorb, "targets": [nb.Coefficient("x")], "cov_type": "cluster"}
        expected = fit(formula, data[1:], cov_kwds={"groups": "firm"}, **options)
        for groups in ("firm", frame["firm"]):
            assert_same(fit(formula, frame, cov_kwds={"groups": groups}, **options), expected)


def test_one_id_as_a_number_and_as_text(data):
    mixed = data.firm.astype(object).mask(data.index > 200, data.firm.astype(str))
    assert_same(*(fit(LINEAR, d, absorb="firm") for d in (data.assign(firm=mixed), data)))


@pytest.mark.parametrize(("start", "dtype"), [(10**18, "float64"), (10**8, "float32")])
def test_ids_that_floats_have_merged_are_refused(data, start, dtype):
    data["firm"] = (start + data.firm).astype(dtype)
    for formula, options in (
        (LINEAR, {"absorb": "firm"}),
        (LINEAR, {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}),
        ("y ~ C(firm) + [x ~ z]", {}),
    ):
        with pytest.raises(nb.DataError, match=r"firm.*may have become one"):
            fit(formula, data, **options)


def test_polars_needs_no_pyarrow():
    program = """
import sys
sys.modules["pyarrow"] = None
import polars as pl
import npiv_bilinear as nb
data = nb.datasets.load("card")
frame = pl.DataFrame(data.to_dict("list")).with_columns(
    pl.col("south").cast(pl.String).replace({"0": "n", "1": "s"}).cast(pl.Categorical)
)
formula = "lwage ~ south + motheduc + [educ ~ nearc4]"
fits = [nb.NPIV.from_formula(formula, d).fit() for d in (frame, data)]
assert abs(fits[0].params["educ"] - fits[1].params["educ"]) < 1e-10
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_unused_columns_are_neither_converted_nor_pickled(data):
    size = len(pickle.dumps(fit(LINEAR, data[["y", "x", "z", "q", "w"]])))
    odd = data.assign(code=[lambda: None] * 400, number=1j, note="private")
    nested = pl.from_pandas(data).with_columns(id=pl.col("firm").cast(pl.Int128), pair=[1, 2])
    for frame in (odd, nested):
        stored = pickle.dumps(res := fit(LINEAR, frame))
        assert len(stored) < size + 1000 and b"private" not in stored
        assert_same(res, fit(LINEAR, data))
    built, options = pickle.loads(stored).model, {"cov_type": "cluster"}
    with pytest.raises(nb.DataError, match="'firm' was not in use"):
        built.fit(cov_kwds={"groups": "firm"}, **options)
    assert_same(
        built.fit(cov_kwds={"groups": data.firm}, **options),
        res.model.fit(cov_kwds={"groups": "firm"}, **options),
    )


@pytest.mark.skipif(pd.__version__ < "3", reason="Without copy-on-write the frame is copied too.")
def test_a_model_holds_and_pickles_one_copy_of_its_columns():
    data = draw(500_000)[["y", "x", "z", "q", "w"]]
    size = data.to_numpy().nbytes
    tracemalloc.start()
    res = fit(LINEAR, data)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size < held < 1.3 * size
    stored = pickle.dumps(res)
    assert len(stored) < 2.1 * size  # The columns as they were given, and as they are used.
    assert_same(pickle.loads(stored).model.fit(), res)


@pytest.mark.parametrize("as_dict", [False, True])
def test_an_edit_does_not_reach_groups_that_are_named_later(data, as_dict):
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
    expected = fit(LINEAR, data, **options)
    given = {name: column.to_numpy().copy() for name, column in data.items()} if as_dict else data
    built = nb.NPIV.from_formula(LINEAR, given)
    if as_dict:
        given["firm"][:300] = given["x"][:300] = 0
    else:
        given.loc[:300, ["firm", "x"]] = 0
    assert_same(built.fit(**options), expected)


def test_predict_holds_no_array_of_rows_by_levels():
    data = draw(40_000).assign(f=np.arange(40_000) % 500)
    res = fit("y ~ C(f) + [x ~ z]", data, targets=[nb.Coefficient("x")])
    tracemalloc.start()
    predicted = res.predict(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000 * 500 * 8 / 3
    assert_allclose(predicted, res.fittedvalues, atol=1e-9)


@pytest.mark.parametrize("absorb", [["firm", "year"], None])
def test_an_age_in_single_precision_beside_its_square_and_both_effects(data, absorb):
    data["age"] = (data.year - 1950 + np.sqrt(data.firm)) / 7 + 60
    formula = f"y ~ {'' if absorb else 'C(firm) + C(year) +'} age + I(age**2) + [x ~ z]"
    res = fit(formula, data.astype({"age": "float32"}), absorb=absorb, cov_type="HC1")
    assert "age" not in res.params
    assert_same(res, fit(formula, data, absorb=absorb, cov_type="HC1"), 1e-3, names=["x"])


def test_binary_ids_stay_apart(data):
    binary = data.assign(firm=[int(firm).to_bytes(16) for firm in data.firm])
    assert_same(fit(LINEAR, binary, absorb="firm"), fit(LINEAR, data, absorb="firm"))


def test_two_way_clusters_hold_no_array_of_rows_by_targets():
    rows, levels = 30_000, 100
    data = draw(rows).assign(f=np.arange(rows) % levels, unit=np.arange(rows) // 7)
    built = nb.NPIV.from_formula("y ~ C(f) + [x ~ z]", data)
    tracemalloc.start()
    built.fit(cov_type="cluster", cov_kwds={"groups": ["unit", "year"]})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Each row has five sums for each target.
    assert peak < rows * levels * 5 * 8 * 2 / 3
