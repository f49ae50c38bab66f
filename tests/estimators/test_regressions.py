"""OLS, the first stage and the reduced form, against statsmodels."""

import pickle

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import npiv_bilinear as nb

FORMULA = "y ~ w + C(g) + [x + t ~ z + q + C(s)]"
BESIDE = {
    "y ~ w + C(g) + x + t": lambda res: res.ols(),
    "t ~ w + C(g) + z + q + C(s)": lambda res: res.first_stage("t"),
    "y ~ w + C(g) + z + q + C(s)": lambda res: res.reduced_form(),
}


@pytest.mark.parametrize("formula", BESIDE)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"cov_type": "nonrobust"}, "nonrobust"),
        ({"cov_type": "HC1"}, "HC1"),
        ({}, "HC2"),
        (
            {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}, "assume_solvable": "both"},
            "cluster",
        ),
    ],
)
def test_they_share_the_rows_weights_and_covariance(data, formula, ours, theirs):
    data = data.assign(z=data.z.mask(data.index % 7 == 0), y=data.y.mask(data.index % 11 == 0))
    found = BESIDE[formula](nb.NPIV.from_formula(FORMULA, data, weights="weight").fit(**ours))
    rows = data.dropna()
    options = {"groups": rows.firm} if theirs == "cluster" else None
    right = smf.wls(formula, rows, weights=rows.weight).fit(cov_type=theirs, cov_kwds=options)
    assert_allclose(found.params, right.params[found.params.index])
    assert_allclose(found.bse, right.bse[found.params.index])
    assert_allclose(found.resid, right.resid)
    assert_allclose(found.predict(rows.head()), right.predict(rows.head()))
    assert (found.method, found.nobs, len(found.params)) == ("OLS", len(rows), len(right.params))
    assert found.model.endog_names == formula[0]


def test_a_first_stage_keeps_the_absorbed_effects(data):
    res = nb.NPIV.from_formula("y ~ w + [np.exp(x) ~ z + q]", data, absorb="firm").fit()
    found, right = res.first_stage(), smf.ols("np.exp(x) ~ w + z + q + C(firm)", data).fit()
    assert_allclose(found.params, right.params[["w", "z", "q"]])
    assert_allclose(found.fittedvalues, right.fittedvalues[found.fittedvalues.index])
    assert found.headline == ["z", "q"]


def test_a_sieve_has_its_own_targets_by_least_squares(data):
    res = nb.NPIV.from_formula("y ~ w + [spline(x) ~ spline(z)]", data).fit()
    right = res.compare().xs("ols", level="estimator")
    assert_allclose(res.ols().to_frame()[["estimate", "se"]], right[["estimate", "se"]])
    assert res.first_stage("x").model.endog_names == "x"


def test_the_companions_are_the_headline_rows_of_the_full_results(data):
    model = nb.NPIV.from_formula(FORMULA, data)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
    res = model.fit(**options)
    full = [res.ols(), res.first_stage("t"), res.reduced_form()]
    full.append(model.fit(**options, assume_solvable="both"))
    res.remove_data()
    found = pickle.loads(pickle.dumps(res))._companions
    parts = [found.ols, found.first_stages["t"], found.reduced_forms["y"], found.textbook]
    for part, right in zip(parts, full, strict=True):
        assert part.names == right.headline
        assert_allclose(part.estimates.values, right.params[part.names])
        assert_allclose(part.estimates.errors, right.bse[part.names])


def test_a_regression_claims_nothing_about_instruments(data):
    res = nb.NPIV.from_formula("y ~ w + [x ~ z + q]", data).fit()
    found = res.reduced_form()
    found.remove_data()
    text = str(pickle.loads(pickle.dumps(found)).summary())
    assert "OLS" in text
    assert not any(word in text for word in ("2SLS", "instrument", "First stage"))
    assert np.array_equal(found.conf_int(), found.conf_int(method="wald"))
    with pytest.raises(nb.NPIVError, match="needs instruments"):
        res.ols().first_stage()
    with pytest.raises(nb.OptionError, match="Name one"):
        nb.NPIV.from_formula(FORMULA, data).fit().first_stage()
