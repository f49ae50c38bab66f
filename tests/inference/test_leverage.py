"""The default error against dense hat matrices, and the textbook's against fixest's rules."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import draw
from literal import LINEAR, PLAIN, SIEVE, assert_rate, assert_same, fit, matrix, two_stage
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats

import npiv_bilinear as nb
from npiv_bilinear.covariance import by_cluster, passes


def clustered(groups, **more):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups, **more}}


def literal(data, members):
    """The variance and Σγ² of x's coefficient, for units given as arrays of row numbers."""
    x, z, weights = matrix("w + x", data), matrix("w + z + q", data), data.weight.to_numpy()
    influence = two_stage(data.y.to_numpy(), x, z, weights)[1][:, -1] / len(data)
    x, z = np.sqrt(weights)[:, None] * x, np.sqrt(weights)[:, None] * z
    inverse = np.linalg.pinv(fitted := z @ np.linalg.pinv(z) @ x)
    g, hat = inverse[-1], fitted @ inverse
    variance = concentration = 0
    for rows in members:
        leverage = g[rows] @ hat[np.ix_(rows, rows)] @ g[rows] / (g[rows] @ g[rows])
        variance += influence[rows].sum() ** 2 / (1 - leverage)
        concentration += (g[rows] @ g[rows] / (g @ g)) ** 2
    return np.array([variance, concentration])


def test_least_squares_gets_hc2(data):
    res = fit("y ~ w + g + [x ~ copy]", data.assign(copy=data.x), weights="weight")
    expected = smf.wls("y ~ w + g + x", data, weights=data.weight).fit(cov_type="HC2")
    assert_allclose(res.cov_params(), expected.cov_params())


@pytest.mark.parametrize("kind", ["rows", "clusters", "windows", "two ways"])
def test_against_the_hat_matrix(data, kind):
    def groups(*names):
        return data.groupby(list(names)).indices.values()

    if kind == "rows":
        options, (variance, concentration) = {}, literal(data, np.arange(400)[:, None])
    elif kind == "clusters":
        options, (variance, concentration) = clustered("firm"), literal(data, groups("firm"))
    elif kind == "windows":
        windows = [np.arange(max(end - 4, 0), min(end, 400)) for end in range(1, 404)]
        options = {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}
        variance, concentration = literal(data, windows) / 4
    else:
        options = clustered(["firm", "year"])
        one, other, both = (
            literal(data, groups(*n)) for n in (["firm"], ["year"], ["firm", "year"])
        )
        variance = max(one[0] + other[0] - both[0], one[0], other[0])
        concentration = max(one[1], other[1])
    res = fit(LINEAR, data, weights="weight", **options)
    assert [res.bse["x"] ** 2, res.df["x"]] == approx([variance, 1 / concentration - 1])
    half = stats.t.ppf(0.975, 1 / concentration - 1) * np.sqrt(variance)
    assert res.conf_int(method="wald").loc["x", 1] == approx(res.params["x"] + half)


@pytest.mark.parametrize("formula", [LINEAR, SIEVE])
def test_clusters_of_one_row_are_rows(data, formula):
    rows = fit(formula, data, regularization=nb.Cutoff(1))
    alone = fit(formula, data, regularization=nb.Cutoff(1), **clustered(np.arange(400)))
    assert_same(alone, rows)
    assert_allclose(alone.conf_int(), rows.conf_int())


@pytest.mark.parametrize("groups", [None, "firm"])
def test_one_absorbed_effect_has_the_leverage_of_its_dummies(data, groups):
    data = data[data.duplicated("firm", keep=False)]
    options = {"weights": "weight", "targets": [nb.Coefficient("x")]}
    options |= clustered(groups) if groups else {}
    absorbed = fit(LINEAR, data, absorb="firm", **options)
    dummies = fit("y ~ w + C(firm) + [x ~ z + q]", data, **options)
    assert_allclose(absorbed.conf_int(), dummies.conf_int(), rtol=1e-7)


