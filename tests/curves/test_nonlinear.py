"""Targets that are smooth functions of h."""

import pickle

import numpy as np
import pandas as pd
import pytest
from literal import LINEAR, SIEVE, fit
from numpy.testing import assert_allclose
from pytest import approx
from test_bands import FORMULA, draw

import npiv_bilinear as nb

PLAIN = {"cov_kwds": {"use_correction": False}}


def level(data, h):
    return np.exp(h(data) / 3)


def gap(data, h):
    return h(data.assign(x=1.0)) - h(data.assign(x=-0.5))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (SIEVE, {}),
        (SIEVE, {"baseline": "linear", "weights": "weight"}),
        (SIEVE, {"regularization": nb.Tikhonov(0.01)}),
        (SIEVE, {"crossfit": nb.CrossFit(seed=1)}),
        (SIEVE, {"crossfit": nb.FourWaySplit(seed=1, rotate=False)}),
        (SIEVE, {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}),
        (LINEAR, {"estimator": "liml"}),
        (LINEAR, {"estimator": "gmm"}),
        (LINEAR, {"estimator": "ujive"}),
    ],
)
def test_a_linear_function_has_the_answers_of_a_linear_target(data, formula, options):
    shifted = nb.NonlinearFunctional(lambda d, h: gap(d, h) + h(d) + 7, by="a")
    linear = nb.Functional(lambda d, h: gap(d, h) + h(d), by="a")
    one, other = (fit(formula, data, targets=[t], **options) for t in (shifted, linear))
    assert_allclose(one.conf_int(), other.conf_int() + 7, rtol=1e-7)
    assert_allclose(one.compare(), other.compare() + np.array([7, 0, 7, 7]), rtol=1e-6)
    ends = [res.t_test([[2, -1]]).conf_int() for res in (one, other)]
    assert_allclose(ends[0], ends[1] + 7, rtol=1e-7)


@pytest.mark.parametrize(
    "formula", [LINEAR, "y ~ w + [spline(x, knots=[-1, 0, 1]) ~ z + I(z**2) + q]"]
)
def test_the_error_is_the_derivative_in_each_rows_weight(data, formula):
    def fitted(weights):
        targets = [nb.NonlinearFunctional(level, where=data.a == 1)]
        return fit(formula, data, targets=targets, weights=weights, **PLAIN)

    res, rows = fitted(np.ones(len(data))), [data.a.idxmax(), data.a.idxmin()]
    assert res.params.iloc[0] == approx(np.exp(res.predict(data[data.a == 1]) / 3).mean())
    for row in rows:
        up, down = (fitted(1 + step * (data.index == row)).params for step in (1e-3, -1e-3))
        assert_allclose(res.influence.loc[row], len(data) * (up - down) / 2e-3, rtol=1e-4)
    assert res.bse.iloc[0] == approx(np.linalg.norm(res.influence) / len(data))


def test_it_is_the_delta_method_even_with_badly_scaled_columns(data):
    data["x"] += 500

    def markup(d, h):
        return 2e-3 / (h(d.assign(x=501.001)) - h(d.assign(x=500.999)))

    slope = nb.Functional(lambda d, h: (h(d.assign(x=502)) - h(d.assign(x=500))) / 2)
    targets = {"slope": slope, "markup": nb.NonlinearFunctional(markup)}
    res = fit("y ~ w + [x + I(x**2) ~ z + I(z**2)]", data, targets=targets)
    assert res.params["markup"] == approx(1 / res.params["slope"], rel=1e-5)
    assert res.bse["markup"] == approx(res.bse["slope"] / res.params["slope"] ** 2, rel=1e-3)


def test_h_may_be_called_at_its_own_values(data):
    twice = nb.NonlinearFunctional(lambda d, h: h(d.assign(x=h(d.assign(x=0.0)))))
    targets = {"twice": twice, "a": nb.Coefficient("Intercept"), "b": nb.Coefficient("x")}
    res = fit("y ~ [x ~ z]", data, targets=targets, **PLAIN)
    _, a, b = res.params
    assert res.params["twice"] == approx(a + a * b)
    assert_allclose(res.influence @ [-1, 1 + b, a], 0, atol=1e-6)


def test_each_fit_takes_the_tangent_at_its_own_estimate():
    data = draw(np.abs, 0.6)
    model = nb.NPIV.from_formula(FORMULA, data, targets=[nb.NonlinearFunctional(level)])
    with pytest.raises(nb.UnavailableError, match="only at an estimate"):
        model.matrices()
    first = pickle.loads(pickle.dumps(model.fit(regularization=nb.Cutoff(rank=1))))
    for res in (first, first.model.fit(regularization=None), model.select_sieve(), first.ols()):
        assert res.params["level"] == approx(np.exp(res.predict(data) / 3).mean())
        assert res.model.matrices().targets.shape[1] == 1


