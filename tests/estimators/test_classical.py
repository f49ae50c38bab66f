"""LIML, Fuller's estimator and GMM, against ivreg2 and against literal versions."""

import pickle

import numpy as np
import pytest
from literal import LINEAR, PLAIN, SIEVE, assert_same, fit, matrix
from numpy.testing import assert_allclose
from pytest import approx

import npiv_bilinear as nb

FORMULA = "y ~ w + [x + t ~ z + q + C(s)]"
ESTIMATORS = ["liml", "fuller", "gmm", "ujive"]


@pytest.mark.parametrize(
    ("estimator", "cov_type", "right"),
    [
        ("liml", "nonrobust", [0.24827024, 0.04238986]),
        ("fuller", "HC0", [0.24380396, 0.04146748]),
        ("gmm", "HC0", [0.23898053, 0.04023957]),
    ],
)
def test_against_ivreg2(estimator, cov_type, right):
    formula = "lwage ~ exper + expersq + black + south + [educ ~ nearc2 + nearc4]"
    res = fit(formula, nb.datasets.load("card"), estimator=estimator, cov_type=cov_type)
    assert [res.params["educ"], res.bse["educ"]] == approx(right, rel=1e-5)
    assert res.method.lower() == estimator


def matrices(data):
    root = np.sqrt(data.weight.to_numpy())[:, None]
    return (root * matrix(terms, data) for terms in ("0 + y", "w + x + t", "w + z + q + C(s)"))


def k_class(data, copies, fuller):
    """The estimates when each row has so many copies, and the bread."""
    y, x, z = (np.sqrt(copies)[:, None] * part for part in matrices(data))

    def left(values, basis):
        return values - basis @ np.linalg.lstsq(basis, values, rcond=None)[0]

    both = np.hstack([y, x[:, 2:]])
    ratios = np.linalg.solve(both.T @ left(both, z), both.T @ left(both, x[:, :2]))
    kappa = np.linalg.eigvals(ratios).min() - fuller / (len(y) - z.shape[1])
    instruments = x - kappa * left(x, z)
    bread = np.linalg.inv(instruments.T @ x)
    return (bread @ instruments.T @ y)[:, 0], bread


def gmm(data, copies, kernel):
    """The same for two-step GMM, where `kernel` weighs each pair of rows."""
    y, x, z = matrices(data)
    counted = copies[:, None] * z
    slopes, spread = counted.T @ x, counted.T @ z
    for _ in range(2):
        bread = np.linalg.inv(slopes.T @ np.linalg.solve(spread, slopes))
        estimates = bread @ slopes.T @ np.linalg.solve(spread, counted.T @ y)
        e = y - x @ estimates
        spread = (counted * e).T @ kernel @ (z * e)
    return estimates[:, 0], bread


def derivatives(estimate, units):
    """Of the estimates, in the number of copies of each unit."""
    steps = 1e-5 * (units == np.unique(units)[:, None])
    return np.array([estimate(1 + step)[0] - estimate(1 - step)[0] for step in steps]) / 2e-5


def in_order(values):
    return values.loc[["Intercept", "w", "x", "t"]]


@pytest.mark.parametrize(("estimator", "fuller"), [("liml", 0), ("fuller", 1)])
def test_the_k_class_has_its_exact_influence_and_the_textbooks_error(data, estimator, fuller):
    data = data.head(90)
    res = fit(FORMULA, data, weights="weight", estimator=estimator, **PLAIN)
    estimates, bread = k_class(data, np.ones(90), fuller)
    assert_allclose(in_order(res.params), estimates)
    right = derivatives(lambda copies: k_class(data, copies, fuller), data.index.to_numpy())
    assert_allclose(in_order(res.influence.T) / 90, right.T, atol=1e-7)
    y, x, _ = matrices(data)
    variance = np.sum((y[:, 0] - x @ estimates) ** 2) / 86
    assert_allclose(res.get_robustcov_results("nonrobust").cov_params(), variance * bread)


