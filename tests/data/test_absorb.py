"""Absorbed effects against the dummy regression."""

import itertools
import multiprocessing

import numpy as np
import pandas as pd
import pytest
from conftest import draw
from literal import LINEAR, PLAIN, SIEVE, assert_same, fit
from numpy.testing import assert_allclose
from pytest import approx

import npiv_bilinear as nb

TARGETS = [
    nb.Coefficient("w"),
    nb.AverageDerivative("x"),
    nb.Shift("x", 1),
    nb.Contrast({"x": 1}, {"x": 0}),
]


def without_singletons(data, effects):
    while not (shared := np.all([data.duplicated(e, keep=False) for e in effects], axis=0)).all():
        data = data[shared]
    return data


@pytest.mark.parametrize("formula", [LINEAR, SIEVE])
@pytest.mark.parametrize(
    "effects", [["firm"], ["firm", "year"], ["firm", "g", "year"], ["firm", "industry"]]
)
@pytest.mark.parametrize(
    "options",
    [
        PLAIN,
        {"cov_type": "nonrobust"},
        {
            "weights": "weight",
            "cov_type": "cluster",
            "cov_kwds": {"groups": "firm", "use_correction": False},
        },
        {"regularization": nb.Tikhonov(), "baseline": "linear", **PLAIN},
    ],
)
def test_equals_the_dummy_regression(data, formula, effects, options):
    data = data.assign(industry=data.firm // 7, y=data.y + 1e4 + data.firm)
    data.loc[0, "firm"], data.loc[1, "w"] = 999, np.nan
    dummies = formula.replace("w +", "w +" + "".join(f" C({name}) +" for name in effects), 1)
    res = fit(formula, data, targets=TARGETS, absorb=effects, **options)
    expected = fit(dummies, without_singletons(data.dropna(), effects), targets=TARGETS, **options)
    assert_same(res, expected, 1e-7)
    assert res.df_resid == expected.df_resid
    assert res.diagnostics.primary.statistic == approx(
        expected.diagnostics.primary.statistic, rel=1e-6
    )
    # In the factor of the F, effects nested in the clusters do not count, and their dummies do.
    ours, theirs = (r.diagnostics.first_stage["f"].iloc[0] for r in (res, expected))
    free = res._run.equations.free_rows - res._run.equations.operator.z_basis.size
    assert ours == approx(
        theirs * (1 + getattr(res._run.covariance.dependence, "nested", 0) / free)
    )
    assert_allclose(res.diagnostics.reach, expected.diagnostics.reach)
    assert_allclose(res.fittedvalues, expected.fittedvalues)
    assert f"{', '.join(effects)} (" in str(res.summary())


def test_a_control_that_the_effects_span_is_dropped(data):
    data = data.assign(size=np.sqrt(data.firm) + np.log(data.year))
    res = fit("y ~ size + g + [x ~ z]", data, absorb=["firm", "year"])
    assert res.params.index.tolist() == ["g[T.b]", "g[T.c]", "x"]
    assert "dropped: size" in str(res.summary())
    with pytest.raises(nb.IdentificationError, match="absorbed effects"):
        fit("y ~ [x ~ size]", data, absorb=["firm", "year"])


def test_singletons_go_before_anything_is_learnt(data):
    # The first row is alone in its firm, and each of the others once the one before has gone.
    chain = data.head(4).assign(firm=[100, 101, 101, 102], year=[1, 1, 2, 2], x=50.0)
    chain.loc[3, "firm"] = data.firm[0]
    clean = without_singletons(data, ["firm", "year"])
    formula, options = "y ~ w.rank() + [spline(x) ~ spline(z)]", {"absorb": ["firm", "year"]}
    res = fit(formula, pd.concat([chain, clean]), **options)
    assert_same(res, fit(formula, clean, **options))
    assert res.model._specification.sample.dropped["singleton"] == 4
    with pytest.raises(nb.DataError, match="alone in a cell"):
        fit(LINEAR, data.assign(row=data.index), absorb="row")


def test_the_order_of_the_effects_changes_nothing():
    data = draw(3000).eval("cell = firm % 6 * 10000 + year")
    dummies = pd.get_dummies(data[["firm", "year", "cell"]].astype(str)).to_numpy(float)
    for order in itertools.permutations(["firm", "year", "cell"]):
        assert fit(LINEAR, data, absorb=order).df_resid == 2998 - np.linalg.matrix_rank(dummies)


def absorbed_slope(seed):
    return fit(LINEAR, draw(seed=seed), absorb=["firm", "year"]).params["x"]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_in_a_forked_worker():
    expected = absorbed_slope(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(absorbed_slope, [0]).get(60) == approx(expected)


def test_what_needs_the_effects_is_refused(data):
    res = fit(SIEVE, data, absorb="firm")
    for attempt in (
        lambda: res.predict(data),
        lambda: res.nuisances,
        lambda: res.model.fit(crossfit=nb.CrossFit()),
        lambda: fit(SIEVE, data, absorb="firm", targets=[nb.Mean(by="a")]),
        lambda: fit("y ~ a:w + [x ~ z]", data, absorb="a", targets=[nb.Shift("a", 1)]),
    ):
        with pytest.raises(nb.OptionError, match="absorb="):
            attempt()
    assert "ujive" not in fit(LINEAR, data, absorb="firm").compare().loc["x"].index


@pytest.mark.parametrize("absorb", ["firm:share", "share:g", "share", "g:by_firm"])
def test_a_continuous_column_is_no_set_of_effects(data, absorb):
    data = data.assign(share=data.w.round(2), by_firm=np.sqrt(data.firm))
    with pytest.raises(nb.DataError, match=r"looks continuous.*astype\('category'\)"):
        fit(LINEAR, data, absorb=absorb)


def test_fractions_that_are_labels(data):
    data = data.assign(quarter=1990 + (data.year - 1990) / 4, dose=data.s / 2, code=data.firm / 10)
    data["declared"] = data.code.astype("category")
    for labels, whole in {
        "g:quarter": "g:year",
        "g:dose": "g:s",
        "code": "firm",
        "a:declared": "a:firm",
    }.items():
        assert_same(fit(LINEAR, data, absorb=labels), fit(LINEAR, data, absorb=whole))
    with pytest.warns(nb.NPIVWarning, match="alone in a cell"):
        fit(LINEAR, data, absorb="firm:year")
