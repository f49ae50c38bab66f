"""Sample splitting."""

import numpy as np
import pytest
from conftest import draw
from literal import PLAIN, SIEVE, assert_same, fit, learn, matrix, polynomial_problem, score
from numpy.testing import assert_allclose
from pytest import approx

import npiv_bilinear as nb

POLYNOMIAL = "y ~ 0 + [x + I(x**2) + I(x**3) ~ z + I(z**2) + I(z**3) + I(z**4)]"
RICHER = "I(x**4) ~ I(z**5)"


@pytest.mark.parametrize("residuals", [None, RICHER])
@pytest.mark.parametrize("plan", [nb.CrossFit(3), nb.FourWaySplit(), nb.FourWaySplit(rotate=False)])
def test_against_a_literal_split(data, plan, residuals):
    model = nb.NPIV.from_formula(
        POLYNOMIAL, data, targets=[nb.AverageDerivative("x")], residuals=residuals
    )
    res = model.fit(crossfit=plan, regularization=nb.Tikhonov(0.05, riesz_penalty=0.2), **PLAIN)
    folds, scores = res.folds[0], []
    for held in [3] if plan == nb.FourWaySplit(rotate=False) else range(plan.folds):
        stages = [folds != held] * 3
        if isinstance(plan, nb.FourWaySplit):
            stages = [folds == (held + i) % 4 for i in (1, 2, 3)]
        richer = residuals and polynomial_problem(data[stages[2]], 4, 5)
        nuisances = learn(
            [polynomial_problem(data[rows]) for rows in stages], 0.05, 0.2, richer=richer
        )
        rows = data[folds == held]
        wide = residuals and polynomial_problem(rows, 4, 5)[:2]
        scores += list(score(polynomial_problem(rows), nuisances, wide))
    assert res.params.iloc[0] == approx(np.mean(scores))
    assert res.bse.iloc[0] == approx(np.std(scores) / np.sqrt(len(scores)))


@pytest.mark.parametrize("plan", [nb.CrossFit(), nb.FourWaySplit()])
@pytest.mark.parametrize("baseline", [None, "linear"])
def test_a_held_out_row_does_not_move_its_nuisances(data, plan, baseline):
    formula = "y ~ w + [spline(x, knots=[-2, 0, 1, 2]) ~ spline(z, knots=[-2, -1, 0, 1, 2])]"
    options = {"crossfit": plan, "baseline": baseline, "weights": "weight"}
    options["targets"] = [nb.AverageDerivative("x", where="a"), nb.Coefficient("w")]
    moved = data.copy()
    moved.loc[7, ["y", "x", "z", "w", "a", "weight"]] = [50, 3, -3, 4, 1, 9]
    before, after = fit(formula, data, **options), fit(formula, moved, **options)
    own = before.folds.loc[7, 0]
    for name in (
        "primary",
        "secondary",
        "primary_riesz",
        "secondary_riesz",
        "primary_residual",
        "secondary_residual",
    ):
        values = [getattr(res.nuisances[own], name)(data) for res in (before, after)]
        assert_allclose(*values, atol=1e-9)
    other = (own - 1) % plan.folds
    assert not np.allclose(
        before.nuisances[other].primary(data), after.nuisances[other].primary(data)
    )


def test_the_completion_against_a_literal_split(data):
    """Its score is that of y − ℓ(X), plus linear IV's for the part of the target left over."""
    model = nb.NPIV.from_formula(
        "y ~ 0 + [poly(x, 3) ~ poly(z, 4)]", data, targets=[nb.AverageDerivative("x")]
    )
    res = model.fit(crossfit=nb.CrossFit(3), regularization=nb.Tikhonov(0.3), baseline="linear")
    x, z, y = (data[name].to_numpy() for name in "xzy")
    phi, psi = matrix("0 + poly(x, 3)", data), matrix("0 + poly(z, 4)", data)
    m = np.column_stack([np.polyval(np.polyder(np.polyfit(x, column, 3)), x) for column in phi.T])
    scores = np.empty(len(data))
    for held in range(3):
        out = res.folds[0].to_numpy() == held
        slope = z[~out] @ y[~out] / (z[~out] @ x[~out])
        columns = phi, psi, m, psi * (y - slope * x)[:, None]
        nuisances = learn([[c[~out] for c in columns]] * 3, 0.3, 0.3)
        left_over = 1 - np.mean((psi @ nuisances[1] * x)[~out])
        linear = left_over * z * (y - slope * x) / np.mean((z * x)[~out])
        scores[out] = slope + score([c[out] for c in columns], nuisances) + linear[out]
    assert res.params.iloc[0] == approx(scores.mean())
    assert_allclose(res.influence.iloc[:, 0], scores - scores.mean(), atol=1e-8)


