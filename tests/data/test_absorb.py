"""Absorbed effects against the dummy regression."""

import numpy as np
import pytest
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
    free = res.run.equations.free_rows - res.run.equations.operator.z_basis.size
    assert ours == approx(theirs * (1 + getattr(res.run.covariance, "nested", 0) / free))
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


def test_what_needs_the_effects_is_refused(data):
    res = fit(SIEVE, data, absorb="firm")
    for attempt in (
        lambda: res.predict(data),
        lambda: res.nuisances,
        lambda: res.model.fit(crossfit=nb.CrossFit()),
        lambda: fit(SIEVE, data, absorb="firm", targets=[nb.Mean()]),
        lambda: fit("y ~ a:w + [x ~ z]", data, absorb="a", targets=[nb.Shift("a", 1)]),
    ):
        with pytest.raises(nb.OptionError, match="absorb="):
            attempt()
    assert "ujive" not in fit(LINEAR, data, absorb="firm").compare().loc["x"].index