def paired(seed, clusters=40, size=10):
    """A trial in which one cluster of each pair is encouraged, with a shock to each cluster."""
    rng, cluster = np.random.default_rng(seed), np.repeat(np.arange(clusters), size)
    (q, shock), (v, e, w) = (
        rng.normal(size=(2, clusters))[:, cluster],
        rng.normal(size=(3, len(cluster))),
    )
    x = 2 * (cluster % 2) + q + v
    columns = {"y": x + shock + 0.5 * v + e, "x": x, "z": cluster % 2, "q": q, "w": w}
    return pd.DataFrame(columns).assign(cluster=cluster, pair=cluster // 2)


@pytest.mark.parametrize("groups", ["cluster", ["cluster", "year"]])
@pytest.mark.parametrize("effect", ["pair", "region", "year"])
def test_an_effect_across_clusters_has_the_leverage_of_its_dummies(effect, groups):
    data, rng = paired(0), np.random.default_rng(1)
    data = data.assign(region=data.cluster // 5, year=rng.integers(12, size=400))
    data = data.assign(weight=rng.uniform(0.3, 3, 400)).sample(frac=0.8, random_state=0)
    options = {"weights": "weight", "targets": [nb.Coefficient("x")], **clustered(groups)}
    absorbed = fit(LINEAR, data, absorb=effect, **options)
    dummies = fit(f"y ~ w + C({effect}) + [x ~ z + q]", data, **options)
    assert_allclose(absorbed.conf_int(), dummies.conf_int(), rtol=1e-7)
    assert absorbed.diagnostics.least_f == approx(dummies.diagnostics.least_f)
    assert_allclose(absorbed.anderson_rubin(), dummies.anderson_rubin())
    for name, part in (("x", "ols"), ("z", "first_stage"), ("q", "reduced_form")):
        assert getattr(absorbed, part)().bse[name] == approx(getattr(dummies, part)().bse[name])


def test_pairs_of_clusters_keep_the_level_of_the_interval_and_of_hansens_test():
    """The pairs' effects take half of each cluster's shock."""
    options = {"absorb": "pair", **clustered("cluster")}
    fits = [fit(LINEAR, paired(seed, 200, 5), **options) for seed in range(400)]
    assert_rate([res.t_test("x = 1").pvalue < 0.2 for res in fits], 0.2)
    assert_rate([res.diagnostics.primary.pvalue < 0.2 for res in fits], 0.2)


def test_each_target_has_its_own_leverage_on_the_effects():
    """Along w, which differs from row to row, a pair's effect fits little of a cluster."""
    absorbed = fit(LINEAR, paired(0), absorb="pair", **clustered("cluster"))
    dummies = fit("y ~ w + C(pair) + [x ~ z + q]", paired(0), **clustered("cluster"))
    plain = fit(LINEAR, paired(0), absorb="pair", **clustered("cluster", use_correction=False))
    assert absorbed.bse["w"] == approx(dummies.bse["w"], rel=0.03)
    assert absorbed.bse["w"] < 1.15 * plain.bse["w"] and absorbed.bse["x"] > 1.4 * plain.bse["x"]


def test_many_targets_have_the_leverage_that_each_has_alone():
    """With more targets than columns, the effects' part is found by way of the columns."""
    targets = {f"to {i}": nb.Contrast({"x": i / 8}, {"x": -1}) for i in range(30)}
    options = {"absorb": "pair", **clustered(["cluster", "year"])}
    data = paired(0).assign(year=np.arange(400) % 7)
    formula = "y ~ [x + I(x**2) ~ z + q + I(q**2)]"
    alone = fit(formula, data, targets={"to 9": targets["to 9"]}, **options)
    together = fit(formula, data, targets=targets, **options)
    assert_allclose(together.conf_int().loc[["to 9"]], alone.conf_int())


def test_under_hac_unit_effects_have_nearly_the_leverage_of_their_dummies():
    rng, options = np.random.default_rng(0), {"maxlags": 4, "time": "t"}
    z, v, e = rng.normal(size=(3, 20, 30)).cumsum(axis=2).reshape(3, -1)
    data = pd.DataFrame({"y": z + 2 * v + e, "x": z + v, "z": z})
    data = data.assign(unit=np.arange(600) // 30, t=np.arange(600) % 30)
    absorbed = fit("y ~ [x ~ z]", data, absorb="unit", cov_type="HAC", cov_kwds=options)
    dummies = fit("y ~ C(unit) + [x ~ z]", data, cov_type="HAC", cov_kwds=options)
    assert absorbed.bse["x"] == approx(dummies.bse["x"], rel=0.02)


def test_two_absorbed_effects_have_nearly_the_leverage_of_their_dummies():
    data = draw(1200)
    absorbed = fit(LINEAR, data, absorb=["firm", "year"])
    dummies = fit("y ~ w + C(firm) + C(year) + [x ~ z + q]", data)
    plain = fit(LINEAR, data, absorb=["firm", "year"], **PLAIN)
    assert absorbed.bse["x"] == approx(dummies.bse["x"], rel=0.002)
    assert absorbed.bse["x"] > 1.03 * plain.bse["x"]


def test_two_periods_with_unit_effects_are_first_differences(data):
    data = data.assign(unit=np.arange(400) // 2, t=np.arange(400) % 2)
    changes = data[["y", "x", "z", "q", "w"]].groupby(data.unit).diff().dropna()
    options = {"absorb": ["unit", "t"], **clustered("unit")}
    assert fit(LINEAR, data, **options).bse["x"] == approx(fit(LINEAR, changes).bse["x"], rel=0.005)
    # fixest counts the two slopes and the two periods, and none of the nested effects.
    textbook = fit(LINEAR, data, assume_solvable="both", **options)
    factor = 200 / 199 * 399 / (400 - 4)
    assert textbook.bse["x"] == approx(fit(LINEAR, changes, cov_type="HC0").bse["x"] * factor**0.5)
    assert textbook.df["x"] == 199


def test_the_textbook_gives_walds_interval_and_the_usual_distribution(data):
    for options, df in (
        ({"cov_type": "HC0"}, np.inf),
        ({"cov_type": "HC1"}, 397),
        ({"cov_type": "nonrobust"}, 397),
        ({"assume_solvable": "both"}, np.inf),
        ({"assume_solvable": "both", **clustered(["firm", "year"])}, 29),
    ):
        res = fit("y ~ w + [x ~ s + a]", data, **options)
        assert_allclose(res.conf_int()[1], res.params + stats.t.ppf(0.975, df) * res.bse)
    plain = fit(
        LINEAR, data, assume_solvable="both", **clustered(["firm", "year"], use_correction=False)
    )
    scaled = fit(LINEAR, data, assume_solvable="both", **clustered(["firm", "year"]))
    assert_allclose(scaled.bse, plain.bse * np.sqrt(30 / 29 * 399 / 397))


def test_what_one_unit_decides_has_no_finite_error(data):
    data = data.assign(lone=1.0 * (data.index == 0), treated=1.0 * (data.firm == 3))
    res = fit("y ~ w + lone + [x ~ z + q]", data)
    assert res.bse["lone"] == np.inf and res.pvalues["lone"] == 1
    assert res.conf_int().loc["lone"].tolist() == [-np.inf, np.inf]
    assert res.bse["x"] == approx(fit(LINEAR, data[1:]).bse["x"])
    assert res.t_test("x = w").sd == approx(fit(LINEAR, data[1:]).t_test("x = w").sd)
    res = fit("y ~ w + treated + [x ~ z + q]", data, **clustered("firm"))
    assert np.isinf(res.bse).to_dict() == {
        "Intercept": False,
        "w": False,
        "treated": True,
        "x": False,
    }
    assert fit("y ~ [x ~ treated]", data, **clustered("firm")).bse["x"] == np.inf
    assert fit("y ~ [x ~ treated]", data, absorb="s", **clustered("firm")).bse["x"] == np.inf


def test_clusters_summed_in_batches(monkeypatch):
    data = draw(9000)
    options = clustered(pd.DataFrame({"pair": np.arange(9000) % 4500, "year": data.year}))
    whole = fit(SIEVE, data, **options)
    for module in (passes, by_cluster):
        monkeypatch.setattr(module, "MOST_SUMS", 50_000)
    assert_allclose(
        fit(SIEVE, data, **options).to_frame().astype(float), whole.to_frame().astype(float)
    )


def test_saturated_rows_are_given_the_variance_of_the_others(data):
    """Four rows have dummies of their own, and hold a small share of the contrast."""
    data = data.assign(lone=np.where(data.index < 4, data.index, -1), copy=data.x)
    res = fit("y ~ C(lone) + [x ~ copy]", data)
    x = matrix("C(lone) + x", data)
    combination = np.array([1, 0.005, 0.005, 0.005, 0.005, 0])
    g, hat = combination @ np.linalg.pinv(x), np.diag(x @ np.linalg.pinv(x))
    share = np.sum(g[:4] ** 2) / (g @ g)
    rest = np.sum((g * res.resid.to_numpy())[4:] ** 2 / (1 - hat[4:]))
    assert 0.02 < share < 0.05
    assert res.t_test(combination).sd ** 2 == approx(rest / (1 - share))


def members(data, kind):
    if kind == "rows":
        return {}, list(np.arange(len(data))[:, None]), 1
    if kind == "windows":
        windows = [np.arange(max(end - 4, 0), min(end, 400)) for end in range(1, 404)]
        return {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}, windows, 4
    return clustered(kind), list(data.groupby(kind).indices.values()), 1


@pytest.mark.parametrize("in_batches", [False, True])
@pytest.mark.parametrize("kind", ["rows", "firm", "s", "windows"])
def test_every_coefficient_has_the_leverage_of_the_hat_matrix(data, monkeypatch, kind, in_batches):
    if in_batches:
        for module in (passes, by_cluster):
            monkeypatch.setattr(module, "MOST_SUMS", 3000)
    data = data.assign(level=np.sin(data.firm) + data.s)
    terms, (options, units, width) = "w + level + g + C(year % 9)", members(data, kind)
    x, z, weights = matrix(f"{terms} + x", data), matrix(f"{terms} + z + q", data), data.weight
    influence = two_stage(data.y.to_numpy(), x, z, weights.to_numpy())[1] / len(data)
    x, z = (np.sqrt(data[["weight"]].to_numpy()) * columns for columns in (x, z))
    duals = np.linalg.pinv(fitted := z @ np.linalg.pinv(z) @ x)
    hat, variance, concentration = fitted @ duals, 0, 0
    for rows in units:
        g = duals[:, rows]
        leverage = np.sum(g @ hat[np.ix_(rows, rows)] * g, axis=1) / np.sum(g**2, axis=1)
        variance += influence[rows].sum(axis=0) ** 2 / (1 - leverage) / width
        concentration += (np.sum(g**2, axis=1) / np.sum(duals**2, axis=1)) ** 2 / width
    res = fit(f"y ~ {terms} + [x ~ z + q]", data, weights="weight", **options)
    assert_allclose(res.bse**2, variance)
    assert_allclose(res.df, np.minimum(1 / concentration - 1, res.df_resid_inference))


@pytest.mark.parametrize("effects", ["C(cluster)", "C(pair)", None])
@pytest.mark.parametrize("groups", ["cluster", None])
def test_the_mean_has_the_error_of_a_mean(groups, effects):
    """The instrument is the same in each cluster, and so says nothing about their means."""
    data = paired(0).assign(z=np.arange(400) % 10, w=np.arange(400) % 2)
    data, options = data.assign(x=data.x + data.z), clustered(groups) if groups else {}
    formula, absorb = (f"y ~ w + {effects} + [x ~ z]", None) if effects else ("y ~ [x ~ z]", "pair")
    res = fit(formula, data, targets=[nb.Mean()], absorb=absorb, **options)
    means = data.groupby(groups or data.index).y.mean()
    assert res.params["mean"] == approx(data.y.mean())
    assert res.bse["mean"] == approx(means.sem(), rel=1e-7 if groups else 2e-3)
    assert res.df["mean"] == approx(min(len(means) - 1, res.df_resid_inference))


def test_the_mean_of_slopes_by_cluster_has_the_error_of_their_spread():
    """Each cluster has its own line in w, as in Pesaran and Smith's mean group estimator."""
    data = paired(0).assign(w=np.arange(400) % 10, z=np.random.default_rng(1).normal(size=400))
    data = data.assign(x=data.x + data.z)
    formula, options = "y ~ C(cluster) + C(cluster):w + [x ~ z]", clustered("cluster")
    res = fit(formula, data, targets=[nb.AverageDerivative("w")], **options)
    slopes = fit(formula, data, **options).params.filter(like=":w")
    assert res.bse.iloc[0] == approx(slopes.sem(), rel=0.05)


@pytest.mark.parametrize("unbalanced", [False, True])
def test_an_event_study_clustered_by_period_claims_nothing(unbalanced):
    """Each coefficient compares two clusters, so it has at most one degree of freedom."""
    rejected = []
    for seed in range(40):
        data = draw(720, seed).assign(unit=np.arange(720) // 12, date=np.arange(720) % 12)
        data = data.assign(f=data.unit % 2).sample(frac=0.7 if unbalanced else 1, random_state=0)
        formula = "y ~ w + q + t + g + C(date):f + [x ~ z]"
        res = fit(formula, data, absorb=["unit", "date"], **clustered("date"))
        rejected += list(res.pvalues.filter(like=":f") < 0.05)
    assert np.mean(rejected) < 0.06


@pytest.mark.parametrize("coded", ["C(pair)", "by hand"])
def test_hansens_test_allows_for_dummies_as_for_absorbed_effects(coded):
    data = paired(0, 120, 5)
    dummies = pd.get_dummies(data.pair, prefix="p", drop_first=True, dtype=float)
    terms = coded if coded != "by hand" else " + ".join(dummies)
    for options in ({}, clustered("cluster")):
        res = fit(f"y ~ w + {terms} + [x ~ z + q]", data.join(dummies), **options)
        right = fit(LINEAR, data, absorb="pair", **options)
        assert res.diagnostics.primary.statistic == approx(right.diagnostics.primary.statistic)
