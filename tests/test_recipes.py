"""Extensions written by the recipes of the page on development are right, or refused by name."""

import pickle
from dataclasses import dataclass, replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from conftest import draw
from numpy.testing import assert_allclose

import npiv_bilinear as nb
from npiv_bilinear.covariance.kernel import Kernel
from npiv_bilinear.covariance.options import COVARIANCES, CovarianceType
from npiv_bilinear.estimation import ESTIMATORS, Method
from npiv_bilinear.estimators.debiased import Debiased
from npiv_bilinear.estimators.filters import Truncation

LINEAR, SIEVE = "y ~ w + [x ~ z + q]", "y ~ w + [spline(x) ~ spline(z) + q]"
ROWS = draw(5, seed=1)
ARGUMENTS = {
    "anderson_rubin_test": [0.5],
    "compliers": [],
    "curve": ["x", [-1.0, 0.0, 1.0]],
    "delta_method": [lambda params: params.iloc[-1] / params["w"]],
    "exclusion_sensitivity": [{"z": (0, 0.1)}],
    "f_test": ["w = 1"],
    "get_prediction": [ROWS],
    "get_robustcov_results": ["HC1"],
    "implied_weights": ["x", None, 5],
    "leave_one_out": ["year"],
    "plot_effect": ["w"],
    "plot_leave_one_out": None,
    "plot_surface": ["x", "w"],
    "predict": [ROWS],
    "sensitivity": [1.0],
    "t_test": ["w = 1"],
    "wald_test": ["w = 1"],
}
NOT_NUMBERS = {"load", "save", "remove_data", "model", "summary", "cov_type", "method", "nuisances"}
NAMES = [n for n in dir(nb.NPIVResults) if not n.startswith("_") and n not in NOT_NUMBERS]


def numbers(value):
    """Whatever a result shows, as one vector."""
    if isinstance(value, nb.NPIVResults):
        return numbers(value.to_frame())
    if isinstance(value, pd.DataFrame | pd.Series):
        return pd.DataFrame(value).select_dtypes(["number", "bool"]).to_numpy(float).ravel()
    if isinstance(value, dict):
        return np.concatenate(list(map(numbers, value.values())))
    if hasattr(value, "pvalue"):
        return np.append(value.statistic, value.pvalue)
    if hasattr(value, "summary_frame"):
        return numbers(value.summary_frame())
    if hasattr(value, "lines"):
        drawn = np.concatenate([[], *(np.ravel(line.get_xydata()) for line in value.lines)])
        plt.close("all")
        return drawn
    return np.ravel(value).astype(float) if np.ravel(value).dtype.kind in "bif" else np.zeros(0)


def answers(res):
    """Each public name's numbers, or the message that refuses it."""
    found = {}
    tests = [(res.diagnostics, n) for n in dir(res.diagnostics) if not n.startswith("_")]
    for owner, name in [*((res, name) for name in NAMES), *tests]:
        try:
            value = getattr(owner, name)
            if callable(value):
                value = value(*(ARGUMENTS.get(name) or [] if owner is res else []))
            found[owner is res, name] = numbers(value)
        except nb.NPIVError as error:
            found[owner is res, name] = str(error)
    return found


def assert_right_or_refused(res, right, naming=None, unlike=()):
    """Gives the names that are refused for `res` alone."""
    refused, expected = set(), answers(right)
    for key, got in answers(res).items():
        if isinstance(got, str) and not isinstance(expected[key], str):
            assert naming and naming in got, (key, got)
            refused.add(key[1])
        elif isinstance(expected[key], str):
            assert isinstance(got, str), key
        elif key[1] not in unlike:
            assert_allclose(got, expected[key], rtol=1e-6, atol=1e-10, err_msg=str(key))
    assert str(res.summary()) and nb.summary_table([res]).as_text()
    res.remove_data()
    assert_allclose(pickle.loads(pickle.dumps(res)).conf_int(), right.conf_int())
    return refused


@dataclass(frozen=True, kw_only=True)
class SameFirm(Kernel):
    """Clusters again, as a kernel with no units."""

    firms: np.ndarray

    def times_kernel(self, values, power=1, within=None):
        same = True if within is None else np.equal.outer(within, within)
        return values @ (np.equal.outer(self.firms, self.firms) & same)

    def without_rows(self):
        return replace(super().without_rows(), firms=None)


def same_firm(problem, groups):
    return SameFirm(
        name="", source=problem.rows(), firms=problem.sample("toy").labels(groups, "groups")[0]
    )


@pytest.fixture
def toy_covariance(monkeypatch):
    monkeypatch.setitem(COVARIANCES, "toy", CovarianceType(same_firm, needed=["groups"]))
    return {"groups": "firm", "use_correction": False}


