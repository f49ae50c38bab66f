"""Absorbed effects against the dummy regression."""

import itertools
import pickle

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


@pytest.mark.parametrize("links", [1, 3])
def test_firms_that_few_movers_link(links):
    """A chain of 500 firms, on which plain conjugate gradients would take 500 steps."""
    data, rng = draw(6000), np.random.default_rng(0)
    worker = np.arange(6000) // 4
    moves = (worker % 3 < links) & (np.arange(6000) % 4 > 1)
    data = data.assign(worker=worker, firm=worker // 3 + moves, date=rng.integers(5, size=6000))
    data["y"] += data.firm
    res = fit(LINEAR, data, absorb=["worker", "firm", "date"], **PLAIN)
    assert_same(
        res,
        fit("y ~ w + C(firm) + C(date) + [x ~ z + q]", data, absorb="worker", **PLAIN),
        1e-7,
        ["w", "x"],
    )
    assert_allclose(res.predict(data), res.fittedvalues, atol=1e-6)


SLOPES = {
    "firm[year]": "C(firm) + C(firm):I(year - 2000)",
    "g[year, weight]": "g + g:year + g:weight",
    "g:a[weight]": "g:C(a) + g:C(a):weight",
}


@pytest.mark.parametrize("absorb", SLOPES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cov_type": "cluster", "cov_kwds": {"groups": "s"}, "weights": "positive"},
        {"estimator": "ujive"},
    ],
)
def test_slopes_equal_their_columns(absorb, options):
    data = draw(900)
    res = fit(LINEAR, data, absorb=absorb, **options)
    expected = fit(f"{LINEAR} + {SLOPES[absorb]}", data, **options)
    assert_same(res, expected, 1e-6, ["w", "x"])
    assert res.df_resid == expected.df_resid
    new = data.head(30).eval("year = year + 7").eval("weight = 2 * weight")
    assert_allclose(res.predict(new), expected.predict(new), rtol=1e-6)
    if "estimator" not in options:
        assert_allclose(
            *(r.leave_one_out("a" if "firm" in absorb else "s", "x") for r in (res, expected))
        )


def test_slopes_alone(data):
    res, expected = (
        fit(LINEAR, data, absorb="g[[weight]]", cov_type="HC1"),
        fit(f"{LINEAR} + g:weight", data, cov_type="HC1"),
    )
    assert_same(res, expected, names=["w", "x"])
    assert res.fixed_effects()["Intercept"].item() == approx(expected.params["Intercept"])
    with pytest.raises(nb.OptionError, match="intercept"):
        fit("y ~ 0 + w + [x ~ z]", data, absorb="g[[weight]]")


def test_trends_beside_year_effects():
    """R's fixest 0.14.2, which counts the nested slopes in its factor, and the redundant one."""
    prison = nb.datasets.load("prison").eval("t = year - 80")
    formula = "lcriv ~ unem + [lpris ~ final1 + final2]"
    textbook = {"cov_type": "cluster", "cov_kwds": {"groups": "state"}, "inference": "textbook"}
    for absorb, options, right in [
        (["state[t]", "year"], textbook, [-1.24663985304, 0.6898950752]),
        (["year", "state", "state[[year]]"], {"cov_type": "HC1"}, [-1.24663985304, 0.49790136107]),
        (["state[[t]]", "year"], textbook, [-2.2281235987, 8.3742131706]),
        (["state[t, t2]", "year"], textbook, [-2.40929423490, 2.9326204191]),
    ]:
        res = fit(formula, prison.eval("t2 = t**2"), absorb=absorb, **options)
        assert [res.params["lpris"], res.bse["lpris"]] == approx(right, rel=1e-5)
    effects = fit(formula, prison, absorb=["state", "year"]).fixed_effects()
    assert effects["state"].iloc[:2].tolist() == approx([7.195536433, 7.132589976], rel=1e-5)
    assert effects["year"].iloc[:2].tolist() == approx([0, 0.04331104327], rel=1e-5)


def test_a_slope_in_seconds_far_from_zero(data):
    late = data.assign(time=1.7e9 + 1e6 * data.firm + data.year)
    assert_same(fit(LINEAR, late, absorb="firm[time]"), fit(LINEAR, data, absorb="firm[year]"))


def test_the_effects_add_up_to_the_fitted_values(data):
    res = fit(
        "y ~ w + [x ~ z]", data, absorb=["firm[weight]", "g:a", "s[[year]]"], weights="positive"
    )
    found, rows = res.fixed_effects(), data.loc[res.resid.index]
    assert list(found) == ["firm", "firm[[weight]]", "g:a", "s[[year]]"]
    total = rows[["w", "x"]] @ res.params + rows.firm.map(found["firm"])
    total += (
        rows.firm.map(found["firm[[weight]]"]) * rows.weight
        + rows.s.map(found["s[[year]]"]) * rows.year
    )
    total += found["g:a"][pd.MultiIndex.from_frame(rows[["g", "a"]])].to_numpy()
    assert_allclose(total, res.fittedvalues)
    assert found["g:a"].iloc[0] == 0 and found["g:a"].index.names == ["g", "a"]
    res.remove_data()
    assert_allclose(pickle.loads(pickle.dumps(res)).predict(rows), total)


def test_what_the_effects_do_not_determine_is_not_predicted():
    data = draw(3000)
    # Firms below 30 are seen only before 2005, and the others only after. Firm 0 has one year.
    data = data[(data.firm < 30) == (data.year < 2005)]
    data = data.assign(year=data.year.mask(data.firm == 0, 1999), size=data.firm**0.5)
    new = pd.DataFrame(
        {"firm": [1, 1, 999, None, 1, 1], "year": [1995, 2010, 1995, 1995, 1900, 1995]}
    )
    new = new.assign(w=0, x=0, size=[1, 1, 1, 1, 1, 2])
    res = fit("y ~ size + w + [x ~ z]", data, absorb=["firm", "year"])
    assert res.predict(new).notna().tolist() == [True] + [False] * 5
    assert (
        res.predict(new.head(1).astype({"firm": int}).astype({"firm": str}))[0]
        == res.predict(new)[0]
    )
    new = pd.DataFrame({"firm": [0, 0, 1], "year": [1999, 2000, 2050], "w": 0, "x": 0})
    assert fit("y ~ w + [x ~ z]", data, absorb="firm[year]").predict(new).notna().tolist() == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("absorb", "naming"),
    [
        ("firm[g]", "'g' holds text"),
        ("firm[yaer]", "year"),
        ("firm[year + w]", "commas"),
        ("firm[big]", "infinite"),
    ],
)
def test_bad_slopes(data, absorb, naming):
    with pytest.raises(nb.NPIVError, match=naming):
        fit(LINEAR, data.assign(big=np.inf), absorb=absorb)


def test_a_target_cannot_move_the_variable_of_a_slope(data):
    with pytest.raises(nb.OptionError, match="absorb="):
        fit("y ~ w:year + [x ~ z]", data, absorb="firm[year]", targets=[nb.Shift("year", 1)])


def test_what_needs_the_effects_is_refused(data):
    res = fit(SIEVE, data, absorb="firm")
    for attempt in (
        lambda: res.get_prediction(data),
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
