"""The compliers' shares and means, against literal versions and by coverage."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from literal import PLAIN, assert_rate, fit, matrix
from numpy.testing import assert_allclose
from pytest import approx
from statsmodels.stats.proportion import proportion_confint

import npiv_bilinear as nb


def trial(n=600, seed=0, compliers=0.5, always=0.2):
    """The offer z is likelier at site 1. Ages average 1, 2 and 0 by group, and 1 more there."""
    rng = np.random.default_rng(seed)
    site, draw = np.arange(n) % 2, rng.random(n)
    group = (draw > compliers) * 1 + (draw > compliers + always)
    z = 1 * (rng.random(n) < 0.2 + 0.3 * site)
    d = np.choose(group, [z, 1, 0])
    columns = {"site": site, "z": z, "d": d, "age": np.choose(group, [1, 2, 0]) + site}
    noise = pd.DataFrame(rng.normal(size=(n, 3)), columns=["w", "y", "e"])
    more = {"weight": rng.uniform(0.3, 3, n), "firm": np.arange(n) // 15, "t": np.arange(n) % 7}
    return noise.assign(**columns, **more).eval("age = age + e")


def test_without_controls_they_are_abadies():
    data = trial()
    found, p = fit("y ~ [d ~ z]", data).compliers("age")["estimate"], data.z.mean()
    always, never = data.query("z == 0 and d == 1"), data.query("z == 1 and d == 0")
    kappa = 1 - data.d * (1 - data.z) / (1 - p) - (1 - data.d) * data.z / p
    assert_allclose(
        found["share"], [kappa.mean(), len(always) / (1 - p) / 600, len(never) / p / 600]
    )
    means = [np.average(data.age, weights=kappa), *(g.age.mean() for g in (always, never, data))]
    assert_allclose(found["age"], means)


def test_errors_are_the_derivatives_in_the_weights():
    data = trial(150).assign(age=lambda d: d.age.mask(d.index % 9 == 0))
    controls, seen = matrix("w + C(t)", data), data.age.notna().to_numpy()
    z, d, age = data.fillna(0)[["z", "d", "age"]].to_numpy().T

    def literal(w):
        p = controls @ np.linalg.solve(controls.T * w @ controls, controls.T * w @ z)
        always, never = d * (1 - z) * p, (1 - d) * z * (1 - p)
        parts = np.array([p * (1 - p) - always - never, always, never, p * (1 - p)]) * w
        return np.append(parts[:3].sum(axis=1) / parts[3].sum(), parts @ age / (parts @ seen))

    w = data.weight.to_numpy()
    changes = [(literal(w + step) - literal(w - step)) / 2e-5 for step in np.diag(1e-5 * w)]
    sums = pd.DataFrame(changes).groupby(data.firm).sum()
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "firm", **PLAIN["cov_kwds"]}}
    for formula, absorb in (("y ~ w + C(t) + [d ~ z]", None), ("y ~ w + [d ~ z]", "t")):
        found = fit(formula, data, weights="weight", absorb=absorb, **options).compliers(["age"])
        found = found.drop("y", level=0)
        assert_allclose(found["estimate"], literal(w))
        assert_allclose(found["se"], np.linalg.norm(sums, axis=0), rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cov_type": "HC1", "weights": "weight"},
        {"absorb": ["firm", "t"], "estimator": "liml"},
        {"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "t"], "use_correction": True}},
        {"cov_type": "HAC", "cov_kwds": {"maxlags": 3, "use_correction": False}},
    ],
)
def test_the_share_of_compliers_is_the_first_stage(options):
    """That holds whichever way the instrument is coded."""
    data = trial()
    res = fit("y ~ site + [d ~ z]", data, **options)
    found, stage = res.compliers(), res.first_stage()
    assert found.iloc[0, 0] == approx(stage.params["z"]) and found.loc[
        "share", "estimate"
    ].sum() == approx(1)
    assert found.iloc[0, 1] == approx(stage.bse["z"])
    assert_allclose(fit("y ~ site + [d ~ I(7 - 2 * z)]", data, **options).compliers(), found)


def test_coverage_with_an_instrument_that_depends_on_a_control():
    """The sites count by the variance of the offer, 0.16 and 0.25."""
    truth = np.append([0.5, 0.2, 0.3], np.array([1, 2, 0, 0.9]) + 0.25 / 0.41)
    tables = [fit("y ~ site + [d ~ z]", trial(seed=i)).compliers("age") for i in range(150)]
    tables = [table.drop("y", level=0) for table in tables]
    for hits in np.transpose([(t["lower"] < truth) & (truth < t["upper"]) for t in tables]):
        assert_rate(hits, 0.95)


def test_hardly_any_compliers_have_no_bounded_mean():
    data = trial(compliers=0.01)
    found = fit("y ~ site + [d ~ z]", data).compliers("age")
    assert found.loc[("share", "compliers"), "lower"] < 0
    assert found.loc[("age", "compliers"), ["lower", "upper"]].tolist() == [-np.inf, np.inf]


def test_a_trait_that_no_member_of_a_rare_group_has():
    data = trial(always=0.02).eval("old = age > 1 and z == 1")
    row = fit("y ~ [d ~ z]", data).compliers("old").loc["old", "always_takers"]
    members = len(data.query("z == 0 and d == 1"))
    assert row["upper"] == approx(proportion_confint(0, members, method="wilson")[1])


def test_categories_and_a_group_with_no_members():
    data = trial(always=0).assign(town=lambda d: np.where(d.age > 1, "old", "new"))
    found = fit("y ~ [d ~ z]", data).compliers(["town", (data.age > 1).rename("old")])
    assert found.loc["share", "always_takers"].tolist() == approx(
        [0, 0, *proportion_confint(0, np.sum(data.z == 0), method="wilson")]
    )
    assert found.loc["old", "always_takers"].isna().all()
    assert_allclose(found.loc["town[old]"], found.loc["old"])
    arrays = nb.NPIV(data.y, data.d, data.z, np.ones(600)).fit().compliers(data.age > 1)
    assert_allclose(arrays.loc["age"], found.loc["old"])


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ [age ~ z]", "age takes more than two"),
        ("y ~ [d ~ t]", "t takes more than two"),
        ("y ~ [d ~ z + site]", "one binary instrument"),
        ("y ~ 0 + [d ~ z]", "intercept"),
    ],
)
def test_other_models_are_refused(formula, cause):
    with pytest.raises(nb.NPIVError, match=cause):
        fit(formula, trial()).compliers("w")


def test_dask_is_refused():
    with pytest.raises(nb.OptionError, match="Dask"):
        fit("y ~ [d ~ z]", dd.from_pandas(trial(), 2)).compliers()


@pytest.mark.parametrize(("yes", "no"), [("treated", "untreated"), ("treated", "control")])
@pytest.mark.parametrize("kind", [object, "category"])
def test_the_alphabet_does_not_choose_the_treatment(data, yes, no, kind):
    data = data.assign(offer=1 * (data.q > 0), took=data.t.map({1: yes, 0: no}).astype(kind))
    with pytest.raises(nb.DataError, match=f"which of .*'{yes}'.* is the treatment"):
        fit("y ~ [took ~ offer]", data).compliers()
    for term in (f"I(took == '{yes}')", f"C(took, Treatment('{no}'))"):
        shares = fit(f"y ~ [{term} ~ offer]", data).compliers()["estimate"]
        assert shares["share", "always_takers"] == approx(data.t[data.offer == 0].mean())


@pytest.mark.parametrize("options", [{"cov_type": "HC0"}, {"absorb": "g", "weights": "weight"}])
def test_the_compliers_mean_outcomes_are_iv_coefficients(data, options):
    data = data.assign(offer=1 * (data.q > 0), untreated=1 - data.t)
    res = fit("y ~ w + [t ~ offer]", data, **options)
    means = res.compliers().loc["y"]
    for group, state in {"treated compliers": "t", "untreated compliers": "untreated"}.items():
        right = fit(f"I(y * {state}) ~ w + [{state} ~ offer]", data, **options)
        assert means.loc[group, :"se"].tolist() == approx([right.params[state], right.bse[state]])
    assert -means.estimate.diff().iloc[1] == approx(res.params["t"])