def test_the_default_interval_holds_what_the_instruments_barely_reach():
    target = nb.NonlinearFunctional(lambda d, h: np.exp(h(d.assign(x=0.0)) - h(d.assign(x=-1.0))))
    ends = {"default": [], "wald": []}
    for seed in range(25):
        res = fit(FORMULA, draw(lambda x: x**2 / 4, 0.25, seed=seed), targets=[target])
        for method, found in ends.items():
            found.append(res.conf_int(method=method).iloc[0])
    default, wald = (pd.DataFrame(found) - np.exp(-0.25) for found in ends.values())
    assert (default.prod(axis=1) < 0).mean() >= 0.9 > 0.8 > (wald.prod(axis=1) < 0).mean()
    assert (default[1] - default[0]).median() < 2


@pytest.mark.parametrize(
    ("m", "message"),
    [
        (lambda d, h: h(d) > 0, "not smooth"),
        (lambda d, h: h(d) * (h(d) > 1), "not smooth"),
        (lambda d, h: np.log(h(d)), "missing or infinite"),
        (lambda d, h: (h(d) - h(d).mean()) ** 2, "mixes values"),
        (lambda d, h: np.exp(h(d)).mean(), "one value for each"),
        (lambda d, h: d.x, "never calls h"),
    ],
)
def test_what_has_no_tangent_is_refused(data, m, message):
    with pytest.raises(nb.NPIVError, match=message):
        fit(LINEAR, data, targets=[nb.NonlinearFunctional(m)])


def test_a_kink_is_smooth_enough_in_the_mean(data):
    res = fit(LINEAR, data, targets=[nb.NonlinearFunctional(lambda d, h: np.maximum(h(d), 0))])
    assert res.params.iloc[0] == approx(res.predict().clip(lower=0).mean())


def test_it_needs_the_level_of_h_and_an_outcome(data):
    target = nb.NonlinearFunctional(level)
    with pytest.raises(nb.OptionError, match="level of h"):
        fit(LINEAR, data, targets=[target], absorb="firm")
    with pytest.raises(nb.OptionError, match="must be linear"):
        nb.NPIV.from_formula(LINEAR, data, outcome=target)


def test_leaving_out_a_cluster_is_near_a_refit(data):
    targets = [nb.NonlinearFunctional(level)]
    res = fit(LINEAR, data, targets=targets, cov_type="cluster", cov_kwds={"groups": "firm"})
    firm = data.firm.min()
    moved = fit(LINEAR, data[data.firm != firm], targets=targets).params - res.params
    assert_allclose(res.leave_one_out().iloc[0, 0] - res.params, moved, rtol=0.05)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_interval_holds_a_monotone_function_of_a_linear_targets_ends(data, sign):
    curved = nb.NonlinearFunctional(lambda d, h: sign * np.exp(2 * gap(d, h)))
    res = fit(LINEAR, data, targets={"gap": nb.Functional(gap), "curved": curved})
    (_, high), ends = res.conf_int().to_numpy()
    assert max(sign * ends) == approx(np.exp(2 * high), rel=0.01)
    assert_allclose(res.t_test("-2 * curved = 0").conf_int()[0], -2 * ends[::-1])
    assert [res.t_test(f"curved = {end}").pvalue for end in ends] == approx([0.05, 0.05], abs=1e-6)
    res.remove_data()
    with pytest.raises(nb.UnavailableError, match="nonlinear target"):
        res.t_test("curved = 1")


def test_a_functional_that_bends_within_its_interval_is_covered():
    share = nb.NonlinearFunctional(lambda d, h: 1 / (1 + np.exp(-2 * gap(d, h))))
    truth, covered = 1 / (1 + np.exp(-1.8)), []
    for seed in range(150):
        z, v, e = np.random.default_rng(seed).normal(size=(3, 100))
        data = {"y": 0.6 * (z + v) + 2 * v + 3 * e, "x": z + v, "z": z}
        res = fit("y ~ [x ~ z]", data, targets=[share])
        ends = [res.conf_int(method=method).iloc[0] for method in ("default", "wald")]
        covered.append([low <= truth <= high for low, high in ends])
    default, tangent = np.mean(covered, axis=0)
    assert 0.93 < default < 1 and tangent < 0.9


def test_the_interval_is_unbounded_where_the_functional_is_undefined(data):
    low = fit(LINEAR, data, targets=[nb.Functional(gap)]).conf_int(0.5).iloc[0, 0]
    res = fit(LINEAR, data, targets=[nb.NonlinearFunctional(lambda d, h: np.log(gap(d, h) - low))])
    assert np.isinf(res.conf_int().iloc[0]).tolist() == [True, False]