@pytest.mark.parametrize("absorb", [None, "year"])
@pytest.mark.parametrize("inference", ["wald", "textbook"])
@pytest.mark.parametrize(
    ("formula", "estimator"), [(LINEAR, "debiased"), (LINEAR, "gmm"), (SIEVE, "debiased")]
)
def test_a_toy_covariance(data, toy_covariance, formula, estimator, inference, absorb):
    model = nb.NPIV.from_formula(formula, data, absorb=absorb)
    options = {"cov_kwds": toy_covariance, "inference": inference, "estimator": estimator}
    res, right = (model.fit(cov_type=name, **options) for name in ("toy", "cluster"))
    # Clusters have a small-sample factor and degrees of freedom of their own, in every F.
    by_f = {"first_stage", "first_stage_table", "kleibergen_paap", "least_f", "f_test"}
    by_f |= {"df_resid_inference", "anderson_rubin", "anderson_rubin_test", "critical_f"}
    unlike = by_f | {"plot_leave_one_out"}
    refused = assert_right_or_refused(res, right, "independent", unlike)
    assert refused <= {"functional_form", "leave_one_out", "plot_leave_one_out", "wild_bootstrap"}
    rows, factor = len(data), right._run.covariance.dependence.small_sample_factor
    free = rows - right._run.equations.operator.instruments.size - right._run.equations.absorbed
    ours, theirs = (r.diagnostics.first_stage["f"] for r in (res, right))
    assert_allclose(ours * rows / free, theirs * factor(right._estimates.variance.count, free))


@pytest.mark.parametrize(
    "options",
    [
        {"inference": "wald", "crossfit": nb.CrossFit()},
        {"inference": "wald", "estimator": "ujive"},
    ],
)
def test_what_a_toy_covariance_cannot_do_is_refused_by_name(data, toy_covariance, options):
    with pytest.raises(nb.OptionError, match="cov_type='toy' lacks"):
        nb.NPIV.from_formula(LINEAR, data).fit(
            cov_type="toy", **{"cov_kwds": toy_covariance} | options
        )


@dataclass(frozen=True)
class Unregularized:
    """Sieve 2SLS, which `regularization=None` gives too."""

    name: str = "anything"

    def fit(self, equations, targets):
        fit = Debiased(Truncation(equations.operator.rank)).fit(equations, targets)
        return replace(fit, estimator=self)


@pytest.mark.parametrize("options", [{}, {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}])
@pytest.mark.parametrize("formula", [LINEAR, "y ~ w + [spline(x, df=2) ~ spline(z, df=3) + q]"])
def test_a_toy_estimator(data, monkeypatch, formula, options):
    method = Method("Toy IV", lambda problem, covariance: Unregularized(), takes_sieve=True)
    monkeypatch.setitem(ESTIMATORS, "toy", method)
    model = nb.NPIV.from_formula(formula, data)
    res, right = model.fit(estimator="toy", **options), model.fit(regularization=None, **options)
    assert res.method == "Toy IV" and str(res.summary()).startswith("Toy IV")
    for table in (res.compare(), right.compare()):
        assert_allclose(*(table.xs(n, level=1)[["estimate", "se"]] for n in ("toy", "debiased")))
    assert any("Toy IV" in label.get_text() for label in res.plot_compare().get_yticklabels())
    refused = assert_right_or_refused(res, right, "Toy IV", {"compare", "plot_compare"})
    assert {"leave_one_out", "regularization_path"} <= refused and "curve" not in refused


def test_an_estimator_takes_no_sieve_unless_it_says_so(data, monkeypatch):
    monkeypatch.setitem(ESTIMATORS, "toy", Method("Toy IV", lambda *_: Unregularized()))
    model = nb.NPIV.from_formula(SIEVE, data)
    assert "toy" not in model.fit().compare().index.levels[1]
    with pytest.raises(nb.OptionError, match=r"Toy IV is for .* no sieve"):
        model.fit(estimator="toy")


def doubled(rows, h):
    return np.exp(h(rows) / 10)


@pytest.mark.parametrize(
    ("formula", "options", "method"),
    [
        (LINEAR, {}, "fit"),
        (SIEVE, {}, "fit"),
        (SIEVE, {}, "select_sieve"),
        (SIEVE, {"absorb": "g", "targets": [nb.Coefficient("w"), nb.Mean(at={"x": 1})]}, "fit"),
        (SIEVE, {"targets": [nb.Coefficient("w"), nb.NonlinearFunctional(doubled)]}, "fit"),
    ],
)
def test_a_second_outcome(data, formula, options, method):
    data = data.assign(other=data.x**2 - data.y)
    second = nb.NPIV.from_formula(formula.replace("y", "y + other"), data, **options)["other"]
    right = nb.NPIV.from_formula(formula.replace("y", "other"), data, **options)
    res, expected = (getattr(model, method)() for model in (second, right))
    assert str(res.summary()) == str(expected.summary())
    assert assert_right_or_refused(res, expected) == set()
