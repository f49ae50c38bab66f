"""Several outcomes, and regressions with no instruments."""

import pickle

import dask.dataframe as dd
import numpy as np
import pytest
import statsmodels.formula.api as smf
from conftest import draw
from literal import assert_same, fit
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats
from statsmodels.stats.multitest import multipletests

import npiv_bilinear as nb

CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
OUTCOMES = ["y", "gaps", "np.log(positive + 1)", "same_gaps"]


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("w + [t ~ z + q]", {}),
        ("g + [spline(x) ~ spline(z)]", {"weights": "weight", "absorb": "year", **CLUSTERED}),
        ("smooth(w, q) + [x ~ z]", {"subset": "a"}),
        ("w + [x ~ z + C(judge)]", {"estimator": "ujive"}),
        ("w + [x ~ z + q]", {"estimator": "gmm", "cov_type": "HAC"}),
    ],
)
def test_each_is_its_own_fit_on_its_own_rows(right, options):
    data = draw(2400).assign(judge=np.arange(2400) % 600)
    data = data.assign(gaps=(data.y**2).mask(data.s == 0), same_gaps=data.weight.mask(data.s == 0))
    fits = fit(f"{' + '.join(OUTCOMES)} ~ {right}", data, **options)
    assert list(fits) == OUTCOMES
    for outcome, res in fits.items():
        own = fit(f"{outcome} ~ {right}", data, **options)
        assert_same(res, own, 1e-7)
        assert str(res.summary()) == str(own.summary()) and res.model.formula == own.model.formula
    table = fits.to_frame()
    assert table.index.tolist() == OUTCOMES and table.nobs["gaps"] < table.nobs["y"]
    assert str(pickle.loads(pickle.dumps(fits))) == str(fits)


def placebos(rho, count=2, seed=0):
    data, rng = draw(2000, seed), np.random.default_rng([seed, 1])
    common = rng.normal(size=2000)
    noises = rho**0.5 * common + (1 - rho) ** 0.5 * rng.normal(size=(count, 2000))
    return data.assign(**{f"y{i}": own + 0.05 * data.x for i, own in enumerate(noises)})


@pytest.mark.parametrize("options", [{}, CLUSTERED])
def test_the_step_down_against_the_bivariate_normal(options):
    data = placebos(0.9)
    fits = fit("y0 + y1 ~ [x ~ z]", data.assign(y1=data.y1.mask(data.s == 0)), **options)
    scores = [
        (res.influence["x"] / res.nobs).reindex(data.index, fill_value=0) for res in fits.values()
    ]
    scores = np.array([own.groupby(data.firm).sum() if options else own for own in scores])
    rho = scores[0] @ scores[1] / np.prod(np.linalg.norm(scores, axis=1))
    least, other = np.sort(fits.to_frame().pvalue)
    bound = np.full(2, stats.norm.isf(least / 2))
    first = 1 - stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(bound, lower_limit=-bound)
    assert least < first < 2 * least
    assert np.sort(fits.adjusted_pvalues(draws=400_000)) == approx(
        [first, max(first, other)], rel=0.03
    )


def test_without_units_in_memory_the_adjustment_is_holms():
    data, formula = placebos(0.5, 3), "y0 + y1 + y2 ~ [x ~ z]"
    for fits in (fit(formula, data, cov_type="HAC"), fit(formula, dd.from_pandas(data, 2))):
        table = fits.to_frame()
        assert_allclose(table.adjusted_pvalue, multipletests(table.pvalue, method="holm")[1])
        assert "Holm" in str(fits)


@pytest.mark.parametrize("left", ["y - q", "y * q", "y + y", "y + 1", "y:q"])
def test_arithmetic_on_the_left_is_refused(data, left):
    with pytest.raises(nb.FormulaError, match=r"I\("):
        fit(f"{left} ~ [x ~ z]", data)


@pytest.mark.parametrize(
    "options",
    [{"cov_type": "nonrobust"}, {"cov_type": "HC1"}, {**CLUSTERED, "inference": "textbook"}],
)
def test_a_regression_against_statsmodels(data, options):
    res = nb.OLS.from_formula("y ~ x * a + g", data, absorb="s", weights="weight").fit(**options)
    theirs = {"groups": data.firm} if "cov_kwds" in options else {}
    right = smf.wls("y ~ x * a + g + C(s)", data, weights=data.weight).fit(
        cov_type=options["cov_type"], cov_kwds=theirs
    )
    assert_same(res, right, names=list(res.params.index))
    assert res.rsquared == approx(right.rsquared)
    assert_allclose(res.predict(data), right.fittedvalues)


def test_a_regression_has_the_default_errors_of_ols(data):
    res = nb.OLS.from_formula("y ~ w + spline(x)", data).fit(**CLUSTERED)
    beside = fit("y ~ w + [spline(x) ~ spline(z)]", data, **CLUSTERED).ols()
    assert_allclose(res.conf_int(), beside.conf_int())
    assert_allclose(*(each.curve("x", 5).loc[:, :"band_upper"] for each in (res, beside)))
    mean = nb.OLS.from_formula("y ~ 1", data).fit()
    assert [mean.params.item(), mean.bse.item()] == approx([data.y.mean(), data.y.sem()])


def test_a_balance_table(data):
    fits = nb.OLS.from_formula("w + q + weight ~ a + C(s)", data).fit()
    assert fits.to_frame().estimate["q"] == approx(smf.ols("q ~ a + C(s)", data).fit().params["a"])
    assert str(fits).startswith("OLS: a on 3 outcomes")
    assert str(nb.OLS.from_formula("w + q ~ a + g", data).fit()).startswith("OLS: a on")


def test_each_model_refuses_the_others_formula(data):
    with pytest.raises(nb.FormulaError, match=r"nb\.OLS"):
        nb.NPIV.from_formula("y ~ x", data)
    with pytest.raises(nb.FormulaError, match=r"nb\.NPIV"):
        nb.OLS.from_formula("y ~ [x ~ z]", data)
    with pytest.raises(nb.OptionError, match="no meaning"):
        _ = fit("y ~ [x ~ z]", data).rsquared
