"""Frozen numbers from other software, on the data that ships.

The estimates and textbook errors are those of linearmodels 7.1, which match Stata's ivregress and
R's ivreg. The Anderson-Rubin set is that of ivmodels, and Longley's values are NIST's.
"""

import numpy as np
import pytest
import statsmodels.datasets
from literal import PLAIN, fit
from pytest import approx

import npiv_bilinear as nb

REGIONS = " + ".join(f"reg66{i}" for i in range(2, 10))
CARD = f"lwage ~ exper + expersq + black + smsa + south + smsa66 + {REGIONS} + [educ ~ %s]"
CASES = {
    "card": ("card", CARD % "nearc4", "educ"),
    "card_overid": ("card", CARD % "nearc2 + nearc4", "educ"),
    "card_mixtape": (
        "card",
        "lwage ~ exper + black + south + C(married) + smsa + [educ ~ nearc4]",
        "educ",
    ),
    "mroz": ("mroz", "lwage ~ exper + expersq + [educ ~ motheduc + fatheduc]", "educ"),
    "k401": (
        "k401",
        "nettfa ~ inc + I(age-25) + I((age-25)**2) + marr + fsize + [p401k ~ e401k]",
        "p401k",
    ),
    "fish97": (
        "fish97",
        "ltotqty ~ mon + tues + wed + thurs + [lavgprc ~ wave2 + wave3]",
        "lavgprc",
    ),
}
FROZEN = {
    "card": {
        "nobs": 3010,
        "estimate": 0.1315038362,
        "se_nonrobust": 0.0549636726,
        "se_hc0": 0.05399952852,
        "se_hc1": 0.05414362358,
        "se_mr": 0.05399952852,
        "wu_hausman": 1.167645482,
        "first_stage_F": 13.25578533,
        "first_stage_F_robust": 14.13867008,
        "cragg_donald_F": 13.25578533,
    },
    "card_overid": {
        "nobs": 3010,
        "estimate": 0.15705937,
        "se_nonrobust": 0.05257824168,
        "se_hc0": 0.05241269504,
        "se_hc1": 0.05255255571,
        "se_mr": 0.05434964279,
        "sargan": 1.248153434,
        "hansen_j": 1.268910934,
        "wu_hausman": 2.925644914,
        "first_stage_F": 7.893095911,
        "first_stage_F_robust": 8.318974741,
        "cragg_donald_F": 7.893095911,
    },
    "card_mixtape": {
        "nobs": 3003,
        "estimate": 0.1224378228,
        "se_nonrobust": 0.04911899841,
        "se_hc0": 0.04829666905,
        "se_hc1": 0.04838536825,
        "se_mr": 0.04829666905,
        "wu_hausman": 1.182654717,
        "first_stage_F": 16.24649077,
        "first_stage_F_robust": 16.96350384,
        "cragg_donald_F": 16.24649077,
    },
    "mroz": {
        "nobs": 428,
        "estimate": 0.06139662866,
        "se_nonrobust": 0.03143669564,
        "se_hc0": 0.03318243463,
        "se_hc1": 0.03333858812,
        "se_mr": 0.03325022699,
        "sargan": 0.378071342,
        "hansen_j": 0.4434611368,
        "wu_hausman": 2.792591959,
        "first_stage_F": 55.40030043,
        "first_stage_F_robust": 49.52655332,
        "cragg_donald_F": 55.40030043,
    },
    "k401": {
        "nobs": 9275,
        "estimate": 9.418827706,
        "se_nonrobust": 1.858561491,
        "se_hc0": 2.152081166,
        "se_hc1": 2.152893732,
        "se_mr": 2.152081166,
        "wu_hausman": 11.2068467,
        "first_stage_F": 11946.44385,
        "first_stage_F_robust": 7432.729682,
        "cragg_donald_F": 11946.44385,
    },
    "fish97": {
        "nobs": 97,
        "estimate": -0.8158181261,
        "se_nonrobust": 0.3274371636,
        "se_hc0": 0.3234293729,
        "se_hc1": 0.33392169,
        "se_mr": 0.323480223,
        "sargan": 0.02797844962,
        "hansen_j": 0.02617890069,
        "wu_hausman": 1.162214937,
        "first_stage_F": 19.09981453,
        "first_stage_F_robust": 20.77267859,
        "cragg_donald_F": 19.09981453,
    },
}


def model(case):
    name, formula, _ = CASES[case]
    return nb.NPIV.from_formula(formula, nb.datasets.load(name))