@pytest.mark.parametrize("regularization", ["auto", nb.Tikhonov()])
def test_each_fold_is_tuned_on_its_training_rows(data, regularization):
    formula = "y ~ w + [poly(x, 5) ~ poly(z, 6)]"
    res = fit(formula, data, crossfit=nb.FourWaySplit(), regularization=regularization)
    ranks = {res.diagnostics.rank}
    for held, nuisances in res.nuisances.items():
        alone = fit(formula, data[res.folds[0] == (held + 1) % 4], regularization=regularization)
        assert_allclose(nuisances.primary(data), alone.nuisances.primary(data), atol=1e-7)
        ranks.add(alone.diagnostics.rank)
    assert len(ranks) > 1


def test_seeds_and_the_median_rule(data):
    res = fit(SIEVE, data, crossfit=nb.CrossFit(repeats=3, seed=4))
    assert res.seed == 4
    assert_same(res, fit(SIEVE, data, crossfit=nb.CrossFit(repeats=3, seed=4)), 0)
    assert not res.params.equals(fit(SIEVE, data, crossfit=nb.CrossFit(repeats=3, seed=5)).params)

    model = nb.NPIV.from_formula(POLYNOMIAL, data, targets=[nb.AverageDerivative("x")])
    res = model.fit(crossfit=nb.CrossFit(2, repeats=3), regularization=nb.Tikhonov(0.05), **PLAIN)
    means, variances = [], []
    for _, folds in res.folds.items():
        parts = [polynomial_problem(data[folds == fold]) for fold in (0, 1)]
        chi = np.concatenate(
            [score(parts[i], learn([parts[1 - i]] * 3, 0.05, 0.05)) for i in (0, 1)]
        )
        means.append(chi.mean())
        variances.append(chi.var() / len(chi))
    assert res.params.iloc[0] == approx(np.median(means))
    assert res.bse.iloc[0] ** 2 == approx(np.median(variances + (means - np.median(means)) ** 2))


def test_folds_respect_dependence(data):
    clustered = fit(
        SIEVE, data, crossfit=nb.CrossFit(), cov_type="cluster", cov_kwds={"groups": "firm"}
    )
    assert (clustered.folds[0].groupby(data.firm).nunique() == 1).all()
    serial = fit(SIEVE, data, crossfit=nb.CrossFit(), cov_type="HAC", cov_kwds={"maxlags": 2})
    assert serial.folds[0].is_monotonic_increasing and serial.folds[0].nunique() == 5
    with pytest.raises(nb.OptionError, match="do not respect"):
        serial.get_robustcov_results("cluster", groups="firm")
    with pytest.raises(nb.OptionError, match="share a row"):
        fit(
            SIEVE,
            data,
            crossfit=nb.CrossFit(),
            cov_type="cluster",
            cov_kwds={"groups": ["firm", "year"]},
        )


@pytest.mark.parametrize("baseline", [None, "linear"])
def test_splitting_agrees_with_the_whole_sample_when_it_is_large(baseline):
    data = draw(40_000)
    options = {"regularization": nb.Cutoff(2), "baseline": baseline, "weights": "weight"}
    options["targets"] = [nb.AverageDerivative("x", by="g"), nb.Coefficient("w")]
    whole, split = fit(SIEVE, data, **options), fit(SIEVE, data, crossfit=nb.CrossFit(), **options)
    assert (np.abs(split.params - whole.params) < 0.2 * whole.bse).all()
    assert_allclose(split.bse, whole.bse, rtol=0.1)
    assert_allclose(split.influence.mean(), 0, atol=1e-10)


def test_refusals(data):
    with pytest.raises(nb.OptionError, match="needs sample splitting"):
        nb.NPIV.from_formula(POLYNOMIAL, data, residuals=RICHER).fit()
    with pytest.raises(nb.FormulaError, match="on a side"):
        nb.NPIV.from_formula(POLYNOMIAL, data, residuals="~ x")
    with pytest.raises(nb.IdentificationError, match="training fold"):
        fit("y ~ lone + [x ~ z]", data.assign(lone=1 * (data.index == 0)), crossfit=nb.CrossFit())
    with pytest.raises(nb.OptionError, match="whole-sample"):
        fit(SIEVE, data, crossfit=nb.CrossFit(), cov_type="HC1")


def test_folds_that_cannot_be_learnt_from_are_refused(data):
    options = {"crossfit": nb.CrossFit(), "cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
    with pytest.raises(nb.IdentificationError, match=r"lacks a level.*C\(firm\)"):
        fit("y ~ C(firm) + [x ~ z]", data, targets=[nb.Coefficient("x")], **options)
    with pytest.raises(nb.IdentificationError, match="too uneven"):
        fit("y ~ w + [x ~ z]", data.assign(firm=data.firm.clip(upper=8)), **options)
