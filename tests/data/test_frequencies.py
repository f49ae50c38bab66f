"""Frequency weights give the results of the expanded data, whether copied or counted."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import npiv_bilinear as nb
from npiv_bilinear.report import form
from npiv_bilinear.sample import frequencies

pytestmark = pytest.mark.filterwarnings("ignore::npiv_bilinear.NPIVWarning")
LINEAR = "y ~ w + C(kind) + [x ~ z + q]"
ONE_WAY = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
TWO_WAY = {"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "year"]}}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    z, q, w, v, e = rng.normal(size=(5, 200))
    frame = pd.DataFrame({"z": z, "q": q, "w": w, "x": z + q + v, "weight": np.exp(w * q / 3)})
    frame["y"] = (np.sin(frame.x) + w + v + e).mask(frame.index < 3)
    for name, count in {"firm": 25, "year": 12, "kind": 10, "cell": 90}.items():
        frame[name] = rng.integers(count, size=200)
    return frame.assign(count=rng.choice([0, 1, 1, 2, 5, 19], 200))


@pytest.fixture
def counted(monkeypatch):
    monkeypatch.setattr(frequencies, "FEW_COPIES", 0)
    monkeypatch.setattr(frequencies, "MOST_COPIES", 0)
    # The check of the controls needs the copies, so only the expanded rows would get it.
    monkeypatch.setattr(form, "of_the_controls", lambda results: "")


def assert_as_expanded(rows, formula, built, fitted):
    expanded = rows.loc[rows.index.repeat(rows["count"])].reset_index(drop=True)
    ours = nb.NPIV.from_formula(formula, rows, freq_weights="count", **built).fit(**fitted)
    right = nb.NPIV.from_formula(formula, expanded, **built).fit(**fitted)
    assert (ours.nobs, ours.df_resid) == (right.nobs, right.df_resid)
    assert_frame_equal(ours.to_frame(), right.to_frame(), rtol=1e-6)
    assert_frame_equal(ours.diagnostics.first_stage, right.diagnostics.first_stage, rtol=1e-6)
    assert_allclose(ours.df, right.df, rtol=1e-6)
    assert_allclose(ours.ols().bse, right.ols().bse, rtol=1e-6)
    assert str(ours.diagnostics.primary) == str(right.diagnostics.primary)
    texts = [str(res.summary()) for res in (ours, right)]
    assert "count (frequencies)" in texts[0]
    figures = [sorted(re.findall(r"\d[\d,.]*", text)) for text in texts]
    assert figures[0] == figures[1]


@pytest.mark.parametrize(
    ("formula", "built", "fitted"),
    [
        ("y ~ w + [spline(x) ~ spline(z)]", {}, {}),
        ("y ~ I(w - w.mean()) + [x.rank() ~ z]", {"subset": "w > -1"}, ONE_WAY),
        (LINEAR, {"absorb": "cell", "weights": "weight"}, {"estimator": "ujive"}),
        (LINEAR, {}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 2, "time": "year"}}),
    ],
)
def test_copied_rows(rows, formula, built, fitted):
    if "subset" in built:
        rows, built = rows.assign(chosen=rows.eval(built["subset"])), {"subset": "chosen"}
    assert_as_expanded(rows, formula, built, fitted)


@pytest.mark.parametrize(
    ("built", "fitted"),
    [
        ({}, {}),
        ({}, {"cov_type": "nonrobust", "estimator": "fuller"}),
        ({"weights": "weight"}, {"estimator": "ujive"}),
        ({"weights": "weight"}, {"estimator": "gmm"}),
        ({"weights": "weight", "absorb": ["cell", "year"]}, {}),
        ({"absorb": ["firm", "year"]}, ONE_WAY),
        ({}, TWO_WAY),
    ],
)
def test_counted_rows(rows, counted, built, fitted):
    assert_as_expanded(rows, LINEAR, built, fitted)


def test_a_billion_rows_agree_with_ivreg2():
    card = nb.datasets.load("card")
    formula = "lwage ~ exper + expersq + black + south + [educ ~ nearc2 + nearc4]"
    res = nb.NPIV.from_formula(formula, card, freq_weights="weight").fit(cov_type="HC0")
    assert res.nobs == card.weight.sum()
    assert_allclose([res.params["educ"], res.bse["educ"]], [0.26661337, 7.697647e-05], rtol=1e-5)


def test_what_needs_the_copies_is_refused_by_name(rows, counted):
    def model(formula=LINEAR, **options):
        return nb.NPIV.from_formula(formula, rows, freq_weights="count", **options)

    for ask in (
        lambda: model("y ~ [spline(x) ~ spline(z)]"),
        lambda: model("y ~ I(w - w.mean()) + [x ~ z]"),
        lambda: model().fit(crossfit=nb.CrossFit()),
        lambda: model().fit(cov_type="HAC", cov_kwds={"maxlags": 1}),
        lambda: model().fit(estimator="ujive", **ONE_WAY),
        lambda: model(absorb="firm").fit(estimator="ujive"),
        lambda: model().fit().resid,
        lambda: model("y ~ [I(x > 0) ~ I(z > 0)]").fit().compliers(["w"]),
        lambda: model().fit().leave_one_out(),
    ):
        with pytest.raises(nb.OptionError, match="not available with freq_weights"):
            ask()


@pytest.mark.parametrize("bad", [1.5, -1, np.inf])
def test_counts_are_whole_numbers(rows, bad):
    with pytest.raises(nb.DataError, match="freq_weights"):
        nb.NPIV.from_formula(LINEAR, rows, freq_weights=np.where(rows.index == 9, bad, 1))


def test_a_missing_count_is_a_missing_value(rows):
    counts = rows["count"].astype("Int64").mask(rows.index < 20)
    res = nb.NPIV.from_formula(LINEAR, rows, freq_weights=counts).fit()
    assert res.nobs == counts.sum()
    with pytest.raises(nb.DataError, match="freq_weights"):
        nb.NPIV.from_formula(LINEAR, rows.dropna(), freq_weights=counts, missing="raise")


@pytest.mark.parametrize("built", [{}, {"absorb": "firm"}])
def test_memory_does_not_grow_with_the_counts(rows, built):
    tracemalloc.start()
    res = nb.NPIV.from_formula(
        LINEAR, rows.assign(count=20_000), freq_weights="count", **built
    ).fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * res.nobs / 4