@pytest.mark.parametrize("unit", ["row", "firm"])
def test_gmms_error_counts_the_estimation_of_its_weight(data, unit):
    data = data.head(120).assign(row=np.arange(120))
    units = data[unit].to_numpy()
    kernel, options = units == units[:, None], {"cov_kwds": {"use_correction": False}}
    if unit == "firm":
        options = {"cov_type": "cluster", "cov_kwds": {"groups": unit, "use_correction": False}}
    res = fit(FORMULA, data, weights="weight", estimator="gmm", **options)
    estimates, bread = gmm(data, np.ones(120), kernel)
    assert_allclose(in_order(res.params), estimates)
    right = derivatives(lambda copies: gmm(data, copies, kernel), units)
    assert_allclose(res.cov_params(), right.T @ right, rtol=1e-6)
    textbook = res.model.fit(estimator="gmm", assume_solvable="both", **options)
    assert_allclose(textbook.cov_params(), bread)


def test_gmm_under_hac(data):
    data = data.head(100)
    kernel = np.maximum(1 - np.abs(np.arange(100) - np.arange(100)[:, None]) / 4, 0)
    options = {"cov_type": "HAC", "cov_kwds": {"maxlags": 3, "use_correction": False}}
    res = fit(FORMULA, data, weights="weight", estimator="gmm", **options)
    assert_allclose(in_order(res.params), gmm(data, np.ones(100), kernel)[0])
    right = derivatives(lambda copies: gmm(data, copies, kernel), np.arange(100))
    assert_allclose(res.cov_params(), right.T @ kernel @ right, rtol=0.05)


def test_they_are_2sls_where_they_should_be(data):
    for estimator in ("liml", "gmm"):
        one, other = fit("y ~ w + [x ~ z]", data, estimator=estimator), fit("y ~ w + [x ~ z]", data)
        assert_same(one, other)
        assert_allclose(one.conf_int(), other.conf_int())
    options = {"cov_type": "nonrobust"}
    assert_same(fit(LINEAR, data, estimator="gmm", **options), fit(LINEAR, data, **options))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_absorbed_effects_are_dummies(data, estimator):
    """Only GMM's correction for its weight takes absorbed effects as known."""
    errors = {"cov_type": "HC0"} if estimator == "gmm" else PLAIN
    options = {"weights": "weight", "estimator": estimator, **errors}
    dummies = fit("y ~ w + C(year) + C(g) + [x ~ z + q]", data, **options)
    assert_same(fit(LINEAR, data, absorb=["year", "g"], **options), dummies, 1e-6, ["w", "x"])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_results_are_whole(data, estimator):
    res = fit(LINEAR, data, estimator=estimator)
    row = res.compare().loc[("x", estimator)]
    assert row.tolist() == approx([res.params["x"], res.bse["x"], *res.conf_int().loc["x"]])
    assert_allclose(res.t_test("2 * x = 0").conf_int()[0], 2 * res.conf_int().loc["x"])
    assert_allclose(res.predict(data), data.y - res.resid)
    text, size = str(res.summary()), len(pickle.dumps(res))
    assert res.method in text
    with pytest.raises(nb.NPIVError, match=f"not available for {res.method}"):
        res.regularization_path()
    res.remove_data()
    assert len(pickle.dumps(res)) < size / 2
    assert str(pickle.loads(pickle.dumps(res)).summary()) == text


def test_compare_has_the_same_estimators(data):
    table = fit(LINEAR, data).compare().loc["x"]
    for estimator in ("liml", "ujive"):
        res = fit(LINEAR, data, estimator=estimator)
        assert table.loc[estimator][:2].tolist() == approx([res.params["x"], res.bse["x"]])


def test_refusals(data):
    with pytest.raises(nb.OptionError, match="terms that are linear"):
        fit(SIEVE, data, estimator="liml")
    with pytest.raises(nb.OptionError, match="takes no regularization"):
        fit(LINEAR, data, estimator="gmm", crossfit=nb.CrossFit())
    with pytest.raises(nb.OptionError, match="estimator"):
        fit(LINEAR, data, estimator="jive")
    with pytest.raises(nb.IdentificationError, match="outnumber the clusters"):
        fit(
            "y ~ [x ~ z + C(s)]",
            data,
            estimator="gmm",
            cov_type="cluster",
            cov_kwds={"groups": "a"},
        )
    with pytest.raises(nb.OptionError, match="Fit again"):
        fit(LINEAR, data, estimator="gmm", cov_type="HC0").get_robustcov_results("robust")
