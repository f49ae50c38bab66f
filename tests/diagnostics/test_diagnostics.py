"""The diagnostics, each against a literal version or a simulation of its size."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from literal import LINEAR, SIEVE, assert_rate, fit, matrix, two_stage
from numpy.testing import assert_allclose
from pytest import approx
from scipy import linalg

import npiv_bilinear as nb

SEVERAL = "y ~ w + [x + t ~ z + q + a]"


def net(columns, data):
    controls, values = matrix("w", data), data[columns].to_numpy(dtype=float)
    return values - controls @ np.linalg.lstsq(controls, values, rcond=None)[0]


@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({"cov_type": "nonrobust"}, {}),
        ({"cov_type": "HC1"}, {"cov_type": "HC1"}),
        (
            {"cov_type": "cluster", "cov_kwds": {"groups": "firm", "use_correction": True}},
            {"cov_type": "cluster"},
        ),
    ],
)
def test_first_stages_equal_statsmodels(data, options, theirs):
    if theirs.get("cov_type") == "cluster":
        theirs = theirs | {"cov_kwds": {"groups": data.firm}}
    found = fit(SEVERAL, data, **options).diagnostics
    for name, other in ("xt", "tx"):
        stage = smf.ols(f"{name} ~ w + z + q + a", data).fit(use_t=True, **theirs)
        test, row = stage.f_test("z, q, a"), found.first_stage.loc[name]
        assert (row["f"], row["pvalue"]) == approx((test.fvalue, test.pvalue))
        assert row["distribution"] == f"F(3, {test.df_denom:.0f})"
        assert row["partial_r2"] == approx(1 - stage.ssr / smf.ols(f"{name} ~ w", data).fit().ssr)
        table = np.column_stack([stage.params, stage.bse, stage.tvalues, stage.pvalues])[2:]
        assert_allclose(found.first_stage_table(name), table, rtol=1e-6)

        given = matrix(f"w + {other}", data)
        beta = two_stage(data[name].to_numpy(), given, matrix("w + z + q + a", data))[0]
        rest = smf.ols("rest ~ w + z + q + a", data.assign(rest=data[name] - given @ beta)).fit(
            **theirs
        )
        assert row["sanderson_windmeijer"] == approx(rest.f_test("z, q, a").fvalue * 3 / 2)


def test_conditional_f_in_a_split_sample_model(data):
    """Given x:a, the first stage of x is that of the rows where a is 0."""
    found = fit("y ~ a + [x + x:a ~ z + z:a]", data).diagnostics.first_stage
    alone = smf.ols("x ~ z", data[data.a == 0]).fit(cov_type="HC2")
    assert found.loc["x", "sanderson_windmeijer"] == approx(alone.tvalues["z"] ** 2)


def test_rank_statistics_against_kleibergen_and_paaps_formula(data):
    x, z, n = net(["x", "t"], data), net(["z", "q", "a"], data), len(data)
    x, z = (v @ linalg.inv(linalg.sqrtm(v.T @ v / n)) for v in (x, z))
    theta = z.T @ x / n
    scores = np.einsum("ni,nj->nji", z, x - z @ theta).reshape(n, -1)
    u, values, vt = np.linalg.svd(theta)
    null = np.kron(vt[1:], u[:, 1:].T)
    small = null @ theta.T.ravel()
    wald = n * small @ np.linalg.solve(null @ scores.T @ scores @ null.T / n, small)
    found = fit(SEVERAL, data, cov_type="HC1").diagnostics
    assert found.kleibergen_paap.statistic == approx(wald * (n - 5) / n / 3)
    assert found.cragg_donald.statistic == approx(
        (n - 5) / 3 * values[1] ** 2 / (1 - values[1] ** 2)
    )
    assert_allclose(found.singular_values, values)


def anderson_rubin_statistic(data, instruments, beta, cov_type):
    reduced = smf.ols(f"u ~ w + {instruments}", data.assign(u=data.y - beta * data.x)).fit(
        cov_type=cov_type
    )
    return reduced.wald_test(instruments.replace("+", ","), use_f=True, scalar=True).pvalue


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
@pytest.mark.parametrize(
    ("instruments", "outcome", "finite_ends", "pieces"),
    [
        ("z + s", "y", 2, 1),
        ("s + a", "y", 0, 1),
        ("s", "y + s", 2, 2),
        ("z + q", "y + 3 * q", 0, 0),
    ],
)
def test_anderson_rubin_inverts_the_test(data, cov_type, instruments, outcome, finite_ends, pieces):
    data = data.assign(y=data.eval(outcome))
    found = fit(f"y ~ w + [x ~ {instruments}]", data, cov_type=cov_type).anderson_rubin(alpha=0.02)
    ends = found.to_numpy()[np.isfinite(found.to_numpy())]
    assert (len(ends), len(found)) == (finite_ends, pieces)
    for end in ends:
        assert anderson_rubin_statistic(data, instruments, end, cov_type) == approx(0.02)
    for beta in (-1e3, -10, 0, 1, 1.5, 10, 1e3):
        inside = ((found.lower <= beta) & (beta <= found.upper)).any()
        assert inside == (anderson_rubin_statistic(data, instruments, beta, cov_type) > 0.02)


def test_the_bias_corrected_error_matches_its_spread():
    rows = [
        nb.datasets.simulate("many_instruments", 300, seed).fit().compare().loc["slope(x)"]
        for seed in range(300)
    ]
    corrected = pd.DataFrame([table.loc["bias_corrected"] for table in rows])
    assert corrected["se"].mean() == approx(corrected["estimate"].std(), rel=0.12)
    inflation = corrected["se"] / [table.loc["debiased", "se"] for table in rows]
    assert 1.2 < inflation.median() < 1.5


def test_comparison_rows_equal_their_own_fits(data):
    slope = [nb.AverageDerivative("x")]
    res = fit(SIEVE, data, targets=slope, regularization=nb.Tikhonov(0.05))
    own = {
        "ols": fit(
            "y ~ w + [spline(x, df=4) ~ spline(copy, df=4)]",
            data.assign(copy=data.x),
            targets=slope,
        ),
        "linear_2sls": fit(LINEAR, data, targets=slope),
        "sieve_2sls": fit(SIEVE, data, targets=slope, regularization=None, cov_type="HC0"),
        "doubly_robust": res.model.fit(regularization=nb.Tikhonov(0.05), assume_solvable="both"),
        "debiased": res,
        "linear_completion": res.model.fit(regularization=nb.Tikhonov(0.05), baseline="linear"),
    }
    table = res.compare().loc["slope(x)"]
    for name, other in own.items():
        bounds = other.conf_int(method="default" if other is res else "wald").iloc[0]
        assert_allclose(table.loc[name], [other.params.iloc[0], other.bse.iloc[0], *bounds])
    slopes = (
        res.nuisances.primary(data.assign(x=data.x + 1e-6)) - res.nuisances.primary(data)
    ) / 1e-6
    assert table.loc["plugin", "se"] == approx(slopes.std(ddof=0) / 20, rel=1e-4)
    assert np.isnan(fit(LINEAR, data, targets=slope).compare().loc[("slope(x)", "plugin"), "se"])


def test_reach_sensitivity_and_weights_on_a_noiseless_curve(data):
    data = data.assign(y=data.x**3)
    res = fit("y ~ [poly(x, 3) ~ spline(z)]", data, regularization=nb.Cutoff(1))
    unseen, g = (
        res.nuisances.secondary_residual(data)["slope(x)"],
        res.nuisances.secondary(data)["slope(x)"],
    )
    assert res.params.iloc[0] + np.mean(unseen * data.y) == approx(np.mean(3 * data.x**2))
    basis = matrix("x + I(x**2) + I(x**3)", data)
    slopes = np.array([0, 1, 2 * data.x.mean(), 3 * np.mean(data.x**2)])
    whole = slopes @ np.linalg.solve(basis.T @ basis / 400, slopes)
    assert res.diagnostics.reach.iloc[0] == approx(1 - np.mean(unseen**2) / whole)

    row = res.sensitivity(2.0).iloc[0]
    assert row["upper"] - res.conf_int().iloc[0, 1] == approx(2 * np.sqrt(np.mean(unseen**2)))
    assert res.sensitivity(row["breakdown"]).iloc[0]["lower"] == approx(0, abs=1e-12)

    weights = res.implied_weights("x", grid=2000)
    grid = weights.index.to_numpy()
    assert np.sum(weights["weight"] * 3 * grid**2) * (grid[1] - grid[0]) == approx(
        res.params.iloc[0], rel=2e-3
    )
    assert weights.attrs["total"] == approx(np.mean(g * data.x))
    assert fit(LINEAR, data).implied_weights("x").attrs["total"] == approx(1)


def test_warnings_are_named_and_point_at_the_caller(data):
    with pytest.warns(nb.PartialReachWarning) as caught:
        nb.datasets.simulate("no_secondary").fit()
    assert caught[0].filename == __file__
    with pytest.warns(nb.WeakInstrumentWarning, match="conf_int"):
        fit("y ~ [x ~ s]", data)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit(LINEAR, data).summary()
        fit(
            "sfood ~ kids + [spline(ltotexpend) ~ spline(lincome)]",
            nb.datasets.load("expendshares"),
        ).summary()


def test_a_very_wide_model_keeps_its_reach_and_skips_its_secondary_tests():
    y, *columns = np.random.default_rng(0).normal(size=(401, 1000))
    x, z = np.hsplit(np.transpose(columns), 2)
    wide, one = (
        nb.NPIV(y, x, z, targets=t).fit(regularization=nb.Cutoff(5)) for t in (None, np.eye(200)[0])
    )
    assert "too many targets" in wide.diagnostics.secondary["reason"].iloc[0]
    assert wide.diagnostics.reach.iloc[0] == approx(one.diagnostics.reach.iloc[0])
    assert one.diagnostics.secondary["pvalue"].iloc[0] < 0.01


def test_a_cut_inside_the_noise_marks_the_target():
    """Unmarked, a quarter of these samples would miss the truth."""
    missed = []
    for seed in range(150):
        sample = nb.datasets.simulate("weak_proxies", 500, seed)
        row = sample.fit().to_frame().iloc[0]
        missed.append(not (row["partial"] or row["lower"] < sample.truth < row["upper"]))
    assert np.mean(missed) <= 0.08


def test_a_strong_spline_does_not_crowd_out_a_weak_treatment():
    sample = nb.datasets.simulate("weak_treatment", 500)
    assert sample.fit(regularization=nb.Cutoff()).diagnostics.reach.iloc[0] < 0.2
    assert sample.fit().diagnostics.reach.iloc[0] > 0.9
    assert sample.fit(regularization=nb.Tikhonov()).diagnostics.reach.iloc[0] > 0.9


def test_size_and_power_of_the_solvability_tests():
    fits = [
        nb.datasets.simulate("smooth", 1000, seed).fit(regularization=nb.Cutoff(3))
        for seed in range(300)
    ]
    assert_rate([res.diagnostics.primary.pvalue < 0.1 for res in fits], 0.1)
    assert_rate([res.diagnostics.secondary.pvalue.iloc[0] < 0.1 for res in fits], 0.1)
    broken = nb.datasets.simulate("neither").fit().diagnostics
    assert broken.rank == 1 and max(broken.primary.pvalue, broken.secondary.pvalue.iloc[0]) < 1e-6


@pytest.mark.parametrize("leak", [0, 0.3])
def test_size_and_power_of_the_linearity_test(leak):
    def pvalue(seed, bend):
        z, q, v, e = np.random.default_rng(seed).normal(size=(4, 1000))
        x = 0.85 * z + 0.5 * v
        data = pd.DataFrame({"y": x + bend * x**2 + leak * q + v + e, "x": x, "z": z, "q": q})
        return fit("y ~ [spline(x, df=3) ~ spline(z, df=4) + q]", data).diagnostics.linearity.pvalue

    assert_rate([pvalue(seed, 0) < 0.1 for seed in range(300)], 0.1)
    assert pvalue(0, 0.3) < 1e-4
    assert (
        "no more directions"
        in nb.datasets.simulate("no_secondary").fit().diagnostics.linearity.reason
    )


@pytest.mark.parametrize(
    ("design", "estimator", "rate"),
    [
        ("direct_effects", "debiased", 0.95),
        ("several_lates", "ujive", 0.95),
        ("neither", "debiased", 0.95),
        ("missing_outcome", "debiased", 0.95),
        ("many_instruments", "debiased", 0.46),
        ("many_instruments", "ujive", 0.95),
        ("many_knots", "bias_corrected", 0.95),
    ],
)
def test_coverage(design, estimator, rate):
    covered = []
    for seed in range(200):
        sample = nb.datasets.simulate(design, 1000, seed)
        row = sample.fit().compare().xs(estimator, level=1).iloc[0]
        covered.append(abs(row["estimate"] - sample.truth) < 1.96 * row["se"])
    assert_rate(covered, rate)


@pytest.mark.parametrize(
    "name", [name for name, d in nb.datasets.DESIGNS.items() if d.kind == "strong"]
)
@pytest.mark.parametrize("violation", [None, 0.5])
def test_each_design_knows_its_truth(name, violation):
    sample = nb.datasets.simulate(name, 50_000, violation=violation)
    res = sample.fit()
    assert abs(res.params.iloc[0] - sample.truth) < 4 * res.bse.iloc[0]
    if violation and name != "no_secondary":
        assert res.diagnostics.primary.pvalue < 1e-6
