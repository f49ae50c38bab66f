"""Sensitivity to the exclusion restriction, against refits of y − Zγ."""

import numpy as np
import pytest
from literal import LINEAR, SIEVE, fit
from numpy.testing import assert_allclose
from pytest import approx

import npiv_bilinear as nb

CLUSTERED = {
    "cov_type": "cluster",
    "cov_kwds": {"groups": "firm"},
    "weights": "weight",
    "absorb": "g",
}


def test_against_linearmodels():
    formula = "nettfa ~ inc + age + marr + fsize + [p401k ~ e401k]"
    found = fit(formula, nb.datasets.load("k401"), cov_type="HC0").exclusion_sensitivity((-2, 2))
    assert_allclose(found.loc["p401k", "lower":], [1.15727972, 15.64906391, 2.7944712], 1e-5)


@pytest.mark.parametrize("options", [{}, CLUSTERED, {"estimator": "liml"}, {"estimator": "gmm"}])
def test_the_union_holds_every_refit_and_no_more(data, options):
    def refit(z, q):
        return fit(LINEAR, data.assign(y=data.y - z * data.z - q * data.q), **options)

    found = refit(0, 0).exclusion_sensitivity({"z": (0, 0.2), "q": (-0.1, 0.1)}).loc["x"]
    ends = np.array(
        [refit(z, q).conf_int().loc["x"] for z in (0, 0.1, 0.2) for q in (-0.1, 0.03, 0.1)]
    )
    assert [found.lower, found.upper] == approx([ends.min(), ends.max()])
    assert found.estimate == approx(refit(0.1, 0).params["x"])
    assert refit(found.breakdown, found.breakdown).pvalues["x"] == approx(0.05, rel=1e-4)


def test_the_breakdown_value_has_a_sign(data):
    res = fit("y ~ w + [x ~ I(-z)]", data)
    breakdown = res.exclusion_sensitivity(sd=0).breakdown["x"]
    assert breakdown < 0
    assert res.exclusion_sensitivity((breakdown, 0)).lower["x"] == approx(0, abs=1e-6)
    assert res.plot_exclusion_sensitivity().lines[-1].get_xdata()[0] == approx(breakdown)
    assert fit("weight ~ w + [x ~ z]", data).exclusion_sensitivity((0, 1)).breakdown["x"] == 0


def test_a_prior(data):
    res = fit("y ~ w + [x ~ z]", data, inference="wald", **CLUSTERED)
    loading, found = (
        1 / res.first_stage().params["z"],
        res.exclusion_sensitivity(mean=0.2, sd=0.1).loc["x"],
    )
    assert found.estimate == approx(res.params["x"] - 0.2 * loading)
    assert found.se == approx(np.hypot(res.bse["x"], 0.1 * loading))
    assert (found.upper - found.estimate) / found.se == approx(
        np.ptp(res.conf_int().loc["x"]) / 2 / res.bse["x"]
    )
    default = fit("y ~ w + [x ~ z]", data, **CLUSTERED)
    assert_allclose(
        default.exclusion_sensitivity(mean=0)[["lower", "upper"]], default.conf_int().loc[["x"]]
    )


def test_refusals(data):
    res = fit(LINEAR, data)
    for attempt, naming in [
        (res.exclusion_sensitivity, "either"),
        (lambda: res.exclusion_sensitivity((0, 1)), "dict by instrument"),
        (lambda: res.exclusion_sensitivity({"w": (0, 1)}), "no instrument"),
        (lambda: res.exclusion_sensitivity({"z": (1, 0)}), "least and the greatest"),
        (lambda: res.exclusion_sensitivity(sd={"z": -1}), "negative"),
        (lambda: fit(SIEVE, data).exclusion_sensitivity({"q": (0, 1)}), "linear IV"),
        (lambda: res.sensitivity(1), "exclusion_sensitivity"),
    ]:
        with pytest.raises(nb.OptionError, match=naming):
            attempt()