@pytest.mark.parametrize("case", CASES)
def test_published_fits(case):
    target, res = CASES[case][2], model(case).fit()
    classical, robust = map(res.get_robustcov_results, ["nonrobust", "HC1"])
    found = {
        "nobs": res.nobs,
        "estimate": res.params[target],
        "se_nonrobust": classical.bse[target],
        "se_hc0": model(case).fit(cov_type="HC0").bse[target],
        "se_hc1": model(case).fit(cov_type="HC1").bse[target],
        "se_mr": model(case).fit(**PLAIN).bse[target],
        "sargan": res.diagnostics.sargan.statistic,
        "hansen_j": res.diagnostics.primary.statistic,
        "wu_hausman": res.diagnostics.wu_hausman.statistic,
        "first_stage_F": classical.diagnostics.first_stage.loc[target, "f"],
        "first_stage_F_robust": robust.diagnostics.first_stage.loc[target, "f"],
        "cragg_donald_F": res.diagnostics.cragg_donald.statistic,
    }
    assert {key: found[key] for key in FROZEN[case]} == approx(FROZEN[case], rel=1e-7)


def test_fish_market_with_serial_correlation():
    options = {"cov_type": "HAC", "cov_kwds": {"maxlags": 4, "use_correction": False}}
    assert model("fish97").fit(**options).bse["lavgprc"] == approx(0.383129618240858)
    conventional = model("fish97").fit(assume_solvable="both", **options)
    assert conventional.bse["lavgprc"] == approx(0.3826014103489693)


def test_anderson_rubin_against_r_ivmodel():
    res = model("card_overid").fit()
    assert res.anderson_rubin(robust=False).to_numpy() == approx(
        np.array([[0.0536002610089, 0.361980791255]])
    )
    test = res.anderson_rubin_test(0, robust=False)
    assert (test.statistic, test.pvalue) == approx((5.24393512598, 0.00532805613556))


def test_effective_f_against_weakivtest():
    formula = "lwage ~ exper + expersq + [educ ~ age + kidslt6 + kidsge6]"
    stage = fit(formula, nb.datasets.load("mroz"), cov_type="HC1").diagnostics.first_stage
    assert stage.loc["educ", "effective_f"] == approx(4.552, abs=5e-4)
    assert stage.loc["educ", "effective_f_critical"] == approx(9.957, rel=2e-3)


def test_effective_f_critical_value_for_one_instrument():
    # Montiel Olea and Pflueger's table gives 23.1 for a bias of 10% at the 5% level.
    stage = model("card").fit().diagnostics.first_stage
    assert stage.loc["educ", "effective_f_critical"] == approx(23.1, abs=0.05)


def test_engel_curve_against_linearmodels():
    res = fit(
        "sfood ~ age + kids + [ltotexpend ~ lincome]", nb.datasets.load("expendshares"), **PLAIN
    )
    assert [res.params["ltotexpend"], res.bse["ltotexpend"]] == approx(
        [-0.15998658536243227, 0.012891185217616672], rel=1e-9
    )


def test_liml_against_linearmodels():
    rows = model("card_overid").fit(cov_type="HC0").compare().loc["educ"]
    assert rows.loc["liml", ["estimate", "se"]].tolist() == approx(
        [0.16402775610004028, 0.057608177106948], rel=1e-7
    )
    assert rows.loc["ols", ["estimate", "se"]].tolist() == approx(
        [0.07469325559311102, 0.0036365437696202953], rel=1e-9
    )


def test_longley_to_nine_digits():
    longley = statsmodels.datasets.longley.load_pandas()
    x = np.column_stack([np.ones(16), longley.exog])
    res = nb.NPIV(longley.endog.to_numpy(), x, x).fit(cov_type="nonrobust")
    certified = [-3482258.63459582, 15.0618722713733, -0.358191792925910e-1, -2.02022980381683]
    certified += [-1.03322686717359, -0.511041056535807e-1, 1829.15146461355]
    assert res.params.tolist() == approx(certified, rel=1e-9)
    assert res.bse.iloc[[0, -1]].tolist() == approx([890420.383607373, 455.478499142212], rel=1e-9)


@pytest.mark.parametrize(
    ("name", "rows", "author"),
    [
        ("card", 3010, "Card"),
        ("mroz", 753, "Mroz"),
        ("k401", 9275, "Abadie"),
        ("expendshares", 1519, "Blundell"),
        ("fish97", 97, "Graddy"),
    ],
)
def test_data_sets_carry_their_credit(name, rows, author):
    assert len(nb.datasets.load(name)) == rows
    assert author in nb.datasets.describe(name) and "wooldridge" in nb.datasets.describe(name)
